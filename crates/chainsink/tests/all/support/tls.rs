//! HTTPS in front of a server on loopback, with a certificate from a private authority.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use chainsink_testkit::http::PrivateCertificate;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tempfile::TempDir;

/// For how long one direction is waited for, before the other has its turn.
const TURN: Duration = Duration::from_millis(2);

pub struct TlsProxy {
    pub address: SocketAddr,
    folder: TempDir,
}

impl TlsProxy {
    pub fn start(server: SocketAddr) -> Self {
        let PrivateCertificate { authority_pem, certificate_der, key_der } =
            PrivateCertificate::issue().unwrap();
        #[allow(deprecated, reason = "it is the library of ciphers that chainsink builds")]
        let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate_der.into()], PrivatePkcs8KeyDer::from(key_der).into());
        let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
        let proxy = Self { address: listener.local_addr().unwrap(), folder: tempfile::tempdir().unwrap() };
        std::fs::write(proxy.authority_file(), authority_pem).unwrap();
        std::thread::spawn(move || {
            for client in listener.incoming().map_while(Result::ok) {
                let tls = ServerConnection::new(config.clone()).unwrap();
                std::thread::spawn(move || relay(StreamOwned::new(tls, client), server));
            }
        });
        proxy
    }

    /// For `SSL_CERT_DIR`.
    pub fn authority_folder(&self) -> &Path {
        self.folder.path()
    }

    /// For `SSL_CERT_FILE`.
    pub fn authority_file(&self) -> PathBuf {
        self.authority_folder().join("0a1b2c3d.0")
    }
}

fn relay(mut client: StreamOwned<ServerConnection, TcpStream>, server: SocketAddr) -> io::Result<()> {
    let mut server = TcpStream::connect(server)?;
    for socket in [&client.sock, &server] {
        socket.set_read_timeout(Some(TURN))?;
        socket.set_nodelay(true)?;
    }
    loop {
        pass_on(&mut client, &mut server)?;
        pass_on(&mut server, &mut client)?;
    }
}

fn pass_on(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    match from.read(&mut buffer) {
        Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
        Ok(bytes) => to.write_all(&buffer[..bytes]).and_then(|()| to.flush()),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(()),
        Err(error) => Err(error),
    }
}
