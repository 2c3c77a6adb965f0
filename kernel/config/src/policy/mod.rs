//! What the filter is asked to do: rules, the sets that they name, and the default.

mod identity;
mod implied;
mod span;
mod warnings;
pub(crate) mod words;

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use ringfence_types::MacAddress;

use crate::{Action, AddressSet, PortId, Prefix};

pub use identity::{Digest, Fingerprint};

/// The most rules that a configuration may hold.
pub const MAX_RULES: usize = 4096;
/// The most sets that a configuration may hold.
pub const MAX_SETS: usize = 64;

/// The whole filter. The default lets everything pass.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policy {
    /// The verdict on a frame that matches no rule.
    pub default_action: Action,
    /// The rules, in order.
    pub rules: Vec<FilterRule>,
    /// The sets, which rules name by their index here.
    pub sets: Vec<NamedSet>,
    /// How many connections the box has room for, if any rule tracks.
    pub connections: usize,
}

impl Default for Policy {
    fn default() -> Self {
        let default_action = Action::default();
        Self { default_action, rules: Vec::new(), sets: Vec::new(), connections: 1_000_000 }
    }
}

impl Policy {
    /// Whether there is anything to judge frames by.
    pub fn filters(&self) -> bool {
        !self.rules.is_empty() || self.default_action == Action::Drop
    }

    /// Whether any rule tracks connections.
    pub fn tracks(&self) -> bool {
        self.rules.iter().any(|rule| rule.track)
    }

    /// Every port that a rule names, with the rule's index.
    pub fn ports(&self) -> impl Iterator<Item = (usize, PortId)> {
        self.rules.iter().enumerate().flat_map(|(index, rule)| {
            rule.patterns(Key::Port).into_iter().flatten().filter_map(move |it| match it {
                Pattern::Port(port) => Some((index, *port)),
                _ => None,
            })
        })
    }
}

/// One `[[set]]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NamedSet {
    /// What rules call it, after an `@`.
    pub name: String,
    /// Its file as the configuration names it, unless its entries are inline.
    pub file: Option<String>,
    /// What it holds.
    pub addresses: Arc<AddressSet>,
}

/// One `[[rule]]`. It matches a frame that meets all of its conditions; the first match decides.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FilterRule {
    /// The verdict.
    pub action: Action,
    /// A label for its hit counter.
    pub name: Option<String>,
    /// Whether matching frames are also copied to the mirror port.
    pub mirror: bool,
    /// Whether matching frames are also recorded.
    pub record: bool,
    /// Whether the rest of a matching frame's connection passes too, both ways.
    pub track: bool,
    /// The most that it allows.
    pub rate: Option<Rate>,
    /// At most one for each key, in the order of the keys.
    pub conditions: Vec<Condition>,
}

impl FilterRule {
    /// What it accepts for `key`, unless that is anything.
    pub fn patterns(&self, key: Key) -> Option<&[Pattern]> {
        let condition = self.conditions.iter().find(|condition| condition.key == key)?;
        Some(&condition.patterns)
    }
}

/// A token bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rate {
    /// The frames a second that pass in the long run.
    pub per_second: u32,
    /// The frames that pass at once after a pause.
    pub burst: u32,
}

/// A frame meets it if it has the field, with a value that any of the patterns accepts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Condition {
    /// The field.
    pub key: Key,
    /// At least one, each of a kind that suits the key.
    pub patterns: Vec<Pattern>,
}

macro_rules! keys {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)+) => {
        /// A field of a frame that rules can match.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Key {
            $($(#[$doc])* $variant,)+
        }

        impl Key {
            /// Every key, in the order of declaration.
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            /// Its name in a file.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }
    };
}

keys! {
    /// The port on which the frame arrived.
    Port = "port",
    /// The Ethernet source.
    SourceMac = "source_mac",
    /// The Ethernet destination.
    DestinationMac = "destination_mac",
    /// The VLAN id.
    Vlan = "vlan",
    /// The EtherType behind any VLAN tags.
    EtherType = "ethertype",
    /// The IP source.
    Source = "source",
    /// The IP destination.
    Destination = "destination",
    /// The upper six bits of IPv4's type of service or IPv6's traffic class.
    Dscp = "dscp",
    /// Whether the packet is whole (0), a first fragment (1) or a later one (2).
    Fragment = "fragment",
    /// The IP protocol number.
    Protocol = "protocol",
    /// The TCP, UDP or SCTP source port.
    SourcePort = "source_port",
    /// The TCP, UDP or SCTP destination port.
    DestinationPort = "destination_port",
    /// The byte of TCP's header that holds FIN to CWR.
    TcpFlags = "tcp_flags",
    /// The type of an ICMP message, or 256 more than that of an ICMPv6 message.
    IcmpType = "icmp_type",
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One item of a key's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pattern {
    /// A port of the box.
    Port(PortId),
    /// A MAC address.
    Mac(MacAddress),
    /// The numbers from the first to the second, both included.
    Numbers(u16, u16),
    /// A network.
    Prefix(Prefix),
    /// The set with this index among the policy's.
    Set(usize),
    /// TCP flags. Those in neither mask may be set or not.
    TcpFlags {
        /// Those that must be set.
        set: u8,
        /// Those that must not be.
        clear: u8,
    },
    /// A kind of ICMP message, which one of the two versions may lack.
    Icmp {
        /// Its type in ICMP.
        v4: Option<u8>,
        /// Its type in ICMPv6.
        v6: Option<u8>,
    },
}
