//! One database's life, from empty to the tip, with every kind of fault in every phase.

use std::fs;
use std::ops::RangeInclusive;
use std::thread::sleep;
use std::time::{Duration, Instant};

use chainsink_server::PrivateServer;
use chainsink_testkit::command::Running;
use chainsink_testkit::outside::say;
use nix::sys::signal::Signal;

use super::dice::Dice;
use super::disk::FULL_DISK_ERRORS;
use super::machine::Machine;
use super::plan::{Fault, Phase, Tally};
use super::proxy::Proxy;
use super::reader::Reader;
use super::scenario::{K, Node, Pace, Scenario};
use super::session::Session;
use super::user::User;
use super::{gate, server, user_sql};

/// A recovery, or an action of the user's, that takes longer is a hang.
const PATIENCE: Duration = Duration::from_secs(120);
const WRITERS: &str = "FROM pg_stat_activity WHERE datname = current_database()
    AND backend_type = 'client backend' AND application_name <> 'test'";
const ACTIVITY: &str = r"
    SELECT pid, pg_blocking_pids(pid), application_name, state, wait_event, now() - xact_start,
        left(regexp_replace(query, '\s+', ' ', 'g'), 200)
    FROM pg_stat_activity WHERE datname = current_database() ORDER BY pid";

pub struct Round<'a> {
    machine: &'a mut Machine,
    scenario: &'a mut dyn Scenario,
    dice: Dice,
    seed: u64,
    /// How often each kind of fault strikes in each phase.
    passes: u64,
    /// Without one, the server is chainsink's private one, which it must start again by itself.
    proxy: Option<Proxy>,
    session: Session,
    running: Option<Running>,
    user: Option<User>,
    phase: Phase,
    /// The sum of the gate's steps in this phase. They are shared out among the passes.
    steps: u64,
    /// Sessions that a fault has doomed. They may linger at the gate, and prove no recovery.
    doomed: String,
    history: Vec<String>,
}

impl<'a> Round<'a> {
    /// Any eight seeds in a row give each mix of their last two bits both servers.
    pub fn new(machine: &'a mut Machine, scenario: &'a mut dyn Scenario, seed: u64, passes: u64) -> Self {
        // Only a sync can use the private server.
        let is_private = (seed & 7).count_ones() % 2 == 1 && scenario.node().is_some();
        Session::new(&machine.server, "postgres")
            .query(&format!("CREATE DATABASE {:?}", scenario.database()));
        // The round must notice a hang, and so must not get caught in it.
        let mut session = Session::new(&machine.server, scenario.database()).with_lock_timeout();
        session.query(gate::INSTALL);
        Self {
            proxy: (!is_private).then(|| Proxy::to(&machine.server)),
            dice: Dice(!seed),
            running: None,
            phase: scenario.phases()[0],
            user: None,
            steps: 0,
            doomed: String::new(),
            history: Vec::new(),
            machine,
            scenario,
            seed,
            passes,
            session,
        }
    }

    pub fn play(mut self, tally: &mut Tally) {
        let database = self.scenario.database().to_owned();
        let reader =
            Reader::start(Session::new(&self.machine.server, &database), self.scenario.readers_query());
        let mut faults = Fault::ALL.to_vec();
        faults.retain(|&fault| fault != Fault::FullDisk || self.machine.disk.is_some());
        faults.retain(|fault| !fault.needs_node() || self.is_sync());
        if self.is_sync() {
            self.session.query(user_sql::INSTALL);
            self.user = Some(User::start(&self.machine.server, &database, self.seed));
        }
        self.start();
        for &phase in self.scenario.phases() {
            let began = Instant::now();
            (self.phase, self.steps) = (phase, 0);
            self.await_recovery();
            for _ in 0..self.passes {
                self.dice.shuffle(&mut faults);
                for &fault in &faults {
                    self.strike(fault);
                    *tally.faults.entry((fault, phase)).or_default() += 1;
                }
            }
            self.await_recovery();
            if phase != Phase::Following {
                self.session.query(&gate::allow(phase, gate::OPEN));
            }
            *tally.times.entry(phase).or_default() += began.elapsed();
        }
        self.dismiss_user(tally);
        let running = self.running.take().unwrap();
        if self.is_sync() {
            running.end_with(Signal::SIGTERM).success();
            self.session.query(user_sql::REMOVE);
            let rollbacks = self.ask("SELECT count(*) FROM chainsink.event WHERE kind = 'rollback'");
            tally.rollbacks += rollbacks.parse::<usize>().unwrap();
        } else {
            running.wait().success();
        }
        let answers = reader.finish();
        tally.snapshots += answers.len();
        tally.rounds += 1;

        self.scenario.assert_seen_whole(&answers);
        self.scenario.assert_ended_well(&self.machine.server);
        Session::new(&self.machine.server, "postgres")
            .query(&format!("DROP DATABASE {database:?} WITH (FORCE)"));
    }

    /// The sync still runs, so that an action that it holds up for ever shows as a hang.
    fn dismiss_user(&mut self, tally: &mut Tally) {
        let Some(user) = &mut self.user else { return };
        user.stop();
        self.wait_until("the user has finished", |round| round.user.as_ref().is_some_and(User::has_stopped));
        self.user.take().unwrap().add_to(&mut tally.actions);
    }

