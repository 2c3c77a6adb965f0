//! Reads eight frames at a time, and only as deep as the rules look.
//!
//! This is the short path. It takes frames with up to two VLAN tags and then, as far as the rules
//! care, a whole IPv4 or IPv6 packet with no options or extension headers. It says which frames it
//! took. [`Fields`](super::fields::Fields) reads the others, and would read these the same.

use ringfence_config::Key;
use ringfence_stage::{FrameMask, Heads};
use ringfence_tables::{Column, LANES, Lanes, U32x8, Windows, groups};

use super::ethernet::{ADDRESSES_LEN, VLAN_ID_MASK, VLAN_TYPES};
use super::fields::{
    FIRST_ETHER_TYPE, ICMP, ICMPV6, ICMPV6_TYPES, IPV4, IPV4_HEADER_LEN, IPV4_MORE_FRAGMENTS,
    IPV4_OFFSET_MASK, IPV6, IPV6_HEADER_LEN, SCTP, STEPPED_OVER, TCP, TCP_HEADER_LEN, UDP,
};

/// Stands for a field that a frame lacks. No rule names so great a value of a field this short.
pub const ABSENT: u32 = u32::MAX;

const TAG_LEN: u32 = 4;
/// Where the IP header starts in a frame without tags.
const IP_AT: usize = ADDRESSES_LEN + 2;
const PORTS_LEN: u32 = 4;

/// Some of the keys that rules match.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Keys(u16);

impl Keys {
    pub const fn of(keys: &[Key]) -> Self {
        match keys {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u16 | Self::of(rest).0),
        }
    }

    /// `first` and those after it, which lie as deep in a frame or deeper.
    const fn from(first: Key) -> Self {
        Self(u16::MAX << first as u16)
    }

    #[inline(always)]
    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// A MAC address as two digits. The bytes that tell a vendor's cards apart are the most significant.
pub fn mac_digits([a, b, c, d, e, f]: [u8; 6]) -> [u32; 2] {
    [u32::from_le_bytes([c, d, e, f]), u32::from_le_bytes([a, b, 0, 0])]
}

/// The fields of a batch. Each pair is the source, then the destination.
#[derive(Default)]
pub struct Columns {
    pub macs: [[Column; 2]; 2],
    pub vlan: Column,
    pub ether_type: Column,
    /// An IPv4 address is the first digit alone.
    pub hosts: [[Column; 4]; 2],
    pub dscp: Column,
    pub protocol: Column,
    pub ports: [Column; 2],
    pub tcp_flags: Column,
    pub icmp_type: Column,
    /// The frames that are IPv6.
    pub ipv6: FrameMask,
}

/// What the short path is asked for.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub keys: Keys,
    /// Whether the ids of inner tags matter. It reads only the outermost.
    pub inner_tags: bool,
}

/// Eight frames behind their tags, as if they had none.
struct Group<'h, const AVX2: bool> {
    index: usize,
    windows: Windows<'h, AVX2>,
    /// The EtherType and the first two bytes behind it, as a big-endian word.
    start: U32x8<AVX2>,
    /// The two words after that, as they lie.
    next: [U32x8<AVX2>; 2],
    /// How many bytes follow the EtherType.
    room: U32x8<AVX2>,
}

