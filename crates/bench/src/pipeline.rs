//! What sqlx cannot send: many runs of a prepared statement in one round trip, and messages made beforehand.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, anyhow, bail};
use bytes::BytesMut;
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;
use postgres_protocol::types::{ArrayDimension, array_to_sql};
use sqlx::postgres::PgConnectOptions;

const STATEMENT: &str = "pipelined";
const BINARY: i16 = 1;
const ERROR: u8 = b'E';
const READY: u8 = b'Z';

pub const BYTEA: u32 = 17;
pub const BIGINT: u32 = 20;

/// A connection to the private server's socket, which asks for no password.
pub struct Pipeline {
    socket: BufReader<UnixStream>,
    queued: BytesMut,
}

impl Pipeline {
    pub fn open(url: &str, settings: &[(&str, &str)], statement: &str) -> Result<Self> {
        let mut pipeline = Self::connect(url, settings)?;
        frontend::parse(STATEMENT, statement, [], &mut pipeline.queued)?;
        pipeline.commit()?;
        Ok(pipeline)
    }

    pub fn connect(url: &str, settings: &[(&str, &str)]) -> Result<Self> {
        let target: PgConnectOptions = url.parse()?;
        let folder = target.get_socket().context("the server has no socket")?;
        let socket = UnixStream::connect(folder.join(format!(".s.PGSQL.{}", target.get_port())))?;
        let mut pipeline = Self { socket: BufReader::new(socket), queued: BytesMut::new() };
        let login =
            [("user", target.get_username()), ("database", target.get_database().unwrap_or_default())];
        frontend::startup_message(login.iter().chain(settings).copied(), &mut pipeline.queued)?;
        pipeline.exchange()?;
        Ok(pipeline)
    }

    /// Sends the messages of one query, and waits until it is done.
    pub fn send(&mut self, mut messages: impl Read) -> Result<()> {
        io::copy(&mut messages, self.socket.get_mut())?;
        self.exchange()
    }

    /// The parameters are in binary form.
    pub fn queue(&mut self, parameters: &[&[u8]]) -> Result<()> {
        let write = |value: &&[u8], out: &mut BytesMut| {
            out.extend_from_slice(value);
            Ok(IsNull::No)
        };
        frontend::bind("", STATEMENT, [BINARY], parameters, write, [], &mut self.queued)
            .map_err(|_| anyhow!("a parameter is too long"))?;
        Ok(frontend::execute("", 0, &mut self.queued)?)
    }

    /// Runs all that is queued as one transaction. Its replies must fit in the socket's buffer.
    pub fn commit(&mut self) -> Result<()> {
        frontend::sync(&mut self.queued);
        self.exchange()
    }

    fn exchange(&mut self) -> Result<()> {
        self.socket.get_mut().write_all(&self.queued.split())?;
        let (mut head, mut body) = ([0; 5], Vec::new());
        while head[0] != READY {
            self.socket.read_exact(&mut head)?;
            let [tag, length @ ..] = head;
            body.resize(u32::from_be_bytes(length) as usize - length.len(), 0);
            self.socket.read_exact(&mut body)?;
            if tag == ERROR {
                bail!("the server says: {}", String::from_utf8_lossy(&body).replace('\0', " "));
            }
        }
        Ok(())
    }
}

pub fn array(
    element_type: u32,
    elements: impl ExactSizeIterator<Item = impl AsRef<[u8]>>,
) -> Result<BytesMut> {
    let (mut array, dimension) =
        (BytesMut::new(), ArrayDimension { len: elements.len() as i32, lower_bound: 1 });
    let write = |element: _, out: &mut BytesMut| {
        out.extend_from_slice(AsRef::as_ref(&element));
        Ok(IsNull::No)
    };
    array_to_sql([dimension], element_type, elements, write, &mut array).map_err(|error| anyhow!(error))?;
    Ok(array)
}
