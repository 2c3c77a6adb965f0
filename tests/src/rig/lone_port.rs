//! One port's driver on a modelled card, with no appliance round it.

use std::ops::DerefMut;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use ringfence_base::{Platform, Simd};
use ringfence_drivers::nic::{Nic, Settings};
use ringfence_drivers::pci::Bus;
use ringfence_model::Card;

use super::Rig;
use super::board::Board;

/// The first port of a card, reset but not started, as a box with no configuration has it.
pub struct LonePort {
    board: Arc<Board>,
    platform: Platform,
}

impl LonePort {
    /// Returns the port's driver too.
    pub fn new(card: Card) -> (Self, Nic) {
        let board = Board::new([card], None);
        let platform = Platform::unchecked(board.machine());
        let bus = Bus::enumerate(&platform, &[board.ecam()]);
        let settings =
            Settings { flow_control: false, allow_iommu_bypass: false, simd: Simd::BASELINE };
        let endpoint = bus.endpoint(bus.function(Rig::address(0)).expect("the port is found"));
        let mut nic = Nic::open(endpoint, settings).expect("the port has a driver");
        let port = Self { board, platform };
        port.finish(nic.reset()).expect("the reset works");
        (port, nic)
    }

    /// Lets time pass until `future` is ready.
    pub fn finish<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        loop {
            match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(value) => return value,
                Poll::Pending => self.board.tick(),
            }
        }
    }

    /// Lets so much time pass.
    pub fn wait(&self, duration: Duration) {
        self.finish(self.platform.clock().sleep(duration));
    }

    /// The card. Drop it before the driver runs on.
    pub fn card(&self) -> impl DerefMut<Target = Card> + use<'_> {
        self.board.card(0)
    }
}
