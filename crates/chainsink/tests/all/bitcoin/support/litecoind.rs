//! Litecoin Core, a fork of Bitcoin Core 0.21, in regtest on loopback with its networking off.

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use chainsink_testkit::outside::skip;
use serde_json::Value;
use tempfile::TempDir;

/// Its blocks are Bitcoin's up to height 431. Then MWEB adds to them.
pub const NETWORK: &str = r#"
like = "btc-regtest"
name = "litecoin-regtest"
genesis = "530827f38f93b43ed12af0b3ad25a288dc02ed74d6d7857862df51fc56c416f9"
magic = "fabfb5da"
check_work = false
p2pkh_prefix = 111
p2sh_prefix = 58
bech32_prefix = "rltc"
"#;

const OFFLINE: [&str; 6] =
    ["-listen=0", "-connect=0", "-dnsseed=0", "-networkactive=0", "-discover=0", "-listenonion=0"];

/// Dropping it kills the node.
pub struct Litecoind {
    process: Child,
    port: u16,
    folder: TempDir,
}

impl Litecoind {
    /// With a wallet that has coins to spend. If the program is absent, says that the test is skipped.
    pub fn start(flags: &[&str]) -> Option<Self> {
        let folder = TempDir::with_prefix("chainsink-litecoind-").unwrap();
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
        let mut command = Command::new("litecoind");
        command
            .args(["-regtest", &format!("-datadir={}", folder.path().display())])
            .args(OFFLINE)
            .args(flags);
        command.args(["-rpcbind=127.0.0.1", "-rpcallowip=127.0.0.1", &format!("-rpcport={port}")]);
        let process = match command.args(["-keypool=1", "-txindex"]).stdout(Stdio::null()).spawn() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                return skip("litecoind is absent; scripts/setup --tests installs it");
            }
            spawned => spawned.unwrap(),
        };
        let mut node = Self { process, port, folder };
        // It writes its cookie once it has the port, and nothing is asked before that.
        while node.try_call(&["getblockcount"]).is_err() {
            assert!(node.process.try_wait().unwrap().is_none(), "litecoind has ended");
            std::thread::sleep(Duration::from_millis(50));
        }
        node.call(&["createwallet", "tests"]);
        node.mine(110);
        Some(node)
    }

    pub fn flags(&self) -> [String; 2] {
        let cookie = self.folder.path().join("regtest/.cookie");
        [format!("--rpc=http://127.0.0.1:{}", self.port), format!("--rpc-cookie={}", cookie.display())]
    }

    pub fn blocks_dir(&self) -> PathBuf {
        self.folder.path().join("regtest/blocks")
    }

    #[track_caller]
    pub fn call(&self, args: &[&str]) -> String {
        self.try_call(args).unwrap_or_else(|error| panic!("{args:?}: {error}"))
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.call(args)).unwrap()
    }

    pub fn tip(&self) -> String {
        self.call(&["getbestblockhash"])
    }

    /// Each call pays a new address, so no block comes twice.
    pub fn mine(&self, blocks: u32) {
        self.call(&["generatetoaddress", &blocks.to_string(), &self.call(&["getnewaddress"])]);
    }

    /// Pays 1.5 coins to a new address of each type, mines the payments, and returns each address and txid.
    pub fn pay(&self) -> [(String, String); 3] {
        let payments = ["legacy", "p2sh-segwit", "bech32"].map(|kind| {
            let address = self.call(&["getnewaddress", "", kind]);
            let txid = self.call(&["sendtoaddress", &address, "1.5"]);
            (address, txid)
        });
        self.mine(1);
        payments
    }

    /// Leaves the last so many blocks, whose payments wait to be mined again.
    pub fn invalidate(&self, blocks: u64) -> String {
        let height = self.json(&["getblockcount"]).as_u64().unwrap() + 1 - blocks;
        let first = self.call(&["getblockhash", &height.to_string()]);
        self.call(&["invalidateblock", &first]);
        first
    }

    fn try_call(&self, args: &[&str]) -> Result<String, String> {
        if !self.folder.path().join("regtest/.cookie").exists() {
            return Err("it has no cookie".to_owned());
        }
        let mut client = Command::new("litecoin-cli");
        client.args(["-regtest", "-rpcconnect=127.0.0.1", &format!("-rpcport={}", self.port)]);
        let output =
            client.arg(format!("-datadir={}", self.folder.path().display())).args(args).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }
}

impl Drop for Litecoind {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
