//! Finds PostgreSQL's programs on this machine.

use std::env;
use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

const SUPPORTED: RangeInclusive<u32> = 15..=18;
const CHOICE_VARIABLE: &str = "CHAINSINK_PG_BIN";
const REQUIRED_PROGRAMS: [&str; 4] = ["postgres", "initdb", "pg_isready", "psql"];

/// A folder that holds the server and client programs of one PostgreSQL version.
#[derive(Clone, Debug)]
pub struct Installation {
    folder: PathBuf,
    major: u32,
}

impl Installation {
    /// The one that `CHAINSINK_PG_BIN` names, or else the newest supported one on this machine.
    pub fn find() -> Result<Self> {
        if let Some(chosen) = Self::chosen()? {
            return Ok(chosen);
        }
        // Of equals the last one wins, and `PATH` should.
        Self::installed().into_iter().rev().max_by_key(Self::major).with_context(|| {
            format!(
                "no PostgreSQL server (version {} to {}) is installed\n  hint: run `{}`, or set \
                 {CHOICE_VARIABLE} to the folder that holds `initdb`, or pass --database URL",
                SUPPORTED.start(),
                SUPPORTED.end(),
                install_command(),
            )
        })
    }

    /// One that can open `cluster`, which only the major version that made it can.
    pub(crate) fn find_for(cluster: &Path, major: u32) -> Result<Self> {
        let candidates = Self::chosen()?.map_or_else(Self::installed, |chosen| vec![chosen]);
        candidates.into_iter().find(|candidate| candidate.major == major).with_context(|| {
            format!(
                "{} was made by PostgreSQL {major}, and no other version can open it\n  hint: install \
                 PostgreSQL {major} and set {CHOICE_VARIABLE} to its `bin` folder, or move the server to a newer \
                 version with `chainsink upgrade-server`, or pass another --data-dir",
                cluster.display(),
            )
        })
    }

    /// The one to upgrade from: the one in `folder`, or else an installed one of this major version.
    pub(crate) fn find_old(folder: Option<&Path>, major: u32) -> Result<Self> {
        let hint = format!("hint: install PostgreSQL {major}, and pass its `bin` folder as --from");
        let Some(folder) = folder else {
            let found = Self::installed().into_iter().find(|candidate| candidate.major == major);
            return found.with_context(|| {
                format!("the upgrade needs the server's own PostgreSQL {major} too\n  {hint}")
            });
        };
        match Self::inspect(folder) {
            Ok(found) if found.major == major => Ok(found),
            Ok(found) => {
                bail!("--from is {}, but it holds PostgreSQL {}\n  {hint}", folder.display(), found.major)
            }
            Err(cause) => bail!("--from is {}, but {cause:#}\n  {hint}", folder.display()),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The path of one of its programs, such as `psql`.
    pub fn program(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn major(&self) -> u32 {
        self.major
    }

    fn chosen() -> Result<Option<Self>> {
        let Some(folder) = env::var_os(CHOICE_VARIABLE).filter(|folder| !folder.is_empty()) else {
            return Ok(None);
        };
        match Self::inspect(Path::new(&folder)) {
            Ok(installation) => Ok(Some(installation)),
            Err(cause) => bail!(
                "{CHOICE_VARIABLE} is {}, but {cause:#}\n  hint: set it to the `bin` folder of PostgreSQL \
                 {} to {}, or unset it; `{}` installs a server",
                folder.display(),
                SUPPORTED.start(),
                SUPPORTED.end(),
                install_command(),
            ),
        }
    }

    fn installed() -> Vec<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        env::split_paths(&path).chain(usual_folders()).filter_map(|at| Self::inspect(&at).ok()).collect()
    }

    fn inspect(folder: &Path) -> Result<Self> {
        // `PATH` often holds links to only some of the programs; the rest lie beside the real file.
        let server = fs::canonicalize(folder.join("postgres")).context("it holds no `postgres`")?;
        let folder = server.parent().context("it holds no `postgres`")?.to_owned();
        if let Some(missing) = REQUIRED_PROGRAMS.iter().find(|name| !folder.join(name).is_file()) {
            bail!("it holds no `{missing}`");
        }
        let output = Command::new(&server).arg("--version").output().context("its `postgres` cannot run")?;
        let major = major_in(&String::from_utf8_lossy(&output.stdout))
            .context("its `postgres` does not tell its version")?;
        if !SUPPORTED.contains(&major) {
            bail!("it holds PostgreSQL {major}");
        }
        Ok(Self { folder, major })
    }
}

/// Where packages put the server, which most of them keep off `PATH`.
fn usual_folders() -> impl Iterator<Item = PathBuf> {
    let versioned = SUPPORTED.flat_map(|major| {
        [
            format!("/usr/lib/postgresql/{major}/bin"),
            format!("/usr/lib/postgresql{major}/bin"),
            format!("/usr/libexec/postgresql{major}"),
            format!("/usr/pgsql-{major}/bin"),
            format!("/opt/homebrew/opt/postgresql@{major}/bin"),
            format!("/usr/local/opt/postgresql@{major}/bin"),
        ]
    });
    versioned.map(PathBuf::from).chain(["/usr/local/pgsql/bin", "/usr/bin"].map(PathBuf::from))
}

fn install_command() -> &'static str {
    let by_package_manager = [
        ("/usr/bin/dnf", "sudo dnf install postgresql-server"),
        ("/usr/bin/pacman", "sudo pacman -S postgresql"),
        ("/usr/bin/zypper", "sudo zypper install postgresql-server"),
        ("/sbin/apk", "sudo apk add postgresql"),
    ];
    if cfg!(target_os = "macos") {
        return "brew install postgresql@18";
    }
    let known = by_package_manager.into_iter().find(|(manager, _)| Path::new(manager).exists());
    known.map_or("sudo apt-get install postgresql", |(_, command)| command)
}

fn major_in(banner: &str) -> Option<u32> {
    banner.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_major_version_is_read_from_any_banner() {
        assert_eq!(major_in("postgres (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)"), Some(15));
        assert_eq!(major_in("postgres (PostgreSQL) 18beta2"), Some(18));
        assert_eq!(major_in(""), None);
    }
}
