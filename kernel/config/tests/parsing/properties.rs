//! What holds for any input. The seed is fixed in `.cargo/config.toml`, so a failure repeats.

use proptest::collection::vec;
use proptest::option::of;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use ringfence_config::{self as config, *};
use ringfence_types::{MacAddress, PciAddress};

use crate::{SAMPLE, accepted, refused};

fn port() -> impl Strategy<Value = PortId> {
    prop_oneof![
        any::<(u16, u16)>().prop_map(|(s, id)| PortId::Pci(PciAddress::from_requester_id(s, id))),
        any::<[u8; 6]>().prop_map(|octets| PortId::Mac(MacAddress(octets))),
    ]
}

fn name() -> impl Strategy<Value = Option<String>> {
    of("[a-z\"\\\\#\\[é🦀][ -~ß]{0,20}[a-z\"\\\\']")
}

fn rule() -> impl Strategy<Value = Rule> {
    let prefix = (any::<u128>(), 0..=128u8).prop_map(|(bits, length)| {
        let network = bits & u128::MAX.unbounded_shl(128 - u32::from(length));
        Prefix { address: network.to_be_bytes().into(), length }
    });
    let range =
        any::<(u16, u16)>().prop_map(|(a, b)| PortRange { first: a.min(b), last: a.max(b) });
    let action = select(&[Action::Allow, Action::Drop][..]);
    (action, name(), of(any::<[u8; 6]>()), of(0..4096u16), of(prefix), of(range)).prop_map(
        |(action, name, mac, vlan, source, destination_port)| {
            let source_mac = mac.map(MacAddress);
            Rule { action, name, source_mac, vlan, source, destination_port, ..Rule::default() }
        },
    )
}

fn valid_config() -> impl Strategy<Value = Config> {
    let ports = proptest::collection::btree_set(port(), 4..10);
    (ports, name(), vec(rule(), 0..5), 6..=12u32, any::<u16>(), any::<bool>()).prop_map(
        |(ports, name, rules, ring_bits, io_port, link_follow)| {
            let ports: Vec<_> = ports.into_iter().collect();
            Config {
                ring: 1 << ring_bits,
                console: Console::Serial { io_port, baud: 9600 },
                wires: vec![Wire { ports: [ports[0], ports[1]], name: name.clone(), link_follow }],
                bridges: vec![Bridge { ports: ports[2..].to_vec(), name, ageing: ring_bits }],
                rules,
                ..Config::default()
            }
        },
    )
}

/// The sample with a few runs of bytes replaced by ones that mean something in TOML.
fn damaged_sample() -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![4 => select(&b"[]{}=.,\"'\\#\n\r -_:/0x9"[..]), 1 => any::<u8>()];
    vec((any::<Index>(), 0..4usize, vec(byte, 0..4)), 1..4).prop_map(|edits| {
        let mut bytes = SAMPLE.as_bytes().to_vec();
        for (at, removed, inserted) in edits {
            let at = at.index(bytes.len() - removed);
            bytes.splice(at..at + removed, inserted);
        }
        bytes
    })
}

/// Input is refused in one short, printable line, or else means something that can be written down again.
fn assert_orderly(file: &[u8], command_line: &str) {
    match config::load(Some(file), command_line) {
        Ok(config) => assert_eq!(accepted(config.to_string(), ""), config),
        Err(error) => {
            let message = error.to_string();
            assert!(message.len() < 2048 && !message.contains(char::is_control), "{message:?}");
            let recovered = recover(Some(file), command_line);
            assert_eq!(accepted(recovered.to_string(), ""), recovered);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_configuration_survives_printing_and_utf16(config in valid_config()) {
        let text = config.to_string();
        prop_assert_eq!(&accepted(&text, ""), &config);
        let saved = format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"));
        let saved: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        prop_assert_eq!(accepted(saved, ""), config);
    }

    #[test]
    fn a_damaged_file_is_handled_in_order(file in damaged_sample()) {
        assert_orderly(&file, "");
    }

    #[test]
    fn a_broken_file_keeps_only_the_sound_settings_that_show_its_error(
        broken in vec(any::<bool>(), SAMPLE.lines().count()),
    ) {
        let lines = SAMPLE.lines().zip(broken);
        let lines: Vec<_> = lines.map(|(line, broken)| format!("{line}{}", if broken { " ?" } else { "" })).collect();
        let (whole, default) = (accepted(SAMPLE, ""), Config::default());
        let source = |key: &str| {
            let is_sound = lines.iter().any(|line| line.starts_with(key) && !line.ends_with('?'));
            if is_sound { &whole } else { &default }
        };
        let expected = Config {
            console: source("console").console,
            on_panic: source("on_panic").on_panic,
            watchdog: source("watchdog").watchdog,
            ..Config::default()
        };
        prop_assert_eq!(recover(Some(lines.join("\n").as_bytes()), ""), expected);
    }

    #[test]
    fn noise_is_handled_in_order(file in vec(any::<u8>(), 0..40), words in "\\PC{0,30}") {
        assert_orderly(&file, "");
        assert_orderly(b"", &words);
    }

    #[test]
    fn any_value_of_any_key_is_handled_in_order(line in any::<Index>(), value in "[0-9a-fxé:./,+_ -]{0,18}") {
        let mut lines: Vec<String> = SAMPLE.lines().map(String::from).collect();
        let line = line.get_mut(&mut lines);
        if let Some((key, _)) = line.split_once(" = ") {
            *line = format!("{key} = '{value}'");
        }
        assert_orderly(lines.join("\n").as_bytes(), "");
    }

    #[test]
    fn a_key_with_a_stray_letter_gets_its_line_and_its_word(line in any::<Index>(), at in any::<Index>()) {
        let mut lines: Vec<String> = SAMPLE.lines().map(String::from).collect();
        let number = line.index(lines.len());
        if let Some((key, _)) = lines[number].clone().split_once(" = ") {
            lines[number].insert(at.index(key.len()), 'q');
            let message = refused(lines.join("\n"), "");
            prop_assert!(message.starts_with(&format!("line {}: ", number + 1)), "{}", message);
            prop_assert!(message.ends_with(&format!("did you mean `{key}`?")), "{}", message);
        }
    }
}
