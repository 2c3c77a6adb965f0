//! Lists, sets, rates and state, and the warnings about rules.

use std::sync::Arc;

use ringfence_config::*;

fn with_list(file: &str, list: &str) -> Result<FullConfig, Error> {
    let mut files =
        |_: &str| AddressSet::from_list(list.as_bytes()).map(Arc::new).map_err(|it| it.to_string());
    load_full(Some(file.as_bytes()), "", &mut files)
}

#[track_caller]
pub fn full(file: &str) -> FullConfig {
    with_list(file, "192.0.2.0/24").unwrap_or_else(|error| panic!("{error}\n{file}"))
}

fn prefixes(list: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    let set = AddressSet::from_list(list.as_ref()).map_err(|error| error.to_string())?;
    Ok(set.prefixes().map(|prefix| prefix.to_string()).collect())
}

fn warnings(rules: &str) -> Vec<String> {
    let sets = "{name = 'wide', entries = ['10.0.0.0/8', '::/0']}, {name = 'narrow', entries = ['10.1.0.0/16']}";
    let mut found = Vec::new();
    full(&format!("set = [{sets}]\nrule = [{rules}]"))
        .policy
        .warnings(|warning| found.push(warning));
    found.retain(|warning| !warning.ends_with("as no rule names it"));
    found
}

#[test]
fn what_is_printed_means_the_same_and_the_old_loader_refuses_what_it_cannot_return() {
    let config = full(
        "connections = 5000
        set = [{name = 'a', file = 'a.txt'}, {name = 'b \"', entries = ['::/1', '10.0.0.0/8']}]
        [[rule]]
        action = 'allow'
        port = ['1:0.0', '02:00:00:00:00:01']
        source_mac = ['02:00:00:00:00:01', '02:00:00:00:00:02']
        vlan = [1, '5-9']
        source = ['@a', '@b \"', '::1']
        dscp = ['ef', 3]
        fragment = ['none', 'first']
        destination_port = [80, '8000-8099']
        tcp_flags = ['syn,!ack', 'rst']
        track = true
        rate = 1000
        burst = 5
        [[rule]]
        action = 'drop'
        protocol = ['icmp', 58]
        icmp_type = ['echo-request', 'packet-too-big', 200]",
    );
    assert_eq!(full(&config.to_string()), config);
    for rule in
        ["destination_port = [1, 2]", "vlan = '1-2'", "dscp = 1", "rate = 1", "track = true"]
    {
        let file = format!("[[rule]]\naction = 'allow'\n{rule}");
        assert!(
            load(Some(file.as_bytes()), "").unwrap_err().to_string().contains("load_full"),
            "{rule}"
        );
    }
}

#[test]
fn a_list_on_the_command_line_has_commas_but_tcp_flags_are_one_item() {
    let words = "rule=drop rule.destination_port=80,443 rule.tcp_flags=syn,!ack";
    let file = "rule = [{action = 'drop', destination_port = [80, 443], tcp_flags = 'syn, !ack'}]";
    assert_eq!(load_full(None, words, &mut |_| Err(String::new())), Ok(full(file)));
}

#[test]
fn a_list_as_published_means_its_addresses() {
    let list = "; Spamhaus DROP\n# FireHOL\n\n192.0.2.0/25 ; SBL1\n  192.0.2.128/25\t64500\n\
                192.0.2.7\n198.51.100.9/24#loose\n\"203.0.113.1\",scanner\n2001:DB8::/32 x\n2001:db8::1";
    let expected = ["192.0.2.0/24", "198.51.100.0/24", "203.0.113.1/32", "2001:db8::/32"];
    let utf16 = format!("\u{feff}{list}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved: [Vec<u8>; 5] = [
        list.into(),
        format!("\u{feff}{}", list.replace('\n', "\r\n")).into(),
        list.replace('\n', "\r").into(),
        [b"# Z\xfcrich\n", list.as_bytes()].concat(),
        utf16,
    ];
    saved.iter().for_each(|bytes| assert_eq!(prefixes(bytes).unwrap(), expected));
    assert_eq!(prefixes("0.0.0.0/1\n128.0.0.0/1\n::/0\nffff::/16").unwrap(), ["0.0.0.0/0", "::/0"]);
}

#[test]
fn a_bad_line_is_named_by_number() {
    for bad in [
        "192.0.2.256",
        "192.0.2.0/33",
        "example.com",
        "192.0.2.1-192.0.2.9",
        "<html>",
        ",192.0.2.1",
    ] {
        let message = prefixes(format!("# list\r\n192.0.2.1\r\n{bad}\r\n")).unwrap_err();
        assert!(message.starts_with("line 3: ") && message.contains(bad), "{message}");
    }
    assert!(prefixes(b"\x1f\x8b\x08\0").unwrap_err().contains("gzip"));
}

