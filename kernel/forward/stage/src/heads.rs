//! The private memory that holds the first bytes of a batch's frames.

use alloc::boxed::Box;
use alloc::vec;
use core::ops::Range;
use ringfence_types::{LARGEST_BATCH, LONGEST_FRAME};

/// A stage gets at least this many bytes of each frame, whatever it asks for.
pub const SHORTEST_SNAP_LEN: usize = 64;
/// Stages may add this many bytes to a frame, all together.
pub const MOST_GROWTH: usize = 128;

const CACHE_LINE: usize = 64;

/// The heads of a batch. A frame that leaves is its head, followed by its tail: the bytes that
/// were not copied, and still lie in the receive buffers.
#[repr(align(64))]
pub struct Heads {
    /// Where each frame's tail ends. That is its length as received, unless it was truncated.
    pub lengths: [u32; LARGEST_BATCH],
    /// How many bytes of each frame were copied, which is where its tail starts.
    copied: [u16; LARGEST_BATCH],
    /// How long each head is now.
    head_lengths: [u16; LARGEST_BATCH],
    snap_len: u16,
    stride: u16,
    /// Where the first head starts, so that each starts a cache line.
    start: u16,
    /// Whether a stage has changed any length since the heads were filled.
    is_resized: bool,
    bytes: Box<[u8]>,
}

impl Heads {
    /// The length of packed heads: both addresses and one VLAN tag.
    pub const PACKED_LEN: usize = 16;

    /// The largest block that heads take from the heap.
    pub const MOST_BYTES: usize = Self::stride(LONGEST_FRAME) * LARGEST_BATCH + CACHE_LINE;

    /// For a pipeline whose stages need up to `snap_len` bytes.
    pub fn new(snap_len: usize) -> Self {
        let snap_len = snap_len.clamp(SHORTEST_SNAP_LEN, LONGEST_FRAME);
        let heads = Self::with_stride(snap_len, Self::stride(snap_len), CACHE_LINE);
        Self { start: (heads.bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE) as u16, ..heads }
    }

    /// An odd number of cache lines, so that the heads do not compete for a few cache sets.
    const fn stride(snap_len: usize) -> usize {
        (snap_len + MOST_GROWTH).next_multiple_of(CACHE_LINE) | CACHE_LINE
    }

    /// For a pipeline with nothing but a bridge, which reads them eight at a step and changes none.
    pub fn packed() -> Self {
        Self::with_stride(Self::PACKED_LEN, Self::PACKED_LEN, 0)
    }

    fn with_stride(snap_len: usize, stride: usize, slack: usize) -> Self {
        let (snap_len, stride) = (snap_len as u16, stride as u16);
        Self {
            lengths: [0; _],
            // Every frame fills a packed head, so for those these never change.
            copied: [snap_len; _],
            head_lengths: [snap_len; _],
            snap_len,
            stride,
            start: 0,
            is_resized: false,
            bytes: vec![0; usize::from(stride) * LARGEST_BATCH + slack].into(),
        }
    }

    /// How many bytes of each frame are copied.
    #[inline(always)]
    pub fn snap_len(&self) -> usize {
        self.snap_len.into()
    }

    /// All heads, if they are [packed](Self::packed).
    #[inline(always)]
    pub fn as_packed(&self) -> Option<&[[u8; Self::PACKED_LEN]; LARGEST_BATCH]> {
        self.bytes.as_chunks().0.try_into().ok()
    }

    /// The same, to be filled.
    #[inline(always)]
    pub fn as_packed_mut(&mut self) -> Option<&mut [[u8; Self::PACKED_LEN]; LARGEST_BATCH]> {
        self.bytes.as_chunks_mut().0.try_into().ok()
    }

    /// Has `copy` fill the first `count` heads. It is given an index and a head of the right length.
    #[inline(always)]
    pub fn fill(&mut self, count: usize, mut copy: impl FnMut(usize, &mut [u8])) {
        self.fill_rows(count, |lengths, rows, stride| {
            for (index, (row, &len)) in rows.chunks_mut(stride).zip(lengths).enumerate() {
                copy(index, &mut row[..len.into()]);
            }
        });
    }

    /// The same all at once. `copy` is given the heads' lengths, and their [rows](Self::rows).
    #[inline(always)]
    pub fn fill_rows(&mut self, count: usize, copy: impl FnOnce(&[u16], &mut [u8], usize)) {
        for (copied, len) in self.copied.iter_mut().zip(self.lengths) {
            *copied = len.min(self.snap_len.into()) as u16;
        }
        (self.head_lengths, self.is_resized) = (self.copied, false);
        let rows = &mut self.bytes[self.start.into()..];
        copy(&self.copied[..count.min(LARGEST_BATCH)], rows, self.stride.into());
    }

    /// The bytes in which all heads lie, and the distance from one to the next. What follows a head
    /// is no part of its frame.
    #[inline(always)]
    pub fn rows(&self) -> (&[u8], usize) {
        (&self.bytes[self.start.into()..], self.stride.into())
    }

    /// How long each head is.
    #[inline(always)]
    pub fn head_lengths(&self) -> &[u16; LARGEST_BATCH] {
        &self.head_lengths
    }

    /// Whether each frame that has no more than [`Self::snap_len`] bytes is all in its head, with
    /// the length that it arrived with.
    #[inline(always)]
    pub fn hold_short_frames(&self) -> bool {
        !self.is_resized && self.snap_len() >= SHORTEST_SNAP_LEN
    }

    /// Where the tail of a frame lies among its received bytes.
    #[inline(always)]
    pub fn tail(&self, index: usize) -> Range<usize> {
        self.copied[index].into()..self.lengths[index] as usize
    }

    /// The head of a frame.
    #[inline(always)]
    pub fn head(&self, index: usize) -> &[u8] {
        &self.bytes[self.place(index)]
    }

    #[inline(always)]
    pub(crate) fn head_mut(&mut self, index: usize) -> &mut [u8] {
        let place = self.place(index);
        &mut self.bytes[place]
    }

    #[inline(always)]
    fn place(&self, index: usize) -> Range<usize> {
        let start = usize::from(self.start) + index * usize::from(self.stride);
        start..start + usize::from(self.head_lengths[index])
    }

    /// The longest that a frame's head may become.
    pub(crate) fn capacity(&self, index: usize) -> usize {
        usize::from(self.stride).min(self.tail(index).start + MOST_GROWTH)
    }

    /// Gives a head a new length, within its capacity. Bytes that this adds hold leftovers.
    pub(crate) fn resize(&mut self, index: usize, len: usize) {
        (self.head_lengths[index], self.is_resized) = (len as u16, true);
    }
}
