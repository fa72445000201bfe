//! The limits of docs/limits.md, through the command, with the system holding it to little memory.

use std::fs;
use std::path::PathBuf;

use bitcoin::consensus::serialize;
use chainsink_testkit::bitcoin::{BlockFiles, forge};
use chainsink_testkit::cardano::{BlockPlan, Cbor, Era, ImmutableWriter, Network, TxParts};
use chainsink_testkit::command::{Chainsink, Invocation};
use chainsink_testkit::http::{Response, Server};
use chainsink_testkit::postgres::TestDatabase;
use chainsink_testkit::{flow, hive};

const MOST_BYTES: u64 = 400 << 20;

struct Capped(Chainsink, TestDatabase);

impl Capped {
    fn new() -> Self {
        Self(Chainsink::new("prlimit"), TestDatabase::new())
    }

    fn command(&self, args: &str) -> Invocation {
        let capped = [&format!("--data={MOST_BYTES}"), env!("CARGO_BIN_EXE_chainsink")];
        self.0.command(capped.into_iter().chain(args.split(' ')))
    }

    fn sync(&self, args: &str) -> Invocation {
        let (chain, args) = args.split_once(' ').unwrap();
        self.command(&format!("sync {chain} --memory 64MB --jobs 1 --connections 1"))
            .database(&self.1)
            .args(args.split(' '))
    }

    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.home().join(name);
        fs::write(&path, bytes).map(|()| path).unwrap()
    }

    /// Of a chain whose only block has these transactions.
    fn sync_cardano(&self, txs: &[TxParts]) -> Invocation {
        let network = Network { first_epochs: Era::ALL.map(|_| 0), ..Network::devnet(Vec::new()) };
        let db = tempfile::tempdir_in(self.0.home()).unwrap().keep();
        let mut writer = ImmutableWriter::create(&db, network.security_parameter).unwrap();
        writer.append(&BlockPlan::new(Era::Conway, None, 1).forge(&network, txs)).unwrap();
        // So that the block's chunk is not the last, whose end may be torn.
        writer
            .append(
                &BlockPlan::new(Era::Conway, None, 10 * network.security_parameter + 1).forge(&network, &[]),
            )
            .unwrap();
        writer.finish().unwrap();
        let sync = self
            .sync("cardano --stop-at-height 0 --node-config")
            .arg(network.write_config(self.0.home()).unwrap());
        sync.arg("--node-db").arg(db)
    }
}

fn empty_tx() -> TxParts {
    TxParts::unsigned(Cbor::encode(|c| c.map(3).label(0).array(0).label(1).array(0).label(2).uint(0u8)))
}

fn with_metadata(value: &[u8]) -> TxParts {
    TxParts { auxiliary_data: Some(Cbor::encode(|c| c.map(1).label(1).raw(value))), ..empty_tx() }
}

#[test]
fn metadata_of_any_depth_keeps_its_bytes_and_is_json_up_to_the_limit() {
    let capped = Capped::new();
    let nested = [13_000, 13_001, 400_000].map(|depth| with_metadata(&[vec![0x81; depth], vec![0]].concat()));
    let distinct = nested.into_iter().zip(0u8..).map(|(tx, number)| TxParts {
        body: Cbor::encode(|c| c.map(4).raw(&tx.body[1..]).label(3).uint(number)),
        ..tx
    });
    capped.sync_cardano(&distinct.collect::<Vec<_>>()).succeeds();
    assert_eq!(
        capped.1.query("SELECT json IS NULL, length(bytes) - 3 FROM tx_metadata ORDER BY id"),
        "f|13000\nt|13001\nt|400000"
    );
}

#[test]
fn a_cardano_block_past_a_limit_is_refused() {
    let capped = Capped::new();
    let large = with_metadata(&Cbor::encode(|c| c.bytes(&vec![0; 16 << 20])));
    capped.sync_cardano(&[large]).is_refused("does not fit its index", "repair");
    capped
        .sync_cardano(&vec![TxParts::unsigned(Cbor::encode(|c| c.map(0))); 65_537])
        .is_refused("more than 65536 transactions", "");
    let datums = Cbor::encode(|c| c.map(1).label(4).array(8_000_000).raw(&vec![0; 8_000_000]));
    capped.sync_cardano(&[TxParts { witnesses: datums, ..empty_tx() }]).is_refused("items", "");
    let list = Cbor::encode(|c| c.array(15_000_000).raw(&vec![0; 15_000_000]));
    capped.sync_cardano(&[with_metadata(&list)]).is_refused("items", "");
    let endless = TxParts::unsigned(Cbor::encode(|c| c.map(1).label(1).array(usize::MAX)));
    capped.sync_cardano(&[endless]).is_refused("cannot be decoded", "");

    let datums = Cbor::encode(|c| c.map(1).label(4).array(490_000).raw(&vec![0; 490_000]));
    capped.sync_cardano(&[TxParts { witnesses: datums, ..empty_tx() }]).succeeds();
}

