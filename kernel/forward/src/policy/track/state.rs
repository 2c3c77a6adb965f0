//! The states of a connection, and what each frame does to them.

use ringfence_tables::Record;

use crate::policy::fields::TCP;

const FIN: u8 = 0x01;
const SYN: u8 = 0x02;
const RST: u8 = 0x04;
/// A segment that has only this of the [`CONTROL_FLAGS`] changes no established connection.
pub const ACK: u8 = 0x10;
pub const CONTROL_FLAGS: u8 = FIN | SYN | RST | ACK;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Opener,
    Responder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// A datagram has passed, or a TCP segment whose handshake was not seen.
    Unanswered,
    Established,
    SynSent,
    SynReceived,
    FinFromOpener,
    FinFromResponder,
    TimeWait,
    /// An established connection was reset. The reset may be forged, since windows are not followed.
    ResetFromOpener,
    ResetFromResponder,
    /// The opener reset it before any answer, which earns it nothing.
    Abandoned,
    Closed,
    Ping,
    /// Not a connection, but a packet whose first fragment has passed.
    Fragments,
}

/// What a frame means to its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Syn,
    SynAck,
    /// A TCP segment that only acknowledges, with or without data, or a datagram.
    Data,
    Fin,
    Reset,
    EchoRequest,
    EchoReply,
}

impl Event {
    /// None for the combinations that no TCP sends.
    pub fn of_tcp(flags: u8) -> Option<Self> {
        let [fin, syn, reset, ack] = [FIN, SYN, RST, ACK].map(|flag| flags & flag != 0);
        match (fin, syn, reset, ack) {
            (false, true, false, false) => Some(Self::Syn),
            (false, true, false, true) => Some(Self::SynAck),
            (false, false, false, true) => Some(Self::Data),
            (true, false, false, true) => Some(Self::Fin),
            (false, false, true, _) => Some(Self::Reset),
            _ => None,
        }
    }

    /// The state in which a connection begins with this.
    pub fn opens(self) -> Option<State> {
        match self {
            Self::Syn => Some(State::SynSent),
            Self::Data => Some(State::Unanswered),
            Self::EchoRequest => Some(State::Ping),
            Self::SynAck | Self::Fin | Self::Reset | Self::EchoReply => None,
        }
    }
}

impl State {
    const ALL: [Self; 13] = {
        use State::*;
        [
            Unanswered,
            Established,
            SynSent,
            SynReceived,
            FinFromOpener,
            FinFromResponder,
            TimeWait,
            ResetFromOpener,
            ResetFromResponder,
            Abandoned,
            Closed,
            Ping,
            Fragments,
        ]
    };

    /// The next state, or none if the frame is for the rules to judge. `is_proven` is whether it
    /// acknowledges the responder's SYN, which a sender with a forged address cannot know how to.
    pub fn after(self, event: Event, from: Side, is_proven: bool) -> Option<Self> {
        use {Event::*, Side::*, State::*};
        let fin = if from == Opener { FinFromOpener } else { FinFromResponder };
        let reset = if from == Opener { ResetFromOpener } else { ResetFromResponder };
        Some(match (self, from, event) {
            (SynSent, Responder, Syn | SynAck) => SynReceived,
            (_, _, Syn | EchoRequest) => return None,
            (Unanswered | FinFromOpener | FinFromResponder, Responder, SynAck) => SynReceived,
            (Established | FinFromOpener | FinFromResponder, _, Reset) => reset,
            (Unanswered | SynSent, Opener, Reset) => Abandoned,
            (Unanswered | SynSent | SynReceived | TimeWait, _, Reset) => Closed,
            (Unanswered | SynSent | Abandoned, Opener, _) | (SynSent, Responder, Fin) => {
                return None;
            }
            (Unanswered, Responder, Data) => Established,
            (SynReceived, Opener, Data | SynAck) if is_proven => Established,
            (SynReceived, Opener, Fin) if is_proven => fin,
            (Unanswered | Established, _, Fin) => fin,
            (FinFromOpener | FinFromResponder, _, Fin) if self != fin => TimeWait,
            // The end that is said to have reset the connection still uses it.
            (_, _, Data) if self == reset => Established,
            _ => self,
        })
    }

    /// Whether no new connection may take its place.
    pub fn is_established(self) -> bool {
        matches!(self, Self::Established | Self::FinFromOpener | Self::FinFromResponder)
    }

