//! What all rounds share.

use chainsink_server::PrivateServer;
use chainsink_testkit::command::Chainsink;
use chainsink_testkit::outside::skip;

use super::disk::SmallDisk;
use super::server;
use crate::support::chainsink;

/// Fields drop in order: the server stops before its disk goes.
pub struct Machine {
    pub server: PrivateServer,
    pub disk: Option<SmallDisk>,
    pub chainsink: Chainsink,
}

impl Machine {
    /// The server's data and chainsink's cache share the small disk.
    pub fn new() -> Self {
        let chainsink = chainsink();
        let disk = SmallDisk::mount(chainsink.data_dir());
        if disk.is_none() {
            skip::<()>("this user may not mount a tmpfs, so no disk gets full");
        }
        Self { server: server::start_light(chainsink.data_dir()), disk, chainsink }
    }
}
