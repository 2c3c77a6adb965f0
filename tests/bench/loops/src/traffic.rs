//! The frames that arrive. Each is a function of its number, so it can be made again to verify it.

use fastrand::Rng;
use ringfence_bench_loops::Size;

/// Half of the bridge's stations are on each port.
pub const STATIONS_PER_PORT: u64 = 5000;
const IMIX: [usize; 12] = [60, 590, 60, 60, 590, 60, 1514, 60, 590, 60, 60, 590];
/// Frames start at this many places in one stretch of noise.
const NOISE_OFFSETS: u64 = 251;
const LOCAL_EXPERIMENT: [u8; 2] = [0x88, 0xb5];
/// Leaves the shortest frame two bytes for its number.
pub const HEADER_LEN: usize = 58;

pub type Header = [u8; HEADER_LEN];

/// What the start of each frame holds.
#[derive(Clone)]
pub enum Headers {
    /// From each of this port's so many stations in turn, to a random one of the other port.
    Stations(u64),
    /// The same until each has spoken, and then from ever new addresses.
    Flood,
    /// One of these, at random.
    Drawn(Vec<Header>),
}

pub struct Traffic {
    port: u64,
    size: Size,
    headers: Headers,
    noise: Vec<u8>,
    frame: Vec<u8>,
}

pub fn longest(size: Size) -> usize {
    match size {
        Size::Bytes(bytes) => bytes.into(),
        Size::Imix => IMIX.into_iter().fold(0, usize::max),
    }
}

impl Traffic {
    pub fn new(port: usize, size: Size, headers: Headers) -> Self {
        let mut noise = vec![0; longest(size) + NOISE_OFFSETS as usize];
        Rng::with_seed(port as u64).fill(&mut noise);
        Self { port: port as u64, size, headers, noise, frame: vec![0; longest(size)] }
    }

    pub fn frame(&mut self, number: u64) -> &[u8] {
        let len = match self.size {
            Size::Bytes(bytes) => bytes.into(),
            Size::Imix => IMIX[number as usize % IMIX.len()],
        };
        let frame = &mut self.frame[..len];
        frame.copy_from_slice(&self.noise[(number % NOISE_OFFSETS) as usize..][..len]);
        frame[HEADER_LEN..][..2].copy_from_slice(&(number as u16).to_le_bytes());
        let mut random = Rng::with_seed(2 * number + self.port);
        let (source, stations) = match &self.headers {
            Headers::Stations(stations) => (number % stations, *stations),
            Headers::Flood => (number, STATIONS_PER_PORT),
            Headers::Drawn(headers) => {
                frame[..HEADER_LEN].copy_from_slice(&headers[random.usize(..headers.len())]);
                return frame;
            }
        };
        frame[..6].copy_from_slice(&station(1 - self.port, random.u64(..stations)));
        frame[6..12].copy_from_slice(&station(self.port, source));
        frame[12..14].copy_from_slice(&LOCAL_EXPERIMENT);
        frame
    }
}

/// Distinct and scattered, since the factor is odd.
fn station(port: u64, index: u64) -> [u8; 6] {
    let [a, b, c, d, ..] = index.wrapping_mul(0x9e37_79b9).to_le_bytes();
    [2, port as u8, d, c, b, a]
}
