//! The advanced one-buffer descriptors that ixgbe and igb share.
//!
//! Bits are those of `IXGBE_RXD_STAT_*` and `IXGBE_ADVTXD_*` in Linux's `ixgbe_type.h`, which
//! `E1000_ADVTXD_*` in its `igb/e1000_82575.h` repeat.

use super::ledger::Ledger;
use super::transmit::Driver;
use super::{Frame, LONGEST_FRAME, QueueFault, Ring, RxQueue, SHORTEST_FRAME, Segment, TxQueue};
use ringfence_base::{BufferRun, CircularArray, Register, Simd};
use ringfence_descriptors::{DescriptorRing, FRAME_LENGTH_SHIFT, FrameRule, Posting};
use ringfence_types::BatchCount;

const RX_DONE: u32 = 1 << 0;
const RX_END_OF_FRAME: u32 = 1 << 1;

const TX_DATA: u32 = 0b11 << 20;
const TX_END_OF_FRAME: u32 = 1 << 24;
const TX_INSERT_CRC: u32 = 1 << 25;
const TX_REPORT_STATUS: u32 = 1 << 27;
const TX_ADVANCED: u32 = 1 << 29;
const TX_SEGMENT: u32 = TX_DATA | TX_INSERT_CRC | TX_ADVANCED;
const TX_LAST_SEGMENT: u32 = TX_SEGMENT | TX_END_OF_FRAME;
const TX_DONE: u64 = 1 << 32;

/// Each write-back costs a PCIe transaction, so one is asked for only this often. It cannot be
/// rarer: a report must end a frame, and a card with over 40 descriptors between two can hang (DPDK
/// 22.11, `ixgbe_xmit_pkts` and the release notes of 2.2).
const SEGMENTS_PER_REPORT: u32 = 32;
/// No setting lets these cards receive a longer frame.
const LONGEST_CHAIN: u32 = 16 << 10;

/// A receive ring of an ixgbe or igb port.
pub struct IntelRx {
    ring: DescriptorRing,
    tail: Register,
    /// The oldest descriptor that the card has been given.
    oldest: u32,
    /// Where the next buffer goes.
    next: u32,
    buffer_size: u32,
    frame_errors: u32,
    ordinary: FrameRule,
}

impl IntelRx {
    /// A queue whose card has head and `tail` at zero, fills buffers of `buffer_size` bytes, and
    /// marks a bad frame with one of the status bits in `frame_errors`.
    pub fn new(
        ring: &Ring,
        tail: Register,
        buffer_size: usize,
        frame_errors: u32,
        simd: Simd,
    ) -> Self {
        let (whole, longest) = (RX_DONE | RX_END_OF_FRAME, buffer_size.min(LONGEST_FRAME) as u16);
        Self {
            ring: DescriptorRing::new(ring.memory.clone(), ring.entries, simd),
            tail,
            oldest: 0,
            next: 0,
            buffer_size: buffer_size as u32,
            frame_errors,
            ordinary: FrameRule::new(whole | frame_errors, whole, SHORTEST_FRAME as u16..=longest),
        }
    }

    pub(super) fn entries(&self) -> u32 {
        self.ring.entries()
    }

    pub(super) fn simd(&self) -> Simd {
        self.ring.simd()
    }

    #[inline]
    fn posted(&self) -> u32 {
        self.next.wrapping_sub(self.oldest)
    }

    /// One descriptor stays empty, since a head equal to the tail means no buffers.
    #[inline]
    pub(super) fn room(&self) -> u32 {
        self.ring.entries() - 1 - self.posted()
    }

    #[inline(always)]
    pub(super) fn post(&mut self, mut buffers: BufferRun) {
        while buffers.count > 0 {
            let posted = self.ring.post(self.next, buffers);
            self.next = self.next.wrapping_add(posted);
            buffers = buffers.after(posted);
        }
    }

    #[inline]
    pub(super) fn publish(&mut self) {
        self.tail.write(self.ring.index(self.next));
    }

    #[inline(always)]
    pub(super) fn scan(&self, lengths: &mut [u32]) -> BatchCount {
        if self.ring.load_upper(self.oldest) as u32 & RX_DONE == 0 {
            return BatchCount::default();
        }
        let most = lengths.len().min(self.posted() as usize);
        self.ring.scan(self.oldest, &self.ordinary, &mut lengths[..most])
    }

