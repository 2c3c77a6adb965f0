//! Builds the machine that a configuration needs.

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ringfence_config::{Config, Console, FullConfig, Management, PortId, pack};
use ringfence_lab::{Boot, Firmware, Machine, Nic, modelled_card, modelled_vfs};
use ringfence_model::vf::VfKind;
use ringfence_model::{CardConfig, Soc, Variant};
use ringfence_types::{MacAddress, PciAddress};

use super::drive::Place;
use super::management::{self, Forwards};
use super::rehearsal::Additions;
use super::vfio::{self, Claim, Interface};
use super::{Arguments, BootPath, Card, Iommu};
use crate::configuration::Configuration;
use crate::footprint::Footprint;
use crate::payload::Payload;
use crate::{disk, input, pxe};

/// The I/O ports of ttyS0 to ttyS3.
const SERIAL_PORTS: [u16; 4] = [0x3f8, 0x2f8, 0x3e8, 0x2e8];
pub const MOST_CARDS: u8 = 8;
/// The box reads no more of a command line than this.
const LONGEST_COMMAND_LINE: usize = 4095;
/// rust-hypervisor-firmware has well under 1 MiB, and a few with its debugging symbols.
const FIRMWARE_LIMIT_MIB: u64 = 32;
/// AMD-Vi's device table has 32 bytes for each of 65,536 ids.
const DEVICE_TABLE_MIB: usize = 2;
/// Where the lab puts AMD-Vi's own PCI function.
const AMD_UNIT: PciAddress = PciAddress { segment: 0, bus: 0, device: 0x1e, function: 0 };
/// The narrowest addresses that any host's IOMMU has.
const LEAST_HOST_BITS: u8 = 39;

/// What the box boots, and its configuration as given and as understood.
pub struct Settings {
    image: Cow<'static, [u8]>,
    firmware: Option<Vec<u8>>,
    command_line: String,
    pub config: Configuration,
    pub memory_mib: u32,
    pub additions: Additions,
    pub drive: Option<Place>,
    cards: u8,
    /// The addresses of the ports that are passed through.
    real_macs: Vec<MacAddress>,
}

impl Settings {
    /// A key that has to be made goes into `scratch`.
    pub fn load(arguments: &Arguments, scratch: &Path) -> Result<Self> {
        let has_one_port = arguments.vfio.as_ref().is_some_and(|ports| ports.len() == 1);
        let selftest = arguments.selftest.then(|| super::selftest::boot_key(has_one_port));
        let mut command_line = [selftest.as_slice(), &arguments.set].concat().join(" ");
        let mut config = match &arguments.config {
            Some(path) => Configuration::read(path, &command_line)?,
            None => Configuration::of("", &command_line)?,
        };
        let taps = arguments.tap.as_ref().map_or(0, |names| names.len() as u8);
        let ports = arguments.rehearsal.ports.unwrap_or(0).max(taps);
        let cards = cards_named(&config.meaning).max(ports.div_ceil(2));
        let real_macs = arguments.vfio.as_deref().map(vfio::macs).transpose()?.unwrap_or_default();
        let slots = arguments.vfio.as_ref().map_or(cards, |ports| ports.len().div_ceil(2) as u8);
        let drive = Place::find(&config.meaning, arguments.nvme.is_some(), slots);
        if let Some(Place { words, .. }) = &drive {
            ensure!(
                slots < MOST_CARDS,
                "{MOST_CARDS} cards leave the lab no slot for a drive; use at most {} ports, on \
                 buses below {MOST_CARDS:02}",
                2 * (MOST_CARDS - 1)
            );
            // These are as keys of --set, and so go into the file of a stick or a tree.
            command_line = [&[command_line], &words[..]].concat().join(" ").trim().into();
            reload(&mut config, &command_line).context("the lab cannot fit its drive")?;
        }
        let additions = arguments.rehearsal.additions(&config.meaning, &real_macs, scratch)?;
        if !additions.words.is_empty() {
            let words = additions.words.join(" ");
            ensure!(
                matches!(arguments.boot, BootPath::Direct) && arguments.firmware.is_none(),
                "a stick or a tree carries no command line, so it cannot be given {words}; put \
                 that in the configuration's [management] table, or use --boot direct"
            );
            command_line = format!("{command_line} {words}");
            ensure!(
                command_line.len() <= LONGEST_COMMAND_LINE,
                "the box's command line would be over {LONGEST_COMMAND_LINE} bytes; name your \
                 key in `management.operators`, or move keys from --set into the file"
            );
            reload(&mut config, &command_line)?;
        }
        let firmware = arguments.firmware.as_deref().map(read_firmware).transpose()?;
        let mut mib = Footprint::of(&config)?.mib();
        if arguments.iommu == Iommu::Amd {
            check_for_amd(&config.meaning.base, arguments.vfio.is_some())?;
            mib += DEVICE_TABLE_MIB;
        }
        let memory_mib = mib.try_into().unwrap_or(u32::MAX);
        let image = arguments.image.load()?;
        Ok(Self {
            image,
            firmware,
            command_line,
            config,
            memory_mib,
            additions,
            drive,
            cards,
            real_macs,
        })
    }

