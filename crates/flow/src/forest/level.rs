//! The results of one block, and how far their pipelines are.

use crate::ids::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipeline {
    Pending,
    /// The result's outcomes are being read: provisionally before its seal, and again after it.
    Processing,
    /// The result waits for its seal, or for its parent to be persisted.
    Waiting,
    Abandoned,
}

impl Pipeline {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Processing => "processing",
            Self::Waiting => "waiting",
            Self::Abandoned => "abandoned",
        }
    }
}

pub struct Vertex {
    pub id: Id,
    pub previous: Id,
    pub executors: Vec<Id>,
    pub is_abandoned: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Download {
    #[default]
    Pending,
    Running,
    Done,
}

/// The reading of a result's outcomes ahead of its seal.
#[derive(Clone, Copy)]
pub struct Preview {
    pub result: Id,
    /// Tells the answer to this reading from the answer to an earlier one that was given up.
    pub ticket: u64,
    pub is_done: bool,
}

#[derive(Default)]
pub struct Level {
    pub results: Vec<Vertex>,
    pub seal: Option<Id>,
    /// Whether more than one result has been heard of.
    pub is_contested: bool,
    /// Whether its sealed result has been asked for by height.
    pub is_asked: bool,
    pub preview: Option<Preview>,
    /// How far the download of the sealed result's outcomes is.
    pub download: Download,
}

impl Level {
    pub fn find(&self, id: Id) -> Option<&Vertex> {
        self.results.iter().find(|result| result.id == id)
    }

    pub fn sealed(&self) -> Option<&Vertex> {
        self.find(self.seal?)
    }

    pub fn pipeline(&self, result: &Vertex) -> Pipeline {
        let preview = self.preview.filter(|preview| preview.result == result.id);
        match (self.download, preview) {
            _ if result.is_abandoned => Pipeline::Abandoned,
            (Download::Done, _) | (Download::Pending, Some(Preview { is_done: true, .. })) => {
                Pipeline::Waiting
            }
            (Download::Running, _) | (_, Some(_)) => Pipeline::Processing,
            (Download::Pending, None) => Pipeline::Pending,
        }
    }
}
