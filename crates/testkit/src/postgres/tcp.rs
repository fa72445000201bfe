//! A server that looks like someone else's: TCP, TLS and passwords.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::Result;
use chainsink_server::PrivateServer;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use super::psql;

const CA_FILE: &str = "ca.crt";

/// A throw-away server on 127.0.0.1. It offers TLS, with a certificate for `localhost` only, and asks for
/// SCRAM passwords. It starts with no role that can log in over TCP: create one with [`Self::admin`].
pub struct TcpServer {
    server: PrivateServer,
    folder: TempDir,
    port: u16,
}

impl TcpServer {
    pub fn start() -> Self {
        Self::try_start().expect("a test server on TCP")
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The certificate of the authority that signed the server's, for `sslrootcert`.
    pub fn ca_file(&self) -> PathBuf {
        self.folder.path().join(CA_FILE)
    }

    /// Runs `sql` as the superuser in the database `postgres`, and returns its rows. Panics on an error.
    #[track_caller]
    pub fn admin(&self, sql: &str) -> String {
        psql(&self.server, "postgres", sql).expect(sql)
    }

    /// The same server by its socket, as the superuser.
    pub fn server(&self) -> &PrivateServer {
        &self.server
    }

    fn try_start() -> Result<Self> {
        let folder = TempDir::with_prefix("chainsink-test-")?;
        let cluster = PrivateServer::start(folder.path())?.cluster_dir().to_owned();
        issue_certificates(&folder.path().join(CA_FILE), &cluster)?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let settings = format!("listen_addresses = '127.0.0.1'\nport = {port}\nssl = on\nfsync = off\n");
        write_for_server(&cluster, "postgresql.auto.conf", &settings)?;
        Ok(Self { server: PrivateServer::start(folder.path())?, folder, port })
    }
}

fn issue_certificates(ca_file: &Path, cluster: &Path) -> Result<()> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "chainsink test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    fs::write(ca_file, authority.pem())?;

    let key = KeyPair::generate()?;
    let mut server = CertificateParams::new(["localhost".to_owned()])?;
    server.distinguished_name.push(DnType::CommonName, "localhost");
    write_for_server(cluster, "server.crt", &server.signed_by(&key, &authority)?.pem())?;
    write_for_server(cluster, "server.key", &key.serialize_pem())
}

/// PostgreSQL refuses a key that is not its own user's alone.
fn write_for_server(cluster: &Path, name: &str, text: &str) -> Result<()> {
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(cluster.join(name))?;
    fchown(&file, Some(fs::metadata(cluster)?.uid()), None)?;
    Ok(file.write_all(text.as_bytes())?)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use sqlx::{Connection, PgConnection};

    use super::*;

    #[test]
    fn it_checks_passwords_and_is_certified_for_localhost_only() {
        let server = TcpServer::start();
        server.admin("CREATE ROLE ada LOGIN PASSWORD 'right'");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (port, ca_file) = (server.port(), server.ca_file().display().to_string());
        for (password, host, accepted) in
            [("right", "localhost", true), ("wrong", "localhost", false), ("right", "127.0.0.1", false)]
        {
            let url = format!(
                "postgresql://ada:{password}@{host}:{port}/postgres?sslmode=verify-full&sslrootcert={ca_file}"
            );
            let psql = server.server().installation().program("psql");
            let output = Command::new(psql).args(["-Xw", "-c", "SELECT", &url]).output().unwrap();
            assert_eq!(output.status.success(), accepted, "psql, {url}: {output:?}");
            assert_eq!(runtime.block_on(PgConnection::connect(&url)).is_ok(), accepted, "sqlx, {url}");
        }
    }
}
