//! A web server on loopback that answers as it is told to.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

/// The name that the tests' resolver gives the server. No real resolver is asked for it.
pub const NAME: &str = "mock.test";
const STEP: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub enum Reply {
    Whole(Vec<u8>),
    /// Says nothing until another reply is set.
    Held,
    /// A chunk of one byte now and then, without end.
    Trickle,
}

impl Reply {
    /// `head` is the status, and any headers.
    pub fn new(head: &str, body: &[u8]) -> Self {
        let head = format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
        Self::Whole([head.as_bytes(), body].concat())
    }

    pub fn ok(body: &[u8]) -> Self {
        Self::new("200 OK", body)
    }

    pub fn redirect(to: &str) -> Self {
        Self::new(&format!("302 Found\r\nLocation: {to}"), b"")
    }
}

#[derive(Default)]
struct State {
    replies: HashMap<String, Reply>,
    /// The lines of each request.
    requests: Vec<Vec<String>>,
    answered: usize,
}

pub struct Web {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Web {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let web = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = web.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || answer(stream, &state));
            }
        });
        web
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Returns the path's URL.
    pub fn set(&self, path: &str, reply: Reply) -> String {
        self.state.lock().replies.insert(path.to_owned(), reply);
        self.url(path)
    }

    pub fn serve(&self, path: &str, body: &[u8]) -> String {
        self.set(path, Reply::ok(body))
    }

    /// The paths that were asked for, sorted.
    pub fn asked(&self) -> Vec<String> {
        let mut paths: Vec<_> = self.state.lock().requests.iter().map(|lines| path_of(lines)).collect();
        paths.sort();
        paths
    }

    pub fn answered(&self) -> usize {
        self.state.lock().answered
    }

    pub fn asked_with_login(&self) -> Vec<String> {
        let has_login = |lines: &&Vec<String>| lines.concat().to_lowercase().contains("authorization: basic");
        self.state.lock().requests.iter().filter(has_login).map(|lines| path_of(lines)).collect()
    }
}

fn path_of(request: &[String]) -> String {
    request.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().to_owned()
}

fn answer(mut stream: TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    let mut reader = BufReader::new(&stream);
    // A TLS handshake gets no answer.
    if !reader.fill_buf()?.starts_with(b"G") && !reader.fill_buf()?.starts_with(b"C") {
        return Ok(());
    }
    let request: Vec<_> = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = path_of(&request);
    state.lock().requests.push(request);
    loop {
        let reply = state.lock().replies.get(&path).cloned();
        match reply.unwrap_or_else(|| Reply::new("404 Not Found", b"")) {
            Reply::Whole(bytes) => {
                stream.write_all(&bytes)?;
                // The client closes once it has read it all.
                _ = stream.read(&mut [0]);
                state.lock().answered += 1;
                return Ok(());
            }
            Reply::Held => std::thread::sleep(STEP),
            Reply::Trickle => {
                stream.write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")?;
                loop {
                    stream.write_all(b"1\r\n \r\n")?;
                    std::thread::sleep(STEP);
                }
            }
        }
    }
}
