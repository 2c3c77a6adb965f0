//! Finds the network ports, and resets those that the box may use.

use super::driver::known_mac;
use crate::executor::Executor;
use crate::problem::Problem;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use ringfence_base::Clock;
use ringfence_config::{NamedPort, PortId};
use ringfence_drivers::nic::{Family, Identity, Nic, NicError, Settings, identify};
use ringfence_drivers::pci::{Bus, Function};
use ringfence_manage::PortStatus;
use ringfence_types::few::{SmallMap, small_map, sort_few};
use ringfence_types::{MacAddress, PciAddress};

/// A port that is named by MAC address cannot even be found until a reset has worked, so it cannot
/// be left to its supervisor to try again.
const FIRST_RESET_TRIES: usize = 3;

/// A port that the box can drive.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub(crate) address: PciAddress,
    pub(crate) mac: Option<MacAddress>,
    pub(crate) model: &'static str,
    pub(crate) family: Family,
}

/// Kinds of port, from the likeliest to be meant for a wire to the least. A processor's own ports
/// come after a card's of their speed, since they are there whether or not anyone wanted them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    TenGigabitCard,
    TenGigabitOnChip,
    Other,
    GigabitOnChip,
    VirtualFunction,
}

impl Candidate {
    pub(crate) fn rank(&self) -> Rank {
        match self.model {
            "X552" | "X553" => Rank::TenGigabitOnChip,
            "X552 1G" | "X553 1G" => Rank::GigabitOnChip,
            _ if self.family == Family::Ixgbe => Rank::TenGigabitCard,
            _ if self.family == Family::IxgbeVf => Rank::VirtualFunction,
            _ => Rank::Other,
        }
    }

    pub(crate) fn is(&self, id: PortId) -> bool {
        id == PortId::Pci(self.address) || Some(id) == self.mac.map(PortId::Mac)
    }

    pub(crate) fn name(&self, names: &[NamedPort]) -> Option<String> {
        names.iter().find(|named| self.is(named.address)).map(|named| named.name.clone())
    }
}

/// A card's driver, and how its first reset went.
pub(super) type Opened = (Nic, Result<(), NicError>);

/// The network ports of a machine.
#[derive(Default)]
pub(crate) struct Discovery {
    /// In order of address.
    pub(crate) candidates: Vec<Candidate>,
    /// Ports for which there is no driver, and their models.
    unsupported: Vec<(PciAddress, &'static str)>,
    functions: SmallMap<PciAddress, Function>,
    /// Those that were opened, and that no job has taken yet.
    opened: SmallMap<PciAddress, Result<Opened, NicError>>,
}

impl Discovery {
    /// Looks at identities only, and touches no port.
    pub(crate) fn new(bus: &Bus) -> Self {
        let mut found = Self::default();
        for function in bus.functions() {
            let address = function.address();
            let ids = format!("{:04x}:{:04x}", function.vendor_id(), function.device_id());
            match identify(function) {
                Identity::Driven { family, model } => {
                    log::info!("port {address}: {model} ({ids})");
                    found.candidates.push(Candidate { address, mac: None, model, family });
                    found.functions.insert(address, function.clone());
                }
                Identity::NotDriven { model } => {
                    log::warn!("port {address}: {model} ({ids}) is not supported, and is not used");
                    found.unsupported.push((address, model));
                }
                Identity::Other => {}
            }
        }
        found
    }

    /// The functions of all candidates.
    pub(crate) fn functions(&self) -> Vec<Function> {
        self.functions.values().cloned().collect()
    }

    /// Resets those of the `wanted` candidates that are not open, side by side, and learns their
    /// MAC addresses.
    pub(crate) fn open(
        &mut self,
        wanted: &[PciAddress],
        bus: &Bus,
        clock: &Clock,
        settings: Settings,
    ) {
        let closed = wanted.iter().filter(|address| !self.opened.contains_key(address));
        let open = |address| Nic::open(bus.endpoint(&self.functions[address]), settings);
        let mut ports =
            small_map(closed.map(|address| (*address, open(address).map(|nic| (nic, Ok(()))))));

        let mut executor = Executor::default();
        for (nic, reset) in ports.iter_mut().flat_map(|(_, port)| port) {
            executor.spawn(async {
                for _ in 0..FIRST_RESET_TRIES {
                    *reset = nic.reset().await;
                    if reset.is_ok() {
                        break;
                    }
                }
            });
        }
        executor.finish(clock);

        for Candidate { address, mac, .. } in &mut self.candidates {
            let Some(port) = ports.get(address) else { continue };
            *mac = port.iter().find_map(|(nic, _)| known_mac(nic)).or(*mac);
            if let Err(error) | Ok((_, Err(error))) = port {
                log::warn!("port {address}: its MAC address cannot be read: {error}");
            }
        }
        ports.into_iter().for_each(|(address, port)| drop(self.opened.insert(address, port)));
    }

    /// Why an opened port cannot be used. One whose reset failed is tried again later, unless no
    /// reset could ever mend it.
    pub(crate) fn refusal(&self, address: PciAddress) -> Option<&NicError> {
        match self.opened.get(&address)? {
            Err(error)
            | Ok((_, Err(error @ (NicError::BypassesIommu | NicError::BadVirtio(_))))) => {
                Some(error)
            }
            Ok(_) => None,
        }
    }

    pub(crate) fn can_be_promiscuous(&self, address: PciAddress) -> bool {
        !matches!(self.opened.get(&address), Some(Ok((nic, _))) if !nic.can_be_promiscuous())
    }

    /// Why an opened port has not given its MAC address.
    pub(crate) fn silence(&self, address: PciAddress) -> Option<&NicError> {
        self.opened.get(&address)?.as_ref().map_or_else(Some, |(_, reset)| reset.as_ref().err())
    }

    pub(crate) fn function(&self, address: PciAddress) -> &Function {
        &self.functions[&address]
    }

    /// Gives up an opened port that has no [refusal](Self::refusal).
    pub(super) fn take(&mut self, address: PciAddress) -> Result<(Function, Opened), Problem> {
        let opened = self.opened.remove(&address).expect("a port is opened before a job takes it");
        Ok((self.functions[&address].clone(), opened?))
    }

    /// The status of every port as if none were at work, in order of address.
    pub(crate) fn idle_status(&self, names: &[NamedPort]) -> Vec<PortStatus> {
        let idle =
            |address, model: &str| PortStatus { model: model.into(), ..PortStatus::new(address) };
        let driven = self.candidates.iter().map(|port| PortStatus {
            name: port.name(names),
            mac: port.mac,
            ..idle(port.address, port.model)
        });
        let unsupported = self.unsupported.iter();
        let unsupported = unsupported
            .map(|&(address, model)| PortStatus { state: "unsupported", ..idle(address, model) });
        let mut all: Vec<_> = driven.chain(unsupported).collect();
        sort_few(&mut all, |port| port.address);
        all
    }
}
