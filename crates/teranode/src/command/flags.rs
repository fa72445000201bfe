//! The seeder's flags, in Go's spelling and in ours.

use std::ffi::OsString;
use std::path::PathBuf;

use chainsink_cli::RunArgs;
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction};

/// Fill Teranode's PostgreSQL stores from a UTXO snapshot, in place of teranode-cli seeder
#[derive(clap::Parser)]
#[command(name = "seed")]
#[command(
    args_override_self = true,
    mut_args = switch_as_in_go,
    after_help = "Flags may also be spelt as for teranode-cli seeder: -inputDir DIR, -skipHeaders, -force=false. \
                  The stores come from Teranode's settings, and --database stands in only for one that is not set. \
                  The private server is never used."
)]
#[group(skip)]
pub struct Seed {
    /// The folder with HASH.utxo-headers, and HASH.utxo-set or HASH.utxo-set.zst
    #[arg(long, alias = "inputDir", value_name = "DIR")]
    pub input_dir: Option<PathBuf>,

    /// The block hash in the files' names
    #[arg(long)]
    pub hash: Option<String>,

    /// Load no headers: the blockchain store has them
    #[arg(long, alias = "skipHeaders")]
    pub skip_headers: bool,

    /// Load only the headers
    #[arg(long, alias = "skipUTXOs")]
    pub skip_utxos: bool,

    /// Load the set despite lastProcessed.dat or a BlockAssembler state. Rows that are there stay
    #[arg(long)]
    pub force: bool,

    /// Do not compare the files with their .sha256 sidecars
    #[arg(long, alias = "skipChecksum")]
    pub skip_checksum: bool,

    #[command(flatten)]
    pub run: RunArgs,
}

/// A switch may have a value, but only after `=`.
fn switch_as_in_go(arg: Arg) -> Arg {
    if !matches!(arg.get_action(), ArgAction::SetTrue) {
        return arg;
    }
    arg.action(ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .default_value("false")
        .default_missing_value("true")
        .hide_default_value(true)
        .hide_possible_values(true)
        .value_name("BOOL")
        .value_parser(BoolishValueParser::new())
}

/// Go takes one dash for two. This adds the second to the long flags that come after `seed`.
pub fn with_two_dashes(arguments: impl Iterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    let mut in_seed = false;
    arguments.map(move |argument| {
        in_seed |= argument == "seed";
        match argument.as_encoded_bytes() {
            [b'-', first, second, ..]
                if in_seed && first.is_ascii_alphabetic() && second.is_ascii_alphabetic() =>
            {
                ["-".into(), argument].into_iter().collect()
            }
            _ => argument,
        }
    })
}
