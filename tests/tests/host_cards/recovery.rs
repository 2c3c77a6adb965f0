//! Failures that a reset of one port mends, while another wire loses nothing.

use ringfence_model::Fault;
use ringfence_tests::{Rig, frames};

use crate::*;

/// Two wires, with traffic on both.
struct Busy {
    rig: Rig,
    sent: u64,
    carried: u64,
}

impl Busy {
    fn new(variant: Variant) -> Self {
        let mut rig = Rig::with_cards([card(variant), second_card()], TWO_WIRES);
        rig.wait_until_forwarding();
        Self { rig, sent: 0, carried: 0 }
    }

    /// Offers frames to every port until `done` holds. The second wire must carry each at once.
    #[track_caller]
    fn run_until(&mut self, what: &str, mut done: impl FnMut(&mut Rig) -> bool) {
        let Self { rig, sent, carried } = self;
        rig.wait_for(what, |rig| {
            for frame in rig.take_frames(3) {
                assert_eq!(frames::number_of(&frame), *carried);
                *carried += 1;
            }
            assert_eq!(*carried, *sent, "the other wire was held up");
            for _ in 0..4 {
                let frame = frames::numbered(*sent, [60, 1514, 5000][*sent as usize % 3]);
                (0..3).for_each(|port| rig.port(port).offer(frame.clone()));
                *sent += 1;
            }
            (0..10).for_each(|_| rig.step());
            done(rig)
        });
    }

    /// The first wire must come back whole, with every frame accounted for.
    #[track_caller]
    fn assert_mended(mut self) {
        self.run_until("the port coming back", Rig::is_forwarding);
        self.rig.settle();
        assert_forwards(&mut self.rig);
        assert_balances(&mut self.rig);
        let rig = &mut self.rig;
        let held = [0, 1, 2].map(|port| rig.port(port).addresses().receive_buffers.len());
        let least_expected = held[2] - 64;
        assert!(held.iter().all(|&held| held >= least_expected), "buffers have leaked: {held:?}");
        for port in [2, 3] {
            assert_eq!((rig.port_status(port).resets, all_drops(&rig.port_status(port))), (0, 0));
        }
    }
}

fn was_reset(rig: &mut Rig) -> bool {
    rig.port_status(1).resets > 0
}

#[test]
fn a_pulled_cable_costs_counted_drops_and_nothing_more() {
    for variant in VARIANTS {
        let mut busy = Busy::new(variant);
        busy.rig.port(1).set_cable(false);
        busy.run_until("queued frames being written off", was_reset);
        assert_logged(&busy.rig, "port 01:00.1: link down");
        assert!(busy.rig.drops(1, "port_reset") > 0);
        busy.rig.port(1).set_cable(true);
        busy.assert_mended();
    }
}

#[test]
fn a_transmit_hang_is_named_and_mended() {
    for variant in VARIANTS {
        let mut busy = Busy::new(variant);
        busy.rig.port(1).inject(Fault::TransmitHang);
        busy.run_until("a reset", was_reset);
        assert_logged(&busy.rig, "port 01:00.1: transmit hang");
        busy.assert_mended();
    }
}

#[test]
fn a_card_that_vanishes_is_named_and_taken_back_when_it_returns() {
    for variant in VARIANTS {
        let mut busy = Busy::new(variant);
        busy.rig.port(1).inject(Fault::AllOnes);
        busy.run_until("several tries", |rig| rig.port_status(1).resets >= 3);
        assert_logged(&busy.rig, "port 01:00.1: the card has vanished");
        let mut card = busy.rig.card(0);
        card.port(1).revive();
        // It lost power, and with that its command register and its address.
        card.config_write(1, 0x04, &[0; 2]);
        card.config_write(1, 0x10, &[0; 4]);
        drop(card);
        busy.assert_mended();
    }
}

#[test]
fn a_card_that_resets_itself_between_two_looks_is_noticed() {
    let mut rig = forwarding(card(Variant::I82599), "");
    rig.port(1).inject(Fault::AllOnes);
    rig.port(1).revive();
    rig.wait_for("a reset", was_reset);
    assert_logged(&rig, "port 01:00.1: the card lost its set-up");
    assert_forwards(&mut rig);
}

#[test]
fn a_port_whose_dma_will_not_drain_is_reset_twice() {
    for variant in VARIANTS {
        let mut busy = Busy::new(variant);
        busy.rig.port(1).inject(Fault::MasterDisableFails);
        busy.rig.port(1).inject(Fault::TransmitHang);
        busy.run_until("the port coming back", |rig| was_reset(rig) && rig.is_forwarding());
        assert_eq!(busy.rig.port(1).counts().resets, 1 + 2);
        busy.assert_mended();
    }
}

#[test]
fn a_card_in_d3_is_woken() {
    const POWER_CONTROL: usize = 0x44;
    let mut card = card(Variant::X540);
    card.config_write(0, POWER_CONTROL, &[3]);
    let mut rig = forwarding(card, "");
    assert_forwards(&mut rig);
    let mut state = [0xff];
    rig.card(0).config_read(0, POWER_CONTROL, &mut state);
    assert_eq!(state[0] & 3, 0);
}

/// A box behind VT-d whose second port is reset after `change` has been made to its root port.
fn reset_after(change: impl FnOnce(&mut [u8; 4096])) -> Rig {
    let mut rig = Rig::with_vtd([card(Variant::I82599)], "");
    rig.wait_until_forwarding();
    assert!(!rig.log().contains("lacks ACS"));
    change(&mut rig.root_port(0));
    rig.port(1).inject(Fault::AllOnes);
    rig.port(1).revive();
    rig.wait_for("a reset", was_reset);
    rig
}

#[test]
fn access_controls_that_a_bridge_forgets_are_set_again_or_shown_as_a_weakness() {
    const CAPABILITY: usize = 0x104;
    const CONTROL: usize = 0x106;
    for (offered, gaps) in [(0x1f, 0), (0x1e, 1)] {
        let mut rig = reset_after(|bridge| (bridge[CAPABILITY], bridge[CONTROL]) = (offered, 0));
        assert_forwards(&mut rig);
        assert_eq!(rig.root_port(0)[CONTROL], offered);
        let gap = "bridge 00:01.0 lacks ACS source validation";
        let weaknesses = rig.status().iommu.weaknesses;
        assert_eq!(weaknesses.iter().filter(|line| line.starts_with(gap)).count(), gaps);
        assert_eq!(rig.log().matches(gap).count(), gaps);
    }
}

#[test]
fn a_port_that_can_no_longer_be_confined_stays_cut_off() {
    const PORT_TYPE: usize = 0x42;
    const TO_CONVENTIONAL_PCI: u8 = 0x72;
    let mut rig = reset_after(|bridge| bridge[PORT_TYPE] = TO_CONVENTIONAL_PCI);
    assert!(!rig.run_until(10 * SECOND, Rig::is_forwarding));
    assert_logged(&rig, "port 01:00.1: quarantined: 01:00.1 is behind the conventional PCI bridge");
}
