//! The IOMMU of a machine, whichever kind it is.

use crate::backend::Backend;
use crate::none::NoIommu;
use crate::remapping::Remapping;
use crate::{
    DmaFault, Domain, DomainOptions, Error, FirmwareTable, KillSwitch, Options, Polled, Topology,
    UnitRegisters,
};
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ringfence_base::IommuToken;
use ringfence_types::PciAddress;
use ringfence_types::few::SmallMap;

/// The source of every [`Domain`], and so of every permit for DMA.
///
/// Both ways to make one consume the machine's only [`IommuToken`]. With it, a permit for
/// unconfined DMA can be had:
///
/// ```
/// # use ringfence_base::{DmaPermit, IommuToken, Platform};
/// # use ringfence_iommu::{DomainOptions, Error, FirmwareTable, Iommu, Options, Topology};
/// # use ringfence_types::PciAddress;
/// # fn f(token: IommuToken, platform: Platform, table: &FirmwareTable, pci: &dyn Topology,
/// #      port: PciAddress) -> Result<DmaPermit, Error> {
/// let iommu = Iommu::bypass(token, table, pci)?;
/// iommu.domain(&[port], DomainOptions::default())?.attach(port)
/// # }
/// ```
///
/// The platform will not do in its place, and no token can be made from one:
///
/// ```compile_fail,E0308
/// # use ringfence_base::{DmaPermit, IommuToken, Platform};
/// # use ringfence_iommu::{DomainOptions, Error, FirmwareTable, Iommu, Options, Topology};
/// # use ringfence_types::PciAddress;
/// # fn f(token: IommuToken, platform: Platform, table: &FirmwareTable, pci: &dyn Topology,
/// #      port: PciAddress) -> Result<DmaPermit, Error> {
/// let iommu = Iommu::bypass(platform, table, pci)?;
/// iommu.domain(&[port], DomainOptions::default())?.attach(port)
/// # }
/// ```
///
/// ```compile_fail,E0423
/// # use ringfence_base::{DmaPermit, IommuToken, Platform};
/// # use ringfence_iommu::{DomainOptions, Error, FirmwareTable, Iommu, Options, Topology};
/// # use ringfence_types::PciAddress;
/// # fn f(token: IommuToken, platform: Platform, table: &FirmwareTable, pci: &dyn Topology,
/// #      port: PciAddress) -> Result<DmaPermit, Error> {
/// let iommu = Iommu::bypass(IommuToken(platform), table, pci)?;
/// iommu.domain(&[port], DomainOptions::default())?.attach(port)
/// # }
/// ```
///
/// The token serves for one take-over:
///
/// ```
/// # use ringfence_base::{DmaPermit, IommuToken, Platform};
/// # use ringfence_iommu::{DomainOptions, Error, FirmwareTable, Iommu, Options, Topology};
/// # use ringfence_types::PciAddress;
/// # fn f(token: IommuToken, table: &FirmwareTable, pci: &dyn Topology, options: &Options) {
/// let running = Iommu::enable(token, table, pci, options);
/// # }
/// ```
///
/// It does not serve for a second, which could turn translation off under the first:
///
/// ```compile_fail,E0382
/// # use ringfence_base::{DmaPermit, IommuToken, Platform};
/// # use ringfence_iommu::{DomainOptions, Error, FirmwareTable, Iommu, Options, Topology};
/// # use ringfence_types::PciAddress;
/// # fn f(token: IommuToken, table: &FirmwareTable, pci: &dyn Topology, options: &Options) {
/// let running = Iommu::enable(token, table, pci, options);
/// let off = Iommu::bypass(token, table, pci);
/// # }
/// ```
///
/// ```compile_fail,E0599
/// # use ringfence_base::{DmaPermit, IommuToken, Platform};
/// # use ringfence_iommu::{DomainOptions, Error, FirmwareTable, Iommu, Options, Topology};
/// # use ringfence_types::PciAddress;
/// # fn f(token: IommuToken, table: &FirmwareTable, pci: &dyn Topology, options: &Options) {
/// let running = Iommu::enable(token.clone(), table, pci, options);
/// # }
/// ```
pub struct Iommu {
    backend: Arc<dyn Backend>,
    nodes: SmallMap<PciAddress, u32>,
}

