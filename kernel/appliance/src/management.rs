//! The management port's queues, as the network stack sees them.

use crate::port::SharedPort;
use core::time::Duration;
use ringfence_forward::Endpoint;
use ringfence_manage::FramePort;
use ringfence_types::MacAddress;

pub(crate) struct ManagementPort {
    endpoint: Endpoint,
    port: SharedPort,
}

impl ManagementPort {
    pub(crate) fn new(endpoint: Endpoint, port: SharedPort) -> Self {
        Self { endpoint, port }
    }

    pub(crate) fn knows_its_address(&self) -> bool {
        self.port.borrow().status.mac.is_some()
    }

    pub(crate) fn tend(&mut self, now: Duration) {
        self.endpoint.tend(now);
    }
}

impl FramePort for ManagementPort {
    fn mac(&self) -> MacAddress {
        self.port.borrow().status.mac.unwrap_or_default()
    }

    fn link_up(&self) -> bool {
        self.port.borrow().is_up()
    }

    fn receive(&mut self, frame: &mut [u8]) -> Option<usize> {
        self.endpoint.receive(frame)
    }

    fn transmit(&mut self, frame: &[u8]) {
        self.endpoint.send(frame);
    }
}
