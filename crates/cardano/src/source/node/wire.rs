//! Ouroboros's multiplexer: several protocols' messages, cut into segments, on one stream.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use socket2::{Domain, SockAddr, Socket, Type};

use crate::cbor::Reader;

const HEADER_BYTES: usize = 8;
const MAX_SEGMENT_BYTES: usize = 12_288;
const FROM_RESPONDER: u16 = 0x8000;
const READ_BYTES: usize = 256 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long one [`Wire::receive`] waits.
pub const TICK: Duration = Duration::from_millis(100);

/// A mini-protocol, with the specification's limit on one of its messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Protocol {
    number: u16,
    max_message_bytes: usize,
}

impl Protocol {
    pub const HANDSHAKE: Self = Self { number: 0, max_message_bytes: 5760 };
    pub const HEADERS: Self = Self { number: 2, max_message_bytes: 0xffff };
    pub const BLOCK_FETCH: Self = Self { number: 3, max_message_bytes: 2_500_000 };
    /// The specification sets no limit between a node and its own client.
    pub const LOCAL_BLOCKS: Self = Self { number: 5, max_message_bytes: 16 << 20 };
    pub const KEEP_ALIVE: Self = Self { number: 8, max_message_bytes: 0xffff };
}

struct Inbox {
    protocol: Protocol,
    bytes: Vec<u8>,
    taken: usize,
}

pub struct Wire {
    socket: Socket,
    opened: Instant,
    /// What has been read and is not yet a whole segment.
    unsorted: Box<[u8]>,
    filled: usize,
    /// An inbox for each protocol on which we have spoken.
    inboxes: Vec<Inbox>,
}

impl Wire {
    /// A name may stand for many relays, so each of its addresses is tried.
    pub fn over_tcp(address: &str) -> Result<Self> {
        let mut outcome = Err(io::Error::from(ErrorKind::NotFound));
        for address in address.to_socket_addrs().context("cannot resolve its name")? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let stream = outcome.context("cannot connect")?;
        stream.set_nodelay(true)?;
        Self::new(stream.into())
    }

    pub fn over_socket(path: &Path) -> Result<Self> {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        // This also limits the wait for a node that has stopped accepting connections.
        socket.set_write_timeout(Some(CONNECT_TIMEOUT))?;
        SockAddr::unix(path).and_then(|address| socket.connect(&address)).context("cannot connect")?;
        Self::new(socket)
    }

    fn new(socket: Socket) -> Result<Self> {
        socket.set_read_timeout(Some(TICK))?;
        socket.set_write_timeout(Some(CONNECT_TIMEOUT))?;
        Ok(Self {
            socket,
            opened: Instant::now(),
            unsorted: vec![0; READ_BYTES].into(),
            filled: 0,
            inboxes: Vec::new(),
        })
    }

    pub fn send(&mut self, protocol: Protocol, messages: &[u8]) -> Result<()> {
        if self.inboxes.iter().all(|inbox| inbox.protocol != protocol) {
            self.inboxes.push(Inbox { protocol, bytes: Vec::new(), taken: 0 });
        }
        for payload in messages.chunks(MAX_SEGMENT_BYTES) {
            let time = (self.opened.elapsed().as_micros() as u32).to_be_bytes();
            let segment =
                [&time[..], &protocol.number.to_be_bytes(), &(payload.len() as u16).to_be_bytes(), payload];
            self.socket.write_all(&segment.concat()).context("the connection broke")?;
        }
        Ok(())
    }

    /// Reads once. False if nothing came within a [`TICK`].
    pub fn receive(&mut self) -> Result<bool> {
        match self.socket.read(&mut self.unsorted[self.filled..]) {
            Ok(0) => bail!("it closed the connection"),
            Ok(count) => self.filled += count,
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                ) =>
            {
                return Ok(false);
            }
            Err(error) => return Err(error).context("the connection broke"),
        }
        for inbox in &mut self.inboxes {
            inbox.bytes.drain(..std::mem::take(&mut inbox.taken));
            // Callers take every whole message before they read on, so what is left is part of one message.
            ensure!(
                inbox.bytes.len() <= inbox.protocol.max_message_bytes,
                "it sent a message over the protocol's limit"
            );
        }
        let mut rest = &self.unsorted[..self.filled];
        while let Some((&[.., p1, p2, l1, l2], after)) = rest.split_first_chunk::<HEADER_BYTES>() {
            let number = u16::from_be_bytes([p1, p2]) ^ FROM_RESPONDER;
            let inbox = self.inboxes.iter_mut().find(|inbox| inbox.protocol.number == number);
            let inbox = inbox.context("it does not speak Cardano's protocol, or spoke out of turn")?;
            let Some((payload, after)) = after.split_at_checked(u16::from_be_bytes([l1, l2]).into()) else {
                break;
            };
            inbox.bytes.extend_from_slice(payload);
            rest = after;
        }
        let sorted = self.filled - rest.len();
        self.unsorted.copy_within(sorted..self.filled, 0);
        self.filled -= sorted;
        Ok(true)
    }

    /// Whether a message has begun to arrive, and is not yet whole.
    pub fn has_part_of_message(&self) -> bool {
        self.filled > 0 || self.inboxes.iter().any(|inbox| inbox.taken < inbox.bytes.len())
    }

    /// The protocol's next message, if all of it has come.
    pub fn take(&mut self, protocol: Protocol) -> Result<Option<&[u8]>> {
        let Some(inbox) = self.inboxes.iter_mut().find(|inbox| inbox.protocol == protocol) else {
            return Ok(None);
        };
        match Reader::new(&inbox.bytes[inbox.taken..]).raw() {
            Ok(message) => {
                inbox.taken += message.len();
                Ok(Some(message))
            }
            Err(error) if error.is_end_of_input() => Ok(None),
            Err(error) => Err(error).context("it sent a message that is not CBOR"),
        }
    }
}
