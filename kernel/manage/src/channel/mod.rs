//! The operator's channel: a fixed number of sockets, and who may keep one.
//!
//! A socket is always kept free. When that takes one from a caller who has not yet proved a key, it
//! is the oldest of those from the address that holds the most. So a flood pushes out itself.

mod apply;
mod capture;
mod context;
mod fetch;
mod outbox;
mod session;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::fmt::Arguments;
use core::net::Ipv4Addr;
use core::time::Duration;

use ringfence_channel::{
    Error, Greeted, HANDSHAKE_BYTES, Inbox, PORT, RECORD_BYTES, Random, public_half,
};
use ringfence_config::{Access, PublicKey, SecretKey};
use smoltcp::iface::{SocketHandle, SocketSet};
use smoltcp::socket::tcp::{Socket, SocketBuffer, State};
use smoltcp::wire::IpAddress;

use crate::journal::Journal;
use crate::memory::SESSIONS;
use crate::report::Observer;
use crate::sockets::listen_afresh;
use crate::status::ChannelStatus;
use context::{Context, Who};
use outbox::Outbox;
use session::Session;

const SOCKETS: usize = 32;
/// One takes the next caller, while the other sends the reset of the last that was pushed out.
const FREE_SOCKETS: usize = 2;
/// The buffers of all sockets, and the records that sessions are sending and receiving.
pub(crate) const BUFFER_BYTES: usize = (2 * SOCKETS + 4 * SESSIONS) * RECORD_BYTES;

/// From the first packet to the proof of a key.
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// The pause after each step of a handshake, where that takes a forwarding core's time.
const SHARED_CORE_PAUSE: Duration = Duration::from_millis(10);
const KEEP_ALIVE: smoltcp::time::Duration = smoltcp::time::Duration::from_secs(10);
const SILENCE_LIMIT: smoltcp::time::Duration = smoltcp::time::Duration::from_secs(120);
/// Strangers must not wipe the log: after a few lines about them, there is one a minute.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);
const COMPLAINT_BURST: u32 = 10;
/// How many addresses are remembered from which an operator has connected.
const FAMILIAR_ADDRESSES: usize = 16;

pub(crate) struct Channel {
    slots: Vec<Slot>,
    operators: Vec<PublicKey>,
    identity: (SecretKey, bool),
    random: Random,
    command_line: String,
    /// The slot that is first in line for a step of its handshake, and when that may be.
    turn: usize,
    shake_at: Duration,
    familiar: VecDeque<Ipv4Addr>,
    /// When the complaints so far would have ended, had they come at the allowed rate.
    complained_until: Duration,
    pub status: ChannelStatus,
}

struct Slot {
    socket: SocketHandle,
    phase: Phase,
    /// When the connection began, and from where.
    since: Duration,
    from: Ipv4Addr,
}

enum Phase {
    Free,
    /// A caller who has proved nothing, before its greeting and after it.
    Stranger(Inbox, Option<Greeted>),
    /// It was told that its key is not listed, and has only to read that.
    Refused,
    Operator(Box<Session>),
}

impl Channel {
    pub fn new(
        access: &Access,
        seed: [u8; 32],
        command_line: &str,
        sockets: &mut SocketSet<'static>,
    ) -> Self {
        let slot = |_| {
            let buffer = || SocketBuffer::new(vec![0; RECORD_BYTES]);
            let mut socket = Socket::new(buffer(), buffer());
            socket.set_ack_delay(None);
            socket.set_nagle_enabled(false);
            let (since, from) = (Duration::ZERO, Ipv4Addr::UNSPECIFIED);
            Slot { socket: sockets.add(socket), phase: Phase::Free, since, from }
        };
        let (mut random, lasts) = (Random::new(seed), access.identity.is_some());
        let secret = access.identity.clone().unwrap_or_else(|| random.secret_key());
        let identity = Some((public_half(&secret), lasts));
        Self {
            slots: (0..SOCKETS).map(slot).collect(),
            operators: access.operators.clone(),
            identity: (secret, lasts),
            random,
            command_line: command_line.into(),
            turn: 0,
            shake_at: Duration::ZERO,
            familiar: VecDeque::new(),
            complained_until: Duration::ZERO,
            status: ChannelStatus { identity, ..ChannelStatus::default() },
        }
    }

