//! Joins an untagged port to one VLAN of a trunk. The wire's first port is the untagged one.

#![no_std]

use ringfence_stage::{Batch, Frame, FrameMask, Stage};

const VLAN: u16 = 100;
const TAG_TYPE: [u8; 2] = [0x81, 0x00];
/// A tag follows the two addresses.
const TAG_AT: usize = 12;

/// The box calls this once for each core that forwards.
pub fn stage() -> impl Stage {
    VlanTag
}

struct VlanTag;

impl Stage for VlanTag {
    fn process(&mut self, batch: &mut Batch<'_>) {
        let change = if batch.ingress().is_multiple_of(2) { push } else { pop };
        for index in batch.pending() {
            if !change(batch.frame(index)) {
                batch.discard(FrameMask::only(index));
            }
        }
    }
}

/// False if the frame has no room for a tag.
fn push(mut frame: Frame<'_>) -> bool {
    frame.splice(TAG_AT..TAG_AT, [TAG_TYPE, VLAN.to_be_bytes()].as_flattened()).is_ok()
}

/// False if the frame is not on our VLAN.
fn pop(mut frame: Frame<'_>) -> bool {
    let &[a, b, c, d, ..] = &frame.head()[TAG_AT..] else { return false };
    let is_ours = [a, b] == TAG_TYPE && u16::from_be_bytes([c, d]) & 0x0fff == VLAN;
    is_ours && frame.splice(TAG_AT..TAG_AT + 4, &[]).is_ok()
}
