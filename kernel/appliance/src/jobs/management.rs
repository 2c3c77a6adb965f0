//! The port on which the box itself talks. Its queues belong to the boot core.

use super::job::{Job, Plan, Ports, Role};
use crate::port::Port;
use alloc::rc::Rc;
use core::time::Duration;
use ringfence_config::Config;
use ringfence_forward::LocalPort;
use ringfence_manage::FramePort;
use ringfence_types::MacAddress;

pub(super) fn plan(config: &Config) -> Option<Plan> {
    let port = Ports::Named([config.management?.port].into());
    Some(Plan::new(Role::Management, port, |ports, _| {
        let setup = &mut ports[0];
        let queues = LocalPort::new(setup.buffered_receiver()?, setup.buffered_transmitter()?);
        Ok(ManagementJob { queues, port: setup.port.clone() })
    }))
}

struct ManagementJob {
    queues: LocalPort,
    port: Rc<Port>,
}

impl Job for ManagementJob {
    fn tend(&mut self, now: Duration, _: bool) {
        self.queues.tend(now);
    }

    fn frame_port(&mut self) -> Option<&mut dyn FramePort> {
        self.port.mac().is_some().then_some(self)
    }
}

impl FramePort for ManagementJob {
    fn mac(&self) -> MacAddress {
        self.port.mac().unwrap_or_default()
    }

    fn link_up(&self) -> bool {
        self.port.is_up()
    }

    fn receive(&mut self, frame: &mut [u8]) -> Option<usize> {
        self.queues.receive(frame)
    }

    fn transmit(&mut self, frame: &[u8]) {
        self.queues.send(frame);
    }
}
