//! Each mistake gets its line, its cause and a remedy.

use ringfence_config::{MAX_FILE_BYTES, MAX_RULES};

use crate::{accepted, refused};

/// Each file's mistake is on its last line. A `|` stands for a line end.
#[track_caller]
fn assert_messages(cases: &[(&str, &str)]) {
    for (file, expected) in cases {
        let message = refused(file.replace('|', "\r\n"), "");
        let place = format!("line {}: ", file.split('|').count());
        assert!(message.starts_with(&place) && message.contains(expected), "{file}: {message}");
    }
}

#[test]
fn a_misspelling_gets_the_nearest_word() {
    assert_messages(&[
        ("# c||protecton = 'off'", "unknown key `protecton`; did you mean `protection`?"),
        ("protection = 'isolate'", "did you mean `isolated`?"),
        ("protection = 'full'", "use one of isolated, shadow, shared, strict, deferred, off"),
        ("[[wires]]", "did you mean `wire`?"),
        ("[managment]", "did you mean `management`?"),
        ("managment.port = '0:5.0'", "did you mean `management`?"),
        ("[[bridge]]|aging = 5", "did you mean `ageing`?"),
        ("[[rule]]|action = 'drop'|protocol = 'upd'", "udp"),
        ("[[rule]]|dest = '::1'", "did you mean `destination`?"),
        (
            "[[port]]|name = 'uplink'|address = '1:0.0'|[mirror]|port = 'uplnk'",
            "did you mean `uplink`?",
        ),
        ("[[wire]]|ring = 64", "move it above the first table"),
    ]);
}

#[test]
fn a_key_of_another_firewall_gets_ours_or_is_said_not_to_exist() {
    assert_messages(&[
        ("[[rule]]|dport = 22", "did you mean `destination_port`?"),
        ("[[rule]]|dst-port = 22", "did you mean `destination_port`?"),
        ("[[rule]]|sport = 22", "did you mean `source_port`?"),
        ("[[rule]]|src = '::1'", "did you mean `source`?"),
        ("[[rule]]|action = 'drop'|port = 22", "for TCP or UDP use `destination_port`"),
        ("policy = 'drop'", "did you mean `default_action`?"),
        ("[[rule]]|limit = 5", "did you mean `rate`?"),
        ("rate = 5", "`rate` is a key of [[rule]]"),
        ("[[route]]", "it does not exist, as the box does not route"),
        ("route = 1", "it does not exist, as the box does not route"),
        ("[management]|dport = 80", "did you mean `port`?"),
        ("[[rule]]|note = 'a'", "use one of action"),
        ("[[rule]]|nmae = 'a'", "did you mean `name`?"),
    ]);
}

#[test]
fn one_curly_quote_is_named_wherever_it_is() {
    assert_messages(&[
        ("protection = \"shadow”", "curly quotes"),
        ("protection = 'shadow’ # safest", "curly quotes"),
        ("protection = “shadow\"", "curly quotes"),
        ("[[wire]]|ports = [\"1:0.0”, \"1:0.1\"]", "curly quotes"),
        ("“ring” = 64", "curly quotes"),
    ]);
    assert!(accepted("port = [{address = '1:0.0', name = 'Bob’s'}]", "").ports[0].name == "Bob’s");
}

#[test]
fn bad_syntax_is_explained() {
    assert_messages(&[
        ("protection = shadow", "put text in double quotes"),
        ("[mirror]|port = 01:00.0", "`01:00.0` is not a number"),
        ("protection = “shadow”", "curly quotes"),
        ("protection = \"shadow", "closing quote"),
        ("flow_control = True", "lower case"),
        ("ring: 64", "write `key = value`"),
        ("; comment", "start a comment with `#`"),
        ("ring =", "expected a value, but the file ends"),
        ("ring = 64 batch = 1", "expected the end of the line"),
        ("ring = [64]", "one value, not a list"),
        ("ring = 64|ring = 64", "already set at line 1"),
        ("[wire]", "write `[[wire]]`"),
        ("wire = ['1:0.0', '1:0.1']", "write `[[wire]]`"),
        ("[mirror]|[mirror]", "already given at line 1"),
        ("[[wire]]|name = '''|a'''|ports = ['1:0.0' '1:0.1']", "expected `,` or `]`"),
        ("ring = 64|\0x", "zero byte"),
    ]);
}

