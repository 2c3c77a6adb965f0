//! What a rule's keys say about one another: ports need TCP, a prefix needs its IP version.

use alloc::vec::Vec;

use super::words::{ICMP, ICMPV6, IPV4, IPV6, LATER_FRAGMENT, SCTP, TCP, UDP, VLAN_TAGS};
use super::{FilterRule, Key, Pattern};

/// The IP versions, each with its EtherType and the number of its ICMP.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    V4,
    V6,
}

impl Version {
    pub const BOTH: [Self; 2] = [Self::V4, Self::V6];

    pub fn ether_type(self) -> u16 {
        if self == Self::V4 { IPV4 } else { IPV6 }
    }

    pub fn icmp(self) -> u16 {
        if self == Self::V4 { ICMP } else { ICMPV6 }
    }
}

impl FilterRule {
    pub(super) fn names(&self, key: Key) -> bool {
        self.patterns(key).is_some()
    }

    /// Whether the rule leaves `key` open, or has a pattern for it that is `wanted`.
    fn admits(&self, key: Key, wanted: impl Fn(&Pattern) -> bool) -> bool {
        self.patterns(key).is_none_or(|patterns| patterns.iter().any(wanted))
    }

    pub(super) fn admits_number(&self, key: Key, number: u16) -> bool {
        self.admits(key, |it| matches!(*it, Pattern::Numbers(a, b) if (a..=b).contains(&number)))
    }

    pub(super) fn needs_ip(&self) -> bool {
        self.conditions.iter().any(|condition| condition.key >= Key::Source)
    }

    pub(super) fn needs_ports(&self) -> bool {
        self.names(Key::SourcePort) || self.names(Key::DestinationPort)
    }

    /// Whether it names anything that only a packet's first fragment has.
    pub(super) fn needs_transport_header(&self) -> bool {
        self.conditions.iter().any(|condition| condition.key >= Key::SourcePort)
    }

    /// The IP versions that its EtherTypes and prefixes leave. A set may hold either.
    pub(super) fn versions(&self) -> Vec<Version> {
        let is_left = |version: &Version| {
            let fits = |pattern: &Pattern| match pattern {
                Pattern::Prefix(prefix) => prefix.address.is_ipv4() == (*version == Version::V4),
                _ => true,
            };
            self.admits_number(Key::EtherType, version.ether_type())
                && self.admits(Key::Source, fits)
                && self.admits(Key::Destination, fits)
        };
        Version::BOTH.into_iter().filter(is_left).collect()
    }

    /// Whether its protocols and ICMP types leave any message of this version's ICMP.
    pub(super) fn admits_icmp_of(&self, version: Version) -> bool {
        let exists = |pattern: &Pattern| match *pattern {
            Pattern::Icmp { v4, v6 } => if version == Version::V4 { v4 } else { v6 }.is_some(),
            _ => false,
        };
        self.admits_number(Key::Protocol, version.icmp()) && self.admits(Key::IcmpType, exists)
    }

    /// The protocols that have the transport fields which it names, if it names any.
    pub(super) fn carriers(&self) -> Option<&'static [u16]> {
        if self.names(Key::TcpFlags) {
            Some(&[TCP])
        } else if self.needs_ports() {
            Some(&[TCP, UDP, SCTP])
        } else {
            self.names(Key::IcmpType).then_some(&[ICMP, ICMPV6])
        }
    }

    /// Why no frame could match, if that is plain from the rule alone.
    pub(crate) fn contradiction(&self) -> Option<&'static str> {
        let is_tag = |it: &Pattern| matches!(it, Pattern::Numbers(n, _) if VLAN_TAGS.contains(n));
        let has_prefix = self.names(Key::Source) || self.names(Key::Destination);
        let admits = |protocol: &u16| self.admits_number(Key::Protocol, *protocol);
        let has_no_carrier = self.carriers().is_some_and(|them| !them.iter().any(admits));
        let only_later = !(0..LATER_FRAGMENT).any(|kind| self.admits_number(Key::Fragment, kind));
        if self.patterns(Key::EtherType).is_some_and(|types| types.iter().any(is_tag)) {
            Some("`ethertype` is the type behind any VLAN tags; match a tag with `vlan`")
        } else if has_prefix && self.versions().is_empty() {
            Some("`source`, `destination` and `ethertype` must be all IPv4 or all IPv6")
        } else if self.needs_ip() && self.versions().is_empty() {
            Some("only IPv4 and IPv6 have protocols and ports; remove `ethertype`")
        } else if self.names(Key::IcmpType) && (self.needs_ports() || self.names(Key::TcpFlags)) {
            Some("ICMP has neither ports nor TCP flags; write two rules")
        } else if has_no_carrier && self.names(Key::TcpFlags) {
            Some("only tcp has `tcp_flags`")
        } else if has_no_carrier && self.needs_ports() {
            Some("only tcp, udp and sctp have ports")
        } else if has_no_carrier {
            Some("only icmp and icmpv6 have an `icmp_type`")
        } else if only_later && self.needs_transport_header() {
            Some("a later fragment has no ports, TCP flags or ICMP type; give it a rule of its own")
        } else {
            None
        }
    }
}