#[test]
fn a_config_that_nests_or_multiplies_without_end_is_refused() {
    let capped = Capped::new();
    let aliases = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect::<String>();
    for text in ["[".repeat(1_000_000), "{a: ".repeat(200_000), format!("a0: &a0 1\n{aliases}")] {
        let config = capped.file("config", text);
        capped
            .sync("cardano --node-db . --node-config")
            .arg(&config)
            .is_refused("not a node's config", "--node-config");
        let db_sync =
            capped.command("db-sync --socket-path none").arg("--config").arg(&config).database(&capped.1);
        db_sync.is_refused("config", "");
    }
}

#[test]
fn a_bitcoin_transaction_past_an_eighth_of_the_memory_is_refused() {
    let (capped, genesis) = (Capped::new(), forge::genesis());
    let coinbase = forge::coinbase(1, b"", vec![forge::output(1, vec![0; 8_000_001])]);
    let large = serialize(&forge::block(&genesis.header, vec![coinbase]));
    let countless = [&large[..80], &[0xff; 9], &large[81..200]].concat();
    for (block, cause, way_out) in
        [(large, "an eighth of --memory", "raise"), (countless, "block 1", "damaged")]
    {
        let folder = tempfile::tempdir().unwrap();
        let mut files = BlockFiles::create(folder.path(), None).unwrap();
        files.append([&genesis]).and_then(|()| files.append_raw(&block)).unwrap();
        capped
            .sync("bitcoin --network btc-regtest --blocks-dir")
            .arg(folder.path())
            .is_refused(cause, way_out);
    }
}

#[test]
fn a_snapshots_lengths_are_not_believed() {
    let capped = Capped::new();
    let head = [
        &b"U-S-1.0 "[..],
        &[1; 32],
        &9u32.to_le_bytes(),
        &[2; 32],
        &[3; 32],
        &[2, 0, 0, 0],
        &[0xff; 4],
        &[0; 12],
    ]
    .concat();
    let long_script = [&head[..], &999_999_999u32.to_le_bytes(), &[0; 100]].concat();
    // A zstd frame that asks for a window of 2 GiB.
    let wide_window = vec![0x28, 0xb5, 0x2f, 0xfd, 0, 0xa8, 9, 0, 0, 0];
    for (bytes, cause) in [(long_script, "truncated"), (wide_window, "zstd")] {
        let file = capped.file("set.utxo-set", bytes);
        capped.sync("bitcoin --network bsv-regtest --snapshot").arg(file).is_refused(cause, "");
    }
}

#[test]
fn teranodes_variables_do_not_multiply_without_end() {
    let capped = Capped::new();
    let tenfold =
        (1..15).map(|n| format!("v{n} = {}\n", format!("${{v{}}}", n - 1).repeat(10))).collect::<String>();
    capped.file("00.utxo-headers", "");
    for first in ["x", ""] {
        capped.file(
            "settings.conf",
            format!("v0 = {first}\n{tenfold}blockchain_store = ${{v14}}\nutxostore = ${{v14}}"),
        );
        capped
            .command("seed --input-dir . --hash 00 --skip-utxos")
            .is_refused("1000 variables", "plain value");
    }
}

#[test]
fn a_hive_record_that_unpacks_past_the_largest_block_is_refused() {
    let (capped, mut block) = (Capped::new(), hive::Generator::new(1).grow(0));
    block.bytes.resize(50 << 20, 0);
    let log =
        hive::BlockLog { compressed: true, ..Default::default() }.write(capped.0.home(), [block]).unwrap();
    capped.sync("hive --no-virtual-ops --block-log").arg(log).is_refused("cannot be decompressed", "restore");
}

#[test]
fn a_hive_reply_that_is_too_long_or_too_deep_is_refused() {
    for (byte, length, cause) in [(b' ', 65 << 20, "too long"), (b'[', 1 << 20, "not JSON")] {
        let body = Response::new(200, vec![byte; length]).body;
        let node =
            Server::start(move |_| Some(Response { body: body.clone(), ..Response::new(200, []) })).unwrap();
        Capped::new().sync("hive --once --api").arg(format!("http://{}", node.address)).is_refused(cause, "");
    }
}

#[test]
fn a_flow_message_past_an_eighth_of_the_memory_is_refused() {
    let chain = flow::Chain::new(flow::Spec { heavy_heights: vec![1003], ..flow::Spec::new(8) }).grown(10);
    let node = flow::node::MockNode::new(&chain);
    Capped::new().sync("flow --once --access").arg(node.url()).is_refused("", "--memory");
}