#[test]
fn a_bad_value_gets_the_valid_ones() {
    assert_messages(&[
        ("ring = 500", "a power of two from 64 to 4096, such as 512"),
        ("buffer = 128", "from 256 to 16384"),
        ("batch = 0", "from 1 to 64"),
        ("batch = -1", "from 1 to 64"),
        ("batch = 1.5", "whole number"),
        ("iova_bits = 64", "32, 39, 48"),
        ("page_size = '8K'", "4K, 2M or 1G"),
        ("console = 'ttyS4'", "ttyS0 to ttyS3"),
        ("console = 'ttyS0,9601'", "speed"),
        ("console = 'ttyS0,9600e7'", "no parity"),
        ("mirror.port = '01:20.0'", "PCI address"),
        ("mirror.port = '01:00.8'", "PCI address"),
        ("mirror.port = 'eth0'", "a name from [[port]]"),
        ("mirror.port = '00:1b:21:3c:4d'", "MAC address"),
        ("[[port]]|address = '1:0.0'|name = \"a\\u001b[2J\"", "`a\\u{1b}[2J` is not valid"),
        ("[[port]]|address = '1:0.0'|name = '1:0.1'", "must not read as an address"),
        ("[[rule]]|action = 'drop'|source = '10.1.2.3/8'", "write 10.0.0.0/8 for the network"),
        ("[[rule]]|action = 'drop'|source = '::/129'", "prefix"),
        ("[[rule]]|action = 'drop'|source_port = '9-1'", "rising range"),
        ("[[rule]]|action = 'drop'|vlan = 4096", "from 0 to 4095"),
        ("[management]|port = '0:5.0'|address = '10.0.0.1'", "with its prefix length"),
        ("[management]|port = '0:5.0'|address = '10.0.0.0/8'", "use a host's"),
        ("[management]|port = '0:5.0'|syslog = 'logs.example'", "IPv4 address"),
    ]);
}

#[test]
fn what_cannot_work_is_refused() {
    let management = "[management]|port = '0:5.0'|address = '10.0.0.2/24'";
    let wire = "[[wire]]|ports = ['1:0.0', '1:0.1']";
    assert_messages(&[
        ("[[wire]]|ports = ['1:0.0', '0000:01:00.0']", "port 01:00.0 is used twice"),
        (&format!("{wire}|[management]|port = '1:0.1'"), "already the wire port at line 2"),
        (
            &format!("{wire}|name = 'a'|[[wire]]|ports = '2:0.0,2:0.1'|name = 'a'"),
            "`a` is used twice",
        ),
        (
            &format!("{wire}|[[rule]]|action = 'drop'|port = '2:0.0'"),
            "a port of a wire or a bridge",
        ),
        (
            "port = [{address = '1:0.0', name = 'a'},|{address = '1:0.1', name = 'a'}]",
            "already named `a`",
        ),
        ("[[wire]]|ports = ['1:0.0', '1:0.1', '1:0.2']", "exactly two ports, not 3"),
        ("[[bridge]]|ports = ['1:0.0']", "two or more"),
        ("[[rule]]", "[[rule]] needs `action`"),
        ("[generator]", "needs `ports`"),
        (
            "rule = [{action = 'drop', source = '::1', destination = '10.0.0.1'}]",
            "all IPv4 or all IPv6",
        ),
        (
            "rule = [{action = 'drop', protocol = 'icmp', source_port = 1}]",
            "only tcp, udp and sctp",
        ),
        ("rule = [{action = 'drop', ethertype = 'arp', protocol = 6}]", "only IPv4 and IPv6"),
        ("rule = [{action = 'drop', ethertype = 0x8100}]", "match a tag with `vlan`"),
        ("rule = [{action = 'drop', mirror = true}]", "add a [mirror] table"),
        ("[mirror]|port = '2:0.0'|frames = 'rules'", "no rule has `mirror = true`"),
        ("[management]|port = '0:5.0'|gateway = '10.0.0.1'", "DHCP supplies the gateway"),
        (&format!("{management}|gateway = '10.0.1.1'"), "in the subnet of 10.0.0.2/24"),
        (&format!("{management}|syslog = '10.0.1.1'"), "set `gateway`"),
        ("protection = 'strict'|rule = [{action = 'drop'}]", "plain wires only, so a rule"),
        ("protection = 'deferred'|mirror.port = '2:0.0'", "plain wires only, so a mirror"),
        ("protection = 'strict'|default_action = 'drop'", "plain wires only, so a filter"),
    ]);
}

#[test]
fn the_rule_limit_is_exact_and_named() {
    let rules = |count| "[[rule]]\naction = 'drop'\n".repeat(count);
    assert_eq!(accepted(rules(MAX_RULES), "").rules.len(), 4096);
    let expected = "line 8193: too many rules: the limit is 4096, and this is rule 4097";
    assert_eq!(refused(rules(MAX_RULES + 1), ""), expected);
    let too_large = refused(rules(50_000), "");
    assert!(too_large.contains("1 MiB") && too_large.contains("at most 4096 rules"), "{too_large}");
}

#[test]
fn the_port_limit_is_named() {
    let wire = |bus| format!("wire={bus:x}:0.0,{bus:x}:0.1 ");
    assert_eq!(accepted("", &(0..128).map(wire).collect::<String>()).wires.len(), 128);
    assert!(refused("", &(0..129).map(wire).collect::<String>()).ends_with("the limit is 256"));
}

#[test]
fn the_size_limit_is_exact() {
    let file = |bytes: usize| format!("{}\nring=64", "#".repeat(bytes - 8));
    assert_eq!(accepted(file(MAX_FILE_BYTES), "").ring, 64);
    assert!(refused(file(MAX_FILE_BYTES + 1), "").contains("1 MiB"));
}

#[test]
fn a_file_that_is_not_text_is_named() {
    assert!(refused(b"\x1f\x8b\x08\0", "").contains("gzip"));
    assert!(refused(b"070701000", "").contains("cpio"));
    assert!(refused([0; 512], "").contains("only zero bytes"));
    assert!(refused(b"\xff\xfe#\0a", "").contains("half a character"));
}
