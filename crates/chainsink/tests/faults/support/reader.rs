//! A client that reads all along, and must never see part of a block.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::session::Session;
use super::world::{COUNTED, World};

pub struct Reader {
    keep_going: Sender<()>,
    thread: JoinHandle<Vec<String>>,
}

impl Reader {
    pub fn start(mut session: Session) -> Self {
        let counts = COUNTED.map(|table| format!("(SELECT count(*) FROM {table})")).join(", ");
        // One statement has one snapshot. During a first load, marks may name transactions still to come.
        let snapshot = format!(
            "SELECT DISTINCT stage, encode(hash, 'hex'), (SELECT encode(hash, 'hex') FROM block ORDER BY id DESC LIMIT 1),
                 (SELECT count(*) FROM tx_out WHERE consumed_by_tx_id <= (SELECT max(id) FROM tx)
                     OR stage = 'ready' AND consumed_by_tx_id IS NOT NULL), {counts}
             FROM chainsink.state, chainsink.cursor WHERE hash IS NOT NULL"
        );
        let (keep_going, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut seen = Vec::new();
            while stopped.recv_timeout(Duration::from_millis(25)) == Err(RecvTimeoutError::Timeout) {
                match session.try_query(&snapshot) {
                    Ok(rows) => seen.extend(rows.lines().map(str::to_owned)),
                    // The server is down, or the tables are not there yet.
                    Err(_) => thread::sleep(Duration::from_millis(100)),
                }
            }
            seen
        });
        Self { keep_going, thread }
    }

    /// Holds every snapshot to the generator's own counts, and returns how many there were.
    pub fn finish(self, world: &World) -> usize {
        drop(self.keep_going);
        let (seen, mut stages) = (self.thread.join().unwrap(), BTreeSet::new());
        for snapshot in &seen {
            let (stage, rest) = snapshot.split_once('|').unwrap();
            let (cursor, _) = rest.split_once('|').unwrap();
            let [txs, inputs, outputs, assets] = world.rows[cursor];
            let whole = format!("{cursor}|{cursor}|{inputs}|{txs}|{inputs}|{outputs}|{assets}");
            assert_eq!(rest, whole, "a reader saw part of a block at the stage {stage}");
            stages.insert(stage);
        }
        assert_eq!(
            Vec::from_iter(stages),
            ["indexing", "loading", "ready"],
            "the stages that the reader saw"
        );
        seen.len()
    }
}
