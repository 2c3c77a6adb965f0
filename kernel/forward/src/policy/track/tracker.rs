//! One core's dealings with the connections, a frame at a time.

use alloc::sync::Arc;
use core::time::Duration;

use ringfence_tables::{FlowTable, Record, TableFull};

use super::key::{FlowKey, NO_PORTS};
use super::state::{Entry, Event, Side, State};
use super::{Connections, Counts, seconds};
use crate::policy::ethernet::{bytes_at, word_at};
use crate::policy::fields::{
    Fields, Hosts, ICMP, ICMPV6, ICMPV6_TYPES as V6, Part, Reading, TCP, TCP_HEADER_LEN,
};

/// Each in ICMP and in ICMPv6.
const ECHO_REQUESTS: [u16; 2] = [8, V6 + 128];
const ECHO_REPLIES: [u16; 2] = [0, V6 + 129];
/// Unreachable, time exceeded and parameter problem, and IPv6's packet too big. A redirect is left
/// to the rules, since it changes how a host routes.
const ERRORS: [u16; 7] = [3, 11, 12, V6 + 1, V6 + 2, V6 + 3, V6 + 4];
/// The first acknowledgement may cover data that came with the SYN.
const MOST_EARLY_DATA: u32 = 1 << 16;
/// A change is tried this often while another core changes the same connection. The frame passes
/// either way.
const TRIES: usize = 64;

pub(crate) struct Tracker {
    connections: Arc<Connections>,
    pub(super) now: u32,
    pub counts: Counts,
}

/// Where copies of a connection's frames go, as the rule that opened it asked.
#[derive(Clone, Copy)]
pub(crate) struct Copies {
    pub mirrors: bool,
    pub records: bool,
}

impl Tracker {
    pub fn new(connections: Arc<Connections>) -> Self {
        Self { connections, now: 0, counts: Counts::default() }
    }

    pub fn set_time(&mut self, now: Duration) {
        self.now = seconds(now);
    }

    #[inline(always)]
    pub(super) fn table(&self) -> &FlowTable {
        &self.connections.table
    }

    /// Moves a frame's connection on, unless the frame is for the rules to judge.
    pub fn follow(&mut self, fields: &Fields<'_>, ingress: usize) -> Option<Copies> {
        let port = Entry::port_of(ingress);
        let entry = self.connection_of(fields, port, true)?;
        self.expect_fragments(fields, Entry { port, ..entry });
        self.counts.frames += 1;
        Some(Copies { mirrors: entry.mirrors, records: entry.records })
    }

    /// The connection that a frame belongs to. It changes only if the frame `is_real`.
    pub(super) fn connection_of(
        &self,
        fields: &Fields<'_>,
        port: u16,
        is_real: bool,
    ) -> Option<Entry> {
        if fields.part == Reading::Known(Part::Later) {
            let entry = self.live(&fragments_key(fields)?)?;
            (entry.port == port && fields.tcp_flags != Reading::Unreadable).then_some(entry)
        } else if fields.icmp_type.known().is_some_and(|kind| ERRORS.contains(&kind)) {
            self.subject_of_error(fields, port)
        } else {
            self.advance(fields, port, is_real)
        }
    }

    /// Begins a connection with a frame that `rule` allows, or keeps alive the one that it began.
    pub fn open(
        &mut self,
        fields: &Fields<'_>,
        ingress: usize,
        rule: usize,
        Copies { mirrors, records }: Copies,
    ) -> Result<(), TableFull> {
        let (port, rule) = (Entry::port_of(ingress), rule as u16);
        let state = State::Fragments;
        let entry = Entry {
            state,
            expiry: 0,
            is_opener_high: false,
            port,
            mirrors,
            records,
            rule,
            sequence: 0,
        };
        if let Some((key, state)) = connection_key(fields).zip(event(fields).and_then(Event::opens))
        {
            self.add(&key, Entry { state, is_opener_high: key.is_from_high, ..entry })?;
        }
        self.expect_fragments(fields, entry);
        Ok(())
    }

    fn live(&self, key: &FlowKey) -> Option<Entry> {
        let found = self.table().find(&self.table().place(key.used()), key.used())?;
        Some(Entry::of(found.record)).filter(|entry| !entry.has_expired(self.now))
    }

    /// The connection that an ICMP error is about. The error must be bound for the end that sent
    /// what it quotes, and it changes nothing.
    fn subject_of_error(&self, fields: &Fields<'_>, port: u16) -> Option<Entry> {
        let quoted = fields.quoted()?;
        let is_for_sender = match (fields.hosts.known()?, quoted.hosts.known()?) {
            (Hosts::V4([_, to]), Hosts::V4([from, _])) => to == from,
            (Hosts::V6([_, to]), Hosts::V6([from, _])) => to == from,
            _ => false,
        };
        let key = connection_key(&quoted).filter(|_| is_for_sender)?;
        self.live(&key).filter(|entry| entry.sender(!key.is_from_high, port).is_some())
    }

