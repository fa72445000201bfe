//! The status page, and the figures that it asks for every second.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use axum::extract::State;
use axum::http::header;
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use axum::{Json, Router};
use chainsink_engine::{Identity, Phase, PipelineStep, Point, ProgressReport};
use chainsink_postgres::TableSize;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Monitor;
use crate::console;

const SIZES_LAST: Duration = Duration::from_secs(5);
/// The page loads nothing from elsewhere, and runs no script but its own file.
const POLICY: &str =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:";

type Measure = dyn Fn() -> Result<Vec<TableSize>> + Send + Sync;

/// What is being written.
pub struct Subject {
    name: String,
    measure: Box<Measure>,
    /// When they were last asked for, and the last answer.
    sizes: Mutex<(Option<Instant>, Vec<TableSize>)>,
}

impl Subject {
    pub fn new(identity: &Identity, measure: Box<Measure>) -> Self {
        Self { name: format!("{} {}", identity.chain, identity.network), measure, sizes: Mutex::default() }
    }

    /// The last that are known. The page never waits for the database, whose loss it may have to show.
    fn sizes(self: &Arc<Self>) -> Vec<TableSize> {
        let (asked, sizes) = &mut *self.sizes.lock();
        if asked.is_none_or(|asked| asked.elapsed() > SIZES_LAST) {
            *asked = Some(Instant::now());
            let subject = self.clone();
            tokio::task::spawn_blocking(move || {
                (subject.measure)().map(|sizes| subject.sizes.lock().1 = sizes)
            });
        }
        sizes.clone()
    }
}

pub fn routes() -> Router<Arc<Monitor>> {
    let file = |kind, text: &'static str| get(move || async move { ([(header::CONTENT_TYPE, kind)], text) });
    Router::new()
        .route("/status", get(html))
        .route("/status.js", file("text/javascript", include_str!("status.js")))
        .route("/status.css", file("text/css", include_str!("status.css")))
        .route("/status.json", get(figures))
}

pub async fn html() -> impl IntoResponse {
    ([(header::CONTENT_SECURITY_POLICY, POLICY)], Html(include_str!("status.html")))
}

async fn figures(State(monitor): State<Arc<Monitor>>) -> Json<Value> {
    let (now, subject) = (monitor.progress.report(), monitor.subject.lock().clone());
    let (measured, phase, summary) = console::summary(&monitor.progress);
    let (chart, shares) = {
        let samples = monitor.samples.lock();
        (samples.chart(), samples.shares())
    };
    let height = |point: Option<Point>| point.map(|point| point.height);
    let chart = chart.iter().map(|point| {
        json!({"at": millis(point.at), "blocks": point.blocks_a_second, "bytes": point.bytes_a_second, "lag": point.lag})
    });
    let tables = subject.iter().flat_map(Subject::sizes);
    let tables =
        tables.map(|TableSize { name, rows, bytes }| json!({"name": name, "rows": rows, "bytes": bytes}));
    let rollbacks = monitor.progress.recent_rollbacks().into_iter();
    let rollbacks = rollbacks
        .map(|back| json!({"at": millis(back.at), "from": height(back.from), "to": height(back.to)}));
    let errors =
        monitor.troubles.recent().into_iter().map(|(at, text)| json!({"at": millis(at), "text": text}));
    let is_under_way = measured.total > 0 && !is_at_tip(&measured);
    Json(json!({
        "chain": subject.as_ref().map(|subject| &subject.name),
        "phase": phase,
        "summary": summary,
        "fault": now.fault(),
        "done": is_under_way.then(|| (measured.done as f64 / measured.total as f64).min(1.0)),
        "seconds_left": measured.time_left().filter(|_| is_under_way).map(|left| left.as_secs()),
        "height": height(now.tip),
        "lag": now.lag(),
        "bottleneck": bottleneck(&measured, shares),
        "shares": PipelineStep::ALL.map(PipelineStep::name).into_iter().zip(shares).collect::<Value>(),
        "chart": chart.collect::<Value>(),
        "tables": tables.collect::<Value>(),
        "rollbacks": rollbacks.collect::<Value>(),
        "errors": errors.collect::<Value>(),
    }))
}

fn is_at_tip(now: &ProgressReport) -> bool {
    now.phase == Phase::Following && now.lag() == Some(0)
}

fn bottleneck(now: &ProgressReport, shares: [f64; 4]) -> Option<&'static str> {
    let slowest = PipelineStep::ALL.into_iter().zip(shares).max_by(|(_, a), (_, b)| a.total_cmp(b));
    match now.phase {
        _ if is_at_tip(now) || now.waits_for().is_some() => None,
        Phase::Starting => None,
        Phase::Indexing => Some("index"),
        Phase::ReadingKeys => Some("keys"),
        _ => slowest.filter(|(_, share)| *share > 0.0).map(|(step, _)| step.name()),
    }
}

fn millis(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
