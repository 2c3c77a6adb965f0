//! Finds the first rule that a frame matches, by the bit-vector method of Lakshman and Stiliadis.
//!
//! Each field that any rule names has a map from its values to the set of rules that accept them.
//! The first rule in all of a frame's sets decides. The default is a last rule, which is in every set.

use alloc::vec::Vec;
use core::array;

use ringfence_config::Key;
use ringfence_stage::FrameMask;
use ringfence_tables::{BLOCK_BITS, Bitmaps, Column, Lanes, Line, MOST_COLUMNS, RangeMap, groups};

use crate::policy::columns::{ABSENT, Columns, Keys, mac_digits};
use crate::policy::fields::{Fields, Hosts, IPV6, Part, Reading};

/// What the numbers that stand for sets of rules mean.
pub enum RuleSets {
    /// There are so few rules that the number is itself the bitmap.
    Inline,
    Numbered(Bitmaps),
}

/// From one field's value to a set of rules.
pub enum FieldMap {
    Number(RangeMap<1>),
    Mac(RangeMap<2>),
    /// With the set for frames that are not IP.
    Host(RangeMap<1>, RangeMap<4>, u32),
}

pub struct Classifier {
    pub fields: Vec<(Key, FieldMap)>,
    pub sets: RuleSets,
    /// The set of all rules, and of those that drop.
    pub all: u32,
    pub dropping: u32,
}

/// Room for the sets of a batch: a column for each field that differs among its frames.
#[derive(Default)]
pub struct Scratch {
    sets: [Column; MOST_COLUMNS],
    ipv6: Column,
}

impl Classifier {
    pub fn bytes(&self) -> usize {
        let maps = self.fields.iter().map(|(_, map)| match map {
            FieldMap::Number(map) => map.bytes(),
            FieldMap::Mac(map) => map.bytes(),
            FieldMap::Host(ipv4, ipv6, _) => ipv4.bytes() + ipv6.bytes(),
        });
        let sets = if let RuleSets::Numbered(bitmaps) = &self.sets { bitmaps.bytes() } else { 0 };
        maps.sum::<usize>() + sets
    }

    /// Writes the rule for each of `frames`, which the short path took, to `rules`.
    #[inline(always)]
    pub fn classify<const AVX2: bool>(
        &self,
        lanes: Lanes<AVX2>,
        (ingress, columns, frames): (usize, &Columns, FrameMask),
        scratch: &mut Scratch,
        rules: &mut Column,
    ) {
        let (ipv6, frames) = ((frames & columns.ipv6).bits(), frames.bits());
        let (mut shared, mut used) = ([self.all; 2], 0);
        for (key, map) in &self.fields {
            let sets = &mut scratch.sets[used % MOST_COLUMNS];
            match (*key, map) {
                (Key::Port, FieldMap::Number(map)) => shared[0] = map.get([port_number(ingress)]),
                (Key::Fragment, FieldMap::Number(map)) => shared[1] = map.get([Part::Whole as u32]),
                (key, FieldMap::Number(map)) => {
                    map.look_up(lanes, array::from_ref(column(columns, key)), frames, sets);
                }
                (key, FieldMap::Mac(map)) => {
                    map.look_up(lanes, &columns.macs[side(key)], frames, sets)
                }
                (key, FieldMap::Host(ipv4_map, ipv6_map, _)) => {
                    let hosts = &columns.hosts[side(key)];
                    ipv4_map.look_up(lanes, array::from_ref(&hosts[0]), frames & !ipv6, sets);
                    if ipv6 != 0 {
                        ipv6_map.look_up(lanes, hosts, ipv6, &mut scratch.ipv6);
                        for group in groups(ipv6) {
                            let is_ipv6 =
                                columns.ether_type.get(lanes, group).equals(u32::from(IPV6));
                            let both = (scratch.ipv6.get(lanes, group), sets.get(lanes, group));
                            sets.set(group, is_ipv6.select(both.0, both.1));
                        }
                    }
                }
            }
            used += usize::from(!matches!(key, Key::Port | Key::Fragment));
        }
        let sets = &mut scratch.sets[..used];
        match &self.sets {
            RuleSets::Numbered(bitmaps) => bitmaps.first_common(lanes, shared, sets, frames, rules),
            RuleSets::Inline => {
                for group in groups(frames) {
                    let mut common = lanes.splat(shared[0] & shared[1]);
                    for set in &*sets {
                        common = common & set.get(lanes, group);
                    }
                    rules.set(group, common.trailing_zeros());
                }
            }
        }
    }

