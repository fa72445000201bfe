//! The private server's promises, on real servers. `another_process` plays a second chainsink.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use chainsink_server::{Installation, PrivateServer};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, User, geteuid};
use sqlx::Connection;
use tempfile::TempDir;

const DATA_DIR_VARIABLE: &str = "CHAINSINK_TEST_DATA_DIR";

fn closed_folder() -> TempDir {
    tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir().unwrap()
}

fn psql(url: &str, sql: &str) -> Command {
    let mut psql = Command::new(Installation::find().unwrap().program("psql"));
    psql.args(["-XAtq", "-d", url, "-c", sql]).current_dir("/");
    psql
}

fn query(server: &PrivateServer, sql: &str) -> String {
    let Output { status, stdout, stderr } = psql(&server.url("postgres"), sql).output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap().trim().to_owned()
}

fn answers(url: &str) -> bool {
    psql(url, "SELECT").output().unwrap().status.success()
}

fn server_pid(data_dir: &Path) -> Pid {
    let pid_file = fs::read_to_string(data_dir.join("postgres/data/postmaster.pid")).unwrap();
    Pid::from_raw(pid_file.lines().next().unwrap().parse().unwrap())
}

#[test]
#[ignore = "run by the other tests, as a child process"]
fn another_process() {
    let Some(data_dir) = env::var_os(DATA_DIR_VARIABLE) else { return };
    // A shell starts a background job, such as `make test &`, with SIGINT ignored, and children inherit that.
    // This process must end on it at once, and without giving up its server.
    signal_hook::flag::register_conditional_shutdown(Signal::SIGINT as i32, 130, Arc::new(true.into()))
        .unwrap();
    let server = PrivateServer::start(Path::new(&data_dir)).unwrap_or_else(|error| panic!("{error:#}"));
    assert_eq!(query(&server, "SELECT 1"), "1");
    println!("\n{}", server.url("postgres"));
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

fn other_process(program: &Path, data_dir: &Path) -> Command {
    let mut command = Command::new(program);
    command.args(["another_process", "--exact", "--ignored", "--nocapture"]);
    command.env(DATA_DIR_VARIABLE, data_dir).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
    command
}

fn this_program_on(data_dir: &Path) -> Command {
    other_process(&env::current_exe().unwrap(), data_dir)
}

/// Returns once the process has its server, with the URL. Waiting for the process makes it leave.
fn start(command: &mut Command) -> (Child, String) {
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let url = lines.find(|line| line.starts_with("postgresql://")).expect("it did not start");
    (child, url)
}

fn error_of(command: &mut Command) -> String {
    String::from_utf8(command.stdin(Stdio::null()).output().unwrap().stderr).unwrap()
}

#[test]
fn a_new_server_is_durable_tuned_and_off_the_network() {
    let folder = closed_folder();
    assert!(!PrivateServer::exists(folder.path()));
    let server = PrivateServer::start(folder.path()).unwrap();
    assert!(PrivateServer::exists(folder.path()));
    let show = |setting| query(&server, &format!("SHOW {setting}"));
    let settings = ["fsync", "full_page_writes", "wal_level", "jit", "listen_addresses", "server_encoding"];
    assert_eq!(settings.map(show), ["on", "on", "replica", "off", "", "UTF8"]);
    assert_eq!(query(&server, "SELECT DISTINCT datcollate FROM pg_database"), "C");
    assert_eq!(fs::metadata(folder.path()).unwrap().mode() & 0o777, 0o700);
}

#[test]
fn the_last_handle_stops_the_server() {
    let folder = closed_folder();
    let (mut first, url) = start(&mut this_program_on(folder.path()));
    let second = PrivateServer::start(folder.path()).unwrap();
    let third = PrivateServer::start(folder.path()).unwrap();
    assert!(first.wait().unwrap().success());
    drop(second);
    assert!(answers(&url));
    drop(third);
    assert!(!answers(&url));
}

#[test]
fn simultaneous_first_starts_share_one_server() {
    let folder = closed_folder();
    let servers = thread::scope(|scope| {
        let starts = [(); 4].map(|()| scope.spawn(|| PrivateServer::start(folder.path()).unwrap()));
        starts.map(|start| start.join().unwrap())
    });
    let started = servers.each_ref().map(|server| query(server, "SELECT pg_postmaster_start_time()"));
    assert!(started.iter().all(|time| *time == started[0]), "{started:?}");
}

#[test]
fn a_server_outlives_signals_to_its_starter_and_is_adopted() {
    let folder = closed_folder();
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let (mut starter, url) = start(&mut this_program_on(folder.path()));
        let pid = server_pid(folder.path());
        // Waiting would close its input, upon which it would stop the server in good order.
        let _input = starter.stdin.take();
        killpg(Pid::from_raw(starter.id() as i32), signal).unwrap();
        assert!(!starter.wait().unwrap().success());
        let adopted = PrivateServer::start(folder.path()).unwrap();
        assert_eq!(server_pid(folder.path()), pid);
        drop(adopted);
        assert!(!answers(&url));
    }
}

