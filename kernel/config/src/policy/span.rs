//! Patterns as ranges of numbers, in which form they can be compared and compiled.

use alloc::vec::Vec;

use super::Pattern;
use crate::{PortId, Span};

/// Where [`Key::IcmpType`](super::Key::IcmpType) numbers ICMPv6's types from.
pub(super) const ICMPV6_TYPES: u16 = 256;

impl Span {
    /// What `patterns` accept, sets aside, as rising spans that do not touch. A MAC address is the
    /// big-endian number of its bytes, and `number` gives a port's.
    pub fn all_of(patterns: &[Pattern], number: impl Fn(PortId) -> u64) -> Vec<Self> {
        let mut spans = Vec::new();
        // Patterns of flags overlap so much that their values are best listed once.
        let mut flags = [false; 256];
        for pattern in patterns {
            match *pattern {
                Pattern::Port(port) => spans.push(Self::only(number(port))),
                Pattern::Mac(address) => spans.push(Self::only(big_endian(&address.0))),
                Pattern::Numbers(first, last) => spans.push(Self::of(first, last)),
                Pattern::Prefix(prefix) => spans.push(prefix.span()),
                Pattern::Set(_) => {}
                Pattern::TcpFlags { set, clear } => {
                    for (value, accepted) in (0..=u8::MAX).zip(&mut flags) {
                        *accepted |= value & set == set && value & clear == 0;
                    }
                }
                Pattern::Icmp { v4, v6 } => {
                    spans.extend(v4.map(Self::only));
                    spans.extend(v6.map(|kind| Self::only(ICMPV6_TYPES + u16::from(kind))));
                }
            }
        }
        spans.extend((0..=u8::MAX).filter(|value| flags[usize::from(*value)]).map(Self::only));
        spans.retain(|span| span.first <= span.last);
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let touches = next.is_ipv6 == kept.is_ipv6 && next.first <= kept.last.saturating_add(1);
            if touches {
                kept.last = kept.last.max(next.last);
            }
            touches
        });
        spans
    }
}

pub(super) fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}
