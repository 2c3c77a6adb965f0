//! From a bare CPU to an assembled appliance.

#![forbid(unsafe_code)]

use crate::cores::{self, Core};
use crate::heap::FRAMES;
use crate::machine::Metal;
use crate::memory::{self, FirmwareMemory};
use crate::{clock, console, cpu, panic, run};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use core::time::Duration;
use log::{error, info, warn};
use ringfence_appliance::{Appliance, EcamRegion, Hardware};
use ringfence_boot::BootInfo;
use ringfence_config::{Config, MAX_FILE_BYTES};
use ringfence_kernel::acpi::{Ecam, Tables};
use ringfence_kernel::reset::Reset;
use ringfence_kernel::watchdog::{self, Watchdog};
use ringfence_manage::Operator;

pub extern "C" fn start(info: &BootInfo) -> ! {
    console::start(info);
    let entry = if info.efi { "UEFI" } else { "the Linux boot protocol" };
    info!("Ringfence {}, started by {entry}", env!("CARGO_PKG_VERSION"));
    info!("memory: {} MiB free", FRAMES.lock().free() >> 20);
    let tables = read_tables(info);
    ringfence_appliance::stop_bus_masters(&hardware(&tables, &[]));

    let (config, problem) = load_configuration(info);
    panic::ON_PANIC.call_once(|| config.on_panic);
    console::choose_serial(config.console, tables.spcr);
    let watchdog = arm_watchdog(&tables, config.watchdog);

    let operator = Operator::new(problem.is_none().then_some(&config), cpu::seed());
    // One more core than forwards, so that the boot core is spare for housekeeping.
    let others = cores::start(info, &tables, if problem.is_none() { config.cores } else { 0 });
    let hardware = hardware(&tables, &others);
    let mut appliance = match problem {
        None => Appliance::assemble(hardware, &config),
        Some(problem) => Appliance::refuse(hardware, problem),
    };
    panic::KILL_SWITCH.call_once(|| appliance.kill_switch());
    for (index, mut worker) in appliance.take_workers() {
        others[index - 1].run(move || {
            loop {
                worker.step();
            }
        });
    }
    drop((others, config, tables));
    run::for_ever(appliance, operator, watchdog)
}

fn read_tables(info: &BootInfo) -> Tables {
    let tables = Tables::read(&FirmwareMemory, info.rsdp);
    clock::calibrate(&tables);
    tables.errors.iter().for_each(|damage| error!("{damage}"));
    memory::set_nodes(tables.numa.clone());
    panic::RESET.call_once(|| Reset::new(&tables.fadt, &Metal));
    tables
}

/// The configuration; or what is wrong with it, and the few settings under which to say so.
fn load_configuration(info: &BootInfo) -> (Config, Option<String>) {
    info.notes.iter().for_each(|note| info!("configuration: {note}"));
    let command_line = info.command_line.trim();
    if !command_line.is_empty() {
        info!("command line: {command_line}");
    }
    let file = memory::configuration(info, MAX_FILE_BYTES + 1);
    let loaded = match &info.unreadable {
        Some(cause) => Err(cause.to_string()),
        None => ringfence_config::load(file, command_line).map_err(|error| error.to_string()),
    };
    match loaded {
        Ok(config) => (config, None),
        Err(problem) => (
            ringfence_config::recover(file, command_line),
            Some(format!("bad configuration: {problem}")),
        ),
    }
}

/// Started before the ports are, so that a boot which hangs is tried again.
fn arm_watchdog(tables: &Tables, seconds: u32) -> Option<&'static dyn Watchdog> {
    let armed = watchdog::find(tables.wdat.as_ref(), &Metal).and_then(|found| {
        let watchdog = panic::WATCHDOG.call_once(|| found).as_ref();
        if watchdog.take_fired() {
            warn!("watchdog: it caused the last restart");
        }
        if seconds == 0 {
            watchdog.stop();
            return Ok(None);
        }
        let timeout = watchdog.start(Duration::from_secs(seconds.into()))?;
        info!("watchdog: {}, {timeout:?}", watchdog.name());
        Ok(Some(watchdog))
    });
    match armed {
        Err(why) if seconds > 0 => {
            warn!("watchdog: none, so a hang will last: {why}; watchdog=0 silences this");
            None
        }
        armed => armed.ok().flatten(),
    }
}

fn hardware(tables: &Tables, others: &[Core]) -> Hardware {
    let region = |Ecam { segment, base, buses }| EcamRegion { segment, base, buses };
    let own_node = tables.numa.node_of(cpu::id());
    Hardware {
        machine: Arc::new(Metal),
        ecam: tables.ecam.iter().cloned().map(region).collect(),
        dmar: tables.dmar.clone(),
        ram: memory::ours().collect(),
        cores: [own_node].into_iter().chain(others.iter().map(|core| core.node)).collect(),
        seed: cpu::seed(),
    }
}
