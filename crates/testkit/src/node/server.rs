//! The two listeners, and the thread that serves their connections.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::{fs, io};

use anyhow::Result;
use pallas_network::multiplexer::Bearer;
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;
use tokio::sync::oneshot;

use super::spec::Suite;
use super::{State, connection};

pub struct Server {
    state: Arc<State>,
    address: SocketAddr,
    /// Bound and not listening, so that nothing else gets the port while the node is stopped.
    _reservation: Socket,
    folder: TempDir,
    listeners: Option<(TcpListener, UnixListener)>,
    /// Dropping the sender ends the thread, and every connection with it.
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    pub fn new(state: Arc<State>) -> Result<Self> {
        let reservation = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        reservation.set_reuse_address(true)?;
        reservation.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
        let address = reservation.local_addr()?.as_socket().expect("an IP address");
        let folder = TempDir::with_prefix("chainsink-node-")?;
        Ok(Self { state, address, _reservation: reservation, folder, listeners: None, thread: None })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn socket_path(&self) -> PathBuf {
        self.folder.path().join("node.socket")
    }

    pub fn start(&mut self) -> Result<()> {
        if self.listeners.is_none() {
            let (tcp, unix) = (TcpListener::bind(self.address)?, UnixListener::bind(self.socket_path())?);
            tcp.set_nonblocking(true)?;
            unix.set_nonblocking(true)?;
            self.listeners = Some((tcp, unix));
            self.serve()?;
        }
        Ok(())
    }

    pub fn stop(&mut self) {
        self.end_thread();
        if let Some((tcp, _)) = self.listeners.take() {
            // Closing is not enough while a child that is being spawned holds a copy of the descriptor.
            let _ = Socket::from(tcp).shutdown(std::net::Shutdown::Both);
            let _ = fs::remove_file(self.socket_path());
        }
    }

    pub fn drop_connections(&mut self) -> Result<()> {
        self.end_thread();
        self.serve()
    }

    fn serve(&mut self) -> Result<()> {
        let Some((tcp, unix)) = &self.listeners else { return Ok(()) };
        let accepting = accept(tcp.try_clone()?, unix.try_clone()?, Arc::clone(&self.state));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (keep_going, stopped) = oneshot::channel();
        let work = async {
            tokio::select! {
                Err(error) = accepting => panic!("the mock node cannot accept connections: {error}"),
                _ = stopped => {}
            }
        };
        let thread = thread::Builder::new().name("mock node".into()).spawn(move || runtime.block_on(work))?;
        self.thread = Some((keep_going, thread));
        Ok(())
    }

    fn end_thread(&mut self) {
        if let Some((keep_going, thread)) = self.thread.take() {
            drop(keep_going);
            // A panic there has printed its message already.
            let _ = thread.join();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn accept(tcp: TcpListener, unix: UnixListener, state: Arc<State>) -> io::Result<()> {
    let (tcp, unix) = (tokio::net::TcpListener::from_std(tcp)?, tokio::net::UnixListener::from_std(unix)?);
    loop {
        let (bearer, suite) = tokio::select! {
            accepted = tcp.accept() => {
                let (stream, _) = accepted?;
                stream.set_nodelay(true)?;
                (Bearer::Tcp(stream), Suite::NodeToNode)
            }
            accepted = unix.accept() => (Bearer::Unix(accepted?.0), Suite::NodeToClient),
        };
        tokio::spawn(connection::serve(bearer, suite, Arc::clone(&state)));
    }
}
