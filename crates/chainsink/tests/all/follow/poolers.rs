//! A database behind a real PgBouncer.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use chainsink_testkit::command::Invocation;
use chainsink_testkit::postgres::open_to_its_user;
use tempfile::TempDir;

use crate::support::cardano::sample::{TIP, rival, up_to};
use crate::support::cardano::{Node, Scene, Sources, Via};

/// With its default settings, apart from the mode. It listens on a socket, since the server trusts whoever reaches it.
struct PgBouncer {
    process: Child,
    folder: TempDir,
}

impl PgBouncer {
    fn before(scene: &Scene, mode: &str) -> Self {
        let (folder, cluster) =
            (TempDir::with_prefix("pooler-").unwrap(), scene.database.server().cluster_dir());
        open_to_its_user(scene.database.server());
        let settings = format!(
            "[databases]\nchain = host={0} port=5432 user=postgres dbname={2}\n\
             [pgbouncer]\nunix_socket_dir = {1}\nauth_type = trust\nauth_file = {1}/users\npool_mode = {mode}\n",
            cluster.display(),
            folder.path().display(),
            scene.database.name(),
        );
        fs::write(folder.path().join("users"), r#""postgres" """#).unwrap();
        let file = folder.path().join("pgbouncer.ini");
        fs::write(&file, settings).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
        // It refuses to run as root, and only the server's owner can reach the server's socket.
        let owner = fs::metadata(cluster).unwrap();
        std::os::unix::fs::chown(folder.path(), Some(owner.uid()), None).unwrap();
        let program =
            Some("/usr/sbin/pgbouncer").filter(|path| Path::new(path).exists()).unwrap_or("pgbouncer");
        let mut command = Command::new(program);
        command.arg(file).uid(owner.uid()).stderr(Stdio::null());
        let mut pooler =
            Self { process: command.spawn().expect("pgbouncer: run scripts/setup --tests"), folder };
        while UnixStream::connect(pooler.folder.path().join(".s.PGSQL.6432")).is_err() {
            assert_eq!(pooler.process.try_wait().unwrap(), None, "pgbouncer has ended");
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        pooler
    }

    fn command(&self, scene: &Scene, database: &str, args: &[&str]) -> Invocation {
        let url =
            format!("postgresql:///{database}?host={}&port=6432&user=postgres", self.folder.path().display());
        scene.chainsink.command(args).option("--database", url)
    }

    fn sync(&self, scene: &Scene, database: &str, node: &Node) -> Invocation {
        let sync = self.command(scene, database, &["sync", "cardano"]);
        sync.arg("--node-config").arg(&scene.config).node(node, Via::Socket)
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
fn every_command_works_through_a_pooler_in_session_mode() {
    let (scene, node) = (Scene::new(), Node::new(up_to(TIP)));
    let pooler = PgBouncer::before(&scene, "session");
    pooler.sync(&scene, "chain", &node).arg("--once").succeeds();
    let winner = rival(TIP - 3, TIP + 1);
    node.switch_to(&winner);
    pooler.sync(&scene, "chain", &node).arg("--once").succeeds();
    for command in [&["status"][..], &["verify"], &["rebuild", "pool"], &["sql", "TABLE meta"]] {
        pooler.command(&scene, "chain", command).succeeds();
    }
    scene.assert_holds(&winner);
    // A service waits for a server that is down, but not for this.
    pooler.sync(&scene, "mistyped", &node).is_refused("no such database", "--database");
}

#[test]
fn a_pooler_in_transaction_mode_is_refused_by_name_and_its_sessions_are_left_clean() {
    let (scene, node) = (Scene::holding(up_to(100)), Node::new(up_to(TIP)));
    let pooler = PgBouncer::before(&scene, "transaction");
    pooler.sync(&scene, "chain", &node).is_refused("transaction mode", "session mode");
    pooler.command(&scene, "chain", &["verify"]).is_refused("transaction mode", "session mode");
    scene.once(&node, Via::Socket).succeeds();
}
