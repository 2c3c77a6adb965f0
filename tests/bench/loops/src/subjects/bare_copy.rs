//! The least that a copying forwarder could cost: the rings are served outside the measurement.

use ringfence_base::{BufferRun, DeviceReads, DeviceWrites, Iova};
use ringfence_drivers::queue::{Frame, RxQueue, Segment, TxQueue};

use super::port::{Port, granted_pool};
use super::{Forwarder, Layout, RING};
use crate::arena::{CACHE_LINE, Copies};

pub struct BareCopy {
    paths: [Path; 2],
    copies: Copies,
}

struct Path {
    receive: RxQueue,
    transmit: TxQueue,
    from: Iova,
    to: Iova,
    stride: usize,
    posted: usize,
    taken: usize,
}

impl BareCopy {
    pub fn new(both_ways: [[&Port; 2]; 2], layout: Layout) -> Self {
        // Buffers are an odd number of lines apart, as those of `shadow` are.
        let stride = layout.buffer | CACHE_LINE;
        let len = stride * RING as usize;
        let paths = both_ways.map(|[from, to]| Path {
            receive: from.receive_queue(layout),
            transmit: to.transmit_queue(layout),
            from: granted_pool::<DeviceWrites>(len).1,
            to: granted_pool::<DeviceReads>(len).1,
            stride,
            posted: 0,
            taken: 0,
        });
        let mut copier = Self { paths, copies: Copies::default() };
        copier.prepare();
        copier
    }
}

impl Path {
    fn slot(&self, cursor: usize) -> usize {
        cursor % RING as usize * self.stride
    }

    fn serve(&mut self, copies: &mut Copies) {
        let mut frames = [Frame::default(); RING as usize];
        let count = self.receive.peek(&mut frames).expect("the card is honest");
        self.transmit.reclaim().expect("the card is honest");
        for &Frame { len, .. } in &frames[..count] {
            let [from, to] = [self.from, self.to].map(|pool| pool.offset(self.slot(self.taken)));
            copies.plan(from.get(), to.get(), len.into());
            self.transmit.send(&[Segment { address: to, len, frame_len: len, last: true }]);
            self.taken += 1;
        }
        self.receive.consume(count as u32);
        for _ in 0..self.receive.room() {
            let first = self.from.offset(self.slot(self.posted));
            self.receive.post(BufferRun { first, stride: self.stride, count: 1 });
            self.posted += 1;
        }
        self.receive.publish();
    }
}

impl Forwarder for BareCopy {
    fn prepare(&mut self) {
        self.paths.iter_mut().for_each(|path| path.serve(&mut self.copies));
    }

    fn forward(&mut self, _: u32) {
        self.copies.make();
    }
}
