//! Finds the network ports, and resets those that the box may use.

use crate::layout::Candidate;
use alloc::boxed::Box;
use alloc::format;
use alloc::vec::Vec;
use core::task::{Context, Waker};
use core::time::Duration;
use ringfence_base::Clock;
use ringfence_drivers::nic::{Family, Identity, Nic, NicError, Settings, identify};
use ringfence_drivers::pci::{Bus, Function};
use ringfence_manage::PortStatus;
use ringfence_types::MacAddress;

const PAUSE_BETWEEN_POLLS: Duration = Duration::from_micros(1);

/// A port that is named by MAC address cannot be found, and tried again later, until a reset works.
const FIRST_RESET_TRIES: usize = 3;

/// A port after its first reset, which may have failed.
pub(crate) struct Opened {
    pub(crate) nic: Nic,
    pub(crate) reset: Result<(), NicError>,
}

/// The network ports of a machine, in order of address.
#[derive(Default)]
pub(crate) struct Survey {
    pub(crate) candidates: Vec<Candidate>,
    /// The candidates' functions.
    pub(crate) functions: Vec<Function>,
    /// Ports for which there is no driver.
    pub(crate) undriven: Vec<PortStatus>,
}

impl Survey {
    pub(crate) fn of(bus: &Bus) -> Self {
        let mut survey = Self::default();
        for function in bus.functions() {
            let address = function.address();
            let ids = format!("{:04x}:{:04x}", function.vendor_id(), function.device_id());
            match identify(function) {
                Identity::Driven { family, model } => {
                    log::info!("port {address}: {model} ({ids})");
                    let is_ixgbe = family == Family::Ixgbe;
                    survey.candidates.push(Candidate { address, mac: None, model, is_ixgbe });
                    survey.functions.push(function.clone());
                }
                Identity::NotDriven { model } => {
                    log::warn!(
                        "port {address}: {model} ({ids}) is not supported; its DMA stays off"
                    );
                    let status = PortStatus::new(address);
                    survey.undriven.push(PortStatus {
                        model: model.into(),
                        state: "unsupported",
                        ..status
                    });
                }
                Identity::Other => {}
            }
        }
        survey
    }

    /// Resets the `wanted` candidates side by side, and learns their MAC addresses.
    pub(crate) fn open(
        &mut self,
        bus: &Bus,
        clock: &Clock,
        wanted: &[bool],
        settings: Settings,
    ) -> Vec<Option<Result<Opened, NicError>>> {
        let open = |function: &Function| {
            Nic::open(bus.endpoint(function), settings).map(|nic| Opened { nic, reset: Ok(()) })
        };
        let mut ports: Vec<_> = self
            .functions
            .iter()
            .zip(wanted)
            .map(|(function, wanted)| wanted.then(|| open(function)))
            .collect();

        let reset = async |port: &mut Opened| {
            for _ in 0..FIRST_RESET_TRIES {
                port.reset = port.nic.reset().await;
                if port.reset.is_ok() {
                    break;
                }
            }
        };
        let mut resets: Vec<_> =
            ports.iter_mut().flatten().flatten().map(|port| Box::pin(reset(port))).collect();
        let mut context = Context::from_waker(Waker::noop());
        // This ends, because each wait in a reset has a deadline.
        while !resets.is_empty() {
            resets.retain_mut(|reset| reset.as_mut().poll(&mut context).is_pending());
            clock.spin(PAUSE_BETWEEN_POLLS);
        }
        drop(resets);

        for (candidate, port) in self.candidates.iter_mut().zip(&ports) {
            let mac = port.iter().flatten().find_map(|port| known_mac(&port.nic));
            candidate.mac = mac.or(candidate.mac);
            if let Some(Err(error) | Ok(Opened { reset: Err(error), .. })) = port {
                log::warn!("port {}: its MAC address cannot be read: {error}", candidate.address);
            }
        }
        ports
    }
}

pub(crate) fn known_mac(nic: &Nic) -> Option<MacAddress> {
    Some(nic.mac()).filter(|mac| *mac != MacAddress::default())
}
