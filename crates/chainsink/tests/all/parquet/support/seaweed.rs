//! A SeaweedFS server on loopback, with one bucket.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use chainsink_testkit::command::Invocation;
use serde_json::json;
use tempfile::TempDir;

use super::python;

pub const KEY: &str = "chainsink-test-key";
pub const SECRET: &str = "chainsink-test-secret";
const BUCKET: &str = "lake";
const PREFIX: &str = "some/prefix";

pub struct Seaweed {
    server: Child,
    endpoint: String,
    _folder: TempDir,
}

impl Seaweed {
    pub fn start() -> Self {
        let folder = TempDir::with_prefix("chainsink-test-").unwrap();
        let user = json!({"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]});
        fs::write(folder.path().join("s3.json"), json!({"identities": [user]}).to_string()).unwrap();
        let mut weed = Command::new("weed");
        weed.current_dir(&folder).stderr(File::create(folder.path().join("log")).unwrap());
        weed.args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]);
        weed.args([
            "-s3",
            "-s3.config=s3.json",
            "-s3.port.iceberg=0",
            "-master.volumeSizeLimitMB=256",
            "-volume.max=32",
        ]);
        weed.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
        let services = ["master", "volume", "filer", "s3"].into_iter();
        let flags: Vec<_> =
            services.flat_map(|name| [format!("-{name}.port.grpc"), format!("-{name}.port")]).collect();
        let free: Vec<_> = flags.iter().map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
        let addresses: Vec<_> = free.into_iter().map(|listener| listener.local_addr().unwrap()).collect();
        weed.args(flags.iter().zip(&addresses).map(|(flag, address)| format!("{flag}={}", address.port())));
        let (s3, began) = (addresses[addresses.len() - 1], Instant::now());
        let server = weed.spawn().expect("weed, of SeaweedFS, on the PATH");
        let seaweed = Self { server, endpoint: format!("http://{s3}"), _folder: folder };
        while TcpStream::connect(s3).is_err() {
            assert!(began.elapsed() < Duration::from_secs(120), "SeaweedFS does not start");
            std::thread::sleep(Duration::from_millis(100));
        }
        seaweed.client(&[]);
        seaweed
    }

    fn settings(&self) -> [(&str, &str); 4] {
        [
            ("AWS_ENDPOINT_URL", &self.endpoint),
            ("AWS_ACCESS_KEY_ID", KEY),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]
    }

    pub fn fill(&self, sync: Invocation) -> Invocation {
        let sync = sync.option("--parquet", format!("s3://{BUCKET}/{PREFIX}"));
        self.settings().into_iter().fold(sync, |sync, (name, value)| sync.env(name, value))
    }

    pub fn download(&self, folder: &Path) {
        self.client(&[PREFIX, folder.to_str().unwrap()]);
    }

    pub fn delete(&self, path: &str) {
        self.client(&[&format!("{PREFIX}/{path}")]);
    }

    fn client(&self, args: &[&str]) {
        let status =
            python("bucket.py").args([&self.endpoint, BUCKET]).args(args).envs(self.settings()).status();
        assert!(status.unwrap().success());
    }
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        _ = self.server.kill().and_then(|()| self.server.wait());
    }
}
