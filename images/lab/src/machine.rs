//! Describes a machine to emulate.

use std::ffi::OsString;
use std::path::PathBuf;

use ringfence_model::vf::{VfConfig, VfKind};
use ringfence_model::{Card, CardConfig, Variant};

use crate::Nvme;

/// Where the machine finds what it runs.
#[derive(Clone, Debug)]
pub enum Boot {
    /// QEMU loads this bzImage, with the machine's initrd and command line.
    Kernel(PathBuf),
    /// The same, for a bzImage held in memory.
    Image(&'static [u8]),
    /// The firmware boots this disk image from a USB stick. The file is never written.
    Usb(PathBuf),
    /// The firmware boots over an extra port, at 00:02.0, from QEMU's own DHCP and TFTP servers.
    Network {
        /// The folder that TFTP serves.
        root: PathBuf,
        /// The boot file that DHCP names.
        file: String,
    },
    /// rust-hypervisor-firmware boots a disk image from virtio-blk.
    HypervisorFirmware {
        /// The firmware's binary.
        firmware: PathBuf,
        /// The disk image, which is never written.
        disk: PathBuf,
    },
    /// The machine's extra arguments say what boots.
    Custom,
}

/// What runs first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Firmware {
    /// SeaBIOS.
    Bios,
    /// OVMF.
    Uefi,
    /// OVMF with Secure Boot on, trusting only Debian's published test key ("snakeoil").
    SecureUefi,
}

/// A network card that QEMU emulates itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nic {
    /// An Intel 82576.
    Igb,
    /// A modern virtio-net device whose DMA goes through the IOMMU.
    Virtio,
    /// A virtio-net device that bypasses the IOMMU.
    VirtioBypass,
}

/// The address that the lab gives to a port: 52:54:00:00:01:00 to 01:00.0, and so on.
pub(crate) fn mac_address(slot: u8, function: u8) -> [u8; 6] {
    [0x52, 0x54, 0, 0, slot, function]
}

/// A strict, prompt card for the slot with this number, with the addresses that QEMU's cards would get there.
pub fn modelled_card(variant: Variant, slot: u8) -> Card {
    let macs = [0, 1].map(|function| mac_address(slot, function));
    Card::new(CardConfig { variant, macs, ..CardConfig::default() })
}

/// The same for two virtual functions, whose hosts allow all that a wire's end needs.
pub fn modelled_vfs(kind: VfKind, slot: u8) -> Card {
    let mut config = VfConfig::new(kind);
    for (function, host) in (0..).zip(&mut config.hosts) {
        host.address = Some(mac_address(slot, function));
        host.allow_wire();
    }
    Card::virtual_functions(config)
}

/// The places of the root ports on bus 0.
pub(crate) const ROOT_PORT_DEVICES: std::ops::Range<u8> = 0x10..0x18;

/// What sits behind one root port.
pub(crate) enum Slot {
    Emulated { nic: Nic, functions: u8 },
    Modelled(Box<Card>),
    Host(Vec<String>),
    Drive(Nvme),
}

/// A q35 machine, not yet started.
///
/// Each call that adds ports or a drive fills the next PCIe slot: the first is bus 01, the second bus 02.
/// Cables are numbered from 0 in the same order. Slots 00:03 to 00:0f are left for extra arguments.
pub struct Machine {
    pub(crate) boot: Boot,
    pub(crate) firmware: Firmware,
    pub(crate) initrd: Option<Initrd>,
    pub(crate) command_line: Vec<String>,
    pub(crate) memory_mib: u32,
    pub(crate) cpus: u32,
    pub(crate) cpu_model: String,
    pub(crate) iommu: Option<Iommu>,
    pub(crate) iommufd: bool,
    pub(crate) slots: Vec<Slot>,
    pub(crate) cards_on_root_bus: bool,
    pub(crate) serial_port: Option<u8>,
    pub(crate) reboots: bool,
    pub(crate) kvm: bool,
    pub(crate) trace: Vec<String>,
    pub(crate) extra: Vec<OsString>,
}

/// One of QEMU's IOMMUs, with its properties.
pub(crate) enum Iommu {
    Intel(String),
    Amd(String),
}

pub(crate) enum Initrd {
    File(PathBuf),
    Bytes(Vec<u8>),
}

impl Machine {
    /// One emulated CPU with every feature, 256 MiB, a BIOS, VT-d, COM1, no screen and no ports.
    pub fn new(boot: Boot) -> Self {
        Self {
            boot,
            firmware: Firmware::Bios,
            initrd: None,
            command_line: Vec::new(),
            memory_mib: 256,
            cpus: 1,
            cpu_model: "max".into(),
            iommu: Some(Iommu::Intel(String::new())),
            iommufd: false,
            slots: Vec::new(),
            cards_on_root_bus: false,
            serial_port: Some(0),
            reboots: false,
            kvm: false,
            trace: Vec::new(),
            extra: Vec::new(),
        }
    }