    /// Moves each session one step on, and at most one handshake.
    pub fn step(
        &mut self,
        sockets: &mut SocketSet<'static>,
        observer: &mut Observer,
        journal: &Journal,
    ) {
        let (first, mut may_shake) = (self.turn, observer.now >= self.shake_at);
        for index in (first..SOCKETS).chain(0..first) {
            let socket = sockets.get_mut::<Socket>(self.slots[index].socket);
            if !socket.is_open() || socket.is_listening() {
                if !socket.is_open() || !matches!(self.slots[index].phase, Phase::Free) {
                    self.free(index, observer);
                    let handle = &mut self.slots[index].socket;
                    let socket = listen_afresh(sockets, handle, PORT);
                    socket.set_keep_alive(Some(KEEP_ALIVE));
                    socket.set_timeout(Some(SILENCE_LIMIT));
                }
            } else if matches!(self.slots[index].phase, Phase::Operator(_)) {
                self.serve(index, socket, observer, journal);
            } else if self.meet(index, socket, may_shake, observer.now) {
                let is_shared = observer.subject.control().is_some_and(|it| it.shares_its_core());
                let pause = if is_shared { SHARED_CORE_PAUSE } else { Duration::ZERO };
                (may_shake, self.turn) = (false, (index + 1) % SOCKETS);
                self.shake_at = observer.now + pause;
            }
        }
        if let Some(index) = self.surplus(sockets) {
            sockets.get_mut::<Socket>(self.slots[index].socket).abort();
            self.free(index, observer);
        }
    }

    fn free(&mut self, index: usize, observer: &mut Observer) {
        match core::mem::replace(&mut self.slots[index].phase, Phase::Free) {
            Phase::Free => {}
            Phase::Operator(session) => session.close(observer),
            Phase::Stranger(..) | Phase::Refused => self.status.refused += 1,
        }
    }

    fn sessions(&self) -> impl Iterator<Item = (usize, &Session)> {
        self.slots.iter().enumerate().filter_map(|(index, slot)| match &slot.phase {
            Phase::Operator(session) => Some((index, &**session)),
            _ => None,
        })
    }

    /// The connection that has to go, if one has.
    fn surplus(&self, sockets: &SocketSet) -> Option<usize> {
        if self.sessions().count() > SESSIONS {
            return self.sessions().min_by_key(|(_, it)| it.claim()).map(|(index, _)| index);
        }
        let free = self.slots.iter().filter(|slot| matches!(slot.phase, Phase::Free));
        if free.count() >= FREE_SOCKETS {
            return None;
        }
        // Until TCP's handshake is over, an address may be made up. All those count as one, but
        // for the familiar ones.
        let origin = |slot: &Slot| {
            let is_proven = sockets.get::<Socket>(slot.socket).state() != State::SynReceived;
            let is_stranger = matches!(slot.phase, Phase::Stranger(..) | Phase::Refused);
            let is_own = is_proven || self.familiar.contains(&slot.from);
            is_stranger.then_some(is_own.then_some(slot.from))
        };
        let origins: [_; SOCKETS] = core::array::from_fn(|index| origin(&self.slots[index]));
        let strangers = (0..SOCKETS).filter(|index| origins[*index].is_some());
        strangers.max_by_key(|&index| {
            let Slot { from, since, .. } = &self.slots[index];
            let fellows = origins.iter().filter(|other| **other == origins[index]).count();
            (fellows, !self.familiar.contains(from), Duration::MAX - *since)
        })
    }

