//! Prometheus metrics and a health check.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::{ConnectInfo, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use chainsink_engine::{Phase, ProgressReport};
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use serde_json::{Value, json};

use super::Monitor;

pub async fn health(State(monitor): State<Arc<Monitor>>) -> (StatusCode, Json<Value>) {
    let progress = &monitor.progress;
    let now = progress.report();
    let status = if now.fault().is_none() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    let body = json!({
        "healthy": now.fault().is_none(),
        "phase": now.phase.name(),
        "height": now.tip.map(|tip| tip.height),
        "node_height": now.node_height,
        "lag_blocks": now.lag(),
        "trouble": now.fault(),
        "back_fill": progress.back_fill().map(|(groups, filling)| json!({"groups": groups, "height": filling.tip.map(|tip| tip.height)})),
    });
    (status, Json(body))
}

/// Gives clients on other machines the status alone.
pub async fn discreet_health(
    monitor: State<Arc<Monitor>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
) -> (StatusCode, Json<Value>) {
    let (status, details) = health(monitor).await;
    if client.ip().to_canonical().is_loopback() {
        return (status, details);
    }
    (status, Json(json!({"healthy": status.is_success()})))
}

pub async fn metrics(State(monitor): State<Arc<Monitor>>) -> impl IntoResponse {
    let mut text = String::new();
    encode_registry(&mut text, &monitor.registry.lock())
        .and_then(|()| encode(&mut text, &registry(&monitor.progress.report())))
        .expect("a string takes any text");
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}

fn registry(now: &ProgressReport) -> Registry {
    let mut registry = Registry::default();
    let tip = now.tip.map_or((0, 0), |tip| (tip.height, tip.slot));
    for (name, help, value) in [
        ("height", "The height of the last committed block", tip.0),
        ("slot", "The slot of the last committed block", tip.1),
        ("node_height", "The height that the node last claimed", now.node_height.unwrap_or(0)),
        ("queued_blocks", "Blocks that wait to be committed", now.queued),
    ] {
        registry.register(format!("chainsink_{name}"), help, ConstGauge::new(value as f64));
    }
    let flag = |is_set: bool| ConstGauge::new(i64::from(is_set));
    registry.register(
        "chainsink_lag_blocks",
        "How far the node is ahead",
        ConstGauge::new(now.lag().unwrap_or(0) as f64),
    );
    registry.register(
        "chainsink_healthy",
        "1 unless the node or the database is lost, or a group has stopped",
        flag(now.fault().is_none()),
    );
    registry.register(
        "chainsink_following",
        "1 once history is loaded and indexed",
        flag(now.phase == Phase::Following),
    );
    registry.register("chainsink_rollbacks", "Forks undone in this run", ConstCounter::new(now.rollbacks));
    registry
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_client_on_loopback_is_told_what_the_trouble_is() {
        let monitor = Arc::new(Monitor::new(Arc::default(), Default::default(), false));
        monitor.progress.set_trouble(Some("cannot connect to db.internal".to_owned()));
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let ask_as = |client: &str| {
            let reply = discreet_health(State(monitor.clone()), ConnectInfo(client.parse().unwrap()));
            let (status, Json(body)) = runtime.block_on(reply);
            assert_eq!(status, StatusCode::SERVICE_UNAVAILABLE);
            body
        };
        assert_eq!(ask_as("192.0.2.1:40000"), json!({"healthy": false}));
        assert_eq!(ask_as("127.0.0.1:40000")["trouble"], "cannot connect to db.internal");
    }
}
