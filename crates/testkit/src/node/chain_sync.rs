//! Chain-sync: headers between nodes, whole blocks on the local socket.

use anyhow::{Result, bail};
use pallas_codec::Fragment;
use pallas_network::miniprotocols::chainsync::{BlockContent, Message};

use super::State;
use super::chain::{Follower, Step};
use super::channel::Channel;
use super::spec::Suite;
use super::stored::{Files, Stored};

pub async fn serve(channel: &mut Channel, suite: Suite, state: &State) -> Result<()> {
    let files = &mut Files::default();
    match suite {
        Suite::NodeToNode => answer(channel, state, |block| block.header(files)).await,
        Suite::NodeToClient => {
            answer(channel, state, |block| state.body(block, files).map(BlockContent)).await
        }
    }
}

async fn answer<C>(
    channel: &mut Channel,
    state: &State,
    mut content: impl FnMut(&Stored) -> Result<C>,
) -> Result<()>
where
    Message<C>: Fragment,
{
    let mut chain = state.chain.subscribe();
    let mut follower = Follower::at(0, &chain.borrow());
    loop {
        let reply = match channel.request::<Message<C>>().await? {
            Message::FindIntersect(points) => {
                let chain = chain.borrow();
                // The first that is on the chain, not the highest: the order is the client's preference.
                match points.into_iter().find_map(|point| Some((chain.length_at(&point)?, point))) {
                    Some((length, point)) => {
                        follower = Follower::at(length, &chain);
                        Message::IntersectFound(point, chain.tip())
                    }
                    None => Message::IntersectNotFound(chain.tip()),
                }
            }
            Message::RequestNext => {
                let mut told_to_wait = false;
                loop {
                    let next = {
                        let chain = chain.borrow_and_update();
                        follower.step(&chain).map(|step| (step, chain.tip()))
                    };
                    match next {
                        Some((Step::Forward(block), tip)) => {
                            break Message::RollForward(content(&block)?, tip);
                        }
                        Some((Step::Backward(point), tip)) => break Message::RollBackward(point, tip),
                        None if told_to_wait => tokio::select! {
                            changed = chain.changed() => changed?,
                            received = channel.receive(1) => received?,
                        },
                        None => {
                            channel.send(&Message::<C>::AwaitReply).await?;
                            channel.flush().await?;
                            state.activity.lock().awaits += 1;
                            told_to_wait = true;
                        }
                    }
                }
            }
            Message::Done => return Ok(()),
            _ => bail!("not a client's message"),
        };
        channel.send(&reply).await?;
    }
}
