//! Just enough HTTP, on loopback: asking chainsink's monitor, and serving it files.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use chainsink_testkit::command::Running;
use serde_json::Value;

/// `None` until chainsink has said where it listens.
pub fn address(running: &Running) -> Option<String> {
    Some(running.stderr().split_once("listening on http://")?.1.split_once(['\n', '"'])?.0.to_owned())
}

/// The status and the body.
pub fn get_bytes(running: &Running, path: &str) -> Option<(u16, Vec<u8>)> {
    let mut stream = TcpStream::connect(address(running)?).ok()?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).ok()?;
    let body = reply.split_off(reply.windows(4).position(|bytes| bytes == b"\r\n\r\n")? + 4);
    Some((str::from_utf8(&reply).ok()?.split(' ').nth(1)?.parse().ok()?, body))
}

pub fn get(running: &Running, path: &str) -> Option<(u16, String)> {
    get_bytes(running, path).map(|(status, body)| (status, String::from_utf8(body).unwrap()))
}

/// Waits for `/health` to give `status` and a body that passes `test`.
#[track_caller]
pub fn await_health(running: &mut Running, status: u16, test: impl Fn(&Value) -> bool) {
    running.wait_until(&format!("/health gives the expected {status}"), |running| {
        let reply = get(running, "/health");
        reply.is_some_and(|reply| reply.0 == status && test(&serde_json::from_str(&reply.1).unwrap()))
    });
}

#[track_caller]
pub fn await_trouble(running: &mut Running, words: &str) {
    await_health(running, 503, |body| body.to_string().contains(words));
}

/// Serves the files under a folder until the tests end.
pub struct FileServer {
    pub url: String,
    requests: Arc<AtomicUsize>,
}

impl FileServer {
    pub fn start(root: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = Arc::clone(&server.requests);
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { continue };
                requests.fetch_add(1, Ordering::Relaxed);
                let file = std::fs::read(root.join(path.trim_start_matches('/')));
                let (status, body) = file.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
                let head = format!(
                    "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        server
    }

    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::Relaxed)
    }
}