impl Iommu {
    /// Takes every unit over from firmware, and turns translation and interrupt remapping on.
    /// Afterwards the devices that firmware drives reach their reserved memory, and no other
    /// device reaches anything. Stop other bus masters first.
    ///
    /// A unit that fails is a [weakness](Iommu::weaknesses), unless no other is left.
    pub fn enable(
        token: IommuToken,
        firmware: &FirmwareTable,
        topology: &dyn Topology,
        options: &Options,
    ) -> Result<Self, Error> {
        firmware.reserve_registers(token.platform());
        let backend = Remapping::enable(token, &*firmware.0.clone()?, topology, options)?;
        Ok(Self { backend: Arc::new(backend), nodes: firmware.nodes(topology) })
    }

    /// Does without an IOMMU: devices use physical addresses and reach all memory. This is only
    /// for an operator who asked for `protection=off`.
    ///
    /// Whatever firmware left on in the units is turned off, since it would block the devices.
    pub fn bypass(
        token: IommuToken,
        firmware: &FirmwareTable,
        topology: &dyn Topology,
    ) -> Result<Self, Error> {
        firmware.reserve_registers(token.platform());
        let backend = NoIommu::new(token, firmware.0.as_deref().ok())?;
        Ok(Self { backend: Arc::new(backend), nodes: firmware.nodes(topology) })
    }

    /// Whether devices are confined at all. After [`Iommu::bypass`] they are not.
    pub fn confines(&self) -> bool {
        self.backend.confines()
    }

    /// An empty address space for `functions`, none of which is attached yet. It refuses a
    /// function that no unit covers, whose unit is too narrow, or that has reserved memory and no
    /// policy for it.
    pub fn domain(
        &self,
        functions: &[PciAddress],
        options: DomainOptions,
    ) -> Result<Domain, Error> {
        self.backend.domain(functions, options)
    }

    /// Fails as [`Iommu::domain`] would on account of `function`, and makes nothing.
    #[doc(hidden)]
    pub fn admit(&self, function: PciAddress) -> Result<(), Error> {
        self.backend.admit(function)
    }

    /// Reports up to `limit` blocked requests. The rest wait for the next call. Units record few
    /// faults and merge repeats, so any count is a lower bound.
    pub fn take_faults(&self, limit: usize, mut report: impl FnMut(DmaFault)) -> Polled {
        self.backend.take_faults(limit, &mut report)
    }

    /// Stops recording the blocked DMA of `source` until it is next attached, so that it cannot fill
    /// the records. What it reaches does not change. Its blocked interrupts are still recorded.
    #[doc(hidden)]
    pub fn mute_faults(&self, source: PciAddress) -> Result<(), Error> {
        self.backend.mute_faults(source)
    }

    /// The registers of each unit that answers, even one that failed. Reading them changes nothing.
    /// After [`Iommu::bypass`] there are none.
    #[doc(hidden)]
    pub fn registers(&self) -> Vec<UnitRegisters> {
        self.backend.registers()
    }

    /// The NUMA node that `function` is attached to, where the firmware's table says.
    pub fn node_of(&self, function: PciAddress) -> Option<u32> {
        self.nodes.get(&function).copied()
    }

    /// The units, what each device can reach now, and any page size that could not be had.
    pub fn describe(&self) -> Vec<String> {
        self.backend.describe()
    }

    /// Each guarantee that this machine, or the policy for reserved memory, cannot give. What a
    /// protection mode gives up by design is for the caller to add.
    pub fn weaknesses(&self) -> Vec<String> {
        self.backend.weaknesses()
    }

    /// A handle that stops all DMA, for the panic path.
    pub fn kill_switch(&self) -> KillSwitch {
        KillSwitch::new(self.backend.clone())
    }
}
