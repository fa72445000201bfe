//! One database's life, from empty to the tip, with every kind of fault in every phase.

use std::fs;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use chainsink_server::PrivateServer;
use chainsink_testkit::command::{Chainsink, Running};
use nix::sys::signal::Signal;

use super::dice::Dice;
use super::disk::SmallDisk;
use super::plan::{Fault, Phase, Tally};
use super::proxy::Proxy;
use super::reader::Reader;
use super::server::{self, Contents};
use super::session::Session;
use super::world::{K, World};
use super::{gate, say};

/// Only keeps a broken round from hanging.
const PATIENCE: Duration = Duration::from_secs(120);
const TRANSACTIONS: u64 = 2_000;
/// Fewer than the schema has, so that some build is always left to hold.
const MOST_INDEXES: u64 = 120;
const WRITERS: &str = "FROM pg_stat_activity WHERE datname = current_database()
    AND backend_type = 'client backend' AND application_name <> 'test'";

/// What all rounds share. Fields drop in order: the server stops before its disk goes.
pub struct Machine {
    server: PrivateServer,
    disk: Option<SmallDisk>,
    chainsink: Chainsink,
}

impl Machine {
    /// The server's data and chainsink's cache share the small disk.
    pub fn new() -> Self {
        let chainsink = Chainsink::new(env!("CARGO_BIN_EXE_chainsink"));
        let disk = SmallDisk::mount(chainsink.data_dir());
        if disk.is_none() {
            say("skipped the full disk: this user may not mount a tmpfs");
        }
        Self { server: server::start_light(chainsink.data_dir()), disk, chainsink }
    }
}

pub struct Round<'a> {
    machine: &'a mut Machine,
    world: World,
    dice: Dice,
    seed: u64,
    files: Option<PathBuf>,
    /// Without one, the server is chainsink's private one, which it must start again by itself.
    proxy: Option<Proxy>,
    session: Session,
    running: Option<Running>,
    phase: Phase,
    /// What the gate lets through, and the most that it may without ending the load.
    blocks: u64,
    indexes: u64,
    most_blocks: u64,
    /// Sessions that a fault has doomed. They may linger at the gate, and prove no recovery.
    doomed: String,
    history: Vec<String>,
}

impl<'a> Round<'a> {
    /// Any eight seeds in a row give every mix of source, protocol and server, and any four every pair.
    pub fn new(machine: &'a mut Machine, seed: u64) -> Self {
        let world = World::new(seed, TRANSACTIONS);
        let history = world.blocks.len() * 9 / 10;
        let (has_files, is_private) = (seed & 2 == 0, (seed & 7).count_ones() % 2 == 1);
        Session::new(&machine.server, "postgres").query(&format!("CREATE DATABASE {}", world.database));
        let mut session = Session::new(&machine.server, &world.database);
        session.query(gate::INSTALL);
        Self {
            files: has_files.then(|| world.files(history)),
            proxy: (!is_private).then(|| Proxy::to(&machine.server)),
            most_blocks: history as u64 - 1,
            dice: Dice(!seed),
            running: None,
            phase: Phase::Loading,
            blocks: 0,
            indexes: 0,
            doomed: String::new(),
            history: Vec::new(),
            machine,
            world,
            seed,
            session,
        }
    }

