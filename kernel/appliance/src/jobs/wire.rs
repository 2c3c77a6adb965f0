//! Two ports joined like a cable.

use super::builder::{Builder, Loan};
use super::job::{Job, Plan, Ports, Role, title};
use super::link_follow::Follower;
use crate::host::Host;
use crate::port::{Port, PortSetup, check_room_for_queue};
use crate::problem::Problem;
use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;
use ringfence_config::{Buffers, FullConfig, ProtectionMode};
use ringfence_forward::{Copying, Geometry, MappedOnce, MappedPerFrame, ZeroCopyLane};
use ringfence_manage::{Status, WireStatus};
use ringfence_types::PageSize;

/// The heap that one per-frame mapping takes: the domain's record of it, and its share of the page
/// tables.
const BYTES_PER_MAPPING: usize = 192;

pub(super) fn plan(full: &FullConfig, host: &Host) -> Vec<Plan> {
    let (config, mut mode) = (&full.base, full.base.protection.mode());
    if full.inspects_frames() || host.stage.is_some() {
        mode.buffers = Buffers::Copied;
    }
    let is_recorded = full.record.is_some();
    let plan = |ports, name: Option<String>, link_follow| {
        let label = name.clone();
        Plan::new(Role::Wire, ports, move |ports, builder| {
            let [a, b] = ports else { unreachable!("a wire has two ports") };
            build([a, b], builder, (mode, is_recorded))?;
            Ok(WireJob::new([a.port.clone(), b.port.clone()], name, link_follow))
        })
        .named(label)
    };
    if config.wires.is_empty() && config.bridges.is_empty() && config.generator.is_none() {
        return Vec::from([plan(Ports::ObviousPair, None, config.link_follow)]);
    }
    let wires = config.wires.iter();
    wires
        .map(|wire| plan(Ports::Named(wire.ports.into()), wire.name.clone(), wire.link_follow))
        .collect()
}

fn build(
    [a, b]: [&mut PortSetup; 2],
    builder: &mut Builder<'_>,
    how: (ProtectionMode, bool),
) -> Result<(), Problem> {
    for _ in 0..builder.queues_per_direction.clamp(1, a.max_queues().min(b.max_queues())) {
        add_direction(a, b, builder, how)?;
        add_direction(b, a, builder, how)?;
    }
    Ok(())
}

/// Joins one receive queue of `from` to one transmit queue of `to`.
fn add_direction(
    from: &mut PortSetup,
    to: &mut PortSetup,
    builder: &mut Builder<'_>,
    (mode, is_recorded): (ProtectionMode, bool),
) -> Result<(), Problem> {
    let core = builder.lanes.place(from.memory.node);
    if !matches!(mode.buffers, Buffers::MappedOnce | Buffers::MappedPerFrame) {
        let ports = [builder.number_of(from), builder.number_of(to)];
        let (receiver, transmitter) = (from.buffered_receiver()?, to.buffered_transmitter()?);
        let lane = builder.lanes.copy_lane(core);
        let transmitter = lane.add_transmitter(transmitter);
        lane.join(ports, receiver, transmitter);
        return Ok(());
    }

    let ((receiver, entries), (transmitter, slots)) = (from.receiver()?, to.transmitter()?);
    let (rx_domain, tx_domain) = (&from.memory.domain, &to.memory.domain);
    if mode.buffers == Buffers::MappedPerFrame {
        let geometry = Geometry::paged(from.buffer_layout(), entries);
        let pool = from.memory.pool(geometry.bytes(), PageSize::Size4K)?;
        check_room_for_queue()?;
        builder.bytes_to_run += entries as usize * BYTES_PER_MAPPING;
        let buffers = MappedPerFrame::new(geometry, pool, rx_domain.mapper(), tx_domain.mapper());
        builder.lanes.add(
            core,
            ZeroCopyLane::new(receiver, transmitter, buffers, builder.batch_size).into(),
        );
    } else {
        let may_be_read = builder.has_operators || is_recorded;
        let layout = if may_be_read { Geometry::staggered } else { Geometry::packed };
        let geometry = layout(from.buffer_layout(), entries);
        let pool =
            from.memory.pool(geometry.bytes(), rx_domain.page_size().max(tx_domain.page_size()))?;
        let granted = pool.grant(rx_domain)?;
        let lent = if mode.shared_domain { granted } else { pool.lend(tx_domain)? };
        check_room_for_queue()?;
        let buffers = MappedOnce { geometry, granted, lent };
        let lane = ZeroCopyLane::new(receiver, transmitter, buffers, builder.batch_size);
        if may_be_read {
            // All that copying needs is taken now, so that the change cannot fail for memory.
            let sending = builder
                .has_operators
                .then(|| to.memory.granted(Geometry::transmit(slots).bytes()))
                .transpose()?;
            let loan = Loan { borrower: tx_domain.clone(), address: lent, len: pool.size() };
            builder.loans.extend((!mode.shared_domain).then_some(loan));
            let ports = [builder.number_of(from), builder.number_of(to)];
            let copying = Copying { ports, received: pool, sending, simd: builder.simd };
            builder.lanes.add_convertible(core, lane, copying);
        } else {
            builder.lanes.add(core, lane.into());
        }
    }
    Ok(())
}

struct WireJob {
    ports: [Rc<Port>; 2],
    name: Option<String>,
    follower: Option<Follower>,
}

impl WireJob {
    fn new(ports: [Rc<Port>; 2], name: Option<String>, link_follow: bool) -> Self {
        ports.iter().for_each(|port| port.follows.set(link_follow));
        Self { ports, name, follower: link_follow.then(Follower::new) }
    }
}

impl Job for WireJob {
    fn announce(&self) {
        log::info!("{}", title(Role::Wire, self.name.as_deref(), &self.ports, " <-> "));
    }

    fn tend(&mut self, now: Duration, stalled: bool) {
        let Some(follower) = &mut self.follower else { return };
        let dark = follower.update(self.ports.each_ref().map(|port| port.is_up()), now);
        // Lit links would keep the neighbours sending into a box that forwards nothing.
        self.ports.iter().zip(dark).for_each(|(port, dark)| port.dark.set(dark || stalled));
    }

    fn report(&mut self, status: &mut Status, stalled: bool) {
        status.wires.push(WireStatus {
            name: self.name.clone(),
            ports: self.ports.each_ref().map(|port| port.device.address()),
            up: !stalled && self.ports.iter().all(|port| port.is_up()),
        });
    }
}
