//! The kinds of fault, the phases in which they strike, and the count of those that did.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::Duration;

use super::user::Actions;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    Terminate,
    ServerCrash,
    DatabaseCut,
    NodeCut,
    FullDisk,
    NodeRestart,
    Fork,
    ForkWhileDown,
    CacheDeleted,
}

impl Fault {
    pub const ALL: [Self; 10] = [
        Self::Kill,
        Self::Terminate,
        Self::ServerCrash,
        Self::DatabaseCut,
        Self::NodeCut,
        Self::FullDisk,
        Self::NodeRestart,
        Self::Fork,
        Self::ForkWhileDown,
        Self::CacheDeleted,
    ];

    pub fn needs_node(self) -> bool {
        matches!(self, Self::NodeCut | Self::NodeRestart | Self::Fork | Self::ForkWhileDown)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Importing,
    Loading,
    Indexing,
    Following,
}

impl Phase {
    pub const ALL: [Self; 4] = [Self::Importing, Self::Loading, Self::Indexing, Self::Following];

    /// As `chainsink.state` has it. That table comes only once an import is done.
    pub fn stage(self) -> Option<&'static str> {
        match self {
            Self::Importing => None,
            Self::Loading => Some("loading"),
            Self::Indexing => Some("indexing"),
            Self::Following => Some("ready"),
        }
    }
}

#[derive(Default)]
pub struct Tally {
    pub faults: BTreeMap<(Fault, Phase), usize>,
    /// The rest of a run goes to making chains, and to the straight loads.
    pub times: BTreeMap<Phase, Duration>,
    pub actions: Actions,
    pub rounds: usize,
    pub rollbacks: usize,
    pub snapshots: usize,
}

impl Tally {
    pub fn total(&self) -> usize {
        self.faults.values().sum()
    }
}

impl Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:14} importing   loading  indexing following", "")?;
        for fault in Fault::ALL {
            let counts =
                Phase::ALL.map(|phase| format!("{:10}", self.faults.get(&(fault, phase)).unwrap_or(&0)));
            writeln!(f, "{:14}{}", format!("{fault:?}"), counts.concat())?;
        }
        let seconds =
            Phase::ALL.map(|phase| format!("{:10}", self.times.get(&phase).map_or(0, Duration::as_secs)));
        writeln!(f, "{:14}{}", "seconds", seconds.concat())?;
        for (action, (succeeded, failed)) in &self.actions {
            writeln!(f, "{:24}{succeeded:10} done{failed:10} failed", format!("{action:?}"))?;
        }
        let actions: usize = self.actions.values().map(|(succeeded, failed)| succeeded + failed).sum();
        let Self { rounds, rollbacks, snapshots, .. } = self;
        write!(
            f,
            "{} faults in {rounds} rounds; {rollbacks} rollbacks; {snapshots} snapshots read; {actions} actions of the user",
            self.total()
        )
    }
}
