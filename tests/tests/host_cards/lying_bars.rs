//! A card on the root bus whose BAR covers the machine's own registers, or a neighbour's.

use super::*;

const VT_D: u32 = 0xfed8_0000;
const VT_D_NAME: &str = "VT-d unit 0xfed90000";
const LIES: [(u32, &str); 5] = [
    (VT_D, VT_D_NAME),
    (0xfec0_0000, "the I/O APIC"),
    (0xfee0_0000, "the local APIC"),
    (0xe010_0000, "PCI configuration space"),
    (0x8000_0000, "the devices behind bridge 00:01.0"),
];
const WIRE_TO_THE_LIAR: &str = r#"wire = [{ ports = ["00:1e.0", "01:00.0"] }]"#;

#[track_caller]
fn assert_refused(rig: &mut Rig, owner: &str) {
    let problem = rig.status().problem.expect("the box refuses to forward");
    assert!(problem.starts_with("port 00:1e.0: BAR 0 claims"), "{problem}");
    assert!(problem.contains(&format!("the registers of {owner};")), "{problem}");
}

#[test]
fn it_is_refused_by_name_and_translation_stays_on() {
    for (bar, owner) in LIES {
        let mut rig = Rig::with_root_bus_card(bar, WIRE_TO_THE_LIAR);
        rig.settle();
        assert_refused(&mut rig, owner);
        assert!(!rig.log().contains("port 01:00.0: its MAC"), "the neighbour is blamed");
        const GLOBAL_STATUS: usize = 0x1c;
        const TRANSLATING: u64 = 1 << 31;
        assert_ne!(ringfence_base::Registers::read(rig.vtd(), GLOBAL_STATUS, 4) & TRANSLATING, 0);
    }
}

#[test]
fn it_is_refused_without_protection_too() {
    let config = format!("protection = \"off\"\n{WIRE_TO_THE_LIAR}");
    assert_refused(&mut Rig::with_root_bus_card(VT_D, &config), VT_D_NAME);
}

#[test]
fn a_wire_that_leaves_it_out_forwards() {
    for (bar, _) in LIES {
        let config = r#"wire = [{ ports = ["01:00.0", "01:00.1"] }]"#;
        assert_forwards(&mut Rig::with_root_bus_card(bar, config));
    }
}
