//! Agrees on the highest common version, if the client is on the same network.

use std::fmt::Debug;

use anyhow::Result;
use pallas_codec::Fragment;
use pallas_network::miniprotocols::handshake::{Message, RefuseReason, VersionTable, n2c, n2n};

use super::State;
use super::channel::Channel;
use super::spec::{self, Proposal, Suite};

/// Whether the client was accepted. `others` are the channels that must be quiet until then.
pub async fn serve(
    channel: &mut Channel,
    others: &mut [Channel],
    suite: Suite,
    state: &State,
) -> Result<bool> {
    let request = channel.raw_request().await?;
    let proposals = spec::proposals(&request, suite).map_err(|fault| channel.violation(fault))?;
    for other in others {
        if other.arrived().await.is_some() {
            return Err(other.violation("a message before the handshake is over"));
        }
    }
    state.activity.lock().handshakes += 1;
    let best = proposals.iter().rfind(|proposal| spec::versions(suite).contains(&proposal.version));
    let magic = *state.magic.lock();
    match suite {
        Suite::NodeToNode => {
            let initiator_only = best.is_some_and(|best| best.initiator_only);
            let data = n2n::VersionData::new(magic.into(), initiator_only, Some(0), Some(false));
            reply(channel, suite, best, magic, data).await
        }
        Suite::NodeToClient => {
            reply(channel, suite, best, magic, n2c::VersionData::new(magic.into(), Some(false))).await
        }
    }
}

async fn reply<D: Clone + Debug>(
    channel: &mut Channel,
    suite: Suite,
    best: Option<&Proposal>,
    magic: u32,
    data: D,
) -> Result<bool>
where
    Message<D>: Fragment,
{
    let message = match best {
        None => Message::Refuse(RefuseReason::VersionMismatch(spec::versions(suite).collect())),
        Some(best) if best.magic != magic => {
            let reason =
                format!("version data mismatch: NetworkMagic {magic} /= NetworkMagic {}", best.magic);
            Message::Refuse(RefuseReason::Refused(best.version, reason))
        }
        Some(best) if best.is_query => {
            let values = spec::versions(suite).map(|version| (version, data.clone())).collect();
            Message::QueryReply(VersionTable { values })
        }
        Some(best) => Message::Accept(best.version, data),
    };
    channel.send(&message).await?;
    channel.flush().await?;
    Ok(matches!(message, Message::Accept(..)))
}
