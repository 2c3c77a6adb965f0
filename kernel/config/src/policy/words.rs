//! The numbers that rules may give by name. They are IANA's and the IEEE's.

pub(crate) const IPV4: u16 = 0x0800;
pub(crate) const IPV6: u16 = 0x86dd;
pub(crate) const VLAN_TAGS: [u16; 3] = [0x8100, 0x88a8, 0x9100];
pub(crate) const ETHERTYPES: &[(&str, u64)] = &[
    ("ipv4", IPV4 as u64),
    ("ipv6", IPV6 as u64),
    ("arp", 0x0806),
    ("lacp", 0x8809),
    ("mpls", 0x8847),
    ("eapol", 0x888e),
    ("lldp", 0x88cc),
    ("ptp", 0x88f7),
];

pub(crate) const ICMP: u16 = 1;
pub(crate) const TCP: u16 = 6;
pub(crate) const UDP: u16 = 17;
pub(crate) const ICMPV6: u16 = 58;
pub(crate) const SCTP: u16 = 132;
pub(crate) const PROTOCOLS: &[(&str, u64)] = &[
    ("icmp", ICMP as u64),
    ("igmp", 2),
    ("tcp", TCP as u64),
    ("udp", UDP as u64),
    ("gre", 47),
    ("esp", 50),
    ("icmpv6", ICMPV6 as u64),
    ("ospf", 89),
    ("vrrp", 112),
    ("sctp", SCTP as u64),
];

/// The IPv6 extension headers that the filter steps over.
pub(crate) const STEPPED_OVER: [(u16, &str); 4] =
    [(0, "hop-by-hop"), (43, "routing"), (44, "fragment"), (60, "destination options")];

pub(crate) const LATER_FRAGMENT: u16 = 2;
pub(crate) const FRAGMENTS: &[(&str, (u16, u16))] = &[
    ("none", (0, 0)),
    ("first", (1, 1)),
    ("later", (LATER_FRAGMENT, LATER_FRAGMENT)),
    ("any", (1, LATER_FRAGMENT)),
    ("false", (0, 0)),
    ("true", (1, LATER_FRAGMENT)),
];

pub(crate) const TCP_FLAGS: &[(&str, u8)] = &[
    ("fin", 0x01),
    ("syn", 0x02),
    ("rst", 0x04),
    ("psh", 0x08),
    ("ack", 0x10),
    ("urg", 0x20),
    ("ece", 0x40),
    ("cwr", 0x80),
];

pub(crate) const DSCPS: &[(&str, u64)] = &[
    ("cs0", 0),
    ("le", 1),
    ("cs1", 8),
    ("af11", 10),
    ("af12", 12),
    ("af13", 14),
    ("cs2", 16),
    ("af21", 18),
    ("af22", 20),
    ("af23", 22),
    ("cs3", 24),
    ("af31", 26),
    ("af32", 28),
    ("af33", 30),
    ("cs4", 32),
    ("af41", 34),
    ("af42", 36),
    ("af43", 38),
    ("cs5", 40),
    ("va", 44),
    ("ef", 46),
    ("cs6", 48),
    ("cs7", 56),
];

/// Each with its type in ICMP and in ICMPv6. The names that start with `nd-` are nftables'.
pub(crate) const ICMP_TYPES: &[(&str, [Option<u8>; 2])] = &[
    ("echo-request", [Some(8), Some(128)]),
    ("echo-reply", [Some(0), Some(129)]),
    ("destination-unreachable", [Some(3), Some(1)]),
    ("packet-too-big", [None, Some(2)]),
    ("time-exceeded", [Some(11), Some(3)]),
    ("parameter-problem", [Some(12), Some(4)]),
    ("redirect", [Some(5), Some(137)]),
    ("router-solicitation", [Some(10), Some(133)]),
    ("router-advertisement", [Some(9), Some(134)]),
    ("neighbor-solicitation", [None, Some(135)]),
    ("neighbor-advertisement", [None, Some(136)]),
    ("source-quench", [Some(4), None]),
    ("timestamp-request", [Some(13), None]),
    ("timestamp-reply", [Some(14), None]),
    ("mld-listener-query", [None, Some(130)]),
    ("mld-listener-report", [None, Some(131)]),
    ("mld-listener-done", [None, Some(132)]),
    ("mld2-listener-report", [None, Some(143)]),
    ("nd-router-solicit", [None, Some(133)]),
    ("nd-router-advert", [None, Some(134)]),
    ("nd-neighbor-solicit", [None, Some(135)]),
    ("nd-neighbor-advert", [None, Some(136)]),
    ("nd-redirect", [None, Some(137)]),
];
