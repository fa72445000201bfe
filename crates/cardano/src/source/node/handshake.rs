//! The first exchange: which version of the protocols, and which network.

use anyhow::{Error, Result, anyhow, bail};
use chainsink_engine::{Hint, Stop, Unusable};

use super::ask;
use super::wire::{Protocol, Wire};
use crate::cbor::{self, Reader};

/// Version 16 adds only Peras, which is no part of following.
const PEER_VERSIONS: [u32; 2] = [14, 15];
/// Versions 16 to 23, with the bit that marks a local client.
const LOCAL_VERSIONS: [u32; 8] = [32784, 32785, 32786, 32787, 32788, 32789, 32790, 32791];

const PROPOSE: u8 = 0;
const ACCEPT: u8 = 1;
const REFUSE: u8 = 2;
const VERSION_MISMATCH: u8 = 0;

pub fn run(wire: &mut Wire, is_local: bool, magic: u32, stop: &Stop) -> Result<()> {
    let versions: &[u32] = if is_local { &LOCAL_VERSIONS } else { &PEER_VERSIONS };
    let proposal = cbor::encode(|out| {
        versions.iter().try_fold(out.array(2)?.u8(PROPOSE)?.map(versions.len() as u64)?, |out, &version| {
            if is_local {
                out.u32(version)?.array(2)?.u32(magic)?.bool(false)
            } else {
                // We only initiate, share no peers, and are not just querying.
                out.u32(version)?.array(4)?.u32(magic)?.bool(true)?.u8(0)?.bool(false)
            }
        })
    });
    let reply = ask(wire, Protocol::HANDSHAKE, &proposal, stop)?;
    let reply = &mut Reader::new(&reply);
    let unusable = |cause: Error, hint: &str| Err(cause.context(Unusable).context(Hint(hint.to_owned())));
    const SAME_NETWORK: &str = "use a node of the network that the config is for";
    match reply.array().and_then(|_| reply.u8())? {
        ACCEPT => match (reply.u32()?, reply.array()?, reply.u32()?) {
            (version, ..) if !versions.contains(&version) => {
                bail!("it chose version {version}, which was not offered")
            }
            (.., theirs) if theirs == magic => Ok(()),
            (.., theirs) => {
                unusable(anyhow!("its network has the magic {theirs}, and ours {magic}"), SAME_NETWORK)
            }
        },
        REFUSE if reply.array().and_then(|_| reply.u8())? == VERSION_MISMATCH => {
            let theirs = reply.list(|reader| reader.u64())?;
            let cause = anyhow!("it speaks the protocol versions {theirs:?}, and chainsink {versions:?}");
            unusable(
                cause,
                "upgrade the older of the two; --peer takes a node's port, and --socket-path its socket",
            )
        }
        REFUSE => {
            let reason = reply.skip().and_then(|()| reply.str())?;
            unusable(
                anyhow!("it refuses a client of the network with magic {magic}: {reason:?}"),
                SAME_NETWORK,
            )
        }
        _ => bail!("it gave an unknown answer to the handshake"),
    }
}
