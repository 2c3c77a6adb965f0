//! Devices that the box will not drive.

use ringfence_lab::Nic;
use ringfence_tests::{assert_forwards, boot, machine, port_status};
use serde_json::json;

#[test]
fn virtio_that_would_bypass_the_iommu_is_refused_unless_protection_is_off() {
    let lab = boot(machine().pair(Nic::VirtioBypass));
    let refusal = lab.console().wait_for("not forwarding").unwrap();
    assert!(refusal.contains("VIRTIO_F_ACCESS_PLATFORM") && refusal.contains("iommu_platform=on"));
    drop(lab);
    assert_forwards(&boot(machine().pair(Nic::VirtioBypass).command_line("protection=off")));
}

#[test]
fn a_card_with_no_driver_is_listed_and_left_with_dma_off() {
    /// The command register of 00:05.0, where SeaBIOS puts configuration space.
    const COMMAND: u64 = 0xb000_0000 + (5 << 15) + 4;
    const MEMORY: u8 = 1 << 1;
    const BUS_MASTER: u8 = 1 << 2;
    let lab = boot(machine().pair(Nic::Virtio).args(["-device", "e1000e,addr=05.0,romfile="]));
    assert_forwards(&lab);
    let status = lab.console().status().unwrap();
    assert_eq!(port_status(&status, "00:05.0")["state"], json!("unsupported"));
    lab.console().wait_for("(8086:10d3) is not supported").unwrap();
    let command = lab.read_memory(COMMAND, 2).unwrap()[0];
    assert_eq!(command & (MEMORY | BUS_MASTER), MEMORY);
}

#[test]
fn a_port_behind_a_conventional_bridge_is_refused() {
    let behind = |slot| {
        format!("virtio-net-pci,disable-legacy=on,iommu_platform=on,romfile=,bus=old,addr={slot}")
    };
    let devices = ["pcie-pci-bridge,id=old,addr=05.0".into(), behind(1), behind(2)];
    let lab = boot(machine().args(devices.iter().flat_map(|device| ["-device", device])));
    let refusal = lab.console().wait_for("not forwarding").unwrap();
    assert!(refusal.contains("behind the conventional PCI bridge 00:05.0"), "{refusal}");
}
