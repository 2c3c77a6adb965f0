//! What valid files mean, however they are spelt and saved.

use ringfence_config::*;
use ringfence_types::{MacAddress, PageSize, PciAddress};

use crate::{SAMPLE, accepted, pci};

const MAC_PORT: PortId = PortId::Mac(MacAddress([0x00, 0x1b, 0x21, 0x3c, 0x4d, 0x5e]));

fn prefix(address: &str, length: u8) -> Option<Prefix> {
    Some(Prefix { address: address.parse().unwrap(), length })
}

fn sample_rules() -> Vec<Rule> {
    let dns = Rule {
        action: Action::Allow,
        name: Some("dns".into()),
        mirror: true,
        port: Some(pci(1, 0, 0)),
        source_mac: Some(MacAddress([2, 0, 0, 0, 0, 1])),
        destination_mac: Some(MacAddress([2, 0, 0, 0, 0, 2])),
        vlan: Some(100),
        ethertype: Some(0x0800),
        source: prefix("10.0.0.0", 8),
        destination: prefix("192.0.2.53", 32),
        protocol: Some(17),
        source_port: Some(PortRange { first: 1024, last: 65535 }),
        destination_port: Some(PortRange { first: 53, last: 53 }),
    };
    let icmpv6 = Rule {
        action: Action::Drop,
        ethertype: Some(0x86dd),
        source: prefix("2001:db8::", 32),
        protocol: Some(58),
        ..Rule::default()
    };
    vec![dns, icmpv6]
}

#[test]
fn the_stored_sample_of_version_0_1_keeps_its_meaning() {
    let far = PortId::Pci(PciAddress::new(1, 0x82, 0x1f, 6));
    let expected = Config {
        protection: Protection::Shadow,
        page_size: PageSize::Size4K,
        iova_bits: 39,
        ring: 1024,
        buffer: 4096,
        batch: 16,
        cores: 2,
        rmrr: Rmrr::Block,
        flow_control: true,
        link_follow: false,
        vector: Vector::Off,
        console: Console::Serial { io_port: 0x2f8, baud: 57600 },
        on_panic: OnPanic::Halt,
        watchdog: 60,
        default_action: Action::Drop,
        ports: vec![
            NamedPort { address: pci(1, 0, 0), name: "uplink".into() },
            NamedPort { address: MAC_PORT, name: "café".into() },
        ],
        wires: vec![
            Wire {
                ports: [pci(1, 0, 0), pci(1, 0, 1)],
                name: Some("core".into()),
                link_follow: true,
            },
            Wire { ports: [far, MAC_PORT], name: None, link_follow: false },
        ],
        bridges: vec![Bridge {
            ports: vec![pci(2, 0, 0), pci(2, 0, 1), pci(3, 0, 0)],
            name: Some("rack".into()),
            ageing: 60,
        }],
        rules: sample_rules(),
        mirror: Some(Mirror { port: pci(3, 0, 1), frames: MirrorFrames::Rules }),
        management: Some(Management {
            port: pci(0, 5, 0),
            address: Some(StaticAddress { address: [192, 0, 2, 10].into(), length: 24 }),
            gateway: Some([192, 0, 2, 1].into()),
            syslog: "198.51.100.5:5514".parse().ok(),
        }),
        generator: Some(Generator {
            ports: vec![pci(4, 0, 0), pci(4, 0, 1)],
            size: 1514,
            rate: Some(100_000),
            frames: Some(1_000_000),
        }),
    };
    assert_eq!(accepted(SAMPLE, ""), expected);
    assert_eq!(accepted(expected.to_string(), ""), expected);
}

#[test]
fn no_file_an_empty_file_and_comments_mean_the_defaults() {
    assert_eq!(load(None, ""), Ok(Config::default()));
    for file in ["", "\u{feff}", "# nothing\n\n", "\r\n"] {
        assert_eq!(accepted(file, ""), Config::default());
    }
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let marked = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let utf32 = |bytes: fn(u32) -> [u8; 4]| marked.chars().flat_map(|c| bytes(c.into())).collect();
    let saved: [(&str, Vec<u8>); 13] = [
        ("mark and CRLF", marked.clone().into()),
        ("CR", SAMPLE.replace('\n', "\r").into()),
        ("CRLF converted twice", SAMPLE.replace('\n', "\r\r\n").into()),
        ("no final newline", SAMPLE.trim_end().into()),
        ("UTF-16LE", utf16(&marked, u16::to_le_bytes)),
        ("UTF-16BE", utf16(&marked, u16::to_be_bytes)),
        ("unmarked UTF-16LE", utf16(SAMPLE, u16::to_le_bytes)),
        ("unmarked UTF-16BE", utf16(SAMPLE, u16::to_be_bytes)),
        ("UTF-32LE", utf32(u32::to_le_bytes)),
        ("UTF-32BE", utf32(u32::to_be_bytes)),
        ("Latin-1", format!("# Größe\n{SAMPLE}").chars().map(|c| c as u8).collect()),
        (
            "no-break spaces",
            SAMPLE.replace(" = ", "\u{a0}=\u{a0}").replace('\n', "\n\u{a0} ").into(),
        ),
        ("DOS end mark", format!("{SAMPLE}\x1a").into()),
    ];
    for (how, mut bytes) in saved {
        for padding in 0..5 {
            assert_eq!(load(Some(&bytes), ""), Ok(accepted(SAMPLE, "")), "{how}, {padding} zeros");
            bytes.push(0);
        }
    }
}

