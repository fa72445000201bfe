//! Stands between chainsink and its server, and cuts connections.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use chainsink_server::PrivateServer;
use parking_lot::Mutex;
use tempfile::TempDir;

const SOCKET: &str = ".s.PGSQL.5432";

/// It listens on a socket, not on a port: the server trusts whoever reaches it.
pub struct Proxy {
    folder: TempDir,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    clients: Mutex<Vec<UnixStream>>,
    cuts_at_commit: AtomicBool,
    is_closed: AtomicBool,
}

impl Proxy {
    pub fn to(server: &PrivateServer) -> Self {
        let (folder, state) = (TempDir::with_prefix("chainsink-proxy-").unwrap(), Arc::<State>::default());
        let listener = UnixListener::bind(folder.path().join(SOCKET)).unwrap();
        let (upstream, shared) = (server.cluster_dir().join(SOCKET), state.clone());
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !shared.is_closed.load(Ordering::SeqCst)) {
                if let (Ok(client), Ok(server)) = (client, UnixStream::connect(&upstream)) {
                    shared.clients.lock().push(client.try_clone().unwrap());
                    let back = (server.try_clone().unwrap(), client.try_clone().unwrap());
                    for ((from, to), is_request) in [((client, server), true), (back, false)] {
                        let state = shared.clone();
                        thread::spawn(move || state.relay(from, to, is_request));
                    }
                }
            }
        });
        Self { folder, state }
    }

    pub fn url(&self, database: &str) -> String {
        let folder = self.folder.path().display();
        format!("postgresql:///{database}?host={folder}&port=5432&user=postgres&sslmode=disable")
    }

    pub fn cut(&self) {
        self.state.cut();
    }

    /// The next `COMMIT` reaches the server, but the client never learns that it did.
    pub fn cut_at_commit(&self) {
        self.state.cuts_at_commit.store(true, Ordering::SeqCst);
    }

    pub fn awaits_commit(&self) -> bool {
        self.state.cuts_at_commit.load(Ordering::SeqCst)
    }
}

impl State {
    fn cut(&self) {
        self.clients.lock().drain(..).for_each(|client| _ = client.shutdown(Shutdown::Both));
    }

    fn relay(&self, mut from: UnixStream, mut to: UnixStream, is_request: bool) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let bytes = &buffer[..length];
            if is_request && bytes.ends_with(b"COMMIT\0") && self.cuts_at_commit.swap(false, Ordering::SeqCst)
            {
                self.cut();
            }
            if to.write_all(bytes).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.is_closed.store(true, Ordering::SeqCst);
        // Wakes the listener.
        let _ = UnixStream::connect(self.folder.path().join(SOCKET));
    }
}
