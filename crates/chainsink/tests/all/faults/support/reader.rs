//! A client that reads all along, and must never see part of a block or of a snapshot.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::session::Session;

pub struct Reader {
    keep_going: Sender<()>,
    thread: JoinHandle<Vec<String>>,
}

impl Reader {
    /// One statement has one snapshot, so the query must be one.
    pub fn start(mut session: Session, query: String) -> Self {
        let (keep_going, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let (mut seen, mut is_last) = (Vec::new(), false);
            while !is_last {
                is_last = stopped.recv_timeout(Duration::from_millis(25)) != Err(RecvTimeoutError::Timeout);
                match session.try_query(&query) {
                    Ok(rows) => seen.extend(rows.lines().map(str::to_owned)),
                    // The server is down, or the tables are not there yet.
                    Err(_) => thread::sleep(Duration::from_millis(100)),
                }
            }
            seen
        });
        Self { keep_going, thread }
    }

    /// Asks once more, and returns every answer.
    pub fn finish(self) -> Vec<String> {
        drop(self.keep_going);
        self.thread.join().unwrap()
    }
}

/// The stage, the cursor, the last block, the spent marks, and each table's rows.
pub fn chain_query(outputs: &str, mark: &str, tables: &[&str]) -> String {
    let counts: Vec<_> = tables.iter().map(|table| format!("(SELECT count(*) FROM {table})")).collect();
    // During a first load, marks may name transactions still to come.
    format!(
        "SELECT DISTINCT stage, encode(hash, 'hex'), (SELECT encode(hash, 'hex') FROM block ORDER BY id DESC LIMIT 1),
             (SELECT count(*) FROM {outputs} WHERE {mark} <= (SELECT max(id) FROM tx)
                 OR stage = 'ready' AND {mark} IS NOT NULL), {}
         FROM chainsink.state, chainsink.cursor WHERE hash IS NOT NULL",
        counts.join(", ")
    )
}

/// Holds every answer to [`chain_query`] to the generator's own counts at that tip.
pub fn assert_whole_blocks(answers: &[String], counts_at: impl Fn(&str) -> Vec<u64>) {
    let mut stages = BTreeSet::new();
    for answer in answers {
        let (stage, rest) = answer.split_once('|').unwrap();
        let (cursor, _) = rest.split_once('|').unwrap();
        let counts: Vec<_> = counts_at(cursor).iter().map(u64::to_string).collect();
        let whole = format!("{cursor}|{cursor}|{}", counts.join("|"));
        assert_eq!(rest, whole, "a reader saw part of a block at the stage {stage}");
        stages.insert(stage);
    }
    assert_eq!(Vec::from_iter(stages), ["indexing", "loading", "ready"], "the stages that the reader saw");
}
