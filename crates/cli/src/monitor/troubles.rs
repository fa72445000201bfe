//! The last warnings and errors of the log.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

const KEPT: usize = 20;

#[derive(Clone, Default)]
pub struct Troubles(Arc<Mutex<VecDeque<(SystemTime, String)>>>);

impl Troubles {
    /// The newest first.
    pub fn recent(&self) -> Vec<(SystemTime, String)> {
        self.0.lock().iter().cloned().collect()
    }
}

impl<S: Subscriber> Layer<S> for Troubles {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if *event.metadata().level() <= Level::WARN {
            let mut text = String::new();
            event.record(&mut |_: &Field, value: &dyn Debug| text += &format!("{value:?}"));
            let kept = &mut *self.0.lock();
            kept.push_front((SystemTime::now(), text));
            kept.truncate(KEPT);
        }
    }
}
