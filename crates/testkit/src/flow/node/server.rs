//! gRPC on a thread of its own. Messages pass through as bytes, and a call is a stream of one.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread::JoinHandle;

use bytes::{Buf, BufMut, Bytes};
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tonic::body::Body;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::codegen::{Service, http};
use tonic::server::{Grpc, ServerStreamingService};
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use super::Shared;
use super::view::View;

pub type Messages = BoxStream<'static, Result<Vec<u8>, Status>>;

/// Dropping it closes every connection.
pub struct Server {
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    /// Without a node to answer for, it hangs up.
    pub fn start(listener: &std::net::TcpListener, node: Option<Arc<Shared>>) -> io::Result<Self> {
        let (listener, (stop, stopped)) = (listener.try_clone()?, oneshot::channel());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let serve = async move {
            let listener = TcpListener::from_std(listener).expect("a listener that does not block");
            let Some(node) = node else {
                loop {
                    drop(listener.accept().await);
                }
            };
            let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
            let server = tonic::transport::Server::builder().max_concurrent_streams(None);
            // Go's server does not mind a client that cancels many calls.
            let server = server.http2_max_pending_accept_reset_streams(Some(usize::MAX));
            server.serve_with_incoming(Router(node), incoming).await.expect("the mock node serves");
        };
        let thread = std::thread::Builder::new().name("flow-node".to_owned()).spawn(move || {
            runtime.spawn(serve);
            _ = runtime.block_on(stopped);
        })?;
        Ok(Self { running: Some((stop, thread)) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

#[derive(Clone)]
struct Router(Arc<Shared>);

impl Service<http::Request<Body>> for Router {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let call = Call { node: Arc::clone(&self.0), uri: request.uri().clone() };
        Box::pin(async move { Ok(Grpc::new(Raw).server_streaming(call, request).await) })
    }
}

#[derive(Clone)]
struct Call {
    node: Arc<Shared>,
    uri: http::Uri,
}

impl ServerStreamingService<Bytes> for Call {
    type Response = Vec<u8>;
    type ResponseStream = Messages;
    type Future = BoxFuture<'static, Result<Response<Messages>, Status>>;

    fn call(&mut self, request: Request<Bytes>) -> Self::Future {
        let call = self.clone();
        Box::pin(async move { call.answer(request.into_inner()).await.map(Response::new) })
    }
}

impl Call {
    async fn answer(self, request: Bytes) -> Result<Messages, Status> {
        let (service, method) = self.uri.path().rsplit_once('/').unwrap_or_default();
        let (admission, behaviour) = (self.node.admit(method), self.node.behaviour());
        if !behaviour.latency.is_zero() {
            tokio::time::sleep(behaviour.latency).await;
        }
        let view = View::new(&self.node.chain, behaviour, admission?);
        let is_stream = method.starts_with("Subscribe");
        let once = |message| stream::iter([Ok(message)]).boxed();
        let subscription = match service {
            _ if is_stream && view.behaviour.lacks_streams => return Err(unknown(method)),
            "/flow.access.AccessAPI" if is_stream => view.subscribe_to_blocks(method, &request)?,
            "/flow.access.AccessAPI" => return view.answer(method, &request).map(once),
            "/flow.executiondata.ExecutionDataAPI" if !view.behaviour.lacks_execution_data => match method {
                "GetExecutionDataByBlockID" => return view.execution_data_by_block(&request).map(once),
                _ => view.subscribe_to_data(method, &request)?,
            },
            _ => return Err(Status::unimplemented(format!("unknown service {service}"))),
        };
        Ok(subscription.run(Arc::clone(&self.node), view.lag))
    }
}

pub fn unknown(method: &str) -> Status {
    Status::unimplemented(format!("unknown method {method}"))
}

struct Raw;

impl Codec for Raw {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}
