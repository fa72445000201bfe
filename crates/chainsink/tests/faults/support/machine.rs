//! What all rounds share.

use chainsink_server::PrivateServer;
use chainsink_testkit::command::Chainsink;

use super::disk::SmallDisk;
use super::{say, server};

/// Fields drop in order: the server stops before its disk goes.
pub struct Machine {
    pub server: PrivateServer,
    pub disk: Option<SmallDisk>,
    pub chainsink: Chainsink,
}

impl Machine {
    /// The server's data and chainsink's cache share the small disk.
    pub fn new() -> Self {
        let chainsink = Chainsink::new(env!("CARGO_BIN_EXE_chainsink"));
        let disk = SmallDisk::mount(chainsink.data_dir());
        if disk.is_none() {
            say("skipped the full disk: this user may not mount a tmpfs");
        }
        Self { server: server::start_light(chainsink.data_dir()), disk, chainsink }
    }
}