#[test]
fn a_crashed_server_comes_back_with_what_was_committed() {
    let folder = closed_folder();
    let crashed = PrivateServer::start(folder.path()).unwrap();
    query(&crashed, "CREATE TABLE kept AS SELECT generate_series(1, 1000)");
    kill(server_pid(folder.path()), Signal::SIGKILL).unwrap();
    let recovered = PrivateServer::start(folder.path()).unwrap();
    assert_eq!(query(&recovered, "SELECT count(*) FROM kept"), "1000");
}

#[test]
fn a_kill_during_initdb_does_not_wedge_the_folder() {
    let folder = closed_folder();
    let mut starter = this_program_on(folder.path()).spawn().unwrap();
    while !folder.path().join("postgres/data.new/PG_VERSION").exists()
        && !PrivateServer::exists(folder.path())
    {
        assert!(starter.try_wait().unwrap().is_none());
        thread::sleep(Duration::from_millis(2));
    }
    starter.kill().unwrap();
    starter.wait().unwrap();
    assert_eq!(query(&PrivateServer::start(folder.path()).unwrap(), "SELECT 1"), "1");
}

#[test]
fn the_users_settings_override_the_tuning_and_a_bad_one_is_named() {
    let folder = closed_folder();
    let server = PrivateServer::start(folder.path()).unwrap();
    query(&server, "ALTER SYSTEM SET work_mem = '7MB'");
    let file = server.cluster_dir().join("postgresql.conf");
    let settings = fs::read_to_string(&file).unwrap();
    drop(server);

    fs::write(&file, format!("{settings}shared_buffers = plenty\n")).unwrap();
    let error = format!("{:#}", PrivateServer::start(folder.path()).unwrap_err());
    assert!(error.contains("plenty") && error.lines().last().unwrap().starts_with("  hint: "), "{error}");

    fs::write(&file, format!("{settings}shared_buffers = 33MB\nport = 6001\n")).unwrap();
    let server = PrivateServer::start(folder.path()).unwrap();
    assert_eq!([query(&server, "SHOW work_mem"), query(&server, "SHOW shared_buffers")], ["7MB", "33MB"]);
}

#[test]
fn a_cluster_with_the_files_of_a_plain_initdb_is_closed_tuned_and_analysed() {
    let folder = closed_folder();
    let server = PrivateServer::start(folder.path()).unwrap();
    query(&server, "CREATE TABLE unseen WITH (autovacuum_enabled = off) AS SELECT generate_series(1, 1000)");
    let (cluster, initdb) = (server.cluster_dir().to_owned(), server.installation().program("initdb"));
    drop(server);

    // This is what a `pg_upgrade` by hand leaves: the rows, and no other file of the old cluster.
    let plain = tempfile::tempdir().unwrap();
    let mut initdb = Command::new(initdb);
    if geteuid().is_root() {
        let owner = fs::metadata(&cluster).unwrap();
        chown(plain.path(), Some(owner.uid()), None).unwrap();
        initdb.uid(owner.uid()).gid(owner.gid());
    }
    initdb.args(["--no-sync", "--locale=C", "--username=postgres"]).arg(plain.path()).current_dir("/");
    assert!(initdb.output().unwrap().status.success());
    let owners_lines =
        [("postgresql.conf", "work_mem = 7MB\n"), ("pg_hba.conf", "host all ada 127.0.0.1/32 trust\n")];
    for (name, line) in owners_lines {
        fs::write(cluster.join(name), fs::read_to_string(plain.path().join(name)).unwrap() + line).unwrap();
    }
    for name in ["tuning.conf", "chainsink.analyzed"] {
        fs::remove_file(cluster.join(name)).unwrap();
    }

    let server = PrivateServer::start(folder.path()).unwrap();
    assert_eq!([query(&server, "SHOW listen_addresses"), query(&server, "SHOW work_mem")], ["", "7MB"]);
    let trusted = "SELECT user_name FROM pg_hba_file_rules WHERE type <> 'local' AND auth_method = 'trust'";
    assert_eq!(query(&server, trusted), "{ada}");
    let overridden = "SELECT name FROM pg_file_settings
                      WHERE sourcefile LIKE '%tuning.conf' AND NOT applied AND name NOT LIKE '%timezone'";
    assert_eq!(query(&server, overridden), "work_mem");
    assert_eq!(query(&server, "SELECT count(*) FROM pg_stats WHERE tablename = 'unseen'"), "1");
    drop(server);

    // From now on, every line is the owner's.
    let wanted = fs::read(plain.path().join("pg_hba.conf")).unwrap();
    fs::write(cluster.join("pg_hba.conf"), &wanted).unwrap();
    drop(PrivateServer::start(folder.path()).unwrap());
    assert_eq!(fs::read(cluster.join("pg_hba.conf")).unwrap(), wanted);
}

