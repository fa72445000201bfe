//! Writes tables and their indexes in the form of PostgreSQL's own files. It knows no chain, and talks to no server.
//!
//! The server spends most of a load on work that a first load does not need: it logs every row, and then reads the table
//! again for each index. This crate is given rows in binary `COPY` format, and writes each page once.
//!
//! ```text
//! rows ──► FormedRows ─────────────► TableWriter ─────────────► IndexWriter::finish
//!          tuples and keys,          heap pages, and keys       merges the sorted runs into
//!          on any thread             with their rows' places    a B-tree or a radix tree
//! ```
//!
//! Every writer can be serialised between two calls. Files are only written beyond what such a state has, so after
//! [`Folder::sync`] the state is a checkpoint to go on from.
//!
//! The formats are those of PostgreSQL 15 to 18 with pages of 8 kB, on a little-endian machine with an alignment of 8.
//! Comments name the file of PostgreSQL's source that defines each.

mod files;
mod heap;
mod index;
mod layout;
mod page;
mod table;
mod value;

pub use files::folder::{Folder, FolderOptions};
pub use files::relation::Relation;
pub use files::spool::{Damaged, Spool, take_bytes, take_number};
pub use index::IndexWriter;
pub use layout::{Attribute, Compression, IndexLayout, Source, TableLayout, ToastOids};
pub use table::{FormedRows, TableWriter};
pub use value::Kind;