    pub fn play(mut self, tally: &mut Tally) {
        let reader = Reader::start(Session::new(&self.machine.server, &self.world.database));
        self.start();
        for phase in Phase::ALL {
            self.enter(phase);
            let mut faults = Fault::ALL.to_vec();
            faults.retain(|&fault| fault != Fault::FullDisk || self.machine.disk.is_some());
            self.dice.shuffle(&mut faults);
            for fault in faults {
                self.strike(fault);
                *tally.faults.entry((fault, phase)).or_default() += 1;
            }
            self.await_recovery();
        }
        self.running.take().unwrap().end_with(Signal::SIGTERM).success();
        let rollbacks = self.ask("SELECT count(*) FROM chainsink.event WHERE kind = 'rollback'");
        tally.rollbacks += rollbacks.parse::<usize>().unwrap();
        tally.snapshots += reader.finish(&self.world);
        tally.rounds += 1;

        let server = &self.machine.server;
        Contents::of(server, &self.world.database).assert_same(&self.world.straight_load(server));
        assert_eq!(self.world.node.violations(), [""; 0]);
        Session::new(server, "postgres")
            .query(&format!("DROP DATABASE {} WITH (FORCE)", self.world.database));
    }

    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        match phase {
            Phase::Loading => {}
            Phase::Indexing => self.blocks = gate::OPEN,
            Phase::Following => self.indexes = gate::OPEN,
        }
        self.ask(&gate::allow(self.blocks, self.indexes));
        self.await_recovery();
    }

    /// Gives chainsink work, and hits it at some moment of that work.
    fn strike(&mut self, fault: Fault) {
        self.history.push(format!("{fault:?} while {:?}", self.phase));
        // Some faults come while the last is still being mended. A process that was not to end must recover
        // before it is ended, or a hang would go unseen.
        let ends_process = matches!(fault, Fault::Kill | Fault::Terminate | Fault::ForkWhileDown);
        if !self.dice.one_in(3) || ends_process || fault == Fault::FullDisk {
            self.await_recovery();
        }
        assert_eq!(self.ask("SELECT stage FROM chainsink.state"), self.phase.stage());
        if fault != Fault::FullDisk {
            if self.phase == Phase::Following && self.dice.one_in(3) {
                self.fork();
            }
            self.give_work();
            sleep(Duration::from_micros(self.dice.roll(0..=25_000)));
        }
        match fault {
            Fault::Kill => self.restart(Signal::SIGKILL, |_| {}),
            Fault::Terminate => self.restart(Signal::SIGTERM, |_| {}),
            Fault::ForkWhileDown => self.restart(Signal::SIGKILL, Self::fork),
            Fault::ServerCrash => server::crash(&self.machine.server),
            Fault::DatabaseCut => self.cut_database(),
            Fault::NodeCut => self.world.node.drop_connections(),
            Fault::FullDisk => self.fill_disk(),
            Fault::NodeRestart => {
                self.world.node.stop();
                self.world.grow(self.dice.roll(0..=3));
                sleep(Duration::from_millis(self.dice.roll(0..=100)));
                self.world.node.start();
            }
            Fault::Fork => self.fork(),
            Fault::CacheDeleted => {
                // It is made only when something spills.
                let cache = self.machine.chainsink.data_dir().join("cache");
                assert!(fs::remove_dir_all(&cache).is_ok() || !cache.exists());
            }
        }
        // Only a block that came after the fault proves a recovery.
        if self.phase == Phase::Following {
            self.world.grow(1);
        }
    }

    fn give_work(&mut self) {
        match self.phase {
            Phase::Loading => self.blocks = self.most_blocks.min(self.blocks + self.dice.roll(20..=80)),
            Phase::Indexing => self.indexes = MOST_INDEXES.min(self.indexes + self.dice.roll(4..=18)),
            Phase::Following => return self.world.grow(self.dice.roll(1..=3)),
        }
        // On a full disk this may fail as well.
        let _ = self.session.try_query(&gate::allow(self.blocks, self.indexes));
    }

    fn fork(&mut self) {
        let depth = [1, K, self.dice.roll(1..=K), self.dice.roll(1..=K)][self.dice.roll(0..=3) as usize];
        self.history.push(format!("  a fork of depth {depth}"));
        self.world.fork(depth);
    }

    fn start(&mut self) {
        let mut sync = self.world.sync(&self.machine.chainsink, self.files.as_deref(), self.seed & 1 == 0);
        if let Some(proxy) = &self.proxy {
            sync = sync.option("--database", proxy.url(&self.world.database));
        }
        self.running = Some(sync.spawn());
    }

    fn restart(&mut self, signal: Signal, meanwhile: impl FnOnce(&mut Self)) {
        self.assert_running();
        let outcome = self.running.take().unwrap().end_with(signal);
        assert!(!outcome.stderr.contains("panicked"), "{}", outcome.stderr);
        if signal == Signal::SIGTERM {
            outcome.success();
        }
        self.doom_sessions();
        meanwhile(self);
        self.start();
    }

    fn doom_sessions(&mut self) {
        self.doomed = self.ask(&format!("SELECT string_agg(pid::text, ',') {WRITERS}"));
    }

    fn cut_database(&mut self) {
        self.doom_sessions();
        let at_commit = self.dice.one_in(2) && self.phase == Phase::Following;
        match &self.proxy {
            Some(proxy) if at_commit => {
                proxy.cut_at_commit();
                self.world.grow(1);
                self.wait_until("a commit is cut", |round| !round.proxy.as_ref().unwrap().awaits_commit());
            }
            Some(proxy) => proxy.cut(),
            None => {
                let doomed = &self.doomed;
                self.ask(&format!("SELECT pg_terminate_backend(unnest('{{{doomed}}}'::int[]))"));
            }
        }
    }

    /// The disk stays full until a write has failed for it, or the server has gone down with it.
    fn fill_disk(&mut self) {
        self.doom_sessions();
        let (told, mut looks) = (self.log().len(), 0);
        self.wait_until("the full disk is felt", |round| {
            round.machine.disk.as_ref().unwrap().fill();
            if looks == 0 || round.phase == Phase::Following {
                round.give_work();
            }
            looks += 1;
            // Work that waits at the gate has its space already. Done again, it needs more.
            let probe = match round.phase != Phase::Following && looks % 30 == 15 {
                true => format!("SELECT pg_terminate_backend(pid) FROM ({}) AS held", gate::HELD),
                false => "SELECT".to_owned(),
            };
            round.session.try_query(&probe).is_err() || round.log()[told..].contains("No space left")
        });
        sleep(Duration::from_millis(self.dice.roll(0..=150)));
        self.machine.disk.as_ref().unwrap().free();
        // The server may be about to give up, so nothing else strikes before it is known to be well.
        self.ask("CHECKPOINT");
        self.await_recovery();
    }

    fn await_recovery(&mut self) {
        let has_recovered = match self.phase {
            Phase::Following => self.world.is_at_tip(),
            phase => format!(
                "SELECT stage = '{}' AND EXISTS ({} AND pid <> ALL ('{{{}}}'::int[])) FROM chainsink.state",
                phase.stage(),
                gate::HELD,
                self.doomed,
            ),
        };
        self.wait_until("it is back at work", |round| round.look(&has_recovered).is_some_and(|is| is == "t"));
    }

    /// Waits for a server that is down.
    fn ask(&mut self, sql: &str) -> String {
        let mut answer = None;
        self.wait_until(sql, |round| {
            answer = round.look(sql);
            answer.is_some()
        });
        answer.unwrap()
    }

    fn look(&mut self, sql: &str) -> Option<String> {
        let answer = self.session.try_query(sql).ok();
        if answer.is_none() && self.proxy.is_some() {
            // As a service manager would. A server that runs is left alone.
            self.machine.server = PrivateServer::start(self.machine.chainsink.data_dir()).unwrap();
        } else if answer.is_none() {
            sleep(Duration::from_millis(50));
        }
        answer
    }

    fn wait_until(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) {
        let began = Instant::now();
        while !holds(self) {
            self.assert_running();
            assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
            sleep(Duration::from_millis(10));
        }
    }

    fn assert_running(&mut self) {
        assert!(!self.running.as_mut().is_some_and(Running::has_ended), "chainsink ended by itself");
    }

    fn log(&self) -> String {
        self.running.as_ref().map(Running::stderr).unwrap_or_default()
    }
}

impl Drop for Round<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let (log, history) = (self.log(), self.history.join("\n"));
            say(&format!("{log}\n{history}\nto repeat: CHAINSINK_SEED={} CHAINSINK_FAULTS=1", self.seed));
        }
    }
}