    fn is_sync(&mut self) -> bool {
        self.scenario.node().is_some()
    }

    fn node(&mut self) -> &mut dyn Node {
        self.scenario.node().unwrap()
    }

    /// Gives chainsink work, and hits it at some moment of that work.
    fn strike(&mut self, fault: Fault) {
        self.history.push(format!("{fault:?} while {:?}", self.phase));
        // Some faults come while the last is still being mended. A process that was not to end must recover
        // before it is ended, or a hang would go unseen. `seed` does not wait for a server that is down when it starts.
        let ends_process = matches!(fault, Fault::Kill | Fault::Terminate | Fault::ForkWhileDown);
        if !self.dice.one_in(3) || ends_process || fault == Fault::FullDisk || !self.is_sync() {
            self.await_recovery();
        }
        if ends_process {
            // The end of the process would also free a user whom it keeps waiting for ever.
            self.wait_until("only the gate keeps anybody waiting", |round| {
                round.look(gate::IS_THE_ONLY_BLOCKER).is_some_and(|is| is == "t")
            });
        }
        if let Some(stage) = self.phase.stage().filter(|_| self.is_sync()) {
            assert_eq!(self.ask("SELECT stage FROM chainsink.state"), stage);
        }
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
            Fault::NodeCut => self.node().drop_connections(),
            Fault::FullDisk => self.fill_disk(),
            Fault::NodeRestart => {
                self.node().stop();
                self.grow(0..=3);
                sleep(Duration::from_millis(self.dice.roll(0..=100)));
                self.node().start();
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
            self.node().grow(1);
        }
    }

    fn give_work(&mut self) {
        if self.phase == Phase::Following {
            return self.grow(1..=3);
        }
        let Pace { step, most } = self.scenario.pace(self.phase);
        self.steps += self.dice.roll(step);
        let allowed = most.min(self.steps / self.passes);
        // On a full disk this may fail as well.
        let _ = self.session.try_query(&gate::allow(self.phase, allowed));
    }

    fn grow(&mut self, blocks: RangeInclusive<u64>) {
        let blocks = self.dice.roll(blocks);
        self.node().grow(blocks);
    }

    fn fork(&mut self) {
        let depth = [1, K, self.dice.roll(1..=K), self.dice.roll(1..=K)][self.dice.roll(0..=3) as usize];
        self.history.push(format!("  a fork of depth {depth}"));
        self.node().fork(depth);
    }

    fn start(&mut self) {
        // The gate holds batches, and a load by pages commits none.
        let mut command = self.scenario.command(&self.machine.chainsink).env("CHAINSINK_LOAD_METHOD", "copy");
        if let Some(proxy) = &self.proxy {
            command = command.option("--database", proxy.url(self.scenario.database()));
        }
        self.running = Some(command.spawn());
    }

    fn restart(&mut self, signal: Signal, meanwhile: impl FnOnce(&mut Self)) {
        self.assert_running();
        let outcome = self.running.take().unwrap().end_with(signal);
        assert!(!outcome.stderr.contains("panicked"), "{}", outcome.stderr);
        if signal == Signal::SIGTERM {
            // A seeding that is stopped is not done, so it must not say that it succeeded.
            assert_eq!(outcome.status.success(), self.is_sync(), "{}", outcome.stderr);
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
                self.node().grow(1);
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
                true => {
                    format!("SELECT pg_terminate_backend(pid) FROM ({}) AS held", gate::held(round.phase))
                }
                false => "SELECT".to_owned(),
            };
            let log = round.log();
            round.session.try_query(&probe).is_err()
                || FULL_DISK_ERRORS.iter().any(|text| log[told..].contains(text))
        });
        sleep(Duration::from_millis(self.dice.roll(0..=150)));
        self.machine.disk.as_ref().unwrap().free();
        // The server may be about to give up, so nothing else strikes before it is known to be well.
        self.ask("CHECKPOINT");
        self.await_recovery();
    }

    fn await_recovery(&mut self) {
        let is_held =
            format!("EXISTS ({} AND pid <> ALL ('{{{}}}'::int[]))", gate::held(self.phase), self.doomed);
        let has_recovered = match (self.scenario.node(), self.phase.stage()) {
            (Some(node), _) if self.phase == Phase::Following => node.is_at_tip(),
            (Some(_), Some(stage)) => format!("SELECT stage = '{stage}' AND {is_held} FROM chainsink.state"),
            _ => format!("SELECT {is_held}"),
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
            if let Some(user) = &self.user {
                user.assert_well(PATIENCE);
            }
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
            let actions = self.user.iter().flat_map(User::current_actions).collect::<Vec<_>>().join("\n");
            let activity = self.session.try_query(ACTIVITY).unwrap_or_else(|error| error);
            say(&format!(
                "{log}\n{history}\nthe user is in:\n{actions}\n\
                 pid|blocked by|application|state|wait|age of transaction|query\n{activity}\n\
                 to repeat: CHAINSINK_SEED={} CHAINSINK_PASSES={} CHAINSINK_FAULTS=1",
                self.seed, self.passes
            ));
        }
    }
}
