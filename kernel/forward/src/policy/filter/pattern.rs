//! A rule as a range of numbers for each field that it names.

use core::net::IpAddr;

use ringfence_config::{Action, PortRange, Prefix, Rule};

use super::fields::{Fields, Reading};
use crate::policy::ethernet::mac_key;

pub const FIELDS: usize = 10;

/// In the order of how well a field tends to tell rules apart.
#[derive(Clone, Copy)]
pub enum Field {
    Source,
    Destination,
    SourceMac,
    DestinationMac,
    DestinationPort,
    SourcePort,
    Vlan,
    EtherType,
    Protocol,
    Ingress,
}

#[derive(Clone, Copy)]
pub struct FieldSet(u16);

impl FieldSet {
    fn of(members: [bool; FIELDS]) -> Self {
        Self(members.iter().rev().fold(0, |set, member| set << 1 | u16::from(*member)))
    }

    #[inline]
    pub fn unreadable(fields: &Fields) -> Self {
        let mut members = [false; FIELDS];
        members[Field::Source as usize] = fields.hosts == Reading::Unreadable;
        members[Field::Destination as usize] = fields.hosts == Reading::Unreadable;
        members[Field::SourceMac as usize] = fields.macs == Reading::Unreadable;
        members[Field::DestinationMac as usize] = fields.macs == Reading::Unreadable;
        members[Field::DestinationPort as usize] = fields.ports == Reading::Unreadable;
        members[Field::SourcePort as usize] = fields.ports == Reading::Unreadable;
        members[Field::Vlan as usize] = fields.vlan == Reading::Unreadable;
        members[Field::EtherType as usize] = fields.ether_type == Reading::Unreadable;
        members[Field::Protocol as usize] = fields.protocol == Reading::Unreadable;
        Self::of(members)
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// The values from `first` to `last`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    /// IPv6 addresses are numbered apart from IPv4's.
    pub is_ipv6: bool,
    pub first: u128,
    pub last: u128,
}

impl Span {
    fn only(value: impl Into<u128>) -> Self {
        let value = value.into();
        Self { is_ipv6: false, first: value, last: value }
    }

    fn of_ports(range: PortRange) -> Self {
        Self { is_ipv6: false, first: range.first.into(), last: range.last.into() }
    }

    fn of_prefix(prefix: Prefix) -> Self {
        let (address, all) = match prefix.address {
            IpAddr::V4(address) => (address.to_bits().into(), u32::MAX.into()),
            IpAddr::V6(address) => (address.to_bits(), u128::MAX),
        };
        let host_bits = all.checked_shr(prefix.length.into()).unwrap_or(0);
        let is_ipv6 = prefix.address.is_ipv6();
        Self { is_ipv6, first: address & !host_bits, last: address | host_bits }
    }
}

pub struct Pattern {
    /// The rule's index, which is its priority.
    pub rule: u16,
    pub drops: bool,
    /// By [`Field`]; none where the rule takes anything.
    pub spans: [Option<Span>; FIELDS],
}

impl Pattern {
    pub fn of(rule: &Rule, index: u16, ingress: Option<usize>) -> Self {
        let mac = |address: ringfence_types::MacAddress| Span::only(mac_key(address.0));
        let mut spans = [None; FIELDS];
        spans[Field::Source as usize] = rule.source.map(Span::of_prefix);
        spans[Field::Destination as usize] = rule.destination.map(Span::of_prefix);
        spans[Field::SourceMac as usize] = rule.source_mac.map(mac);
        spans[Field::DestinationMac as usize] = rule.destination_mac.map(mac);
        spans[Field::DestinationPort as usize] = rule.destination_port.map(Span::of_ports);
        spans[Field::SourcePort as usize] = rule.source_port.map(Span::of_ports);
        spans[Field::Vlan as usize] = rule.vlan.map(Span::only);
        spans[Field::EtherType as usize] = rule.ethertype.map(Span::only);
        spans[Field::Protocol as usize] = rule.protocol.map(Span::only);
        spans[Field::Ingress as usize] = ingress.map(|port| Span::only(port as u64));
        Self { rule: index, drops: rule.action == Action::Drop, spans }
    }

    pub fn named(&self) -> FieldSet {
        FieldSet::of(self.spans.map(|span| span.is_some()))
    }

    /// The most telling field that the rule names.
    pub fn anchor(&self) -> Option<usize> {
        self.spans.iter().position(Option::is_some)
    }
}
