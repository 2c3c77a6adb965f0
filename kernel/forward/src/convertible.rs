//! Zero-copy wires that can turn into copying ones while they run, without losing a frame.
//!
//! Both kinds of lane fill the same ring from the same buffers, so the receiving card sees no
//! change. The wire only has to let the sending card finish with the buffers that it was lent. That
//! card is busy meanwhile, and each buffer that it gives back is posted again at once.
//!
//! A recorded wire is one of these too, since it shares the recorder of its core's pipeline.

use crate::copy::CopyLane;
use crate::lane::{Lane, Update};
use crate::queue::{BufferedReceiver, BufferedTransmitter, ReceiveBuffers};
use crate::stages::RecordTap;
use crate::wire::{MappedOnce, Remains, ZeroCopyLane};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use core::time::Duration;
use crossbeam_utils::CachePadded;
use ringfence_base::{DeviceReads, DeviceWrites, Iova, Pool, Simd};

/// The request to start copying, for all wires of a box. It cannot be taken back.
#[derive(Clone, Default)]
#[doc(hidden)]
pub struct Conversion(Arc<CachePadded<Progress>>);

#[derive(Default)]
struct Progress {
    is_requested: AtomicBool,
    wires_left: AtomicUsize,
}

impl Conversion {
    /// Asks for it, and says whether every wire copies by now.
    pub fn request(&self) -> bool {
        self.0.is_requested.store(true, Ordering::Relaxed);
        self.0.wires_left.load(Ordering::Acquire) == 0
    }
}

/// What one direction of a wire needs in order to copy.
#[doc(hidden)]
pub struct Copying {
    /// The numbers by which stages know its two ports.
    pub ports: [usize; 2],
    /// The wire's own buffers, laid out by [`Geometry::staggered`](crate::Geometry::staggered).
    pub received: Pool<DeviceWrites>,
    /// The sending card's own buffers, and where it sees them. A box that never converts has none.
    pub sending: Option<(Pool<DeviceReads>, Iova)>,
    /// The vector instructions to copy with.
    pub simd: Simd,
}

struct Wire {
    lane: ZeroCopyLane<MappedOnce>,
    copying: Copying,
    buffers: ReceiveBuffers,
    route: usize,
    /// The card will report on all that it was lent, and is lent no more.
    is_draining: bool,
}

/// One core's copying lane, and the wires that will join it.
#[repr(align(128))]
#[doc(hidden)]
pub struct ConvertibleLane {
    wires: Vec<Wire>,
    copy: CopyLane,
    copy_has_inputs: bool,
    is_converting: bool,
    conversion: Conversion,
    /// What is left of converted wires, since a worker does not free.
    remains: Vec<Remains>,
}

impl ConvertibleLane {
    /// Forwards `wires` without a copy until `conversion` is requested, and then through `copy`.
    pub fn new(
        mut copy: CopyLane,
        wires: Vec<(ZeroCopyLane<MappedOnce>, Copying)>,
        conversion: Conversion,
    ) -> Self {
        conversion.0.wires_left.fetch_add(wires.len(), Ordering::Relaxed);
        let wire = |(lane, copying): (ZeroCopyLane<MappedOnce>, Copying)| Wire {
            buffers: ReceiveBuffers::new(copying.received.clone(), lane.geometry(), copying.simd),
            lane,
            route: copy.reserve(copying.ports[1]),
            copying,
            is_draining: false,
        };
        let wires: Vec<_> = wires.into_iter().map(wire).collect();
        let (copy_has_inputs, remains) = (copy.has_inputs(), Vec::with_capacity(wires.len()));
        Self { wires, copy, copy_has_inputs, is_converting: false, conversion, remains }
    }

    #[cold]
    fn poll_converting(&mut self) -> u32 {
        let frames = self.wires.iter_mut().map(|wire| wire.wind_down(self.copy.recorder())).sum();
        while let Some(index) = self.wires.iter().position(|wire| wire.lane.has_lent_nothing()) {
            let Wire { lane, copying, route, .. } = self.wires.swap_remove(index);
            let Copying { ports, received, sending, simd } = copying;
            let (pool, address) = sending.expect("only a box with operators asks, and it has them");
            let (receiver, transmitter, buffers, remains) = lane.into_parts();
            let MappedOnce { geometry, granted, .. } = buffers;
            let receiver = BufferedReceiver::new(receiver, geometry, received, granted, simd);
            let transmitter = BufferedTransmitter::new(transmitter, pool, address, simd);
            self.copy.adopt(route, (ports[0], receiver), transmitter);
            self.remains.push(remains);
            self.copy_has_inputs = true;
            self.conversion.0.wires_left.fetch_sub(1, Ordering::Release);
        }
        frames
    }
}

impl Wire {
    /// A card reports on only one frame in many, so the last batch has to ask for a report.
    fn wind_down(&mut self, recorder: Option<&mut RecordTap>) -> u32 {
        let mut frames = 0;
        if !self.is_draining {
            let recording = recorder.map(|it| (it, &self.buffers, self.copying.ports));
            (frames, self.is_draining) = self.lane.forward_with_report(recording);
        }
        self.lane.reclaim();
        frames
    }
}

impl Lane for ConvertibleLane {
    fn poll(&mut self) -> u32 {
        let lent = if self.is_converting {
            self.poll_converting()
        } else if let Some(recorder) = self.copy.recorder() {
            let poll = |Wire { lane, buffers, copying, .. }: &mut Wire| {
                lane.poll_recorded((recorder, buffers, copying.ports))
            };
            self.wires.iter_mut().map(poll).sum()
        } else {
            self.wires.iter_mut().map(|wire| wire.lane.poll()).sum()
        };
        lent + if self.copy_has_inputs { self.copy.poll() } else { 0 }
    }

    fn tend(&mut self, now: Duration) {
        self.wires.iter_mut().for_each(|wire| wire.lane.tend(now));
        self.copy.tend(now);
        let is_requested = self.conversion.0.is_requested.load(Ordering::Relaxed);
        self.is_converting = is_requested && !self.wires.is_empty();
    }

    fn exchange(&mut self, update: &mut Update) -> bool {
        // A filter that saw only some of the wires would let the others' frames pass.
        self.wires.is_empty() && self.copy.exchange(update)
    }
}
