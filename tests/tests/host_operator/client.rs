//! An operator's end of the channel that a test drives message by message.

use std::net::Ipv4Addr;

use ringfence_channel::message::{CHUNK_BYTES, Proposal, Reply, Request};
use ringfence_channel::{Caller, Inbox, PORT, RECORD_BYTES, Random, Session};
use ringfence_config::SecretKey;
use smoltcp::iface::SocketHandle;

use crate::desk::{Desk, OFFICE, operator_key};

/// Two seconds of the consoles' time.
const PATIENCE: usize = 20_000;

pub struct Client {
    pub socket: SocketHandle,
    session: Session,
    /// All that it has sent.
    pub sent: Vec<u8>,
}

/// Sends `bytes`, and says whether the connection took them all.
pub fn send(desk: &mut Desk, socket: SocketHandle, mut bytes: &[u8]) -> bool {
    for _ in 0..PATIENCE {
        bytes = &bytes[desk.socket(socket).send_slice(bytes).unwrap_or(0)..];
        if bytes.is_empty() || !desk.socket(socket).is_open() {
            break;
        }
        desk.step();
    }
    bytes.is_empty()
}

/// The next record, unless the connection ends first. `beside` is called at each step.
pub fn receive(
    desk: &mut Desk,
    socket: SocketHandle,
    beside: &mut dyn FnMut(&mut Desk),
) -> Option<Vec<u8>> {
    let mut inbox = Inbox::default();
    for _ in 0..PATIENCE {
        let socket = desk.socket(socket);
        let record = inbox.receive(RECORD_BYTES, |room| socket.recv_slice(room).unwrap_or(0));
        if record != Ok(None) || !socket.is_open() {
            return record.unwrap();
        }
        beside(desk);
        desk.step();
    }
    None
}

impl Client {
    #[track_caller]
    pub fn operator(desk: &mut Desk) -> Self {
        Self::connect(desk, OFFICE, &operator_key(), &mut |_| {}).unwrap()
    }

    pub fn connect(
        desk: &mut Desk,
        from: Ipv4Addr,
        key: &SecretKey,
        beside: &mut dyn FnMut(&mut Desk),
    ) -> Result<Self, String> {
        let socket = desk.dial(from, PORT);
        let (mut caller, greeting) = Caller::greet(key, &mut Random::new([7; 32])).unwrap();
        for _ in 0..PATIENCE {
            if desk.socket(socket).may_send() || !desk.socket(socket).is_open() {
                break;
            }
            beside(desk);
            desk.step();
        }
        send(desk, socket, &greeting);
        caller.identify(&receive(desk, socket, beside).ok_or("no answer")?).unwrap();
        let (session, proof) = caller.finish().unwrap();
        send(desk, socket, &proof);
        let mut client = Self { socket, session, sent: [greeting, proof].concat() };
        client.answer_beside(desk, beside).map(|_| client)
    }

    pub fn send(&mut self, desk: &mut Desk, request: &Request) -> bool {
        let record = self.session.seal(request).unwrap();
        if !matches!(request, Request::Data(_)) {
            self.sent.extend(&record);
        }
        send(desk, self.socket, &record)
    }

    /// The text of the next answer, or the box's refusal.
    pub fn answer(&mut self, desk: &mut Desk) -> Result<String, String> {
        self.answer_beside(desk, &mut |_| {})
    }

    fn answer_beside(
        &mut self,
        desk: &mut Desk,
        beside: &mut dyn FnMut(&mut Desk),
    ) -> Result<String, String> {
        let (mut text, mut plain) = (String::new(), Vec::new());
        loop {
            let record = receive(desk, self.socket, beside).ok_or("no answer")?;
            match self.session.open(&record, &mut plain).unwrap() {
                Reply::Done => return Ok(text),
                Reply::Failed(why) => return Err(why.into()),
                Reply::Text(more) => text += more,
                Reply::Bytes(more) => text += &String::from_utf8_lossy(more),
                _ => {}
            }
        }
    }

    pub fn ask(&mut self, desk: &mut Desk, request: &Request) -> Result<String, String> {
        self.send(desk, request);
        self.answer(desk)
    }

    /// Has the box compile `parcel`, whose hash is `digest`, to follow the policy `replaces`.
    pub fn upload(
        &mut self,
        desk: &mut Desk,
        parcel: &[u8],
        [replaces, digest]: [[u8; 32]; 2],
    ) -> Result<String, String> {
        let bytes = parcel.len() as u64;
        let proposal = Proposal { bytes, digest, replaces, forget_connections: false };
        self.ask(desk, &Request::Propose(proposal))?;
        parcel.chunks(CHUNK_BYTES).all(|chunk| self.send(desk, &Request::Data(chunk)));
        self.answer(desk)
    }

    pub fn commit(&mut self, desk: &mut Desk) -> Result<String, String> {
        self.ask(desk, &Request::Commit { undo_after: None })
    }
}

/// The parcel of the policy in `text`, and its hash. `list` is what any set's file holds.
pub fn parcel(text: &str, list: &[u8]) -> (Vec<u8>, [u8; 32]) {
    let mut files = |_: &str| Ok(ringfence_config::AddressSet::from_list(list).unwrap().into());
    let policy = ringfence_config::load_full(Some(text.as_bytes()), "", &mut files).unwrap().policy;
    (ringfence_config::change::wrap(&policy).unwrap(), policy.fingerprint().whole.0)
}