#[test]
fn a_swap_of_clusters_that_was_cut_short_is_finished() {
    let folder = closed_folder();
    query(&PrivateServer::start(folder.path()).unwrap(), "CREATE TABLE kept AS SELECT 7");
    let work = folder.path().join("postgres/chainsink-upgrade");
    fs::create_dir_all(work.join("old")).unwrap();
    fs::rename(folder.path().join("postgres/data"), work.join("new")).unwrap();
    assert!(PrivateServer::exists(folder.path()));
    assert_eq!(query(&PrivateServer::start(folder.path()).unwrap(), "TABLE kept"), "7");
    assert!(!work.exists());
}

#[test]
fn psql_and_sqlx_accept_the_url_whatever_the_path() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let long = "long".repeat(50);
    for name in ["a b&c=d?#%20+'\"$é".as_bytes(), b"a,b\xff", long.as_bytes()] {
        let folder = closed_folder();
        let server = PrivateServer::start(&folder.path().join(OsStr::from_bytes(name))).unwrap();
        query(&server, r#"CREATE DATABASE "odd /?name""#);
        let url = server.url("odd /?name");
        assert!(answers(&url), "{url}");
        runtime.block_on(async { sqlx::PgConnection::connect(&url).await?.ping().await }).unwrap();
    }
}

#[test]
fn a_line_break_in_the_path_works_for_root_and_is_refused_for_others() {
    let folder = closed_folder();
    let started = PrivateServer::start(&folder.path().join("a\nb"));
    if geteuid().is_root() {
        assert!(answers(&started.unwrap().url("postgres")));
    } else {
        assert!(started.is_err_and(|error| format!("{error:#}").contains("has a line break")));
    }
}

#[test]
fn an_ordinary_user_runs_one_in_a_relative_folder_that_others_cannot_reach() {
    let folder = closed_folder();
    let data_dir = Path::new("relative, with \"$odd\" characters").join("long".repeat(30));
    let mut command = this_program_on(&data_dir);
    if geteuid().is_root() {
        // The build folder may be closed to that user. Another process makes the copy, because a file
        // that this one has open for writing while it forks cannot be run.
        let copy = folder.path().join("tests");
        assert!(Command::new("cp").arg(env::current_exe().unwrap()).arg(&copy).status().unwrap().success());
        let user = User::from_name("nobody").unwrap().unwrap();
        for path in [folder.path(), &copy] {
            chown(path, Some(user.uid.as_raw()), None).unwrap();
        }
        command = other_process(&copy, &data_dir);
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }
    fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
    let (mut owner, url) = start(command.current_dir(folder.path()));
    assert_eq!(fs::metadata(folder.path().join(&data_dir).join("postgres")).unwrap().mode() & 0o777, 0o700);
    if geteuid().is_root() {
        let root = PrivateServer::start(&folder.path().join(&data_dir)).unwrap();
        assert!(owner.wait().unwrap().success());
        assert!(answers(&root.url("postgres")));
        assert!(!psql(&root.url("postgres"), "SELECT").uid(1).gid(1).output().unwrap().status.success());
    }
    assert!(owner.wait().unwrap().success());
    assert!(!answers(&url));
}

#[test]
fn a_missing_or_wrong_installation_is_explained() {
    let folder = closed_folder();
    let error = error_of(this_program_on(folder.path()).env("CHAINSINK_PG_BIN", folder.path()));
    assert!(error.contains("holds no `postgres`") && error.contains("installs a server"), "{error}");

    fs::create_dir_all(folder.path().join("postgres/data")).unwrap();
    fs::write(folder.path().join("postgres/data/PG_VERSION"), "12\n").unwrap();
    let error = error_of(&mut this_program_on(folder.path()));
    assert!(error.contains("was made by PostgreSQL 12"), "{error}");
}
