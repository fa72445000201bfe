//! Feeds on a real socket, whose other end says what a node would.

use std::io::Write;
use std::os::unix::net::{UnixListener, UnixStream};

use chainsink_engine::FeedEvent;

use super::*;

const INTERSECT_FOUND_AT_GENESIS: &[u8] = &[0x83, 5, 0x80, 0x82, 0x80, 0];
const AWAIT_REPLY: &[u8] = &[0x81, 1];
const ROLL_BACKWARD_TO_GENESIS: &[u8] = &[0x83, 3, 0x80, 0x82, 0x80, 0];
const WAIT: Duration = Duration::from_millis(250);

struct Script {
    socket: UnixStream,
    protocol_number: u8,
}

impl Script {
    fn segment(&self, message: &[u8]) -> Vec<u8> {
        [&[0, 0, 0, 0, 0x80, self.protocol_number, 0, message.len() as u8], message].concat()
    }

    fn say(&mut self, message: &[u8]) {
        self.socket.write_all(&self.segment(message)).unwrap();
    }
}

/// A feed of each kind that has waited so long for a block, and has just been told to wait on.
fn feeds_at_the_tip(waited: Duration) -> [(Box<dyn Feed>, Script); 2] {
    [(Protocol::LOCAL_BLOCKS, 5), (Protocol::HEADERS, 2)].map(|(protocol, protocol_number)| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("node.socket");
        let listener = UnixListener::bind(&path).unwrap();
        let mut wire = Wire::over_socket(&path).unwrap();
        let mut script = Script { socket: listener.accept().unwrap().0, protocol_number };
        script.say(INTERSECT_FOUND_AT_GENESIS);
        let mut sync = ChainSync::start(&mut wire, protocol, &[None], &Stop::new()).unwrap();
        sync.request(&mut wire, 1).unwrap();
        let network =
            Network { magic: 1, genesis_hash: [0; 32], byron_epoch_slots: 1, checkpoints: HashMap::new() };
        let network = Arc::new(network);
        script.say(AWAIT_REPLY);
        wire.receive().unwrap();
        let mut feed: Box<dyn Feed> = if protocol == Protocol::LOCAL_BLOCKS {
            Box::new(LocalFeed { wire, sync, network, block: Vec::new(), waited })
        } else {
            let mut feed = PeerFeed::new(wire, sync, network);
            feed.waited = waited;
            Box::new(feed)
        };
        assert!(matches!(feed.next(WAIT).unwrap(), FeedEvent::AtTip));
        (feed, script)
    })
}

#[test]
fn a_rollback_long_after_the_last_block_keeps_the_connection() {
    for (mut feed, mut script) in feeds_at_the_tip(2 * ANSWER_TIMEOUT) {
        script.say(ROLL_BACKWARD_TO_GENESIS);
        for _ in 0..3 {
            assert!(matches!(feed.next(WAIT).unwrap(), FeedEvent::Nothing));
        }
    }
}

#[test]
fn a_message_that_trickles_in_at_the_tip_is_not_taken_for_silence() {
    for (mut feed, mut script) in feeds_at_the_tip(Duration::ZERO) {
        assert_eq!(feed.bytes_arriving(), None);
        let segment = script.segment(ROLL_BACKWARD_TO_GENESIS);
        script.socket.write_all(&segment[..10]).unwrap();
        assert!(matches!(feed.next(WAIT).unwrap(), FeedEvent::Nothing));
        assert_eq!(feed.bytes_arriving(), Some(0));
    }
}
