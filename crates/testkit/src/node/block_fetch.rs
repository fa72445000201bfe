//! Block-fetch: ranges of whole blocks.

use anyhow::{Result, bail};
use pallas_network::miniprotocols::blockfetch::Message;

use super::State;
use super::channel::Channel;
use super::stored::Files;

pub async fn serve(channel: &mut Channel, state: &State) -> Result<()> {
    let mut files = Files::default();
    loop {
        let (first, last) = match channel.request().await? {
            Message::RequestRange { range } => range,
            Message::ClientDone => return Ok(()),
            _ => bail!("not a client's message"),
        };
        state.activity.lock().ranges += 1;
        let blocks = {
            let chain = state.chain.borrow();
            match chain.length_at(&first).zip(chain.length_at(&last)) {
                Some((0, _)) => return Err(channel.violation("a range from the origin")),
                Some((first, last)) if first > last => {
                    return Err(channel.violation("a range that runs back"));
                }
                // Abandoned blocks are forgotten at once, which is the hardest that a node may make it.
                ends => ends.map(|(first, last)| chain.blocks()[first - 1..last].to_vec()),
            }
        };
        let Some(blocks) = blocks else {
            channel.send(&Message::NoBlocks).await?;
            continue;
        };
        channel.send(&Message::StartBatch).await?;
        for block in blocks {
            channel.send(&Message::Block { body: state.body(&block, &mut files)? }).await?;
        }
        channel.send(&Message::BatchDone).await?;
    }
}
