//! A port's registers in plain memory, and the shipped queues on them.

use ringfence_base::{Direction, Iova, Mmio, Pool};
use ringfence_drivers::queue::{IntelRx, IntelTx, Ring, RxQueue, TxQueue};

use super::{Layout, RING};
use crate::arena::{ARENA, Identity};
use crate::card::{BASE, DESCRIPTOR_LEN, HEAD, LENGTH, RECEIVE, REGISTERS_LEN, TAIL, TRANSMIT};

/// `IXGBE_RXDADV_ERR_RXE`.
const FRAME_ERROR: u32 = 1 << 29;

pub struct Port {
    pub address: u64,
    registers: Mmio,
}

impl Port {
    pub fn new() -> Self {
        let pages = ARENA.pages(REGISTERS_LEN);
        Self { address: pages.physical(), registers: Mmio::in_memory(pages) }
    }

    pub fn receive_queue(&self, layout: Layout) -> RxQueue {
        let (ring, tail) = (self.ring(RECEIVE), self.registers.register(RECEIVE + TAIL));
        RxQueue::Intel(IntelRx::new(&ring, tail, layout.buffer, FRAME_ERROR, layout.simd))
    }

    pub fn transmit_queue(&self, layout: Layout) -> TxQueue {
        let [head, tail] = [HEAD, TAIL].map(|offset| self.registers.register(TRANSMIT + offset));
        IntelTx::new(&self.ring(TRANSMIT), head, tail, layout.simd).into()
    }

    fn ring(&self, queue: usize) -> Ring {
        let (memory, address) = granted_pool(Ring::bytes(RING));
        self.registers.write64(queue + BASE, address.get());
        self.registers.write32(queue + LENGTH, RING * DESCRIPTOR_LEN as u32);
        Ring { memory, address, entries: RING }
    }
}

pub fn granted_pool<D: Direction>(len: usize) -> (Pool<D>, Iova) {
    let pool = Pool::new(ARENA.pages(len));
    let address = pool.grant(&Identity).expect("the identity never fails");
    (pool, address)
}