impl Columns {
    /// Fills the wanted columns, and returns those of `frames` for which they hold.
    #[inline(always)]
    pub fn read<const AVX2: bool>(
        &mut self,
        lanes: Lanes<AVX2>,
        heads: &Heads,
        frames: FrameMask,
        wanted: Wanted,
    ) -> FrameMask {
        let (rows, stride) = heads.rows();
        let mut starts = lanes.load(core::array::from_fn(|lane| (lane * stride) as u32));
        let (mut taken, mut ipv6) = (0, 0);
        for index in groups(frames.bits()) {
            let windows = Windows::new(lanes, rows, starts);
            if wanted.keys.meets(const { Keys::of(&[Key::SourceMac, Key::DestinationMac]) }) {
                self.read_macs(index, windows.words(0));
            }
            let mut is_taken = lanes.splat(u32::MAX);
            if wanted.keys.meets(const { Keys::from(Key::Vlan) }) {
                let [start, second, third, _] = windows.words(ADDRESSES_LEN);
                let lengths = heads.head_lengths().as_chunks().0[index % LANES];
                let room = lanes.widen(lengths) - IP_AT as u32;
                let mut group = Group {
                    index,
                    windows,
                    start: start.swap_bytes(),
                    next: [second, third],
                    room,
                };
                let has_two_tags = self.step_over_tags(lanes, &mut group, rows, starts);
                let ether_type = group.start >> 16;
                self.ether_type.set(index, ether_type);
                is_taken = if wanted.keys.meets(const { Keys::from(Key::Source) }) {
                    let is_ipv6 = (group.start >> 12).equals(u32::from(IPV6) << 4 | 6);
                    ipv6 |= is_ipv6.bits() << (index * LANES);
                    if is_ipv6.bits() == 0 {
                        self.read_ip::<AVX2, false>(lanes, &group, lanes.splat(0), wanted.keys)
                    } else {
                        self.read_ip::<AVX2, true>(lanes, &group, is_ipv6, wanted.keys)
                    }
                } else {
                    let is_type = ether_type.exceeds(u32::from(FIRST_ETHER_TYPE) - 1);
                    is_type.without(is_tag(ether_type)) & is_at_least(group.room, 0)
                };
                if wanted.inner_tags {
                    is_taken = is_taken.without(has_two_tags);
                }
            }
            taken |= is_taken.bits() << (index * LANES);
            starts = starts + (LANES * stride) as u32;
        }
        self.ipv6 = FrameMask::from_bits(ipv6);
        frames & FrameMask::from_bits(taken)
    }

    /// Every head has both addresses. This is [`mac_digits`].
    #[inline(always)]
    fn read_macs<const AVX2: bool>(&mut self, index: usize, [a, b, c, _]: [U32x8<AVX2>; 4]) {
        let [source, destination] = &mut self.macs;
        source[0].set(index, c);
        source[1].set(index, b >> 16);
        destination[0].set(index, (a >> 16) | (b << 16));
        destination[1].set(index, a & 0xffff);
    }

