//! The loop beside the sync: find what is due, download several at once, store each as it arrives.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result};
use chainsink_engine::{Retries, Stop, Stopped, check_stop, describe, pause};
use chainsink_postgres::{Persistence, SideConnection, Target, persistence_of};
use tracing::info;

use crate::off_chain::download::Downloader;
use crate::off_chain::failure::Failure;
use crate::off_chain::link::{Link, LinkKind};
use crate::off_chain::{Settings, Surroundings, document, store};

const AT_ONCE: usize = 8;
/// The longest that a stop, or the end of the sync, goes unnoticed.
const TICK: Duration = Duration::from_millis(50);
/// How often to ask whether the chain has new links, which reads one row.
const POLL_PERIOD: Duration = Duration::from_secs(1);
/// How often to search for retries that have come due.
const SEARCH_SECONDS: f64 = 60.0;

pub struct Worker<'a> {
    pub kinds: Vec<LinkKind>,
    pub settings: &'a Settings,
    pub surroundings: Surroundings,
    pub target: &'a Target,
    /// The SQL schema that holds the tables.
    pub namespace: &'a str,
}

type Downloaded = (Link, Result<Vec<u8>, Failure>);

/// The work that is done over one connection.
struct Session<'a> {
    worker: &'a Worker<'a>,
    connection: SideConnection,
    /// The links that are due. The last one is downloaded next.
    queue: Vec<Link>,
    in_flight: Vec<Link>,
    arrivals: (Sender<Downloaded>, Receiver<Downloaded>),
    /// The links' versions at the last search, and its time.
    searched: (Vec<Option<(i64, String)>>, f64),
    /// Documents and failures since the last log line.
    stored: (u64, u64),
}