    #[inline]
    pub(super) fn peek(&mut self, frames: &mut [Frame]) -> Result<usize, QueueFault> {
        let mut cursor = self.oldest;
        for (count, slot) in frames.iter_mut().enumerate() {
            match self.frame_at(cursor) {
                Ok(Some(frame)) => *slot = frame,
                Err(fault) if count == 0 => return Err(fault),
                Ok(None) | Err(_) => return Ok(count),
            }
            cursor = cursor.wrapping_add(slot.buffers.into());
        }
        Ok(frames.len())
    }

    #[inline(always)]
    fn frame_at(&self, cursor: u32) -> Result<Option<Frame>, QueueFault> {
        if cursor == self.next {
            return Ok(None);
        }
        let upper = self.ring.load_upper(cursor);
        if let Some(len) = self.ordinary.length_of(upper) {
            Ok(Some(Frame { len: len as u16, buffers: 1, damaged: false }))
        } else if upper as u32 & RX_DONE == 0 {
            Ok(None)
        } else {
            self.unusual_frame_at(cursor)
        }
    }

    /// A frame that is chained, damaged, of an odd length, or nonsense.
    #[inline(never)]
    fn unusual_frame_at(&self, first: u32) -> Result<Option<Frame>, QueueFault> {
        let mut total = 0;
        for index in 0..self.next.wrapping_sub(first) {
            let upper = self.ring.load_upper(first.wrapping_add(index));
            let (status, len) = (upper as u32, u32::from((upper >> 32) as u16));
            if status & RX_DONE == 0 {
                break;
            }
            let last = status & RX_END_OF_FRAME != 0;
            total += len;
            if len > self.buffer_size || total == 0 || (!last && len < self.buffer_size) {
                return Err(QueueFault::BadLength { len, size: self.buffer_size });
            }
            if last {
                let damaged = status & self.frame_errors != 0;
                return Ok(Some(Frame { len: total as u16, buffers: index as u8 + 1, damaged }));
            }
            if total >= LONGEST_CHAIN || index + 1 >= self.ring.entries() / 2 {
                return Err(QueueFault::EndlessChain);
            }
        }
        Ok(None)
    }

    #[inline]
    pub(super) fn consume(&mut self, buffers: u32) {
        self.oldest = self.oldest.wrapping_add(buffers);
    }

    pub(super) fn rewind(&mut self) {
        (self.oldest, self.next) = (0, 0);
    }
}

/// A transmit ring of an ixgbe or igb port. Its cursors are the ledger's.
pub struct IntelTx {
    ring: DescriptorRing,
    head: Register,
    tail: Register,
    /// The cursor after each descriptor whose write-back is awaited, oldest first.
    reports: CircularArray<u32>,
    oldest_report: u32,
    next_report: u32,
    /// The cursor after the last segment that a report covers.
    covered: u32,
    reports_every_batch: bool,
}

impl IntelTx {
    /// A queue whose card has `head` and `tail` at zero and a write-back threshold of zero.
    pub fn new(ring: &Ring, head: Register, tail: Register, simd: Simd) -> Self {
        Self {
            ring: DescriptorRing::new(ring.memory.clone(), ring.entries, simd),
            head,
            tail,
            reports: CircularArray::new(0, ring.entries),
            oldest_report: 0,
            next_report: 0,
            covered: 0,
            reports_every_batch: false,
        }
    }

    pub(super) fn entries(&self) -> u32 {
        self.ring.entries()
    }

    pub(super) fn report_every_batch(&mut self) {
        self.reports_every_batch = true;
    }

    #[inline]
    pub(super) fn room(&self, ledger: &Ledger) -> u32 {
        self.ring.entries() - 1 - ledger.pending()
    }

    #[inline]
    pub(super) fn send(&mut self, ledger: &mut Ledger, segments: &[Segment]) {
        let mut cursor = ledger.next;
        for segment in segments {
            let command = if segment.last { TX_LAST_SEGMENT } else { TX_SEGMENT };
            let frame_len = u64::from(segment.frame_len) << (32 + FRAME_LENGTH_SHIFT);
            let upper = frame_len | u64::from(command | u32::from(segment.len));
            self.ring.store(cursor, segment.address, upper);
            cursor = cursor.wrapping_add(1);
        }
        ledger.record(segments);
        self.publish(ledger);
    }

    #[inline(always)]
    pub(super) fn send_each(
        &mut self,
        ledger: &mut Ledger,
        mut lengths: &[u32],
        buffers: impl Fn(u32) -> BufferRun,
    ) {
        let first = ledger.next;
        while !lengths.is_empty() {
            let posting = self.posting(ledger, buffers(ledger.next.wrapping_sub(first)));
            let total = posting.of_lengths(lengths, ledger.next_lengths());
            ledger.record_noted(total);
            lengths = lengths.get(total.frames as usize..).unwrap_or_default();
        }
        self.publish(ledger);
    }

