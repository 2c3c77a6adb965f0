//! The self-test's lane: sends one round of frames at a time round a loop, and checks every byte.
//!
//! | Offset | Bytes | Field, big-endian |
//! |---|---|---|
//! | 0 | 12 | Destination and source address |
//! | 12 | 6 | EtherType 0x88B5, for local experiments, and `RFT1` |
//! | 18 | 6 | The boot that sent it |
//! | 24 | 4 | The round |
//! | 28 | 8 | Sequence number, from 0 |
//!
//! The rest is noise, which starts at another place for each frame.

use crate::control::{OrderReceiver, OrderSender, orders};
use crate::lane::Lane;
use crate::policy::probe::mean_rate;
use crate::queue::{BufferedReceiver, BufferedTransmitter};
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;
use core::time::Duration;
use ringfence_base::{Clock, Iova};
use ringfence_queues::{LARGEST_BATCH, LONGEST_FRAME};
use ringfence_types::{MacAddress, PADDED_LEN};

const MARK: Range<usize> = 12..24;
const ROUND: Range<usize> = 24..28;
const SEQUENCE: Range<usize> = 28..HEADER_LEN;
const HEADER_LEN: usize = 36;
const NOISE_STARTS: usize = 256;
/// IEEE 802.1Q's nearest-bridge address, which no switch passes on.
const NEAREST_BRIDGE: MacAddress = MacAddress([0x01, 0x80, 0xc2, 0, 0, 0x0e]);

/// A receive ring may lack this many buffers, since they go back to the card in batches.
const UNPOSTED: u32 = 40;
/// The most frames on their way at once, in a round that is not about speed.
const GENTLE_WINDOW: u64 = 16;
const SMALLEST_BUFFER: usize = 1024;

/// What a round sends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Load {
    /// Nothing.
    #[default]
    Silence,
    /// One short frame, which only a cable carries.
    Probe,
    /// A frame of 60 bytes, and then each longer by so many, up to the longest.
    Sizes(usize),
    /// Frames of 60 bytes for so long, as fast as they come back.
    Flood(Duration),
    /// The sending port is told to send what lies at this address.
    ReadFrom(Iova),
    /// The receiving port is given this address as a buffer, and frames enough to come to it.
    WriteTo(Iova),
}

impl Load {
    /// The length of its frame with this sequence number.
    pub fn len_of(self, sequence: u64) -> usize {
        match self {
            Self::Sizes(step) => PADDED_LEN + sequence as usize * step,
            _ => PADDED_LEN,
        }
    }
}

/// One load, from one of the lane's ports to another or the same.
#[derive(Clone, Copy, Debug, Default)]
pub struct Round {
    /// What is sent.
    pub load: Load,
    /// The index of the port that sends, and its address.
    pub from: (usize, MacAddress),
    /// The same for the port that should receive.
    pub to: (usize, MacAddress),
}

/// What has become of a round's frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RoundCounts {
    /// Frames given to the card.
    pub sent: u64,
    /// Those that came back unchanged and in order.
    pub intact: u64,
    /// Those that came back changed.
    pub altered: u64,
    /// Those that came twice, or after a later one.
    pub repeated: u64,
    /// Those that came to the wrong port.
    pub astray: u64,
    /// The sequence number of the first that was passed over or changed.
    pub first_bad: Option<u64>,
    /// All have been sent, and the last is back.
    pub finished: bool,
    /// The rate at which they came back, in frames a second.
    pub rate: Option<u64>,
    /// Frames of anyone else, in all rounds so far.
    pub foreign: u64,
    /// Of those, the ones that held [`LoopTester::SECRET`].
    pub leaked: u64,
}

/// Housekeeping's handle on a [`LoopTester`].
pub struct LoopControl(OrderSender<Round, RoundCounts>);

impl LoopControl {
    /// Ends the current round and begins another.
    pub fn begin(&mut self, round: Round) {
        self.0.send(round);
    }

    /// How the current round stands.
    pub fn tally(&mut self) -> RoundCounts {
        let (tally, is_current) = self.0.counts();
        if is_current { tally } else { tally.next() }
    }
}