    /// The management port, if it is one that the lab supplies.
    pub fn emulated_management(&self) -> Option<Management> {
        self.config.meaning.base.management.filter(|it| management::can_fit(it, &self.real_macs))
    }

    /// UEFI passes no command line, so on a medium the settings are merged into the file.
    fn payload(&self) -> Result<Payload> {
        let config = if self.command_line.is_empty() && !self.config.file.is_empty() {
            self.config.file.clone()
        } else {
            let merged = self.config.spelt_out("");
            let merged = merged
                .context("with --set merged in, the file is over 1 MiB; set the keys in it")?;
            // No printed configuration shows this secret, but the box must have it.
            const TABLE: &str = "\n[management]\n";
            let identity = self.config.meaning.access.identity.iter();
            let identity: String =
                identity.map(|key| format!("identity = \"{}\"\n", key.reveal())).collect();
            merged.replacen(TABLE, &format!("{TABLE}{identity}"), 1).into()
        };
        Ok(Payload { image: self.image.clone(), config, pack: self.config.pack.clone() })
    }
}

/// Reads the configuration again, under a `command_line` that the lab has added to.
fn reload(config: &mut Configuration, command_line: &str) -> Result<()> {
    let mut lists = |name: &str| pack::read(Some(&config.pack), name);
    config.meaning = ringfence_config::load_full(Some(&config.file), command_line, &mut lists)?;
    Ok(())
}

fn check_for_amd(config: &Config, passes_through: bool) -> Result<()> {
    ensure!(
        config.management.is_none_or(|management| management.port != PortId::Pci(AMD_UNIT)),
        "with --iommu amd, {AMD_UNIT} is the IOMMU's own place; add --set management.port={}",
        management::USUAL_PORT
    );
    // QEMU holds only its VT-d to the host's width. Beyond that, a mapping would fail unseen.
    ensure!(
        !passes_through || config.iova_bits <= LEAST_HOST_BITS,
        "QEMU's AMD-Vi cannot tell whether the host's IOMMU takes {}-bit addresses; add \
         --set iova_bits={LEAST_HOST_BITS}, or use --iommu intel",
        config.iova_bits
    );
    Ok(())
}

fn read_firmware(path: &Path) -> Result<Vec<u8>> {
    let binary = input::read(path, FIRMWARE_LIMIT_MIB, "rust-hypervisor-firmware")?;
    ensure!(
        binary.starts_with(b"\x7fELF"),
        "{} is not an ELF file; name the hypervisor-fw binary of rust-hypervisor-firmware",
        input::name(path)
    );
    Ok(binary)
}