    fn advance(&self, fields: &Fields<'_>, port: u16, is_real: bool) -> Option<Entry> {
        let (key, event, table) = (connection_key(fields)?, event(fields)?, self.table());
        let number_at = |offset| bytes_at(fields.transport, offset).map_or(0, u32::from_be_bytes);
        let (place, mut tries) = (table.place(key.used()), 0..TRIES);
        loop {
            let found = table.find(&place, key.used())?;
            let old = Some(Entry::of(found.record)).filter(|entry| !entry.has_expired(self.now))?;
            let from = old.sender(key.is_from_high, port)?;
            let is_proven =
                number_at(8).wrapping_sub(old.sequence).wrapping_sub(1) < MOST_EARLY_DATA;
            let mut new = Entry { state: old.state.after(event, from, is_proven)?, ..old };
            if new.state == State::SynReceived
                && from == Side::Responder
                && event != Event::Data
                && event != Event::Fin
            {
                new.sequence = number_at(4);
            }
            let stays =
                new == old && (old.state.is_over() || old.is_fresh(key.protocol(), self.now));
            let record = new.renewed(key.protocol(), self.now).record();
            if stays || !is_real || table.update(&found, record) || tries.next().is_none() {
                return Some(new);
            }
        }
    }

    /// Lets the rest of a packet follow its first fragment, if there is room to note it.
    fn expect_fragments(&mut self, fields: &Fields<'_>, entry: Entry) {
        if fields.part == Reading::Known(Part::First)
            && let Some(key) = fragments_key(fields)
        {
            let _ = self.add(&key, Entry { state: State::Fragments, ..entry });
        }
    }

    fn add(&mut self, key: &FlowKey, entry: Entry) -> Result<(), TableFull> {
        let Self { connections, now, counts } = self;
        let (table, new) = (&connections.table, entry.renewed(key.protocol(), *now));
        let is_counted = |entry: Entry| u64::from(entry.state != State::Fragments);
        let place = table.place(key.used());
        for _ in 0..TRIES {
            let Some(found) = table.find(&place, key.used()) else {
                let displaced = |record: Record| match Entry::of(record) {
                    old if old.has_expired(*now) => counts.ended += is_counted(old),
                    old => counts.evicted += is_counted(old),
                };
                let result = table.insert(&place, key.used(), new.record(), displaced);
                *if result.is_ok() { &mut counts.opened } else { &mut counts.refused } +=
                    is_counted(new);
                return result;
            };
            // A frame that the rules judged never takes an established connection from its ends.
            let old = Entry::of(found.record);
            let is_same = (old.state, old.is_opener_high) == (new.state, new.is_opener_high);
            let is_over = old.has_expired(*now) || old.state.is_over();
            let restarts = is_over || (old.state, new.state) == (State::Unanswered, State::SynSent);
            if !restarts && (!is_same || old == new) {
                break;
            }
            if table.update(&found, new.record()) {
                counts.ended += u64::from(restarts) * is_counted(new);
                counts.opened += u64::from(restarts) * is_counted(new);
                break;
            }
        }
        Ok(())
    }
}

fn vlan(fields: &Fields<'_>) -> u16 {
    fields.vlan.known().unwrap_or(0)
}

fn fragments_key(fields: &Fields<'_>) -> Option<FlowKey> {
    let (hosts, protocol) = (fields.hosts.known()?, fields.protocol.known()?);
    Some(FlowKey::of_fragments(hosts, fields.identification, protocol, vlan(fields)))
}

/// Of ICMP, only pings have connections.
fn connection_key(fields: &Fields<'_>) -> Option<FlowKey> {
    let (hosts, protocol, vlan) = (fields.hosts.known()?, fields.protocol.known()?, vlan(fields));
    match (fields.part.known()?, fields.ports) {
        (Part::Later, _) | (_, Reading::Unreadable) => None,
        (_, Reading::Known(ports)) => Some(FlowKey::new(hosts, ports, protocol, vlan)),
        _ if protocol == ICMP || protocol == ICMPV6 => {
            let is_reply = event(fields)? == Event::EchoReply;
            Some(FlowKey::of_ping(hosts, word_at(fields.transport, 4)?, protocol, vlan, is_reply))
        }
        _ => Some(FlowKey::new(hosts, NO_PORTS, protocol, vlan)),
    }
}

fn event(fields: &Fields<'_>) -> Option<Event> {
    match fields.protocol.known()? {
        TCP if fields.transport.len() < TCP_HEADER_LEN => None,
        TCP => Event::of_tcp(fields.tcp_flags.known()?),
        ICMP | ICMPV6 => match fields.icmp_type.known()? {
            kind if ECHO_REQUESTS.contains(&kind) => Some(Event::EchoRequest),
            kind if ECHO_REPLIES.contains(&kind) => Some(Event::EchoReply),
            _ => None,
        },
        _ => Some(Event::Data),
    }
}