#[test]
fn a_set_holds_two_million_prefixes_in_a_file_or_inline() {
    let hosts =
        (0..MAX_SET_PREFIXES as u32).map(|number| std::net::Ipv4Addr::from_bits(number * 2));
    let list: String = hosts.map(|host| format!("\"{host}\",\n")).collect();
    let inline = full(&format!("[[set]]\nname = 'a'\nentries = [{list}]"));
    assert_eq!(inline.policy.sets[0].addresses.prefixes().count(), 2_000_000);
    let message = prefixes(list + "::1").unwrap_err();
    assert!(
        message.starts_with("line 2000001: ") && message.contains("at most 2000000"),
        "{message}"
    );
}

#[test]
fn a_pack_gives_back_its_sets_and_any_damage_is_refused() {
    let set = AddressSet::from_list(b"192.0.2.0/24\n198.51.100.1\n2001:db8::/32").unwrap();
    let packed = pack::write([("other", &AddressSet::default()), ("a.txt", &set)]).unwrap();
    for padding in [&[][..], &[0; 3]] {
        let delivered = [b"ring = 64", padding, &packed, padding].concat();
        let (file, found) = pack::split(&delivered);
        assert_eq!(load(Some(file), "").unwrap().ring, 64);
        assert_eq!(*pack::read(found, "a.txt").unwrap(), set);
    }
    assert!(pack::read(Some(&packed), "b.txt").unwrap_err().contains("does not hold `b.txt`"));
    assert!(pack::read(None, "a.txt").unwrap_err().contains("not delivered"));
    for at in 0..packed.len() {
        let mut damaged = packed.clone();
        damaged[at] ^= 4;
        assert!(pack::read(Some(&damaged), "a.txt").is_err(), "byte {at}");
        assert!(pack::read(Some(&packed[..at]), "a.txt").is_err(), "{at} bytes");
    }
}

fn pack_of(body: &[u8]) -> Vec<u8> {
    let header = [1, body.len() as u32, crc32fast::hash(body)].map(u32::to_le_bytes).concat();
    [&b"RFSETS\0\0\0\0\0\0\0\0\r\n"[..], &header, body].concat()
}

#[test]
fn the_first_format_of_packs_keeps_its_meaning() {
    let body = [
        &[1, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, b'a'][..],
        &[0, 2, 0, 192, 255, 2, 0, 192],
        &[1],
        &[0; 15],
        &[1],
        &[0; 15],
    ]
    .concat();
    let expected = AddressSet::from_list(b"192.0.2.0/24\n::1").unwrap();
    assert_eq!(*pack::read(Some(&pack_of(&body)), "a").unwrap(), expected);
}

#[test]
fn a_pack_whose_ranges_do_not_rise_apart_is_refused_though_its_checksum_is_right() {
    for (ranges, is_sound) in
        [([1, 2, 4, 5], true), ([4, 5, 1, 2], false), ([1, 2, 3, 5], false), ([2, 1, 4, 5], false)]
    {
        let [counts, ranges] = [[1, 2, 2, 0], ranges].map(|it| it.map(u32::to_le_bytes).concat());
        let stored = pack_of(&[&counts[..], b"a", &ranges].concat());
        assert_eq!(pack::read(Some(&stored), "a").is_ok(), is_sound, "{ranges:?}");
    }
}

#[test]
fn a_mistake_in_a_rule_or_a_set_gets_its_cause() {
    let set = "set = [{name = 'blocked', file = 'a'}]";
    let cases = [
        ("source = '@blokced'", "did you mean `@blocked`?"),
        ("source = 'blocked'", "put `@` before"),
        ("source = []", "empty list"),
        ("destination_port = [80, 'http']", "`http` is not valid"),
        ("tcp_flags = 'syn,!syn'", "both set and clear"),
        ("tcp_flags = 'syn,akc'", "ack"),
        ("tcp_flags = 'syn', protocol = 'udp'", "only tcp has"),
        ("icmp_type = 'echo-requst'", "did you mean `echo-request`?"),
        ("icmp_type = 8, destination_port = 1", "ICMP has neither"),
        ("fragment = 'later', destination_port = 53", "a rule of its own"),
        ("dscp = 64", "0 to 63"),
        ("rate = 5", "write action = \"allow\""),
        ("rate = 0", "from 1 to"),
        ("burst = 5", "`burst` needs `rate`"),
        ("track = true", "only a rule that allows"),
    ];
    let rules =
        cases.map(|(keys, cause)| (format!("{set}\nrule = [{{action = 'drop', {keys}}}]"), cause));
    let sets = [
        ("\nset = [{name = 'a'}]", "either `file` or `entries`"),
        ("set = [{name = 'a', file = 'a'},\n{name = 'a', file = 'b'}]", "used twice"),
        ("set = [{name = 'a', entries = ['::1',\n'::x']}]", "`::x` is not an address"),
    ];
    for (file, cause) in rules.into_iter().chain(sets.map(|(file, cause)| (file.into(), cause))) {
        let message = with_list(&file, "").unwrap_err().to_string();
        assert!(message.starts_with("line 2: ") && message.contains(cause), "{file}: {message}");
    }
}