    /// Chooses the firmware.
    pub fn firmware(self, firmware: Firmware) -> Self {
        Self { firmware, ..self }
    }

    /// Gives [`Boot::Kernel`] an initrd.
    pub fn initrd(self, path: impl Into<PathBuf>) -> Self {
        Self { initrd: Some(Initrd::File(path.into())), ..self }
    }

    /// Gives [`Boot::Kernel`] the contents of `ringfence.toml`, as its initrd.
    pub fn config(self, contents: impl Into<Vec<u8>>) -> Self {
        Self { initrd: Some(Initrd::Bytes(contents.into())), ..self }
    }

    /// Adds words to the command line of [`Boot::Kernel`].
    pub fn command_line(mut self, words: &str) -> Self {
        self.command_line.push(words.into());
        self
    }

    /// Sets the size of RAM.
    pub fn memory_mib(self, memory_mib: u32) -> Self {
        Self { memory_mib, ..self }
    }

    /// Sets the number of CPUs.
    pub fn cpus(self, cpus: u32) -> Self {
        Self { cpus, ..self }
    }

    /// Sets QEMU's `-cpu`, such as `Nehalem`.
    pub fn cpu_model(self, model: &str) -> Self {
        Self { cpu_model: model.into(), ..self }
    }

    /// Sets properties of QEMU's `intel-iommu`, such as `aw-bits=39,caching-mode=on`.
    /// Interrupt remapping is on. Caching mode is off, unless a modelled or host card needs it.
    pub fn iommu(self, properties: &str) -> Self {
        Self { iommu: Some(Iommu::Intel(properties.into())), ..self }
    }

    /// Fits QEMU's `amd-iommu` at 00:1e.0 in place of VT-d, with properties such as `xtsup=on`.
    /// DMA and interrupt remapping are on.
    pub fn amd_iommu(self, properties: &str) -> Self {
        Self { iommu: Some(Iommu::Amd(properties.into())), ..self }
    }

    /// Puts each modelled card where its root port would be: the first slot's ports are 00:10.0 and
    /// 00:10.1. QEMU's AMD unit logs faults without their bus, so only such a port can be blamed.
    pub fn cards_on_root_bus(self) -> Self {
        Self { cards_on_root_bus: true, ..self }
    }

    /// Leaves the IOMMU out.
    pub fn without_iommu(self) -> Self {
        Self { iommu: None, ..self }
    }

    /// Adds a modelled card, with its two ports.
    pub fn card(self, card: Card) -> Self {
        self.slot(Slot::Modelled(Box::new(card)))
    }

    /// Adds a card with one port.
    pub fn nic(self, nic: Nic) -> Self {
        self.slot(Slot::Emulated { nic, functions: 1 })
    }

    /// Adds a card with two ports, functions 0 and 1.
    pub fn pair(self, nic: Nic) -> Self {
        self.slot(Slot::Emulated { nic, functions: 2 })
    }

    /// Adds an NVMe drive. It gets no cable.
    pub fn nvme(self, drive: Nvme) -> Self {
        self.slot(Slot::Drive(drive))
    }

    /// Passes through host functions that are bound to vfio-pci, as one card. They get no cables.
    pub fn host_functions(self, addresses: Vec<String>) -> Self {
        self.slot(Slot::Host(addresses))
    }

    /// Passes host functions through IOMMUFD, and not through their VFIO groups.
    pub fn iommufd(self) -> Self {
        Self { iommufd: true, ..self }
    }

    /// Puts the console on the only UART, `ttyS<number>`, or fits no UART.
    pub fn serial_port(self, serial_port: Option<u8>) -> Self {
        Self { serial_port, ..self }
    }

    /// Lets a reset restart the machine. Otherwise it ends QEMU, so that a crash is noticed at once.
    pub fn allow_reboots(self) -> Self {
        Self { reboots: true, ..self }
    }

    /// Runs on the host's own CPU through KVM.
    pub fn kvm(self) -> Self {
        Self { kvm: true, cpu_model: "host".into(), ..self }
    }

    /// Records the QEMU trace events that match `pattern`, for [`Lab::trace`](crate::Lab::trace).
    pub fn trace(mut self, pattern: &str) -> Self {
        self.trace.push(pattern.into());
        self
    }

    /// Adds arguments for QEMU, after all others.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.extra.extend(arguments.into_iter().map(Into::into));
        self
    }

    fn slot(mut self, slot: Slot) -> Self {
        self.slots.push(slot);
        self
    }
}
