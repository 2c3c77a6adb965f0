//! Who owns the memory that firmware reserves (RMRRs), and what a port that owns some gets.

use crate::few::Few;
use crate::plan::Reservation;
use crate::ranges::{RangeSet, Span, list};
use crate::{Dmar, Error, Options, Topology};
use alloc::string::ToString;
use alloc::vec::Vec;
use ringfence_types::PciAddress;

/// What to do with a port for which firmware reserves memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RmrrPolicy {
    /// Do not use the port.
    #[default]
    Refuse,
    /// Let the port reach that memory too.
    Map,
    /// Deny it that memory, at the risk of firmware failures.
    Block,
}

/// The functions that firmware goes on using. Clearing their bus mastering can hang the machine.
pub fn rmrr_owners(dmar: &Dmar, topology: &dyn Topology, options: &Options) -> Vec<PciAddress> {
    let holdings = holdings(&Reservation::all(dmar, &options.ram), topology);
    holdings.iter().map(|(owner, _)| owner).filter(|owner| !options.blocks(*owner)).collect()
}

/// The RMRRs of one function, each with the reason, if any, why it must not be mapped.
#[derive(Default)]
pub(crate) struct Holding(Vec<(Span, Option<&'static str>)>);

pub(crate) fn holdings(
    reservations: &[Reservation],
    topology: &dyn Topology,
) -> Few<PciAddress, Holding> {
    let functions = topology.functions();
    let mut holdings = Few::new();
    for reservation in reservations {
        let scopes = reservation.owners.iter().filter_map(|path| path.resolve(topology));
        for owner in scopes.flat_map(|devices| devices.present(&functions)) {
            let holding = holdings.get_or_insert(owner, Holding::default());
            holding.0.push((reservation.span, reservation.flaw));
        }
    }
    holdings
}

impl Holding {
    /// Rules out the ranges that a unit of `width` bits cannot translate, and returns them.
    pub(crate) fn limit_to(&mut self, width: u8) -> Vec<(Span, &'static str)> {
        let too_high =
            self.0.iter_mut().filter(|(span, flaw)| flaw.is_none() && span.last >> width != 0);
        too_high.map(|(span, flaw)| (*span, *flaw.insert("lies beyond its unit's width"))).collect()
    }

    /// The ranges that may be mapped, merged where they overlap.
    pub(crate) fn mappable(&self) -> RangeSet {
        let mut ranges = RangeSet::default();
        for (span, _) in self.0.iter().filter(|(_, flaw)| flaw.is_none()) {
            ranges.insert(span.range());
        }
        ranges
    }

    pub(crate) fn spans(&self) -> impl Iterator<Item = Span> {
        self.0.iter().map(|(span, _)| *span)
    }

    /// The ranges that the domain of `port` must hold under `policy`.
    pub(crate) fn for_port(&self, port: PciAddress, policy: RmrrPolicy) -> Result<RangeSet, Error> {
        let flawed = self.0.iter().find_map(|(span, flaw)| Some((span, (*flaw)?)));
        match (policy, flawed) {
            (RmrrPolicy::Block, _) => Ok(RangeSet::default()),
            (RmrrPolicy::Refuse, _) => Err(Error::Reserved { port, ranges: list(self.spans()) }),
            (RmrrPolicy::Map, None) => Ok(self.mappable()),
            (RmrrPolicy::Map, Some((span, flaw))) => {
                Err(Error::Unmappable { port, range: span.to_string(), flaw })
            }
        }
    }
}
