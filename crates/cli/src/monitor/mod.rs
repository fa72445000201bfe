//! `--listen`: the status page, metrics, a health check and CPU profiles.

mod cpu;
mod metrics;
mod page;
mod samples;
pub mod troubles;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use chainsink_engine::{Identity, Progress, WithHint};
use chainsink_postgres::TableSize;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;

use self::page::Subject;
use self::samples::Samples;
pub use self::troubles::Troubles;

pub struct Monitor {
    progress: Arc<Progress>,
    troubles: Troubles,
    samples: Mutex<Samples>,
    subject: Mutex<Option<Arc<Subject>>>,
    has_profiles: bool,
    /// The metrics that a chain has of its own.
    pub registry: Mutex<Registry>,
}

impl Monitor {
    pub fn new(progress: Arc<Progress>, troubles: Troubles, has_profiles: bool) -> Self {
        let (samples, subject, registry) = Default::default();
        Self { progress, troubles, has_profiles, samples, subject, registry }
    }

    /// Names what is being written. `sizes` is called only while somebody looks at the page.
    pub fn show(
        &self,
        identity: &Identity,
        sizes: impl Fn() -> Result<Vec<TableSize>> + Send + Sync + 'static,
    ) {
        *self.subject.lock() = Some(Arc::new(Subject::new(identity, Box::new(sizes))));
    }

    /// Serves until the process ends. A port alone means loopback.
    pub fn listen(self: &Arc<Self>, address: &str) -> Result<()> {
        let mut routes =
            page::routes().route("/", get(page_or_metrics)).route("/health", get(metrics::health));
        if self.has_profiles {
            routes = routes.route("/debug/pprof/profile", get(cpu::profile));
        }
        self.serve(address, routes)?;
        let monitor = self.clone();
        std::thread::spawn(move || {
            loop {
                monitor.samples.lock().take(&monitor.progress);
                std::thread::sleep(samples::PERIOD);
            }
        });
        Ok(())
    }

    /// For an address that the user has not asked us to open. Errors name hosts, users and paths, so there is no
    /// status page, and only clients on loopback learn from `/health` what is wrong.
    pub fn serve_metrics(self: &Arc<Self>, address: &str) -> Result<()> {
        let routes = Router::new().route("/", get(metrics::metrics));
        self.serve(address, routes.route("/health", get(metrics::discreet_health)))
    }

    fn serve(self: &Arc<Self>, address: &str, routes: Router<Arc<Self>>) -> Result<()> {
        let listener = match address.parse::<u16>() {
            Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
            Err(_) => TcpListener::bind(address),
        };
        let listener = listener
            .with_context(|| format!("cannot listen on {address}"))
            .hint("give --listen a free port, or HOST:PORT such as 0.0.0.0:8080")?;
        tracing::info!("listening on http://{}", listener.local_addr()?);
        listener.set_nonblocking(true)?;
        let routes = routes
            .route("/metrics", get(metrics::metrics))
            .with_state(self.clone())
            .into_make_service_with_connect_info::<SocketAddr>();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        std::thread::spawn(move || {
            runtime
                .block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await })
        });
        Ok(())
    }
}

/// Some scrapers are set to read metrics at the root, so only a browser gets the page there.
async fn page_or_metrics(monitor: State<Arc<Monitor>>, headers: HeaderMap) -> Response {
    let accepted = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let reply = match accepted.is_some_and(|types| types.starts_with("text/html,application/xhtml")) {
        true => page::html().await.into_response(),
        false => metrics::metrics(monitor).await.into_response(),
    };
    ([(header::VARY, "Accept")], reply).into_response()
}