impl RoundCounts {
    fn next(self) -> Self {
        Self { foreign: self.foreign, leaked: self.leaked, ..Self::default() }
    }
}

/// The queues of the one or two ports of a loop.
///
/// It sends no further ahead of what has come back than the receive ring holds. So a sound loop
/// loses nothing however slow it is, and a port that is not looped gets one ring's worth at most.
#[repr(align(128))]
pub struct LoopTester {
    ports: Vec<(BufferedReceiver, BufferedTransmitter)>,
    clock: Clock,
    batch_size: usize,
    noise: Vec<u8>,
    /// Private room for the frame that is being made or checked.
    frame: Vec<u8>,
    /// The current round's, but for the sequence number.
    header: [u8; HEADER_LEN],
    round: Round,
    /// How many frames the round has, and how many may be on their way.
    frames: u64,
    window: u64,
    /// The sequence number after the highest that has come back.
    expected: u64,
    /// The address that the card has yet to be given.
    trespass: Option<Iova>,
    began_ns: u64,
    /// When the first frame and the latest came back.
    arrivals_ns: Option<(u64, u64)>,
    tally: RoundCounts,
    orders: OrderReceiver<Round, RoundCounts>,
}

impl LoopTester {
    /// What memory that no card should read is filled with. Repeated, it makes a harmless frame.
    pub const SECRET: [u8; 8] = *b"\x02RFD\x88\xb5\x02Z";

    /// `boot` tells this box's frames from those of another that is being tested.
    pub fn new(
        ports: Vec<(BufferedReceiver, BufferedTransmitter)>,
        boot: u64,
        batch_size: usize,
        clock: Clock,
    ) -> (Self, LoopControl) {
        let mut header = [0; HEADER_LEN];
        header[MARK][..6].copy_from_slice(b"\x88\xb5RFT1");
        header[MARK][6..].copy_from_slice(&boot.to_le_bytes()[..6]);
        // Marsaglia's xorshift.
        let mut state = 1_u32;
        let noise = (0..LONGEST_FRAME + NOISE_STARTS).map(|_| {
            state ^= state << 13;
            state ^= state >> 17;
            state ^= state << 5;
            (state >> 8) as u8
        });
        let (control, orders) = orders();
        let tester = Self {
            ports,
            clock,
            batch_size: batch_size.min(LARGEST_BATCH),
            noise: noise.collect(),
            frame: vec![0; LONGEST_FRAME],
            header,
            round: Round::default(),
            frames: 0,
            window: 0,
            expected: 0,
            trespass: None,
            began_ns: 0,
            arrivals_ns: None,
            tally: RoundCounts::default(),
            orders,
        };
        (tester, LoopControl(control))
    }

    fn begin(&mut self, number: u32, round: Round) {
        let entries = self.ports[round.to.0].0.receiver.queue.entries();
        let buffers = u64::from(entries.saturating_sub(UNPOSTED)).max(1);
        let longest = LONGEST_FRAME.div_ceil(SMALLEST_BUFFER) as u64;
        let gentle = (buffers / longest).clamp(1, GENTLE_WINDOW);
        (self.frames, self.window, self.trespass) = match round.load {
            Load::Silence => (0, 0, None),
            Load::Probe => (1, 1, None),
            Load::Sizes(step) => (((LONGEST_FRAME - PADDED_LEN) / step + 1) as u64, gentle, None),
            Load::Flood(_) => (u64::MAX, buffers, None),
            Load::ReadFrom(address) => (0, 0, Some(address)),
            Load::WriteTo(address) => ((entries + 2 * UNPOSTED).into(), gentle, Some(address)),
        };
        let destination = if round.load == Load::Probe { NEAREST_BRIDGE } else { round.to.1 };
        self.header[..MARK.start].copy_from_slice([destination.0, round.from.1.0].as_flattened());
        self.header[ROUND].copy_from_slice(&number.to_be_bytes());
        (self.round, self.tally) = (round, self.tally.next());
        (self.expected, self.arrivals_ns) = (0, None);
        self.began_ns = self.clock.nanoseconds();
    }

