//! Loads with a profile's flags, and what a straight load with them gives.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use chainsink_testkit::cardano::{Block, Hash32};
use chainsink_testkit::command::{Invocation, Running, assert_same, digests};
use parking_lot::Mutex;

use crate::support::cardano::sample::{Contents, TIP, up_to};
use crate::support::cardano::{Scene, Sources};
use crate::support::gate::{Gate, Moment};

pub const ALL: &str = "--preset everything-no-ledger";
/// Some batches then commit long before the last.
pub const SMALL_BATCHES: &str = "--memory 64MB --jobs 2 --connections 4";

pub trait Flags {
    fn flags(self, flags: &str) -> Self;
}

impl Flags for Invocation {
    fn flags(self, flags: &str) -> Self {
        self.args(flags.split_whitespace())
    }
}

impl Scene {
    /// After a finished load of the sample up to [`TIP`].
    pub fn loaded(flags: &str) -> Self {
        let scene = Self::new();
        scene.load(up_to(TIP), flags).succeeds();
        scene
    }

    pub fn load(&self, blocks: &[Block], flags: &str) -> Invocation {
        self.sync().files(&self.files(blocks)).flags(flags)
    }

    pub fn count(&self, rows: &str) -> u64 {
        self.database.query(&format!("SELECT count(*) FROM {rows}")).parse().unwrap()
    }

    /// Holds a sync as it writes the table's first row for a block at this height or above.
    pub fn hold_at(&self, sync: Invocation, table: &'static str, height: u64) -> (Gate<'_>, Running) {
        let first =
            format!("SELECT min(tx.id) FROM tx JOIN block b ON b.id = block_id WHERE block_no >= {height}");
        let tx_id = self.database.query(&first).parse().unwrap();
        Gate::hold(sync, &self.database, Moment::Writing { table, tx_id })
    }

    /// Kills a back-fill that writes this table, when some of it is committed and some is not.
    pub fn kill_back_fill(&self, sync: Invocation, table: &'static str) {
        let (gate, mut running) = self.hold_at(sync.flags(SMALL_BATCHES), table, TIP - 60);
        self.await_answer(
            &mut running,
            "SELECT bool_or(height > 0) FROM chainsink.cursor WHERE lane = 1",
            "t",
        );
        running.kill();
        gate.remove();
    }

    fn contents(&self) -> Contents {
        let required = "SELECT attrelid::regclass::text || attname FROM pg_attribute
                        WHERE attrelid IN ('tx'::regclass, 'epoch_finalized'::regclass) AND attnotnull ORDER BY 1";
        (digests(&self.database), self.structure() + &self.database.query(required))
    }

    /// The rows, indexes and constraints of a straight load with these flags.
    #[track_caller]
    pub fn assert_equals(&self, blocks: &[Block], flags: &str) {
        type Loads = BTreeMap<(Hash32, String), Arc<OnceLock<Contents>>>;
        static LOADED: Mutex<Loads> = Mutex::new(BTreeMap::new());
        let cell = LOADED.lock().entry((blocks.last().unwrap().hash, flags.to_owned())).or_default().clone();
        let expected = cell.get_or_init(|| {
            let straight = Self::new();
            straight.load(blocks, flags).succeeds();
            straight.contents()
        });
        let found = self.contents();
        assert_same(&found.0, &expected.0);
        assert_eq!(found.1, expected.1);
    }
}