#[test]
fn a_rule_is_said_to_be_hidden_only_if_an_earlier_one_takes_all_its_frames() {
    let pairs = [
        ("action = 'allow'", "action = 'drop', protocol = 'tcp'", true),
        (
            "action = 'drop', source = '10.0.0.0/8'",
            "action = 'allow', source = '10.1.0.0/16', dscp = 1",
            true,
        ),
        (
            "action = 'drop', source = '10.1.0.0/16'",
            "action = 'allow', source = '10.0.0.0/8'",
            false,
        ),
        (
            "action = 'drop', source_port = ['1-5', '6-9']",
            "action = 'allow', source_port = '4-7'",
            true,
        ),
        (
            "action = 'drop', source_port = ['1-5', '7-9']",
            "action = 'allow', source_port = '4-7'",
            false,
        ),
        (
            "action = 'drop', source = '@wide'",
            "action = 'allow', source = ['@narrow', '::1']",
            true,
        ),
        ("action = 'drop', source = '@narrow'", "action = 'allow', source = '@wide'", false),
        ("action = 'drop', source = '10.0.0.0/15'", "action = 'allow', source = '@narrow'", true),
        ("action = 'drop', source = '10.1.0.0/17'", "action = 'allow', source = '@narrow'", false),
        ("action = 'drop', source = '0.0.0.0/0'", "action = 'allow', source = '@wide'", false),
        ("action = 'drop', source = '0.0.0.0/0'", "action = 'allow', ethertype = 'ipv4'", true),
        (
            "action = 'drop', source = '0.0.0.0/0'",
            "action = 'allow', ethertype = ['ipv4', 'arp']",
            false,
        ),
        ("action = 'drop', ethertype = 'ipv6'", "action = 'allow', source = '::1'", true),
        ("action = 'drop', ethertype = 'ipv6'", "action = 'allow', protocol = 'tcp'", false),
        ("action = 'drop', protocol = 'tcp'", "action = 'allow', tcp_flags = 'syn'", true),
        ("action = 'drop', protocol = 'tcp'", "action = 'allow', source_port = 1", false),
        ("action = 'drop', tcp_flags = 'syn'", "action = 'allow', tcp_flags = 'syn,ack'", true),
        ("action = 'drop', vlan = 5", "action = 'allow', vlan = 5", true),
        ("action = 'allow', vlan = 5", "action = 'drop', vlan = 5", false),
        ("action = 'drop', port = '1:0.0'", "action = 'allow', port = '1:0.1'", false),
    ];
    for (earlier, later, is_hidden) in pairs {
        let hidden = "rule 2 (`b`) can never match, as rule 1 takes all of its frames; move it above that one";
        let expected = if is_hidden { vec![hidden] } else { vec![] };
        assert_eq!(
            warnings(&format!("{{{earlier}}}, {{{later}, name = 'b'}}")),
            expected,
            "{earlier} | {later}"
        );
    }
}

#[test]
fn a_header_that_is_stepped_over_and_a_protocol_of_the_other_version_draw_warnings() {
    let cases = [
        ("source = '2001:db8::/32', protocol = 44", Some("use `fragment`")),
        ("protocol = 0", Some("hop-by-hop")),
        ("source = '2001:db8::/32', protocol = 'icmp'", Some("mixes IP versions")),
        ("ethertype = 'ipv4', protocol = 'icmpv6'", Some("mixes IP versions")),
        ("protocol = 'icmp', icmp_type = 'packet-too-big'", Some("mixes IP versions")),
        ("source = '2001:db8::/32', protocol = ['icmp', 'icmpv6']", None),
        ("source = '@wide', protocol = 'icmp'", None),
    ];
    for (keys, cause) in cases {
        match (&warnings(&format!("{{action = 'drop', {keys}}}"))[..], cause) {
            ([warning], Some(cause)) => assert!(
                warning.starts_with("rule 1 can never match") && warning.contains(cause),
                "{warning}"
            ),
            (found, _) => assert!(found.is_empty() && cause.is_none(), "{keys}: {found:?}"),
        }
    }
}

#[test]
fn a_set_that_is_empty_or_unused_draws_a_warning() {
    let file = "set = [{name = 'a', file = 'a'}, {name = 'b', entries = ['::1']}]\nrule = [{action = 'drop', source = '@a'}]";
    let mut found = Vec::new();
    with_list(file, "# nothing today").unwrap().policy.warnings(|warning| found.push(warning));
    assert_eq!(
        found,
        [
            "set `a` is empty, so it matches no address",
            "set `b` has no effect, as no rule names it"
        ]
    );
}