    /// Returns the mask of frames with two.
    #[inline(always)]
    fn step_over_tags<'h, const AVX2: bool>(
        &mut self,
        lanes: Lanes<AVX2>,
        group: &mut Group<'h, AVX2>,
        rows: &'h [u8],
        starts: U32x8<AVX2>,
    ) -> U32x8<AVX2> {
        let has_one = is_tag(group.start >> 16);
        if has_one.bits() == 0 {
            self.vlan.set(group.index, lanes.splat(ABSENT));
            return has_one;
        }
        self.vlan.set(group.index, or_absent(has_one, group.start & u32::from(VLAN_ID_MASK)));
        let has_two = has_one & is_tag(group.next[0].swap_bytes() >> 16);
        let skipped = (has_one & TAG_LEN) + (has_two & TAG_LEN);
        group.windows = Windows::new(lanes, rows, starts + skipped);
        let [start, second, third, _] = group.windows.words(ADDRESSES_LEN);
        (group.start, group.next) = (start.swap_bytes(), [second, third]);
        group.room = group.room - skipped;
        has_two
    }

    /// Returns the mask of frames that it took. `MIXED` is whether any is IPv6.
    #[inline(always)]
    fn read_ip<const AVX2: bool, const MIXED: bool>(
        &mut self,
        lanes: Lanes<AVX2>,
        &Group { index, ref windows, start, next, room }: &Group<'_, AVX2>,
        is_ipv6: U32x8<AVX2>,
        keys: Keys,
    ) -> U32x8<AVX2> {
        // Each of these is the first for IPv6 and the second for IPv4.
        macro_rules! by_version {
            ($ipv6:expr, $ipv4:expr) => {
                if MIXED { is_ipv6.select($ipv6, $ipv4) } else { $ipv4 }
            };
        }
        // These 16 bytes are IPv6's source, or end with IPv4's addresses and ports.
        let near = windows.words(IP_AT + 8);
        let far = if MIXED { windows.words(IP_AT + 24) } else { near };
        for (side, words) in [near, far].into_iter().enumerate() {
            self.hosts[side][0].set(index, by_version!(words[0], near[1 + side]).swap_bytes());
            if MIXED {
                for (column, word) in self.hosts[side].iter_mut().zip(words).skip(1) {
                    column.set(index, word.swap_bytes());
                }
            }
        }
        if keys.meets(const { Keys::of(&[Key::Dscp]) }) {
            self.dscp.set(index, by_version!(start >> 6, start >> 2) & 0x3f);
        }
        let header_len = by_version!(IPV6_HEADER_LEN as u32, lanes.splat(IPV4_HEADER_LEN as u32));
        let is_ipv4 = (start >> 8).equals(u32::from(IPV4) << 8 | 0x45);
        if !keys.meets(const { Keys::from(Key::Fragment) }) {
            return (is_ipv4 | is_ipv6).without(header_len.exceeds(room));
        }

        let [second, third] = [next[0].swap_bytes(), next[1].swap_bytes()];
        let protocol = by_version!(third >> 24, third & 0xff);
        self.protocol.set(index, protocol);
        let fragment = (third >> 16) & u32::from(IPV4_OFFSET_MASK | IPV4_MORE_FRAGMENTS);
        let is_plain = by_version!(
            is_ipv6.without(is_one_of(protocol, STEPPED_OVER)),
            is_ipv4 & fragment.equals(0)
        );

        let ipv6_transport = if MIXED { windows.words(IP_AT + IPV6_HEADER_LEN) } else { near };
        let first_word = by_version!(ipv6_transport[0], near[3]).swap_bytes();
        let has_ports = is_one_of(protocol, [TCP, UDP, SCTP]);
        self.ports[0].set(index, or_absent(has_ports, first_word >> 16));
        self.ports[1].set(index, or_absent(has_ports, first_word & 0xffff));
        if keys.meets(const { Keys::of(&[Key::IcmpType]) }) {
            let is_icmp = protocol.equals(by_version!(u32::from(ICMPV6), lanes.splat(ICMP.into())));
            let kind = (first_word >> 24) + (is_ipv6 & u32::from(ICMPV6_TYPES));
            self.icmp_type.set(index, or_absent(is_icmp, kind));
        }
        let mut needed = header_len + PORTS_LEN;
        if keys.meets(const { Keys::of(&[Key::TcpFlags]) }) {
            let is_tcp = protocol.equals(u32::from(TCP));
            let word = by_version!(ipv6_transport[3], windows.words(IP_AT + IPV4_HEADER_LEN)[3]);
            self.tcp_flags.set(index, or_absent(is_tcp, (word >> 8) & 0xff));
            needed = needed + (is_tcp & (TCP_HEADER_LEN as u32 - PORTS_LEN));
        }
        let packet_len = by_version!((second & 0xffff) + IPV6_HEADER_LEN as u32, second >> 16);
        is_plain.without(needed.exceeds(packet_len) | needed.exceeds(room))
    }
}

#[inline(always)]
fn is_tag<const AVX2: bool>(ether_type: U32x8<AVX2>) -> U32x8<AVX2> {
    is_one_of(ether_type, VLAN_TYPES)
}

#[inline(always)]
fn is_one_of<const AVX2: bool, const N: usize>(
    words: U32x8<AVX2>,
    values: [impl Into<u32> + Copy; N],
) -> U32x8<AVX2> {
    let mut found = words.equals(values[0].into());
    for value in &values[1..] {
        found = found | words.equals((*value).into());
    }
    found
}

#[inline(always)]
fn is_at_least<const AVX2: bool>(words: U32x8<AVX2>, least: i32) -> U32x8<AVX2> {
    words.exceeds((least - 1) as u32)
}

#[inline(always)]
fn or_absent<const AVX2: bool>(is_present: U32x8<AVX2>, words: U32x8<AVX2>) -> U32x8<AVX2> {
    words | (is_present ^ ABSENT)
}