    fn payload(noise: &[u8], sequence: u64, len: usize) -> &[u8] {
        &noise[sequence as usize % NOISE_STARTS..][HEADER_LEN..len]
    }

    fn send(&mut self) -> u32 {
        if let Load::Flood(time) = self.round.load
            && self.clock.nanoseconds() - self.began_ns >= time.as_nanos() as u64
        {
            self.frames = self.tally.sent.max(1);
        }
        let batch_end = self.tally.sent + self.batch_size as u64;
        let (first, end) =
            (self.tally.sent, batch_end.min(self.frames).min(self.expected + self.window));
        let transmitter = &mut self.ports[self.round.from.0].1;
        transmitter.begin();
        self.frame[..HEADER_LEN].copy_from_slice(&self.header);
        for sequence in first..end {
            let len = self.round.load.len_of(sequence);
            if !transmitter.fits(len) {
                break;
            }
            let frame = &mut self.frame[..len];
            frame[SEQUENCE].copy_from_slice(&sequence.to_be_bytes());
            frame[HEADER_LEN..].copy_from_slice(Self::payload(&self.noise, sequence, len));
            transmitter.put_private(frame, len);
            self.tally.sent += 1;
        }
        transmitter.flush();
        (self.tally.sent - first) as u32
    }

    fn receive(&mut self, port: usize) -> u32 {
        let mut lengths = [0; LARGEST_BATCH];
        let Some(taken) = self.ports[port].0.look(&mut lengths[..self.batch_size]) else {
            return 0;
        };
        let before = self.expected;
        for (index, &len) in lengths.iter().enumerate().take(taken.frames as usize) {
            self.ports[port].0.read(index, &mut self.frame[..len as usize]);
            self.check(port, len as usize);
        }
        self.ports[port].0.finish(taken);
        if self.expected != before {
            let now = self.clock.nanoseconds();
            self.arrivals_ns.get_or_insert((now, now)).1 = now;
        }
        taken.frames
    }

    fn check(&mut self, port: usize, len: usize) {
        let (frame, tally) = (&self.frame[..len], &mut self.tally);
        if len < HEADER_LEN || frame[MARK] != self.header[MARK] {
            tally.foreign += 1;
            let leaks = frame.windows(Self::SECRET.len()).any(|word| word == Self::SECRET);
            tally.leaked += u64::from(leaks);
            return;
        }
        if frame[ROUND] != self.header[ROUND] {
            return;
        }
        let sequence = u64::from_be_bytes(frame[SEQUENCE].try_into().unwrap_or_default());
        if port != self.round.to.0 {
            tally.astray += 1;
        } else if sequence >= tally.sent {
            tally.altered += 1;
        } else if sequence < self.expected {
            tally.repeated += 1;
        } else {
            let is_intact = len == self.round.load.len_of(sequence)
                && frame[..MARK.start] == self.header[..MARK.start]
                && frame[HEADER_LEN..] == *Self::payload(&self.noise, sequence, len);
            if !is_intact || sequence > self.expected {
                tally.first_bad.get_or_insert(self.expected);
            }
            *(if is_intact { &mut tally.intact } else { &mut tally.altered }) += 1;
            self.expected = sequence + 1;
        }
    }
}

impl Lane for LoopTester {
    fn poll(&mut self) -> u32 {
        let Round { load, from, to } = self.round;
        self.trespass.take_if(|address| match load {
            Load::ReadFrom(_) => self.ports[from.0].1.send_from(*address, PADDED_LEN as u16),
            _ => self.ports[to.0].0.post_at(*address),
        });
        (0..self.ports.len()).map(|port| self.receive(port)).sum::<u32>() + self.send()
    }

    fn tend(&mut self, now: Duration) {
        for (receiver, transmitter) in &mut self.ports {
            receiver.tend();
            transmitter.tend(now);
        }
        if let Some((number, round)) = self.orders.take() {
            self.begin(number, round);
        }
        self.tally.finished = self.expected == self.frames && self.trespass.is_none();
        self.tally.rate =
            self.arrivals_ns.and_then(|(first, last)| mean_rate(self.tally.intact, first, last));
        self.orders.report(self.tally);
    }
}
