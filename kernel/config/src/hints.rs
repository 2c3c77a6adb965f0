//! Hints for the keys that people bring from other firewalls, where spelling would mislead.

use alloc::format;
use alloc::string::String;

use crate::error::{Quoted, advice};

/// Our key, and its names in iptables, nftables, pf and the clouds.
const OTHER_NAMES: [(&str, &[&str]); 15] = [
    ("destination_port", &["dport", "dports", "dst_port", "dest_port", "to_port", "ports"]),
    ("source_port", &["sport", "sports", "src_port"]),
    ("destination", &["dst", "daddr", "dst_ip", "dest_ip", "destination_ip", "to"]),
    ("source", &["src", "saddr", "src_ip", "source_ip", "from"]),
    ("destination_mac", &["dmac", "dst_mac", "dest_mac"]),
    ("source_mac", &["smac", "src_mac", "mac_source"]),
    ("port", &["interface", "in_interface", "iif", "iifname"]),
    ("action", &["jump", "target", "verdict"]),
    ("default_action", &["policy"]),
    ("rate", &["limit", "rate_limit", "pps"]),
    ("track", &["state", "ct_state", "ctstate", "established", "stateful", "keep_state"]),
    ("tcp_flags", &["flags"]),
    ("entries", &["elements", "addresses", "prefixes"]),
    ("snap_length", &["snaplen", "snap_len", "snapshot_length"]),
    ("disk", &["drive", "device", "nvme"]),
];

/// What the box does not do, and the keys that ask for it.
const ABSENT: [(&str, &[&str]); 2] = [
    ("the box does not route", &["route", "routes", "routing"]),
    ("the box does not translate addresses", &["nat", "snat", "dnat", "masquerade"]),
];

/// The end of a message about a key or table `word` that is not among `valid`.
pub(crate) fn key_advice(word: &str, valid: &[&str]) -> String {
    let plain = word.to_ascii_lowercase().replace('-', "_");
    let find = |table: &[(&'static str, &[&str])]| {
        table.iter().find(|(_, names)| names.contains(&plain.as_str())).map(|&(answer, _)| answer)
    };
    if let Some(key) = find(&OTHER_NAMES).filter(|key| valid.contains(key)) {
        format!("did you mean {}?", Quoted(key))
    } else if let Some(fact) = find(&ABSENT) {
        format!("it does not exist, as {fact}")
    } else {
        advice(word, valid)
    }
}
