//! What release 0.1 offered, when drivers put the words of a descriptor together themselves.

use crate::{DescriptorRing, FrameRule, Lengths, TX_FRAME_LENGTH_SHIFT, WriteBack, store};
use ringfence_base::{BufferRun, Iova};
use ringfence_types::BatchCount;

/// Where a transmit descriptor's last word repeats the frame's length.
pub const FRAME_LENGTH_SHIFT: i32 = TX_FRAME_LENGTH_SHIFT;

/// Transmit descriptors to be written, one for each buffer.
#[derive(Clone, Copy)]
pub struct Posting<'a> {
    /// The transmit ring.
    pub ring: &'a DescriptorRing,
    /// Where the first goes.
    pub cursor: u32,
    /// The buffers, and so the most frames.
    pub buffers: BufferRun,
    /// Word 2, to which each length is added.
    pub command: u32,
}

impl Posting<'_> {
    /// [`DescriptorRing::send_frames`] with this command.
    #[inline(always)]
    pub fn of_lengths(self, lengths: &[u32], noted: &mut [u32]) -> BatchCount {
        let to = self.ring.transmission(self.cursor, self.buffers, self.command);
        self.ring.each(Lengths::Known(lengths), Some(to), noted)
    }

    /// [`DescriptorRing::relay`] with this command.
    #[inline(always)]
    pub fn of_received(
        self,
        from: &DescriptorRing,
        cursor: u32,
        rule: &FrameRule,
        noted: &mut [u32],
    ) -> BatchCount {
        let to = self.ring.transmission(self.cursor, self.buffers, self.command);
        from.each(from.received(cursor, rule), Some(to), noted)
    }
}

#[doc(hidden)]
impl FrameRule {
    /// The length in words 2 and 3 of a descriptor, if the rule takes it.
    #[inline(always)]
    pub fn length_of(&self, upper: u64) -> Option<u32> {
        self.check(WriteBack(upper))
    }
}

#[doc(hidden)]
impl DescriptorRing {
    /// Reads words 2 and 3 in one access, before anything that they vouch for is read.
    #[inline]
    pub fn load_upper(&self, cursor: u32) -> u64 {
        self.write_back(cursor).0
    }

    /// Writes a whole descriptor.
    #[inline]
    pub fn store(&self, cursor: u32, address: Iova, upper: u64) {
        // SAFETY: `at` stays inside the ring.
        unsafe { store(self.at(cursor), address.get(), upper) }
    }

    /// Rewrites word 2 alone.
    #[inline]
    pub fn store_command(&self, cursor: u32, command: u32) {
        // SAFETY: `at` stays inside the ring, whose pool is page-aligned.
        unsafe { self.at(cursor).cast::<u32>().add(2).write_volatile(command) }
    }
}
