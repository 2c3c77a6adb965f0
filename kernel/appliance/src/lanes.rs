//! Turns a layout into lanes, and deals them out to the cores.

use crate::Host;
use crate::layout::{Bridge, Layout};
use crate::placement::Placement;
use crate::refusal::Refusal;
use crate::site::Site;
use crate::survey::known_mac;
use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ringfence_config::{self as config, Buffers, Config};
use ringfence_forward::policy::bridge::MacTable;
use ringfence_forward::policy::filter::Filter;
use ringfence_forward::policy::probe::Pacer;
use ringfence_forward::{
    Bulletin, CopyLane, Endpoint, Generator, Geometry, Inspector, Lane, MappedOnce, MappedPerFrame,
    Measurement, Member, MirrorTo, Stream, Wire,
};
use ringfence_types::{MacAddress, PageSize};

const BROADCAST: MacAddress = MacAddress([0xff; 6]);

/// What lanes publish besides their queues' counters.
#[derive(Default)]
pub(crate) struct Bulletins {
    /// One for each core that filters.
    pub(crate) rule_hits: Vec<(Bulletin<Vec<u64>>, Vec<u64>)>,
    /// One for each bridge.
    pub(crate) stations: Vec<(Bulletin<usize>, usize)>,
    pub(crate) generator: Option<(Bulletin<Measurement>, Measurement)>,
}

/// All the packet paths of a box.
#[derive(Default)]
pub(crate) struct Lanes {
    pub(crate) by_core: BTreeMap<usize, Vec<Box<dyn Lane>>>,
    pub(crate) management: Option<Endpoint>,
    pub(crate) bulletins: Bulletins,
}

