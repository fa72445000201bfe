//! An HTTP server on loopback that can misbehave: hang up, and cut a body short.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use socket2::SockRef;

const CHUNK: usize = 1 << 16;

pub struct Request {
    pub is_post: bool,
    pub path: String,
    pub authorization: Option<String>,
    pub body: Vec<u8>,
}

pub struct Response {
    pub status: u16,
    pub body: Arc<Vec<u8>>,
    /// Sent in chunks, with no length announced. Even a cut body then ends in good form.
    pub streamed: bool,
    /// Only half of the body is sent.
    pub cut: bool,
    /// In seconds.
    pub retry_after: Option<u32>,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, body: Arc::new(body.into()), streamed: false, cut: false, retry_after: None }
    }
}

/// A certificate for 127.0.0.1, from an authority that no system knows.
pub struct PrivateCertificate {
    pub authority_pem: String,
    pub certificate_der: Vec<u8>,
    /// PKCS #8.
    pub key_der: Vec<u8>,
}

impl PrivateCertificate {
    pub fn issue() -> anyhow::Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "chainsink test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        let certificate = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &authority)?;
        Ok(Self {
            authority_pem: authority.pem(),
            certificate_der: certificate.der().to_vec(),
            key_der: key.serialize_der(),
        })
    }
}

pub struct Server {
    pub address: SocketAddr,
    listener: TcpListener,
    connections: Arc<Mutex<HashMap<usize, TcpStream>>>,
}

impl Server {
    /// It hangs up on a request that gets no response.
    pub fn start(
        respond: impl Fn(&Request) -> Option<Response> + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let server = Self { address: listener.local_addr()?, listener, connections: Arc::default() };
        let (listener, connections) = (server.listener.try_clone()?, Arc::clone(&server.connections));
        thread::spawn(move || {
            for (number, stream) in listener.incoming().map_while(Result::ok).enumerate() {
                let (respond, connections) = (respond.clone(), Arc::clone(&connections));
                connections.lock().extend(stream.try_clone().map(|handle| (number, handle)));
                thread::spawn(move || {
                    // A client may leave at any moment.
                    let _ = serve(&stream, respond);
                    let _ = stream.shutdown(Shutdown::Both);
                    connections.lock().remove(&number);
                });
            }
        });
        Ok(server)
    }

    pub fn drop_connections(&self) {
        self.connections.lock().values().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = SockRef::from(&self.listener).shutdown(Shutdown::Both);
        self.drop_connections();
    }
}

fn serve(stream: &TcpStream, respond: impl Fn(&Request) -> Option<Response>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    while let Some(response) = respond(&read_request(&mut reader)?) {
        write_response(io::BufWriter::new(stream), &response)?;
        if response.cut && !response.streamed {
            break;
        }
    }
    Ok(())
}

fn read_request(reader: &mut impl BufRead) -> io::Result<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).map_err(io::Error::other)?;
    let header = |name: &str| {
        let found = parsed.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
        Some(String::from_utf8_lossy(found.value).into_owned())
    };
    let mut body = Vec::new();
    let length = header("content-length").and_then(|text| text.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_end(&mut body)?;
    Ok(Request {
        is_post: parsed.method == Some("POST"),
        path: parsed.path.unwrap_or_default().to_owned(),
        authorization: header("authorization"),
        body,
    })
}

fn write_response(mut out: impl Write, response: &Response) -> io::Result<()> {
    let Response { status, ref body, streamed, cut, retry_after } = *response;
    let sent = &body[..if cut { body.len() / 2 } else { body.len() }];
    write!(out, "HTTP/1.1 {status} Mock\r\n")?;
    if let Some(seconds) = retry_after {
        write!(out, "Retry-After: {seconds}\r\n")?;
    }
    if streamed {
        write!(out, "Transfer-Encoding: chunked\r\n\r\n")?;
        for chunk in sent.chunks(CHUNK).chain([&[][..]]) {
            write!(out, "{:x}\r\n", chunk.len())?;
            out.write_all(chunk)?;
            write!(out, "\r\n")?;
        }
    } else {
        write!(out, "Content-Length: {}\r\n\r\n", body.len())?;
        out.write_all(sent)?;
    }
    out.flush()
}
