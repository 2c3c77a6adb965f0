//! The serial console and the screen.

use ringfence_lab::{Lab, modelled_card};
use ringfence_model::{Module, ModuleKind, Variant};
use ringfence_tests::{Outcome, assert_forwards, boot, frames, machine, ringfence};

use crate::{assert_holds, eventually};

const CONFIG: &str = r#"
protection = "shadow"
port = [{ address = "01:00.0", name = "uplink" }]
wire = [{ ports = ["uplink", "01:00.1"], name = "core" }]
rule = [{ action = "drop", name = "no tftp", destination_port = 69 }]
"#;

/// The characters of VGA text memory, a line to a row.
fn screen(lab: &Lab) -> String {
    const TEXT_MEMORY: u64 = 0xb8000;
    const ROW_BYTES: usize = 2 * 80;
    let memory = lab.read_memory(TEXT_MEMORY, 25 * ROW_BYTES).unwrap();
    let row =
        |row: &[u8]| row.iter().step_by(2).map(|&glyph| char::from(glyph)).collect::<String>();
    memory.chunks(ROW_BYTES).map(row).collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn wait_for_screen(lab: &Lab, parts: &[&str]) {
    eventually(|| match screen(lab) {
        shown if parts.iter().all(|part| shown.contains(part)) => Ok(()),
        shown => Err(format!("not all of {parts:?} on\n{shown}")),
    });
}

#[test]
fn the_screen_and_each_command_show_a_running_box() {
    let mut card = modelled_card(Variant::I82599, 1);
    card.port(0).set_module(Some(Module::third_party(ModuleKind::LongReach, "ACME")));
    let lab = boot(
        machine().card(card).config(CONFIG).allow_reboots().args(["-device", "VGA,addr=03.0"]),
    );
    lab.wait_until_forwarding().unwrap();
    lab.port(0).send(&frames::udp(1, 69, 0, 60)).unwrap();
    assert_forwards(&lab);
    let glance =
        [" FORWARDING ", "uplink   up 10G", "ACME", "dropped: filtered 1", "protection shadow"];
    wait_for_screen(&lab, &glance);

    let reply = |command| lab.console().command(command).unwrap();
    assert_holds(&reply("status"), &[": forwarding, up ", "wire core: uplink <-> 01:00.1, up"]);
    assert_holds(
        &reply("ports"),
        &["01:00.0 (uplink): wire, running", "ACME", "dropped   filtered 1"],
    );
    assert_holds(&reply("rules"), &[" 1  no tftp"]);
    assert_holds(&reply("iommu"), &["protection: shadow", "01:00.1", "faults: 0"]);
    assert_holds(&reply("log"), &["] Ringfence ", "] ready: "]);
    assert_holds(&reply("help"), &["status json", "ports", "iommu", "config", "log", "reboot"]);
    assert_holds(&reply("nonsense"), &["unknown command"]);
    let file = lab.folder().join("ringfence.toml");
    std::fs::write(&file, CONFIG).unwrap();
    let (checked, in_force) = (ringfence().arg("check").arg(file).succeeds(), reply("config"));
    assert!(
        checked.lines().skip_while(|line| line.starts_with('#')).eq(in_force.lines()),
        "{in_force}"
    );

    lab.set_link(1, false).unwrap();
    wait_for_screen(&lab, &[" DEGRADED ", "following", "01:00.1, down", "link down"]);
    lab.set_link(1, true).unwrap();

    let before = lab.console().mark();
    lab.console().type_keys("reboot\r").unwrap();
    lab.console().wait_for_after(before, "] ready:").unwrap();
    assert_forwards(&lab);
}

#[test]
fn a_mistake_reads_the_same_from_check_and_on_both_consoles() {
    const FILE: &str = "console = 'ttyS1'\r\n\r\nprotecton = 'shadow'\r\n";
    const MISTAKE: &str = "line 3: unknown key `protecton`; did you mean";
    let machine =
        machine().card(modelled_card(Variant::I82599, 1)).serial_port(Some(1)).config(FILE);
    let lab = boot(machine.args(["-device", "VGA,addr=03.0"]));
    assert_holds(&lab.console().wait_for("not forwarding").unwrap(), &[MISTAKE]);
    assert_holds(&lab.console().command("status").unwrap(), &[MISTAKE]);
    wait_for_screen(&lab, &[" NOT FORWARDING ", MISTAKE]);

    let file = lab.folder().join("ringfence.toml");
    std::fs::write(&file, FILE).unwrap();
    ringfence().arg("check").arg(&file).fails_saying(&["ringfence.toml", MISTAKE]);
    ringfence().args(["check", "-", "--set", "ring=3"]).fails_saying(&["`ring=3`", "power of two"]);
    ringfence().args(["check", "/dev/zero"]).fails_saying(&["1 MiB"]);
    ringfence().arg("check").arg(lab.folder()).fails_saying(&["cannot read"]);
}