    /// Deals with a caller who is no operator yet. Says whether that took a step of the handshake.
    fn meet(&mut self, index: usize, socket: &mut Socket, may_shake: bool, now: Duration) -> bool {
        let slot = &mut self.slots[index];
        let Some(IpAddress::Ipv4(from)) = socket.remote_endpoint().map(|it| it.addr) else {
            return false;
        };
        if matches!(slot.phase, Phase::Free) {
            (slot.phase, slot.since, slot.from) =
                (Phase::Stranger(Inbox::default(), None), now, from);
        }
        let has_left = socket.state() == State::CloseWait && !socket.can_recv();
        if has_left || now >= slot.since + HANDSHAKE_LIMIT {
            socket.abort();
            return false;
        }
        let (Phase::Stranger(inbox, _), true) = (&mut slot.phase, may_shake) else { return false };
        let record = inbox.receive(HANDSHAKE_BYTES, |room| socket.recv_slice(room).unwrap_or(0));
        let Some(record) = record.transpose() else { return false };
        if let Err(error) = record.and_then(|record| self.shake(index, &record, socket, now)) {
            self.complain(now, format_args!("refused {from}: {error}"));
            socket.abort();
        }
        true
    }

    /// Takes the next record of a handshake. The socket's buffer is empty, so each answer fits.
    fn shake(
        &mut self,
        index: usize,
        record: &[u8],
        socket: &mut Socket,
        now: Duration,
    ) -> Result<(), Error> {
        let Slot { phase: Phase::Stranger(_, greeted), from, .. } = &mut self.slots[index] else {
            return Ok(());
        };
        let (from, (secret, lasts)) = (*from, &self.identity);
        let Some(state) = greeted.take() else {
            let (state, answer) = Greeted::answer(record, (secret, *lasts), &mut self.random)?;
            *greeted = Some(state);
            return socket.send_slice(&answer).map(drop).or(Err(Error::Length));
        };
        let (keys, key) = state.finish(record)?;
        let mut outbox = Outbox::new(keys);
        if !self.operators.contains(&key) {
            self.complain(now, format_args!("refused {from}: {key} is not an operator's key"));
            outbox.end(Err(&alloc::format!(
                "the box does not know this key; add \"{key}\" to management.operators, and restart it"
            )));
            outbox.flush(socket);
            socket.close();
            self.slots[index].phase = Phase::Refused;
            return Ok(());
        }
        outbox.end(Ok(()));
        self.familiar.retain(|address| *address != from);
        self.familiar.truncate(FAMILIAR_ADDRESSES - 1);
        self.familiar.push_front(from);
        self.status.sessions += 1;
        self.slots[index].phase =
            Phase::Operator(Session::new(outbox, Who { key, from }, now).into());
        Ok(())
    }

    fn serve(
        &mut self,
        index: usize,
        socket: &mut Socket,
        observer: &mut Observer,
        journal: &Journal,
    ) {
        let other = |is_busy: fn(&Session) -> bool| {
            self.sessions().find(|(other, it)| *other != index && is_busy(it)).map(|(_, it)| it.who)
        };
        let Phase::Operator(session) = &self.slots[index].phase else { return };
        let mut context = Context {
            who: session.who,
            applying: other(Session::is_applying),
            capturing: other(Session::is_capturing),
            reading: other(Session::is_reading),
            command_line: &self.command_line,
            observer,
            journal,
        };
        if let Phase::Operator(session) = &mut self.slots[index].phase
            && !session.step(socket, &mut context)
        {
            socket.abort();
            self.free(index, observer);
        }
    }

    fn complain(&mut self, now: Duration, text: Arguments) {
        let until = self.complained_until.max(now) + COMPLAINT_INTERVAL;
        if until <= now + COMPLAINT_BURST * COMPLAINT_INTERVAL {
            self.complained_until = until;
            log::warn!("operators: {text} ({} refused since boot)", self.status.refused + 1);
        }
    }
}
