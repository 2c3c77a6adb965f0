//! The frames that arrive. Each is a function of its number, so it can be made again to verify it.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use ringfence_bench_loops::Size;

use crate::workloads::connections::{self, Step};
use crate::workloads::flow::{Header, LONGEST_HEADER};
use crate::workloads::routes::Routes;

/// Half of the bridge's stations are on each port.
pub const STATIONS_PER_PORT: u64 = 5000;
const IMIX: [usize; 12] = [60, 590, 60, 60, 590, 60, 1514, 60, 590, 60, 60, 590];
/// Frames start at this many places in one stretch of noise.
const NOISE_OFFSETS: u64 = 251;
const LOCAL_EXPERIMENT: [u8; 2] = [0x88, 0xb5];
/// A frame's number follows its header, in so many bytes.
const NUMBER_LEN: usize = 2;
/// Where that is in the shortest frame.
pub const SHORT_HEADER: usize = 60 - NUMBER_LEN;

/// What the start of each frame holds.
#[derive(Clone)]
pub enum Headers {
    /// From each of this port's so many stations in turn, to a random one of the other port.
    Stations(u64),
    /// The same until each has spoken, and then from ever new addresses.
    Flood,
    /// One of these, at random.
    Drawn(Vec<Header>),
    /// From random sources, of which those in the table do not pass.
    Sources(Arc<Routes>),
    /// Of a random established connection.
    Connections,
}

pub struct Traffic {
    port: u64,
    size: Size,
    headers: Headers,
    noise: Vec<u8>,
    frame: Vec<u8>,
    /// The number of a handshake's first frame, and what arrives from there on.
    opening: Option<(u64, Step, Range<u32>)>,
}

pub fn longest(size: Size) -> usize {
    match size {
        Size::Bytes(bytes) => bytes.into(),
        Size::Imix => IMIX.into_iter().fold(0, usize::max),
    }
}

impl Traffic {
    pub fn new(port: usize, size: Size, headers: Headers) -> Self {
        let room = longest(size).max(LONGEST_HEADER + NUMBER_LEN);
        let mut noise = vec![0; room + NOISE_OFFSETS as usize];
        Rng::with_seed(port as u64).fill(&mut noise);
        Self { port: port as u64, size, headers, noise, frame: vec![0; room], opening: None }
    }

    pub fn open(&mut self, first: u64, step: Step, connections: Range<u32>) {
        self.opening = Some((first, step, connections));
    }

    pub fn resume(&mut self) {
        self.opening = None;
    }

    /// The frame, and whether it may pass. It grows if its headers do not fit the size.
    pub fn frame(&mut self, number: u64) -> Option<(&[u8], bool)> {
        let header = self.header(number)?;
        let len = match self.size {
            Size::Bytes(bytes) => bytes.into(),
            Size::Imix => IMIX[number as usize % IMIX.len()],
        };
        let number_at = header.bytes().len().max(SHORT_HEADER);
        let len = len.max(number_at + NUMBER_LEN);
        let frame = &mut self.frame[..len];
        frame.copy_from_slice(&self.noise[(number % NOISE_OFFSETS) as usize..][..len]);
        frame[..header.bytes().len()].copy_from_slice(header.bytes());
        frame[number_at..][..NUMBER_LEN].copy_from_slice(&(number as u16).to_le_bytes());
        Some((frame, header.passes))
    }

    fn header(&self, number: u64) -> Option<Header> {
        let port = self.port as usize;
        if let Some((first, step, connections)) = &self.opening {
            let connection = connections.clone().nth((number - first) as usize)?;
            return connections::opening(port, *step, connection);
        }
        let mut random = Rng::with_seed(2 * number + self.port);
        let (source, stations) = match &self.headers {
            Headers::Stations(stations) => (number % stations, *stations),
            Headers::Flood => (number, STATIONS_PER_PORT),
            Headers::Drawn(headers) => return Some(headers[random.usize(..headers.len())]),
            Headers::Sources(routes) => return Some(routes.header(port, number)),
            Headers::Connections => return Some(connections::established(port, &mut random)),
        };
        let mut header = Header::default();
        header.push(station(1 - self.port, random.u64(..stations)));
        header.push(station(self.port, source));
        header.push(LOCAL_EXPERIMENT);
        Some(header)
    }
}

/// Distinct and scattered, since the factor is odd.
fn station(port: u64, index: u64) -> [u8; 6] {
    let [a, b, c, d, ..] = index.wrapping_mul(0x9e37_79b9).to_le_bytes();
    [2, port as u8, d, c, b, a]
}
