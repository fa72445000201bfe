//! What a sync of Flow adds to `/metrics`.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

const SECONDS: [f64; 16] = [0.25, 0.5, 1., 1.5, 2., 3., 4., 6., 8., 10., 15., 20., 30., 60., 300., 1800.];

pub struct Metrics {
    /// The times from a block until it was seen finalized, executed and sealed.
    pub(crate) timings: [Histogram; 3],
    pub(crate) finalized_height: Gauge,
    pub(crate) last_full_height: Gauge,
    pub(crate) live: Gauge,
    pub(crate) forest_blocks: Gauge,
    pub(crate) forest_results: Gauge,
    pub(crate) rate_limited: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            timings: std::array::from_fn(|_| Histogram::new(SECONDS)),
            finalized_height: Gauge::default(),
            last_full_height: Gauge::default(),
            live: Gauge::default(),
            forest_blocks: Gauge::default(),
            forest_results: Gauge::default(),
            rate_limited: Counter::default(),
        }
    }
}

impl Metrics {
    pub fn register(&self, registry: &mut Registry) {
        let registry = registry.sub_registry_with_prefix("chainsink_flow");
        for (step, histogram) in ["finalized", "executed", "sealed"].iter().zip(&self.timings) {
            let help = format!("From the time in a transaction's block until chainsink saw it {step}");
            registry.register(format!("block_time_to_{step}_seen_seconds"), help, histogram.clone());
        }
        for (name, help, gauge) in [
            (
                "finalized_height",
                "The highest finalized block that a node has claimed",
                &self.finalized_height,
            ),
            ("last_full_height", "The height up to which no collection is missing", &self.last_full_height),
            (
                "live",
                "1 while the forest reaches the newest block, and 0 while it loads by height",
                &self.live,
            ),
            ("forest_blocks", "Blocks in the results forest", &self.forest_blocks),
            ("forest_results", "Results in it, with those that are abandoned", &self.forest_results),
        ] {
            registry.register(name, help, gauge.clone());
        }
        registry.register(
            "rate_limited",
            "Calls that a node refused for their rate",
            self.rate_limited.clone(),
        );
    }
}
