//! One client: the handshake, then all mini-protocols side by side until one of them fails.

use std::sync::Arc;

use anyhow::{Result, bail};
use pallas_network::miniprotocols::{PROTOCOL_SERVER, keepalive};
use pallas_network::multiplexer::{Bearer, Plexer};
use tokio::task::JoinSet;

use super::channel::Channel;
use super::spec::{self, Protocol, Suite};
use super::{State, block_fetch, chain_sync, handshake};

/// Above every number that either suite gives to a mini-protocol.
const PROTOCOL_NUMBERS: u16 = 32;

pub async fn serve(bearer: Bearer, suite: Suite, state: Arc<State>) {
    let mut plexer = Plexer::new(bearer);
    let mut tasks = JoinSet::new();
    let served = spec::served(suite);
    // pallas would drop these segments in silence.
    for number in (0..PROTOCOL_NUMBERS).flat_map(|number| [number, number | PROTOCOL_SERVER]) {
        if number != spec::HANDSHAKE.number && served.iter().all(|protocol| protocol.number != number) {
            let (mut stray, state) = (plexer.subscribe_server(number), Arc::clone(&state));
            tasks.spawn(async move {
                if stray.dequeue_chunk().await.is_err() {
                    // The other tasks may still have segments to check.
                    return std::future::pending().await;
                }
                state.record(format!("a segment for mini-protocol {number:#x}, which is not served"));
                Ok(())
            });
        }
    }
    let mut open = |protocol: &'static Protocol| {
        Channel::new(plexer.subscribe_server(protocol.number), protocol, Arc::clone(&state))
    };
    let mut greeting = open(&spec::HANDSHAKE);
    let mut channels: Vec<_> = served.iter().map(|&protocol| open(protocol)).collect();
    let running = plexer.spawn();

    if let Ok(is_accepted) = handshake::serve(&mut greeting, &mut channels, suite, &state).await {
        if is_accepted {
            for channel in channels {
                tasks.spawn(run(channel, suite, Arc::clone(&state)));
            }
        }
        // This also keeps a refused connection open until the client has read why.
        tasks.spawn(async move { greeting.expect_silence().await });
        tasks.join_next().await;
    }
    running.abort().await;
}

async fn run(mut channel: Channel, suite: Suite, state: Arc<State>) -> Result<()> {
    match channel.protocol().number {
        number if number == spec::BLOCK_FETCH.number => block_fetch::serve(&mut channel, &state).await?,
        number if number == spec::KEEP_ALIVE.number => keep_alive(&mut channel).await?,
        _ => chain_sync::serve(&mut channel, suite, &state).await?,
    }
    channel.expect_silence().await
}

async fn keep_alive(channel: &mut Channel) -> Result<()> {
    loop {
        match channel.request().await? {
            keepalive::Message::KeepAlive(cookie) => {
                channel.send(&keepalive::Message::ResponseKeepAlive(cookie)).await?;
            }
            keepalive::Message::Done => return Ok(()),
            keepalive::Message::ResponseKeepAlive(_) => bail!("not a client's message"),
        }
    }
}
