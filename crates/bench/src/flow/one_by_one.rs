//! The baseline: a client that asks for one block at a time, and stores nothing.

use std::ops::Range;
use std::time::Instant;

use anyhow::{Context, Result};
use chainsink_testkit::flow::wire::*;
use prost::Message;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::{Channel, Endpoint};
use tonic_prost::ProstCodec;

/// The seconds that it takes. A block costs two round trips, which is the least: the calls for its result,
/// transactions and outcomes need its id, and are then made together.
pub fn read(url: String, heights: Range<u64>) -> Result<f64> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let node = &Endpoint::try_from(url)?.connect().await?;
        let began = Instant::now();
        for height in heights {
            let answer: BlockResponse =
                call(node, "GetBlockByHeight", ByHeight { height, full: true }).await?;
            let id = answer.block.context("an answer without a block")?.id;
            let by_block = ByBlock { block_id: id.clone(), encoding: Encoding::Ccf as i32 };
            let _: (ResultResponse, TransactionsResponse, OutcomesResponse) = tokio::try_join!(
                call(node, "GetExecutionResultForBlockID", ById { id }),
                call(node, "GetTransactionsByBlockID", by_block.clone()),
                call(node, "GetTransactionResultsByBlockID", by_block),
            )?;
        }
        Ok(began.elapsed().as_secs_f64())
    })
}

async fn call<A: Message + Default + 'static>(
    node: &Channel,
    method: &str,
    request: impl Message + 'static,
) -> Result<A> {
    let mut client = Grpc::new(node.clone());
    client.ready().await?;
    let path = PathAndQuery::try_from(format!("/flow.access.AccessAPI/{method}"))?;
    Ok(client.unary(tonic::Request::new(request), path, ProstCodec::default()).await?.into_inner())
}
