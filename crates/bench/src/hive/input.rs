//! Where the blocks come from.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

use crate::sync::Input;
use crate::workbench::{beside_this_program, warm};

pub const BLOCK_TRANSACTIONS: usize = 40;
const LATENCY_MILLISECONDS: u32 = 20;

pub enum Source {
    Log { log: PathBuf, dictionaries: Option<PathBuf> },
    Api { url: String, blocks: u32, node: Child },
}

impl Source {
    /// In another process: a child's peak RSS starts from its parent's, so this one must stay small.
    pub fn serve(seed: u64, blocks: u32) -> Result<Self> {
        let mut node = Command::new(beside_this_program("chainsink-testkit")?)
            .args(["serve-hive", &format!("--seed={seed}"), &format!("--blocks={blocks}")])
            .arg(format!("--block-transactions={BLOCK_TRANSACTIONS}"))
            .arg(format!("--latency={LATENCY_MILLISECONDS}"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut greeting = String::new();
        BufReader::new(node.stdout.as_mut().context("no pipe")?).read_line(&mut greeting)?;
        let url = greeting.split([' ', ';']).nth(1).context("the mock node did not start")?.to_owned();
        Ok(Self::Api { url, blocks, node })
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        if let Self::Api { node, .. } = self {
            // Waiting closes its input, which ends it.
            let _ = node.wait();
        }
    }
}

impl Input for Source {
    fn label(&self) -> String {
        match self {
            Self::Log { .. } => "Hive, a real block log".to_owned(),
            Self::Api { blocks, .. } => {
                format!("Hive, {blocks} generated blocks by API at {LATENCY_MILLISECONDS} ms")
            }
        }
    }

    fn command(&self) -> Result<Vec<&OsStr>> {
        let mut args = vec![OsStr::new("sync"), OsStr::new("hive")];
        match self {
            Self::Log { log, dictionaries } => {
                warm(log)?;
                args.extend([OsStr::new("--no-virtual-ops"), OsStr::new("--block-log"), log.as_os_str()]);
                args.extend(
                    dictionaries.iter().flat_map(|path| [OsStr::new("--dictionaries"), path.as_os_str()]),
                );
            }
            Self::Api { url, .. } => args.extend(["--once", "--api", url].map(OsStr::new)),
        }
        Ok(args)
    }

    fn checksum(&self) -> &'static str {
        "SELECT concat_ws(' ',
             (SELECT sum(id::numeric + op_pos + length(body_binary)) FROM hafd.operations),
             (SELECT sum(account_id::bigint * account_op_seq_no) FROM hafd.account_operations))"
    }
}
