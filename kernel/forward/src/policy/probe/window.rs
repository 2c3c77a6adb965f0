//! Which of a sender's frames have arrived.

/// How far behind the newest frame a duplicate can be told from a late frame.
const WINDOW: u64 = 4096;
const WINDOW_WORDS: usize = (WINDOW / u64::BITS as u64) as usize;

pub enum Arrival {
    InOrder,
    Late,
    Duplicate,
}

/// One sender's sequence numbers.
#[derive(Clone)]
pub struct SequenceWindow {
    pub sender: u64,
    first: u64,
    /// One more than the highest number heard.
    next: u64,
    pub settled: u64,
    received: u64,
    pub heard_ns: u64,
    /// A bit for each of the `WINDOW` numbers below `next`, set if it has arrived.
    arrived: [u64; WINDOW_WORDS],
}

impl SequenceWindow {
    pub fn new(sender: u64, first: u64) -> Self {
        let arrived = [0; WINDOW_WORDS];
        Self { sender, first, next: first, settled: 0, received: 0, heard_ns: 0, arrived }
    }

    #[inline]
    pub fn arrive(&mut self, sequence: u64) -> Arrival {
        let arrival = if sequence >= self.next {
            for skipped in self.next.max(sequence.saturating_sub(WINDOW))..sequence {
                self.mark(skipped, false);
            }
            self.mark(sequence, true);
            self.next = sequence.saturating_add(1);
            Arrival::InOrder
        } else if self.next - sequence <= WINDOW && self.mark(sequence, true) {
            return Arrival::Duplicate;
        } else {
            self.first = self.first.min(sequence);
            Arrival::Late
        };
        self.received += 1;
        arrival
    }

    /// Whether `sequence` is too old for a duplicate to be told from a late frame.
    #[inline]
    pub fn has_forgotten(&self, sequence: u64) -> bool {
        self.next.saturating_sub(sequence) > WINDOW
    }

    /// Sets whether `sequence` has arrived, and returns what was noted before.
    #[inline]
    fn mark(&mut self, sequence: u64, arrived: bool) -> bool {
        let word = &mut self.arrived[(sequence / u64::from(u64::BITS)) as usize % WINDOW_WORDS];
        let bit = 1 << (sequence % u64::from(u64::BITS));
        let before = *word & bit != 0;
        *word = if arrived { *word | bit } else { *word & !bit };
        before
    }

    pub fn lost(&self) -> u64 {
        self.next.max(self.settled).saturating_sub(self.first).saturating_sub(self.received)
    }
}
