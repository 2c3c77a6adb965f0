//! Frames cross every pair of families unchanged, in every mode.

use ringfence_lab::{Machine, Nic};
use ringfence_tests::{assert_no_rule_broken, boot, card, drops, frames, machine, port_status};

use crate::*;

/// igb to igb, virtio to virtio, and igb to virtio.
const QEMU_WIRES: [[usize; 2]; 3] = [[0, 1], [2, 3], [4, 6]];
/// ixgbe to igb, ixgbe to virtio, and igb to virtio.
const MIXED_WIRES: [[usize; 2]; 3] = [[0, 2], [1, 4], [3, 5]];

/// QEMU's own cards alone, which lets caching mode be off as it is on real units.
fn qemu_cards() -> Machine {
    let cards = [Nic::Igb, Nic::Virtio, Nic::Igb, Nic::Virtio];
    let machine = machine().iommu("caching-mode=off").config(wiring(&QEMU_WIRES));
    cards.into_iter().fold(machine, Machine::pair)
}

fn mixed_cards() -> Machine {
    machine().card(card(1)).pair(Nic::Igb).pair(Nic::Virtio).config(wiring(&MIXED_WIRES))
}

/// Every length crosses each wire once, half of them in each direction, and so do the captures.
fn carry_everything(machine: Machine, wires: &[[usize; 2]]) {
    let lab = boot(machine);
    lab.wait_until_forwarding().unwrap();
    let captures = frames::shared_captures().into_iter().flatten().flat_map(|(_, frames)| frames);
    let known: Vec<_> = captures.chain(frames::awkward()).collect();
    let sweep = frames::sweep(60..=frames::LONGEST, 5);
    let (there, back) = sweep.split_at(sweep.len() / 2);
    for &wire in wires {
        cross(&lab, wire, [&known, &known]);
        cross(&lab, wire, [there, back]);
    }
    assert_nothing_lost(&lab, wires, 2 * known.len() + sweep.len());
}

fn carry_some(machine: Machine, wires: &[[usize; 2]], protection: &str) {
    let lab = boot(machine.command_line(&format!("protection={protection} ring=64")));
    assert_eq!(lab.wait_until_forwarding().unwrap()["protection"], protection);
    let edges = [60, 1514, 2047, 2048, 2049, 4096, 4097, frames::LONGEST];
    let some =
        [frames::awkward(), frames::sweep(edges, 1), frames::random(130, 60..=3000, 2)].concat();
    wires.iter().for_each(|&wire| cross(&lab, wire, [&some, &some]));
    assert_nothing_lost(&lab, wires, 2 * some.len());
}

#[track_caller]
fn assert_nothing_lost(lab: &Lab, wires: &[[usize; 2]], per_wire: usize) {
    let status = lab.wait_for_status("every frame counted", |status| {
        let count = |cable, key| port_status(status, &address(cable))[key].as_u64().unwrap();
        let total = |[one, other]: [usize; 2], key| count(one, key) + count(other, key);
        let totals = |&wire| [total(wire, "rx_frames"), total(wire, "tx_frames")];
        wires.iter().flat_map(totals).all(|frames| frames == per_wire as u64)
    });
    let status = status.unwrap();
    for &cable in wires.as_flattened() {
        let port = port_status(&status, &address(cable));
        assert_eq!((drops(port), port["resets"].as_u64()), (0, Some(0)), "{port}");
    }
    assert_eq!(status["iommu"]["faults"], 0);
    assert_no_rule_broken(lab);
}

#[test]
fn captures_and_every_length_cross_igb_and_virtio_with_caching_mode_off() {
    carry_everything(qemu_cards(), &QEMU_WIRES);
}

#[test]
fn captures_and_every_length_cross_between_ixgbe_and_the_other_families() {
    carry_everything(mixed_cards(), &MIXED_WIRES[..2]);
}

#[test]
fn each_family_wires_to_each_other_in_every_mode() {
    for protection in ["isolated", "shadow", "shared", "strict", "deferred", "off"] {
        carry_some(mixed_cards(), &MIXED_WIRES, protection);
    }
}

#[test]
fn the_modes_that_map_each_frame_work_with_caching_mode_off() {
    for protection in ["strict", "deferred"] {
        carry_some(qemu_cards(), &QEMU_WIRES, protection);
    }
}

/// Only virtio delivers short frames. Long ones go first, so that the buffers are not all zero.
/// QEMU's igb is left out: it does not pad, although the driver sets TCTL.PSP.
#[test]
fn short_frames_leave_ixgbe_and_virtio_padded_with_zeros() {
    const FROM_VIRTIO: [[usize; 2]; 2] = [[2, 0], [4, 5]];
    let (long, short) = (frames::random(64, 100..=100, 1), frames::random(150, 17..=59, 2));
    for protection in ["isolated", "shadow"] {
        let cards = machine().card(card(1)).pair(Nic::Virtio).pair(Nic::Virtio);
        let settings = format!("protection={protection} ring=64");
        let lab = boot(cards.config(wiring(&FROM_VIRTIO)).command_line(&settings));
        lab.wait_until_forwarding().unwrap();
        for [from, to] in FROM_VIRTIO {
            cross(&lab, [from, to], [&long, &long]);
            for burst in short.chunks(30) {
                burst.iter().for_each(|frame| lab.port(from).send_unpadded(frame).unwrap());
                for frame in burst {
                    let padded = [frame, &[0; 60][frame.len()..]].concat();
                    assert_eq!(lab.port(to).expect().unwrap(), padded, "{protection}, to {to}");
                }
            }
        }
    }
}