    #[inline(always)]
    fn posting(&self, ledger: &Ledger, buffers: BufferRun) -> Posting<'_> {
        Posting { ring: &self.ring, cursor: ledger.next, buffers, command: TX_LAST_SEGMENT }
    }

    #[inline(always)]
    fn publish(&mut self, ledger: &Ledger) {
        while ledger.next.wrapping_sub(self.covered) >= SEGMENTS_PER_REPORT {
            self.ask_for_report(
                ledger.frame_end_from(self.covered.wrapping_add(SEGMENTS_PER_REPORT)),
            );
        }
        if self.reports_every_batch && self.covered != ledger.next {
            self.ask_for_report(ledger.frame_end_from(ledger.next));
        }
        self.tail.write(self.ring.index(ledger.next));
    }

    /// Marks the segment before `end`, which is `len` long and not yet the card's.
    #[inline(always)]
    fn ask_for_report(&mut self, (end, len): (u32, u32)) {
        self.ring.store_command(end.wrapping_sub(1), TX_LAST_SEGMENT | TX_REPORT_STATUS | len);
        self.reports[self.next_report] = end;
        self.next_report = self.next_report.wrapping_add(1);
        self.covered = end;
    }

    #[inline]
    pub(super) fn reclaim(&mut self, ledger: &Ledger) -> u32 {
        let mut done = ledger.oldest;
        while self.oldest_report != self.next_report {
            let end = self.reports[self.oldest_report];
            if self.ring.load_upper(end.wrapping_sub(1)) & TX_DONE == 0 {
                break;
            }
            done = end;
            self.oldest_report = self.oldest_report.wrapping_add(1);
        }
        done.wrapping_sub(ledger.oldest)
    }

    /// The head runs a little ahead of the card's reads, so it is believed only of an idle queue,
    /// and never in place of a write-back, which could land later on a descriptor in new use.
    pub(super) fn reclaim_idle(&mut self, ledger: &Ledger) -> Result<u32, QueueFault> {
        let passed = self.passed_by_head(ledger)?;
        if self.oldest_report != self.next_report || passed != ledger.pending() {
            return Ok(0);
        }
        Ok(passed)
    }

    fn passed_by_head(&self, ledger: &Ledger) -> Result<u32, QueueFault> {
        let head = self.head.read();
        let passed = self.ring.index(head.wrapping_sub(ledger.oldest));
        if head >= self.ring.entries() || passed > ledger.pending() {
            return Err(QueueFault::BadHead(head));
        }
        Ok(passed)
    }

    /// Starts afresh, and says how many pending segments were sent all the same.
    pub(super) fn abandon(&mut self, ledger: &Ledger) -> u32 {
        let reported = self.reclaim(ledger);
        let mut passed =
            if ledger.pending() > 0 { self.passed_by_head(ledger).unwrap_or(0) } else { 0 };
        // A card that has reset itself says zero, wherever it was. A missing write-back gives it away.
        let head_is_zero = self.ring.index(ledger.oldest.wrapping_add(passed)) == 0;
        let awaited = self.reports[self.oldest_report].wrapping_sub(ledger.oldest);
        if head_is_zero && self.oldest_report != self.next_report && passed >= awaited {
            passed = 0;
        }
        (self.oldest_report, self.next_report, self.covered) = (0, 0, 0);
        reported.max(passed)
    }
}

/// The tuned path between two Intel rings: sends ordinary frames straight from `rx`'s descriptors,
/// one for each of `buffers` at most, which are the frames' buffers as `tx`'s card sees them. They
/// must all be posted to `rx`, and `tx` must have room for all. A batch ends where a ring wraps, which also brings the next ones into line with the vectors.
///
/// `None` if the queues are not both Intel's, or if the oldest frame needs [`RxQueue::peek`].
#[inline(always)]
pub fn relay(rx: &mut RxQueue, tx: &mut TxQueue, buffers: BufferRun) -> Option<BatchCount> {
    let (RxQueue::Intel(rx), Driver::Intel(queue)) = (rx, &mut tx.driver) else { return None };
    if rx.ring.load_upper(rx.oldest) as u32 & RX_DONE == 0 {
        return Some(BatchCount::default());
    }
    let ledger = &mut tx.ledger;
    let posting = queue.posting(ledger, buffers);
    let total = posting.of_received(&rx.ring, rx.oldest, &rx.ordinary, ledger.next_lengths());
    if total.frames == 0 {
        return None;
    }
    rx.consume(total.frames);
    ledger.record_noted(total);
    queue.publish(ledger);
    Some(total)
}
