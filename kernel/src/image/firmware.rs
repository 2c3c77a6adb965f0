//! The firmware's tables, and the devices that they name.
//!
//! The tables stay here, and no function takes an address from its caller. A forged table
//! therefore cannot lead to registers.

use crate::memory::{self, FirmwareMemory};
use crate::{apic, clock, console, cpu, machine};
use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use ringfence_appliance::{Devices, EcamRegion, FirmwareTable, MachineKind};
use ringfence_config::Console;
use ringfence_kernel::acpi::{self, Ecam, Tables};
use ringfence_kernel::fch;
use ringfence_kernel::interrupts::{self, Nmi};
use ringfence_kernel::reset::Reset;
use ringfence_kernel::rtc::Rtc;
use ringfence_kernel::watchdog::{self, Watchdog};
use spin::LazyLock;

/// The bytes of an I/O APIC's registers.
const IO_APIC_SIZE: u64 = 1024;
/// The bytes of one bus in configuration space.
const BUS_SIZE: u64 = 1 << 20;

static TABLES: LazyLock<Tables> =
    LazyLock::new(|| Tables::read(&table_memory(), memory::boot_info().rsdp));

fn table_memory() -> FirmwareMemory {
    // SAFETY: the ACPI parser follows only the firmware's own pointers.
    unsafe { FirmwareMemory::new() }
}

/// The ACPI tables, which the first call reads.
pub fn tables() -> &'static Tables {
    &TABLES
}

/// See [`acpi::copies`].
pub fn copy_tables() -> (Vec<(u64, Vec<u8>)>, String) {
    acpi::copies(&table_memory(), memory::boot_info().rsdp)
}

/// Measures the clock against a timer of the chipset.
pub fn calibrate_clock() {
    // SAFETY: these are the firmware's tables.
    unsafe { clock::calibrate(&TABLES) }
}

/// Opens the UART that `choice` names, or else the firmware's, or else the first two.
pub fn choose_serial(choice: Console) {
    // SAFETY: this is the firmware's table.
    unsafe { console::choose_serial(choice, TABLES.spcr) }
}

/// The ways to restart the machine.
pub fn reset() -> Reset {
    let smi_command = acpi::smi_command(&table_memory(), memory::boot_info().rsdp);
    // SAFETY: it opens the FADT's reset register and a PC's two reset ports.
    Reset::wary_of(smi_command, &TABLES.fadt, &unsafe { machine::chipset("the reset register") })
}

/// The clock that keeps the time of day.
pub fn rtc() -> Option<Rtc> {
    // SAFETY: it opens two of a PC's fixed ports.
    Rtc::open(&unsafe { machine::chipset("the real-time clock") })
}

/// Lets the chipset's NMIs reach this core.
pub fn listen_for_nmis() -> Nmi {
    apic::local().into_iter().for_each(apic::Apic::listen_for_nmis);
    // SAFETY: it opens two of a PC's fixed ports.
    Nmi::unmask(&unsafe { machine::chipset("the NMI's ports") })
}

/// The watchdog that the WDAT table describes, or the chipset's own.
pub fn watchdog() -> Result<Box<dyn Watchdog>, watchdog::Error> {
    // SAFETY: it opens what the table or the chipset's own registers name.
    watchdog::find(TABLES.wdat.as_ref(), &unsafe { machine::chipset("the watchdog") })
}

/// See [`fch::take_failure`].
pub fn take_failure() -> Option<&'static str> {
    // SAFETY: it opens a fixed register of the chipset that it has identified.
    fch::take_failure(&unsafe { machine::chipset("the reset status") })
}

/// Masks and claims the interrupt controllers, scans PCI and stops its bus masters unless they are
/// to be kept. Only the first call can.
pub fn stop_devices(keep_bus_masters: bool) -> Option<Devices> {
    // SAFETY: every address below is from the firmware's tables.
    let platform = unsafe { machine::platform() };
    let token = platform.take_iommu_token()?;
    apic::local();
    let rsdp = memory::boot_info().rsdp;
    let io_apics = acpi::io_apics(&table_memory(), rsdp);
    // SAFETY: it opens those, and a PC's two PICs.
    interrupts::mask(&unsafe { machine::chipset("an I/O APIC") }, &io_apics);
    for start in io_apics {
        platform.reserve("an I/O APIC", start..start + IO_APIC_SIZE);
    }
    let region = |Ecam { segment, base, buses }| EcamRegion { segment, base, buses };
    let ecam: Vec<_> = TABLES.ecam.iter().cloned().map(region).collect();
    if cpu::is_amd() {
        let start = |it: &Ecam| it.base.wrapping_add(u64::from(*it.buses.start()) * BUS_SIZE);
        machine::CONFIG_SPACES.call_once(|| TABLES.ecam.iter().map(start).collect());
    }
    let iommu = FirmwareTable::read_on(machine_kind(), |signature| {
        acpi::table(&table_memory(), rsdp, signature)
    });
    let ram = memory::ours_after_giving_up(&iommu.reserved_memory());
    let devices = if ecam.is_empty() {
        log::info!("PCI: there is no MCFG table, so it is reached through port 0xcf8");
        // SAFETY: the bus gets them, and only this call has the token.
        Devices::scan_by_ports(token, unsafe { machine::pci_ports() }, iommu, ram)
    } else {
        Devices::scan(token, &ecam, iommu, ram)
    };
    Some(if keep_bus_masters { devices } else { devices.stop_bus_masters() })
}

fn machine_kind() -> MachineKind {
    if cpu::is_guest() {
        MachineKind::Virtual
    } else if cpu::is_intel() {
        MachineKind::Intel
    } else {
        MachineKind::OtherVendor
    }
}
