//! The lanes of each core, while the box is being put together.

use super::placement::Placement;
use crate::host::Host;
use alloc::boxed::Box;
use alloc::vec::Vec;
use ringfence_base::Clock;
use ringfence_forward::{
    Conversion, ConvertibleLane, CopyLane, Copying, Lane, MappedOnce, Worker, ZeroCopyLane,
};
use ringfence_types::few::{SmallMap, small_map};

pub(crate) struct Lanes<'a> {
    placement: Placement<'a>,
    batch_size: usize,
    /// All that a core copies is in one lane, so that it has one pipeline.
    copying: SmallMap<usize, CopyLane>,
    /// Zero-copy wires that may come to join their core's copying lane.
    convertible: Vec<(usize, (ZeroCopyLane<MappedOnce>, Copying))>,
    others: SmallMap<usize, Vec<Box<dyn Lane>>>,
}

impl<'a> Lanes<'a> {
    /// Uses up to `limit` of the `host`'s CPUs. To `spare_boot_core` is to take even a slower one first.
    pub(crate) fn new(
        host: &'a Host,
        limit: usize,
        spare_boot_core: bool,
        batch_size: usize,
    ) -> Self {
        let before_boot_core = if spare_boot_core { usize::MAX } else { host.before_boot_core };
        let placement = Placement::new(&host.cores, before_boot_core, limit);
        let (copying, others) = (SmallMap::new(), SmallMap::new());
        Self { placement, batch_size, copying, convertible: Vec::new(), others }
    }

    /// The core for one more piece of work, whose card is on `node`.
    pub(crate) fn place(&mut self, node: Option<u32>) -> usize {
        self.placement.place(node)
    }

    /// A core that has work already, for a chore too small to count as more.
    pub(crate) fn busy_core(&self) -> usize {
        self.copying.keys().chain(self.others.keys()).next().copied().unwrap_or_default()
    }

    pub(crate) fn add(&mut self, core: usize, lane: Box<dyn Lane>) {
        self.others.entry(core).or_default().push(lane);
    }

    pub(crate) fn add_convertible(
        &mut self,
        core: usize,
        lane: ZeroCopyLane<MappedOnce>,
        copying: Copying,
    ) {
        self.copy_lane(core);
        self.convertible.push((core, (lane, copying)));
    }

    pub(crate) fn copy_lane(&mut self, core: usize) -> &mut CopyLane {
        self.copying.entry(core).or_insert_with(|| CopyLane::new(self.batch_size))
    }

    /// The cores that have a copying lane so far.
    pub(crate) fn copying_cores(&self) -> Vec<usize> {
        self.copying.keys().copied().collect()
    }

    pub(crate) fn into_workers(
        mut self,
        clock: &Clock,
        conversion: &Conversion,
    ) -> SmallMap<usize, Worker> {
        for (core, lane) in core::mem::take(&mut self.copying) {
            let wires = self.convertible.extract_if(.., |(its, _)| *its == core);
            match wires.map(|(_, wire)| wire).collect::<Vec<_>>() {
                wires if wires.is_empty() => self.add(core, Box::new(lane)),
                wires => {
                    self.add(core, Box::new(ConvertibleLane::new(lane, wires, conversion.clone())))
                }
            }
        }
        let worker = |(core, lanes)| (core, Worker::new(lanes, clock.clone()));
        small_map(self.others.into_iter().map(worker))
    }
}