/// Describes the machine, and writes what it boots from into the empty folder `media`.
pub fn describe(
    arguments: &Arguments,
    settings: &Settings,
    claim: Option<&Claim>,
    forwards: Forwards,
    media: &Path,
) -> Result<Machine> {
    let config = &settings.config.meaning.base;
    let mut machine = boot(arguments, settings, media)?
        .memory_mib(settings.memory_mib)
        .cpus(u32::try_from(config.cores)?)
        .serial_port(Some(serial_port(config.console)?))
        .args(
            settings
                .emulated_management()
                .iter()
                .flat_map(|it| management::arguments(it, forwards)),
        );
    machine = match arguments.iommu {
        // QEMU refuses a width beyond that of a host's IOMMU.
        Iommu::Intel => {
            machine.iommu(&format!("aw-bits={}", config.iova_bits.max(LEAST_HOST_BITS)))
        }
        Iommu::Amd => machine.amd_iommu(""),
    };
    let Some(claim) = claim else {
        let slots = 1..=settings.cards;
        return Ok(slots.fold(machine, |machine, slot| add_card(machine, arguments.nic, slot)));
    };
    // With protection off the host's IOMMU still confines the ports, and they may share a group.
    if !config.protection.mode().translates {
        machine = machine.without_iommu();
    }
    if vfio::has_kvm() {
        // Each access to the UART leaves the guest, so the consoles get a CPU of their own.
        machine = machine.kvm().cpus(u32::try_from(config.cores + 1)?);
    }
    if claim.interface == Interface::Iommufd {
        machine = machine.iommufd();
    }
    Ok(claim.ports.chunks(2).fold(machine, |machine, card| machine.host_functions(card.into())))
}

fn boot(arguments: &Arguments, settings: &Settings, media: &Path) -> Result<Machine> {
    let store = |name: &str, contents: &[u8]| {
        let path = media.join(name);
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        anyhow::Ok(path)
    };
    let stick = || store("ringfence.img", &disk::image(&settings.payload()?)?);
    let network = |file: &str| {
        pxe::write_tree(media, &settings.payload()?)?;
        anyhow::Ok(Machine::new(Boot::Network { root: media.into(), file: file.into() }))
    };
    if let Some(binary) = &settings.firmware {
        let firmware = store("hypervisor-fw", binary)?;
        return Ok(Machine::new(Boot::HypervisorFirmware { firmware, disk: stick()? }));
    }
    Ok(match arguments.boot {
        BootPath::Direct => Machine::new(Boot::Kernel(store("ringfence.efi", &settings.image)?))
            .config([&settings.config.file[..], &settings.config.pack].concat())
            .command_line(&settings.command_line),
        BootPath::UsbBios => Machine::new(Boot::Usb(stick()?)),
        BootPath::UsbUefi => Machine::new(Boot::Usb(stick()?)).firmware(Firmware::Uefi),
        BootPath::PxeBios => network(pxe::IPXE_FILE)?,
        BootPath::PxeUefi => network(pxe::UEFI_FILE)?.firmware(Firmware::Uefi),
    })
}

fn add_card(machine: Machine, card: Card, slot: u8) -> Machine {
    let on_soc = |soc| {
        let [a, b, c, d] = management::LAB_MACS;
        let macs = [0, 1].map(|function| [a, b, c, d, slot, function]);
        ringfence_model::Card::on_soc(soc, CardConfig { macs, ..CardConfig::default() })
    };
    let card = match card {
        Card::I82599 => modelled_card(Variant::I82599, slot),
        Card::X540 => modelled_card(Variant::X540, slot),
        Card::X550 => modelled_card(Variant::X550, slot),
        Card::X552 => on_soc(Soc::X552Copper10G),
        Card::X553 => on_soc(Soc::X553Sfp),
        Card::Vf => modelled_vfs(VfKind::X550, slot),
        Card::Igb => return machine.pair(Nic::Igb),
        Card::Virtio => return machine.pair(Nic::Virtio),
    };
    machine.card(card)
}

/// One card, or as many as reach the highest bus that the configuration names.
fn cards_named(config: &FullConfig) -> u8 {
    let buses = vfio::uses::named(config).into_iter().filter_map(|(_, port)| match port {
        PortId::Pci(address) => Some(address.bus),
        PortId::Mac(_) => None,
    });
    buses.filter(|bus| *bus <= MOST_CARDS).fold(1, u8::max)
}

fn serial_port(console: Console) -> Result<u8> {
    let found = match console {
        Console::Auto => Some(0),
        Console::Serial { io_port, .. } => {
            (0..).zip(SERIAL_PORTS).find(|(_, port)| *port == io_port).map(|(n, _)| n)
        }
        Console::Off => None,
    };
    let Some(number) = found else {
        bail!(
            "the counters are read from a serial console, ttyS0 to ttyS3; add --set console=ttyS0"
        );
    };
    Ok(number)
}
