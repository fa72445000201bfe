//! What a sync of Cardano adds to `/metrics`: epochs, and the names that cardano-db-sync has, so that dashboards keep working.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use chainsink_engine::Progress;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

/// The last epoch whose end this process has committed, and the seconds that it took.
static LAST_EPOCH: Mutex<(u64, f64)> = Mutex::new((0, 0.0));

pub fn note_epoch(epoch: u64, seconds: f64) {
    *LAST_EPOCH.lock().unwrap_or_else(PoisonError::into_inner) = (epoch, seconds);
}

pub fn register(registry: &mut Registry, progress: Arc<Progress>) {
    registry.register_collector(Box::new(Gauges(progress)));
}

struct Gauges(Arc<Progress>);

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Cardano's gauges")
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        const EPOCH: &str = "The last epoch that ended in this run.";
        const SECONDS: &str = "How long that epoch took to sync.";
        let now = self.0.report();
        let (height, slot) = now.tip.map_or((0, 0), |tip| (tip.height, tip.slot));
        let (epoch, seconds) = *LAST_EPOCH.lock().unwrap_or_else(PoisonError::into_inner);
        for (name, help, value) in [
            ("chainsink_last_epoch", EPOCH, epoch as f64),
            ("chainsink_last_epoch_seconds", SECONDS, seconds),
            ("cardano_db_sync_db_epoch_sync_number", EPOCH, epoch as f64),
            ("cardano_db_sync_db_epoch_sync_duration_seconds", SECONDS, seconds),
            ("cardano_db_sync_db_block_height", "The height of the last committed block.", height as f64),
            ("cardano_db_sync_db_slot_height", "The slot of the last committed block.", slot as f64),
            (
                "cardano_db_sync_node_block_height",
                "The height that the node last claimed.",
                now.node_height.unwrap_or(0) as f64,
            ),
            ("cardano_db_sync_db_queue_length", "Blocks that wait to be committed.", now.queued as f64),
        ] {
            let gauge = ConstGauge::new(value);
            gauge.encode(encoder.encode_descriptor(name, help, None, gauge.metric_type())?)?;
        }
        Ok(())
    }
}
