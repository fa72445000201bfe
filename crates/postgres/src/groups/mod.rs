//! Adding, dropping and rebuilding groups in a database that has rows.

pub mod change;
pub mod rebuild;
