//! `sync flow`, against mock access nodes.

mod troubles;
mod troubles_forks;
mod troubles_scene;