#[test]
fn ports_have_many_spellings() {
    let port = |text: &str| accepted(format!("mirror.port = '{text}'"), "").mirror.unwrap().port;
    for text in
        ["0a:1f.7", "0A:1F.7", "a:1f.7", "0000:0a:1f.7", "00000000:0A:1F.7", "PCI@0000:0a:1f.7"]
    {
        assert_eq!(port(text), pci(0x0a, 0x1f, 7), "{text}");
    }
    let macs = [
        "00:1b:21:3c:4d:5e",
        "00-1B-21-3C-4D-5E",
        "0:1b:21:3c:4d:5e",
        "001b.213c.4d5e",
        "001b-213c-4d5e",
        "001b21-3c4d5e",
        "001B213C4D5E",
        " 00 1b 21 3c 4d 5e ",
    ];
    for text in macs {
        assert_eq!(port(text), MAC_PORT, "{text}");
    }
}

#[test]
fn toml_has_other_ways_to_write_the_same_tables() {
    let plain = "ring = 128\n[[wire]]\nports = ['1:0.0', '1:0.1']\n[management]\nport = '0:5.0'";
    let others = [
        "ring = 0x80\nwire = [{ ports = ['1:0.0', '1:0.1'] }]\nmanagement = { port = '0:5.0' }",
        "'ring' = 0b1000_0000\nmanagement . port = \"\"\"0:5.0\"\"\"\nwire = [\n{ports = '1:0.0,1:0.1'}, # c\n]",
        "ring=\"128\"\n[ management ]\n\tport=\"0:5\\u002e0\"\n[[ wire ]] # c\nports=[\n'1:0.0', # c\n'1:0.1',\n]",
    ];
    for other in others {
        assert_eq!(accepted(other, ""), accepted(plain, ""), "{other}");
    }
}

#[test]
fn a_mirror_gets_what_rules_pick_or_else_everything() {
    let frames = |words| accepted("mirror.port = '2:0.0'", words).mirror.unwrap().frames;
    assert_eq!(frames("rule=drop"), MirrorFrames::All);
    assert_eq!(frames("rule=drop rule.mirror=true"), MirrorFrames::Rules);
    assert_eq!(frames("rule=drop rule.mirror=true mirror.frames=all"), MirrorFrames::All);
}

#[test]
fn every_example_in_the_manual_is_valid_and_every_key_is_listed() {
    let manual = include_str!("../../../../docs/configuration.md");
    let pages = [
        manual,
        include_str!("../../../../docs/operating.md"),
        include_str!("../../../../docs/filtering.md"),
        include_str!("../../../../docs/generator.md"),
    ]
    .concat();
    let blocks = |language: &'static str| {
        pages
            .split(language)
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap())
            .collect::<Vec<_>>()
    };
    let (files, command_lines) = (blocks("```toml\n"), blocks("```cmdline\n"));
    assert!(files.len() >= 5 && !command_lines.is_empty());
    for file in files {
        let config = crate::filter::full(file);
        assert_ne!(config, FullConfig::default());
        config.policy.warnings(|warning| panic!("{warning}\n{file}"));
    }
    for line in command_lines.into_iter().flat_map(str::lines) {
        assert_ne!(accepted("", line), Config::default());
    }
    let sampled = SAMPLE.lines().filter_map(|line| Some(line.split_once(" = ")?.0));
    for key in sampled.chain(Key::ALL.iter().map(|key| key.name())) {
        assert!(manual.contains(&format!("`{key}`")), "{key} is not in the manual");
    }
}

#[test]
fn protocols_and_ethertypes_are_printed_by_name_where_they_have_one() {
    for line in ["protocol = \"tcp\"", "protocol = 99", "ethertype = \"arp\"", "ethertype = 0x88b5"]
    {
        let printed = accepted(format!("[[rule]]\naction = 'drop'\n{line}"), "").to_string();
        assert_eq!(printed.lines().last(), Some(line));
    }
}

#[test]
fn a_guess_or_a_replacement_in_decoding_draws_a_warning() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let utf32 = |text: &str| text.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect();
    let cases: [(Vec<u8>, _); 9] = [
        ("\u{feff}# Zürich\r\n\0\0".into(), None),
        (utf16("\u{feff}# Zürich"), None),
        (utf32("\u{feff}# Zürich"), None),
        (b"#\r#\r\n# Z\xfcrich".into(), Some("line 3: this is not UTF-8")),
        (b"#\n#\xe9".into(), Some("line 2: this is not UTF-8")),
        (utf16("# Zürich"), Some("no byte order mark")),
        (utf32("# Zürich"), Some("no byte order mark")),
        ([utf16("\u{feff}#\n#"), vec![0, 0xd8], utf16("x")].concat(), Some("line 2: a damaged")),
        (Vec::new(), None),
    ];
    for (file, expected) in cases {
        accepted(&file, "");
        match (decoding_warning(&file), expected) {
            (Some(warning), Some(words)) => assert!(warning.contains(words), "{warning}"),
            (warning, words) => assert_eq!(warning.as_deref(), words, "{}", file.escape_ascii()),
        }
    }
}
