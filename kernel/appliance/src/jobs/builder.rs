//! What jobs share while they are built.

use super::member::Member;
use crate::cores::Lanes;
use crate::drive::Drives;
use crate::port::{Candidate, PortSetup};
use alloc::vec::Vec;
use ringfence_base::{Clock, Iova, Simd};
use ringfence_config::Policy;
use ringfence_iommu::Domain;
use ringfence_types::PciAddress;

pub(crate) struct Builder<'a> {
    pub(crate) lanes: Lanes<'a>,
    pub(crate) clock: Clock,
    /// The most frames that a lane takes from a queue at once.
    pub(crate) batch_size: usize,
    /// How many queues each direction of a wire needs, to give every core work.
    pub(crate) queues_per_direction: usize,
    /// Every port that the box could drive.
    pub(crate) candidates: &'a [Candidate],
    /// The ports of all wires and bridges, working or not. Stages know each by its index here.
    pub(crate) forwarding: &'a [Member],
    /// Every port that the job being built names, working or not.
    pub(crate) members: &'a [Member],
    /// The filter's rules, which are too large to copy into its plan.
    pub(crate) policy: &'a Policy,
    pub(crate) simd: Simd,
    /// What the lanes will take from the heap once they run.
    pub(crate) bytes_to_run: usize,
    /// Whether the box must be ready to filter and capture at any time.
    pub(crate) has_operators: bool,
    /// What such a box takes back when its wires start to copy.
    pub(crate) loans: Vec<Loan>,
    pub(crate) drives: Drives<'a>,
}

/// One port's receive buffers, as the other port of a zero-copy wire may read them.
pub(crate) struct Loan {
    pub(crate) borrower: Domain,
    pub(crate) address: Iova,
    pub(crate) len: usize,
}

impl Builder<'_> {
    /// The number by which stages know the port at `address`, if its frames pass them.
    pub(super) fn number_at(&self, address: PciAddress) -> Option<usize> {
        self.forwarding.iter().position(|port| port.address == address)
    }

    /// The same for a port of a wire or a bridge.
    pub(super) fn number_of(&self, port: &PortSetup) -> usize {
        self.number_at(port.port.device.address()).expect("wires and bridges forward")
    }
}
