//! `sync flow`, tried as a user would: the real binary, on a real server, with mock access nodes.

mod duties;
mod operating;
mod options;
mod rows;
mod starts;
mod support;
mod trial;
mod troubles;
mod troubles_forks;