impl Worker<'_> {
    /// Downloads while `sync` runs. If the sync ends well, whatever is due is then tried once.
    pub fn beside(&self, stop: &Stop, sync: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.kinds.is_empty() {
            return sync();
        }
        let (stop, is_synced) = (stop.child_token(), AtomicBool::new(false));
        std::thread::scope(|scope| {
            let _stop_on_leaving = stop.clone().drop_guard();
            let downloads = scope.spawn(|| self.run_with_retries(&is_synced, &stop));
            sync()?;
            is_synced.store(true, Ordering::Release);
            downloads.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// While the sync runs, a failure here is retried, and never ends the sync.
    fn run_with_retries(&self, is_synced: &AtomicBool, stop: &Stop) -> Result<()> {
        let mut retries = Retries::default();
        loop {
            let is_last_try = is_synced.load(Ordering::Acquire);
            let trouble = match Session::begin(self, stop).and_then(|session| session.run(is_synced, stop)) {
                Err(error) if !is_last_try && !error.is::<Stopped>() => describe(&error),
                outcome => return outcome.context("cannot store off-chain metadata"),
            };
            retries.wait(format!("off-chain downloads will go on later: {trouble}"), stop)?;
        }
    }

    fn now(&self) -> f64 {
        (self.surroundings.clock)().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
    }
}

impl<'a> Session<'a> {
    fn begin(worker: &'a Worker<'a>, stop: &Stop) -> Result<Self> {
        Ok(Self {
            worker,
            connection: SideConnection::open(worker.target, worker.namespace, stop)?,
            queue: Vec::new(),
            in_flight: Vec::new(),
            arrivals: mpsc::channel(),
            searched: (Vec::new(), 0.0),
            stored: (0, 0),
        })
    }

    fn run(mut self, is_synced: &AtomicBool, stop: &Stop) -> Result<()> {
        let mut next_poll = Instant::now();
        while !is_synced.load(Ordering::Acquire) {
            if Instant::now() >= next_poll {
                self.poll_links()?;
                next_poll = Instant::now() + POLL_PERIOD;
            }
            if self.is_idle() { pause(TICK, stop) } else { self.advance(stop) }?;
        }
        self.search()?;
        if !self.is_idle() {
            info!("trying the {} off-chain downloads that are due", self.queue.len() + self.in_flight.len());
        }
        while !self.is_idle() {
            self.advance(stop)?;
        }
        Ok(())
    }

    fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.in_flight.is_empty()
    }

    /// During the first load there are no indexes to search by, and most pools' links are soon replaced.
    fn poll_links(&mut self) -> Result<()> {
        if !self.connection.is_indexed()? {
            return Ok(());
        }
        let versions = self.worker.kinds.iter().map(|kind| kind.version(&mut self.connection));
        let (versions, now) = (versions.collect::<Result<Vec<_>>>()?, self.worker.now());
        if versions != self.searched.0 || (now - self.searched.1).abs() >= SEARCH_SECONDS {
            self.search()?;
            self.searched = (versions, now);
            self.report();
        }
        Ok(())
    }

    fn search(&mut self) -> Result<()> {
        self.queue.clear();
        for kind in &self.worker.kinds {
            self.queue.extend(kind.due(&mut self.connection, self.worker.now())?);
        }
        self.queue.retain(|link| !self.in_flight.contains(link));
        // Dead hosts are slow to fail, and new links are not to wait for their retries.
        self.queue.sort_by_key(|link| link.is_new);
        Ok(())
    }

    /// A download cannot be interrupted, so it gets a thread that nothing waits for.
    fn advance(&mut self, stop: &Stop) -> Result<()> {
        check_stop(stop)?;
        while self.in_flight.len() < AT_ONCE
            && let Some(link) = self.queue.pop()
        {
            let Worker { settings, surroundings, .. } = self.worker;
            let downloader = Downloader { settings: (*settings).clone(), surroundings: surroundings.clone() };
            let arrivals = self.arrivals.0.clone();
            self.in_flight.push(link.clone());
            std::thread::Builder::new().spawn(move || {
                let get = std::panic::AssertUnwindSafe(|| downloader.get(&link));
                // A panic must give an outcome too, or the link would be in flight for ever.
                let outcome = std::panic::catch_unwind(get)
                    .unwrap_or_else(|_| Err(Failure::Protocol("the client failed".into())));
                _ = arrivals.send((link, outcome));
            })?;
        }
        let Ok((link, outcome)) = self.arrivals.1.recv_timeout(TICK) else { return Ok(()) };
        self.in_flight.retain(|other| *other != link);
        let failure = match outcome {
            Ok(bytes) => self.store(&link, &bytes)?,
            Err(failure) => Some(failure),
        };
        if let Some(failure) = failure {
            store::failure(&mut self.connection, &link, &failure, self.worker.now())?;
            self.stored.1 += 1;
        } else {
            self.stored.0 += 1;
        }
        if self.is_idle() {
            self.report();
        }
        Ok(())
    }

    /// A document that the server refuses is a failure like any other, and is not downloaded over and over.
    fn store(&mut self, link: &Link, bytes: &[u8]) -> Result<Option<Failure>> {
        let connection = &mut self.connection;
        let stored = match link.kind {
            LinkKind::Pool => match document::pool::read(bytes) {
                Ok(pool) => store::pool(connection, link, bytes, &pool),
                Err(fault) => return Ok(Some(Failure::Decode(fault))),
            },
            LinkKind::Vote => store::vote(connection, link, bytes, &document::vote::read(bytes, &link.role)),
        };
        match stored {
            Err(error) if persistence_of(&error) == Persistence::Permanent && !error.is::<Stopped>() => {
                Ok(Some(Failure::Decode(format!("the database refused the document: {error}"))))
            }
            stored => stored.map(|()| None),
        }
    }

    fn report(&mut self) {
        let (documents, failures) = std::mem::take(&mut self.stored);
        if documents + failures > 0 {
            info!("off-chain metadata: {documents} downloaded, {failures} failed");
        }
    }
}
