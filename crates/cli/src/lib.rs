//! The command line of chainsink, without any chain.
//!
//! A chain's crate implements [`ChainCommand`] for its flags, and may add a [`Command`] of its own. A [`Program`] lists
//! them, and adds the commands that work on every chain.

mod arguments;
mod chains;
mod commands;
mod console;
mod location;
mod monitor;
mod own;
mod program;
mod run;
mod secrets;
mod settings;
mod signals;
pub mod spelling;
mod sync;

pub use chains::{ChainCommand, GroupReport, Synced};
/// A chain's flags must be derived with this version of clap.
pub use clap;
pub use commands::{Behaviour, Command, Environment};
pub use location::{Choice, Files, LocationArgs};
pub use own::Own;
pub use program::Program;
pub use run::{FirstConnection, Run, RunArgs, ServerDown};
pub use sync::SyncArgs;
pub use sync::job::{Job, SideTask, SnapshotFile};