    /// The first rule that any frame might match, and the fields that could not be read.
    pub fn first_match(&self, ingress: usize, fields: &Fields<'_>) -> (usize, Keys) {
        let (mut sets, mut used, mut unreadable) = ([self.all; Key::ALL.len()], 0, Keys::default());
        let mut tags = None;
        for (key, map) in &self.fields {
            match (map.set_of(*key, ingress, fields), map) {
                (None, _) => unreadable = unreadable.with(Keys::of(&[*key])),
                (Some(outer), FieldMap::Number(map))
                    if *key == Key::Vlan && fields.inner_tags > 0 =>
                {
                    tags = Some((outer, fields.inner_vlans.map(|id| map.get([id.into()]))));
                }
                (Some(set), _) => (sets[used], used) = (set, used + 1),
            }
        }
        let first_in = |block| {
            let mut common = self.sets.common(&sets[..used.max(1)], block);
            // A rule that drops matches `vlan` in any tag.
            if let Some((outer, inner)) = tags {
                let line = |set| self.sets.common(&[set], block);
                let inner = inner[..fields.inner_tags].iter().map(|set| line(*set));
                let inner = inner.fold(Line::default(), |all, one| all.zip(one, |a, b| a | b));
                let any =
                    inner.zip(line(self.dropping), |a, b| a & b).zip(line(outer), |a, b| a | b);
                common = common.zip(any, |a, b| a & b);
            }
            Some(block * BLOCK_BITS + common.first()?)
        };
        ((0..).find_map(first_in).unwrap_or_default(), unreadable)
    }
}

impl RuleSets {
    /// One block of the rules that are in all of `sets`.
    #[inline(always)]
    fn common(&self, sets: &[u32], block: usize) -> Line {
        match self {
            Self::Inline => {
                let common = sets.iter().fold(u32::MAX, |common, set| common & set);
                Line(array::from_fn(|word| if word == 0 { common } else { 0 }))
            }
            Self::Numbered(bitmaps) => bitmaps.common(sets, block),
        }
    }
}

impl FieldMap {
    /// The rules that accept this field of a frame, if it can be read.
    #[inline]
    fn set_of(&self, key: Key, ingress: usize, fields: &Fields<'_>) -> Option<u32> {
        match self {
            Self::Number(map) => match number(key, ingress, fields) {
                Reading::Known(value) => Some(map.get([value])),
                Reading::Absent => Some(map.get([ABSENT])),
                Reading::Unreadable => None,
            },
            Self::Mac(map) => Some(map.get(mac_digits(fields.macs.known()?[side(key)]))),
            Self::Host(ipv4, ipv6, not_ip) => match fields.hosts {
                Reading::Known(Hosts::V4(hosts)) => Some(ipv4.get([hosts[side(key)]])),
                Reading::Known(Hosts::V6(hosts)) => Some(ipv6.get(digits(hosts[side(key)]))),
                Reading::Absent => Some(*not_ip),
                Reading::Unreadable => None,
            },
        }
    }
}

/// The last `W` digits of `number`, the most significant first.
#[inline]
pub fn digits<const W: usize>(number: u128) -> [u32; W] {
    array::from_fn(|digit| (number >> ((W - 1 - digit) as u32 * u32::BITS)) as u32)
}

#[inline(always)]
pub fn port_number(port: usize) -> u32 {
    port.try_into().unwrap_or(ABSENT)
}

/// Which of a pair of fields a key names.
#[inline(always)]
fn side(key: Key) -> usize {
    matches!(key, Key::DestinationMac | Key::Destination | Key::DestinationPort).into()
}

#[inline(always)]
fn column(columns: &Columns, key: Key) -> &Column {
    match key {
        Key::Vlan => &columns.vlan,
        Key::EtherType => &columns.ether_type,
        Key::Dscp => &columns.dscp,
        Key::Protocol => &columns.protocol,
        Key::SourcePort | Key::DestinationPort => &columns.ports[side(key)],
        Key::TcpFlags => &columns.tcp_flags,
        Key::IcmpType => &columns.icmp_type,
        _ => unreachable!("the key has no column of numbers"),
    }
}

#[inline(always)]
fn number(key: Key, ingress: usize, fields: &Fields<'_>) -> Reading<u32> {
    match key {
        Key::Port => Reading::Known(port_number(ingress)),
        Key::Vlan => fields.vlan.map(u32::from),
        Key::EtherType => fields.ether_type.map(u32::from),
        Key::Dscp => fields.dscp.map(u32::from),
        Key::Fragment => fields.part.map(|part| part as u32),
        Key::Protocol => fields.protocol.map(u32::from),
        Key::SourcePort | Key::DestinationPort => fields.ports.map(|it| it[side(key)].into()),
        Key::TcpFlags => fields.tcp_flags.map(u32::from),
        Key::IcmpType => fields.icmp_type.map(u32::from),
        _ => unreachable!("the key is not a number"),
    }
}