pub(crate) struct Builder<'a> {
    config: &'a Config,
    host: &'a Host,
    /// The ports in use, by their index in the layout.
    sites: &'a mut BTreeMap<usize, Site>,
    cores: usize,
    placement: Placement<'a>,
    copying: BTreeMap<usize, CopyLane>,
    lanes: Lanes,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(
        config: &'a Config,
        host: &'a Host,
        layout: &Layout,
        sites: &'a mut BTreeMap<usize, Site>,
    ) -> Self {
        // Each core that copies needs a transmit queue of its own on the mirror port.
        let mirror_queues = layout.mirror.map_or(usize::MAX, |port| sites[&port].nic.max_queues());
        let cores = config.cores.min(host.cores.len()).min(mirror_queues).max(1);
        let placement = Placement::new(&host.cores, cores);
        Self {
            config,
            host,
            sites,
            cores,
            placement,
            copying: BTreeMap::new(),
            lanes: Lanes::default(),
        }
    }

    /// `filter` is needed if the configuration inspects frames.
    pub(crate) fn build(
        mut self,
        layout: &Layout,
        filter: Option<Filter>,
    ) -> Result<Lanes, Refusal> {
        let single_core_jobs = layout.bridges.len() + usize::from(!layout.generator.is_empty());
        let queues =
            self.cores.saturating_sub(single_core_jobs).div_ceil(2 * layout.wires.len().max(1));
        for wire in &layout.wires {
            let [a, b] = wire.ports;
            let queues =
                queues.clamp(1, self.site(a).nic.max_queues().min(self.site(b).nic.max_queues()));
            for _ in 0..queues {
                self.add_direction(a, b)?;
                self.add_direction(b, a)?;
            }
        }
        for bridge in &layout.bridges {
            self.add_bridge(bridge)?;
        }
        if let Some(filter) = filter {
            self.add_inspectors(Arc::new(filter), layout.mirror)?;
        }
        if let (Some(settings), Some(&from), Some(&to)) =
            (&self.config.generator, layout.generator.first(), layout.generator.last())
        {
            self.add_generator(settings, from, to)?;
        }
        if let Some(port) = layout.management {
            let site = self.site(port);
            self.lanes.management = Some(Endpoint::new(site.source()?, site.sink()?));
        }
        self.add_missing_queues()?;
        for (core, lane) in core::mem::take(&mut self.copying) {
            self.add_lane(core, Box::new(lane));
        }
        Ok(self.lanes)
    }

    fn site(&mut self, port: usize) -> &mut Site {
        self.sites.get_mut(&port).expect("every port in the layout has a site")
    }

    fn place_near(&mut self, port: usize) -> usize {
        let node = self.site(port).node;
        self.placement.place(node)
    }

    fn add_lane(&mut self, core: usize, lane: Box<dyn Lane>) {
        self.lanes.by_core.entry(core).or_default().push(lane);
    }

    fn copy_lane(&mut self, core: usize) -> &mut CopyLane {
        self.copying.entry(core).or_insert_with(|| CopyLane::new(self.config.batch))
    }

    /// One receive queue of `from` joined to one transmit queue of `to`.
    fn add_direction(&mut self, from: usize, to: usize) -> Result<(), Refusal> {
        let core = self.place_near(from);
        if self.config.protection.mode().buffers != Buffers::Copied
            && !self.config.inspects_frames()
        {
            return self.add_zero_copy(core, from, to);
        }
        let (source, sink) = (self.site(from).source()?, self.site(to).sink()?);
        let lane = self.copy_lane(core);
        let sink = lane.add_sink(sink);
        lane.add_wire(source, from, sink);
        Ok(())
    }

    fn add_zero_copy(&mut self, core: usize, from: usize, to: usize) -> Result<(), Refusal> {
        let ((inlet, entries), (outlet, _)) = (self.site(from).inlet()?, self.site(to).outlet()?);
        let (from, to) = (&self.sites[&from], &self.sites[&to]);
        let (receiver, sender) = (from.domain.mapper(), to.domain.mapper());
        let Config { protection, batch, .. } = *self.config;
        if protection.mode().buffers == Buffers::MappedPerFrame {
            let geometry = Geometry::paged(from.buffers, entries);
            let pool = from.pool(geometry.bytes(), PageSize::Size4K)?;
            let buffers = MappedPerFrame::new(geometry, pool, receiver, sender);
            self.add_lane(core, Wire::new(inlet, outlet, buffers, batch).into());
        } else {
            let geometry = Geometry::packed(from.buffers, entries);
            let pool =
                from.pool(geometry.bytes(), from.domain.page_size().max(to.domain.page_size()))?;
            let granted = pool.grant(&*receiver)?;
            let lent = if protection.mode().shared_domain { granted } else { pool.lend(&*sender)? };
            self.add_lane(
                core,
                Wire::new(inlet, outlet, MappedOnce { geometry, granted, lent }, batch).into(),
            );
        }
        Ok(())
    }

    fn add_bridge(&mut self, bridge: &Bridge) -> Result<(), Refusal> {
        let core = self.place_near(bridge.ports[0]);
        let mut members = Vec::new();
        for &port in &bridge.ports {
            let site = self.site(port);
            members.push(Member { port, source: site.source()?, sink: site.sink()? });
        }
        let table = MacTable::new(bridge.ageing, self.host.seed);
        let stations = self.copy_lane(core).add_bridge(table, members);
        self.lanes.bulletins.stations.push((stations, 0));
        Ok(())
    }

    fn add_inspectors(
        &mut self,
        filter: Arc<Filter>,
        mirror_port: Option<usize>,
    ) -> Result<(), Refusal> {
        for core in self.copying.keys().copied().collect::<Vec<_>>() {
            let mut mirror = None;
            if let Some((port, settings)) = mirror_port.zip(self.config.mirror) {
                let sink = self.site(port).sink()?;
                mirror = Some(MirrorTo {
                    sink: self.copy_lane(core).add_sink(sink),
                    frames: settings.frames,
                });
            }
            let (inspector, hits) = Inspector::new(filter.clone(), self.config.rules.len(), mirror);
            self.copy_lane(core).inspect(inspector);
            self.lanes.bulletins.rule_hits.push((hits, Vec::new()));
        }
        Ok(())
    }

    fn add_generator(
        &mut self,
        settings: &config::Generator,
        from: usize,
        to: usize,
    ) -> Result<(), Refusal> {
        let core = self.place_near(from);
        let source = self.site(from).nic.mac();
        // With one port the listener is another box, whose address is not known.
        let destination = known_mac(&self.site(to).nic).filter(|_| from != to).unwrap_or(BROADCAST);
        let stream = Stream {
            // Frames carry this, and the seed itself keys the bridges' hashes.
            sender: self.host.seed >> 48 ^ self.host.platform.clock().nanoseconds() << 16,
            source,
            destination,
            size: settings.size,
            pacer: Pacer::new(settings.rate, settings.frames),
            batch_size: self.config.batch,
        };
        let (source, sink) = (self.site(to).source()?, self.site(from).sink()?);
        let (generator, measurement) =
            Generator::new(source, sink, stream, self.host.platform.clock());
        self.add_lane(core, Box::new(generator));
        self.lanes.bulletins.generator = Some((measurement, Measurement::default()));
        Ok(())
    }

    /// A card needs a queue each way, and what arrives on a port that only sends is still counted.
    fn add_missing_queues(&mut self) -> Result<(), Refusal> {
        let core = self
            .copying
            .keys()
            .chain(self.lanes.by_core.keys())
            .next()
            .copied()
            .unwrap_or_default();
        for port in self.sites.keys().copied().collect::<Vec<_>>() {
            if self.site(port).port.borrow().inlets.is_empty() {
                let source = self.site(port).source()?;
                self.copy_lane(core).add_ignored(source);
            }
            if self.site(port).port.borrow().outlets.is_empty() {
                let sink = self.site(port).sink()?;
                self.copy_lane(core).add_sink(sink);
            }
        }
        Ok(())
    }
}
