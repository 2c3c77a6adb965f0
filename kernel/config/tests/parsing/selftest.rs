//! The `[selftest]` table.

use ringfence_config::{FullConfig, load_full};

use crate::{pci, refused};

#[track_caller]
pub fn full(file: &str, command_line: &str) -> FullConfig {
    load_full(Some(file.as_bytes()), command_line, &mut |_| unreachable!()).unwrap()
}

#[test]
fn each_form_names_its_ports_and_is_printed_as_it_was_meant() {
    let (first, second) = (pci(1, 0, 0), pci(1, 0, 1));
    for (file, command_line, ports) in [
        ("[selftest]", "", vec![]),
        ("", "selftest=auto", vec![]),
        ("", "selftest=on selftest.dma=true selftest.load_ms=5", vec![]),
        ("[selftest]\nport = '01:00.1'", "", vec![second]),
        ("[[wire]]\nports = ['01:00.0', '01:00.1']", "selftest=1:0.0,1:0.1", vec![first, second]),
        ("port = [{ address = '01:00.0', name = 'on' }]", "selftest=on", vec![first]),
    ] {
        let config = full(file, command_line);
        let selftest = config.selftest.as_ref().unwrap();
        assert_eq!((&selftest.ports, selftest.dma), (&ports, command_line.contains("dma")));
        assert_eq!(full(&config.display_fixed().to_string(), ""), config);
    }
    assert_eq!(full("[selftest]\ndma = true", "selftest=off").selftest, None);
}

#[test]
fn mistakes_are_named() {
    for (file, command_line, words) in [
        ("", "selftest=1:0.0,1:0.1,2:0.0", "one or two ports, not 3"),
        ("", "selftest=1:0.0,01:00.0", "name it once"),
        ("", "selftest=0:5.0 management=0:5.0", "the management port"),
        ("", "selftest=eth0", "a PCI address"),
        ("", "selftest.load_ms=0", "from 1 to"),
        ("selftest = true", "", "`[selftest]` on a line of its own"),
    ] {
        let message = refused(file, command_line);
        assert!(message.contains(words), "{message}");
    }
}
