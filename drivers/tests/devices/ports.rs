//! A machine whose configuration space is reached only through ports 0xcf8 and 0xcfc.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use ringfence_base::{Mmio, Registers};
use ringfence_drivers::pci::{Bus, ConfineError};

use crate::fake::*;

/// The host bridge's eight ports.
struct HostBridge {
    behind: Fake,
    selected: AtomicU64,
}

impl HostBridge {
    fn target(&self, port: usize) -> usize {
        let selected = self.selected.load(SeqCst) as usize;
        assert!(port >= 4 && selected & 0xff00_0003 == 0x8000_0000, "{selected:#x} is selected");
        (selected >> 8 & 0xffff) * 4096 + (selected & 0xfc) + port - 4
    }
}

impl Registers for HostBridge {
    fn read(&self, port: usize, width: usize) -> u64 {
        self.behind.read(self.target(port), width)
    }

    fn write(&self, port: usize, width: usize, value: u64) {
        if (port, width) == (0, 4) {
            self.selected.store(value, SeqCst);
        } else {
            self.behind.write(self.target(port), width, value);
        }
    }
}

fn scan(fake: &Fake) -> Bus {
    let bridge = HostBridge { behind: fake.clone(), selected: 0.into() };
    Bus::enumerate_by_ports(&fake.platform(), Mmio::emulated(Arc::new(bridge), 8))
}

#[test]
fn functions_are_found_and_stopped_on_every_bus() {
    let card = Space::x520().multifunction();
    let (fake, root_port) = Fake::with_card(&card);
    let others = ["01:00.7", "ff:1f.0"].map(|at| fake.add(at, Space::x520()));
    let bus = scan(&fake);
    let found: Vec<_> = bus.functions().iter().map(|it| it.address().to_string()).collect();
    assert_eq!(found, ["00:01.0", "01:00.0", "01:00.7", "ff:1f.0"]);
    bus.stop_bus_masters(&[]);
    assert!(![card, root_port].iter().chain(&others).any(Space::is_master));
}

#[test]
fn a_card_whose_ats_and_acs_are_out_of_reach_is_not_called_confined() {
    let port = address("01:00.0");
    let refusal = scan(&Fake::with_card(&Space::x520()).0).function(port).unwrap().confine();
    assert_eq!(refusal, Err(ConfineError::NoExtendedSpace(port)));
}
