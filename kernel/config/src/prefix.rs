//! IP networks.

use core::fmt;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::Span;

/// An IPv4 or IPv6 network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefix {
    /// The network's address, with no bit set beyond `length`.
    pub address: IpAddr,
    /// How many leading bits count.
    pub length: u8,
}

impl Prefix {
    /// Reads `10.0.0.0/8`, `2001:db8::/32` or one address. Also gives the address as it was written,
    /// which may have bits set beyond the length.
    pub(crate) fn parse(text: &str) -> Option<(Self, IpAddr)> {
        let (address, length) = text.split_once('/').map_or((text, None), |(a, l)| (a, Some(l)));
        let address: IpAddr = address.parse().ok()?;
        let bits = if address.is_ipv4() { Ipv4Addr::BITS } else { Ipv6Addr::BITS } as u8;
        let length = length.map_or(Ok(bits), str::parse).ok().filter(|length| *length <= bits)?;
        Some((Self::largest_at_start_of(Self { address, length }.span()), address))
    }

    /// Its addresses as numbers.
    pub(crate) fn span(self) -> Span {
        let (address, all) = match self.address {
            IpAddr::V4(address) => (address.to_bits().into(), u32::MAX.into()),
            IpAddr::V6(address) => (address.to_bits(), u128::MAX),
        };
        let hosts = u128::unbounded_shr(all, self.length.into());
        Span { is_ipv6: self.address.is_ipv6(), first: address & !hosts, last: address | hosts }
    }

    /// The largest network that starts where `span` does and does not outrun it.
    pub(crate) fn largest_at_start_of(span: Span) -> Self {
        let fitting = (span.last - span.first).checked_add(1).map_or(u128::BITS, u128::ilog2);
        let host_bits = span.first.trailing_zeros().min(fitting);
        let (address, bits) = if span.is_ipv6 {
            (Ipv6Addr::from_bits(span.first).into(), Ipv6Addr::BITS)
        } else {
            (Ipv4Addr::from_bits(span.first as u32).into(), Ipv4Addr::BITS)
        };
        Self { address, length: (bits - host_bits) as u8 }
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.address, self.length)
    }
}
