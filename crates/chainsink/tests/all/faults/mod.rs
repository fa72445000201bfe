//! Nothing is lost: not to crashes, cut connections, full disks or forks, and not on the way through a backup.

mod backups;
mod cache;
mod random_faults;
pub mod support;
