//! Gives the draft's files their names in the server's folder, and tidies up after publishing, however that ended.
//!
//! The files are linked, not moved, so a publishing that fails leaves the draft whole. They get numbers that no relation
//! has: the server empties the files of a transaction that it rolls back, which would empty the draft too.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chainsink_pages::Relation;
use serde::{Deserialize, Serialize};

use super::DraftFolder;
use super::manifest::{sync_folder, unless_missing};
use crate::args;
use crate::server::connection::Connection;

const LINKS: &str = "links";

#[derive(Serialize, Deserialize)]
pub struct Link {
    pub relation: Relation,
    /// The number under which the server will know the files.
    pub number: u32,
    /// The number of an empty file that publishing leaves to no relation.
    pub spare_number: u32,
}

impl Link {
    /// Each file in the draft, and its name on the server.
    fn paths(&self, files: &Path, database: &Path) -> Vec<(PathBuf, PathBuf)> {
        let paths = |(file, suffix): &(String, String)| {
            (files.join(file), database.join(format!("{}{suffix}", self.number)))
        };
        self.relation.files.iter().map(paths).collect()
    }
}

/// `model` is one of the server's own files.
fn give_to_server(file: &Path, name: &Path, model: &Metadata) -> io::Result<()> {
    chown(file, Some(model.uid()), Some(model.gid()))?;
    fs::set_permissions(file, model.permissions())?;
    fs::hard_link(file, name)
}

impl DraftFolder {
    /// The server's folder for the database.
    fn database_folder(&self, connection: &mut Connection) -> Result<PathBuf> {
        let sql = "SELECT oid::text FROM pg_database WHERE datname = current_database()";
        Ok(self.cluster.join("base").join(connection.value::<String>(sql, args![])?))
    }

    /// The names would survive a power cut when this returns.
    pub(super) fn link(&self, connection: &mut Connection, links: &[Link]) -> Result<()> {
        let database = &self.database_folder(connection)?;
        self.write(LINKS, &links)?;
        let model = fs::metadata(database.join("PG_VERSION"))?;
        for (file, name) in links.iter().flat_map(|link| link.paths(&self.files(), database)) {
            give_to_server(&file, &name, &model)
                .with_context(|| format!("cannot create {}", name.display()))?;
        }
        sync_folder(database)
    }

    /// Tries it with an empty file. It fails between two mounts, even of one file system, and on some file systems always.
    pub(super) fn can_link(&self, connection: &mut Connection) -> Result<bool> {
        let database = self.database_folder(connection)?;
        // Backups pass over a file whose name starts so.
        let (file, name) = (self.path.join("trial"), database.join("pgsql_tmp_chainsink"));
        let try_link = || {
            fs::remove_file(&name).or_else(unless_missing)?;
            fs::create_dir_all(&self.path)?;
            fs::write(&file, "")?;
            let linked = give_to_server(&file, &name, &fs::metadata(database.join("PG_VERSION"))?);
            fs::remove_file(&file)?;
            match linked {
                Ok(()) => fs::remove_file(&name).map(|()| true),
                Err(cause) if cause.kind() == io::ErrorKind::StorageFull => Err(cause),
                Err(_) => Ok(false),
            }
        };
        try_link().with_context(|| format!("cannot write to {}", self.path.display()))
    }

    /// Deletes what the last publishing has left in the server's folder to no relation. That transaction must have ended.
    pub(super) fn remove_links(&self, connection: &mut Connection) -> Result<()> {
        let Ok(Some(links)) = self.read::<Vec<Link>>(LINKS) else { return Ok(()) };
        let database = self.database_folder(connection)?;
        let in_use: Vec<i64> =
            connection.value("SELECT array(SELECT relfilenode::int8 FROM pg_class)", args![])?;
        let is_in_use = |number: u32| in_use.contains(&number.into());
        let inode = |path: &Path| fs::metadata(path).ok().map(|file| file.ino());
        let mut orphans = Vec::new();
        for link in &links {
            let spare = database.join(link.spare_number.to_string());
            if !is_in_use(link.number) {
                let paths = link.paths(&self.files(), &database).into_iter();
                orphans.extend(paths.filter(|(file, name)| inode(file) == inode(name)).map(|(_, name)| name));
            } else if !is_in_use(link.spare_number) && fs::metadata(&spare).is_ok_and(|file| file.len() == 0)
            {
                orphans.push(spare);
            }
        }
        for path in orphans.into_iter().chain([self.path.join(LINKS)]) {
            let removed = fs::remove_file(&path).or_else(unless_missing);
            removed.with_context(|| format!("cannot delete {}", path.display()))?;
        }
        Ok(())
    }
}
