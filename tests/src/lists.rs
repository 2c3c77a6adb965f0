//! Lists of addresses for sets.

use std::fmt::Write;
use std::net::{Ipv4Addr, Ipv6Addr};

/// So many lines of addresses that do not touch, and so cannot be merged. Every eighth is IPv6.
/// None is in 10.0.0.0/8, where the tests' frames come from.
pub fn scattered(count: u32) -> String {
    let (mut random, mut list) = (fastrand::Rng::with_seed(count.into()), String::new());
    let step = (1 << 31) / count;
    for number in 0..count {
        let bits = (1 << 30) + number * step + random.u32(..step / 2);
        let _ = match number % 8 {
            7 => writeln!(
                list,
                "{}",
                Ipv6Addr::from_bits(u128::from(bits) << 96 | random.u128(..1 << 96))
            ),
            _ => writeln!(list, "{}", Ipv4Addr::from_bits(bits)),
        };
    }
    list
}