    /// Whether it ends in its time however many frames come, and a SYN may start it again.
    pub fn is_over(self) -> bool {
        use State::*;
        matches!(self, TimeWait | ResetFromOpener | ResetFromResponder | Abandoned | Closed)
    }

    /// The seconds that it lasts after a frame. RFC 5382 asks at least two hours for TCP, and RFC
    /// 4787 two minutes for UDP.
    #[inline(always)]
    pub fn timeout(self, protocol: u8) -> u32 {
        match self {
            Self::Established if protocol == TCP => 24 * 60 * 60,
            Self::Established => 180,
            Self::SynSent | Self::FinFromOpener | Self::FinFromResponder | Self::TimeWait => 120,
            Self::SynReceived => 60,
            Self::Unanswered | Self::Ping => 30,
            Self::ResetFromOpener | Self::ResetFromResponder | Self::Abandoned | Self::Closed => 10,
            Self::Fragments => 5,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unanswered => "unanswered",
            Self::Established => "established",
            Self::SynSent => "syn-sent",
            Self::SynReceived => "syn-received",
            Self::FinFromOpener | Self::FinFromResponder => "half-closed",
            Self::TimeWait => "time-wait",
            Self::ResetFromOpener | Self::ResetFromResponder | Self::Abandoned | Self::Closed => {
                "closed"
            }
            Self::Ping => "echo",
            Self::Fragments => "fragments",
        }
    }
}

/// A record's `state` holds the [`State`], then these.
const STATE_MASK: u16 = 0xf;
const IS_OPENER_HIGH: u16 = 1 << 4;
const MIRRORS: u16 = 1 << 5;
const PORT_SHIFT: u32 = 6;
/// Its `note` holds the sequence number, the rule, and then this.
const RECORDS: u64 = 1 << 48;

/// All that is kept of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub state: State,
    /// The second in which it has expired.
    pub expiry: u32,
    pub is_opener_high: bool,
    /// The port of the box on which it was opened, as [`Self::port_of`] gives it.
    pub port: u16,
    pub mirrors: bool,
    pub records: bool,
    pub rule: u16,
    /// The sequence number of the responder's SYN.
    pub sequence: u32,
}

impl Entry {
    /// There is room for four times as many ports as a box may have.
    #[inline(always)]
    pub fn port_of(ingress: usize) -> u16 {
        (ingress as u16) << PORT_SHIFT >> PORT_SHIFT
    }

    #[inline(always)]
    pub fn of(Record { expiry, state, note, .. }: Record) -> Self {
        Self {
            state: State::ALL.get(usize::from(state & STATE_MASK)).map_or(State::Closed, |it| *it),
            expiry,
            is_opener_high: state & IS_OPENER_HIGH != 0,
            port: state >> PORT_SHIFT,
            mirrors: state & MIRRORS != 0,
            records: note & RECORDS != 0,
            rule: (note >> 32) as u16,
            sequence: note as u32,
        }
    }

    pub fn record(self) -> Record {
        let flag = |is_set: bool, flag| if is_set { flag } else { 0 };
        let flags = flag(self.is_opener_high, IS_OPENER_HIGH) | flag(self.mirrors, MIRRORS);
        Record {
            expiry: self.expiry,
            state: self.state as u16 | flags | self.port << PORT_SHIFT,
            is_pinned: self.state.is_established(),
            note: u64::from(self.records) * RECORDS
                + (u64::from(self.rule) << 32 | u64::from(self.sequence)),
        }
    }

    #[inline(always)]
    pub fn has_expired(&self, now: u32) -> bool {
        self.expiry <= now
    }

    /// Whether it would last its whole time-out even if this frame left it as it is.
    #[inline(always)]
    pub fn is_fresh(&self, protocol: u8, now: u32) -> bool {
        self.expiry > now + self.state.timeout(protocol)
    }

    /// Starts its time-out again. It gets a little extra, so that few frames have to write to it.
    pub fn renewed(self, protocol: u8, now: u32) -> Self {
        let timeout = self.state.timeout(protocol);
        Self { expiry: now + timeout + timeout / 64 + 1, ..self }
    }

    /// Whose frame this is. An answer that arrives on the opener's own port is forged: it would let
    /// whoever may reach one host reach all, by opening connections in their names.
    #[inline(always)]
    pub fn sender(&self, is_from_high: bool, port: u16) -> Option<Side> {
        if is_from_high == self.is_opener_high {
            Some(Side::Opener)
        } else {
            (port != self.port).then_some(Side::Responder)
        }
    }
}
