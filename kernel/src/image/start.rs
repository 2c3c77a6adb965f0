//! From a bare CPU to an assembled appliance.

#![forbid(unsafe_code)]

use crate::meter::Meter;
use crate::run::Health;
use crate::{configuration, console, cores, cpu, facts, firmware, heap, memory, panic, run, stage};
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;
use log::{Level, info, log, warn};
use ringfence_appliance::{Appliance, Gauge, Host};
use ringfence_boot::BootInfo;
use ringfence_config::FullConfig;
use ringfence_kernel::acpi::{Damage, Error};
use ringfence_kernel::watchdog::Armed;
use ringfence_manage::Operator;

pub extern "C" fn start(info: &BootInfo) -> ! {
    console::start();
    let entry = if info.efi { "UEFI" } else { "the Linux boot protocol" };
    info!("Ringfence {}, started by {entry}", env!("CARGO_PKG_VERSION"));
    info!("memory: {} MiB free", heap::free_bytes() >> 20);
    read_tables();
    // A hang in the first work on PCI must be seen, and end.
    let first = configuration::first_look(info);
    firmware::choose_serial(first.base.console);
    let mut watchdog = arm_watchdog(first.base.watchdog);
    if let Some(failure) = firmware::take_failure() {
        warn!("the chipset blames the last restart on {failure}; see the BMC's log");
    }
    let boot_core = cores::ready_boot_core();
    let devices = firmware::stop_devices(first.keep_bus_masters).expect("this is the first call");
    let facts = facts::gather(info, entry);

    let (full, problem) = configuration::load(info);
    let mut full = Arc::new(full);
    let config = &full.base;
    panic::ON_PANIC.call_once(|| config.on_panic);
    // The first look misses a key that is spelt in an unusual way, or stands far down the file.
    if config.console != first.base.console {
        firmware::choose_serial(config.console);
    }
    if config.watchdog != first.base.watchdog {
        watchdog = arm_watchdog(config.watchdog);
    }
    watchdog.iter().for_each(Armed::extend);

    let (mut operator, problem) = start_operator(&mut full, problem);
    operator.watch_memory(heap::free_bytes);
    operator.describe_boot(facts);
    operator.open_channel(cpu::secret_seed(), &info.command_line);
    // One more core than forwards, so that the boot core is spare for housekeeping.
    let (others, better) =
        cores::start(boot_core, if problem.is_none() { full.base.cores } else { 0 });
    // Dead CPUs and IOMMU units each take their time to fail.
    watchdog.iter().for_each(Armed::extend);
    let cpus = [boot_core].into_iter().chain(others.iter().map(|core| core.cpu));
    let (nodes, gauges): (_, Vec<_>) = cpus.map(|cpu| (cpu.node, Gauge::new(cpu.id))).unzip();
    let host = Host::new(nodes, cpu::seed());
    let host = host.with_boot_core_after(better).with_gauges(gauges.clone());
    let rtc = firmware::rtc();
    let host = host.with_time_of_day(move || rtc.as_ref()?.seconds());
    let mut appliance = match problem {
        None => Appliance::new(devices, stage::add_to(host), Ok(&full)),
        Some(problem) => Appliance::refused(devices, host, &full, problem),
    };
    panic::KILL_SWITCH.call_once(|| appliance.kill_switch());
    for (index, worker) in appliance.take_workers() {
        let gauge = gauges[index].clone();
        others[index - 1].run(move || Meter::new(gauge).run(worker));
    }
    drop(others);
    let health = Health {
        watchdog,
        nmi: firmware::listen_for_nmis(),
        nmi_panics: full.machine.nmi_panics,
        meter: Meter::new(gauges[0].clone()),
    };
    // Once an operator has replaced the boot's sets, their memory serves the next.
    drop(full);
    run::for_ever(appliance, operator, health)
}

fn read_tables() {
    let tables = firmware::tables();
    firmware::calibrate_clock();
    for damage in &tables.errors {
        let is_slight = matches!(damage, Error::Damaged(_, Damage::Checksum));
        log!(if is_slight { Level::Warn } else { Level::Error }, "{damage}");
    }
    memory::set_nodes(tables.numa.clone());
    panic::RESET.call_once(firmware::reset);
}

/// The consoles take their memory before the ports do, so that they can show the ports' refusal.
fn start_operator(
    config: &mut Arc<FullConfig>,
    problem: Option<String>,
) -> (Operator, Option<String>) {
    let seed = cpu::seed();
    let (mut operator, problem) =
        match problem.map_or_else(|| Operator::try_start(config, seed), Err) {
            Ok(operator) => (operator, None),
            Err(problem) => {
                // The rules' memory may be what the management port lacks.
                let kept = Arc::make_mut(config);
                (kept.policy, kept.access) = Default::default();
                (Operator::start_refused(config.base.management, seed), Some(problem))
            }
        };
    let size = console::CONSOLES.lock().screen.as_ref().map(|screen| screen.size());
    if size.is_some() && !config.machine.screen {
        info!("screen: off, so it keeps this log");
    } else if size.is_some_and(|(columns, rows)| !operator.try_attach_screen(columns, rows)) {
        warn!("screen: not enough memory for the dashboard, so it keeps this log; add memory");
    }
    (operator, problem)
}

/// Started before PCI is touched, so that a boot which hangs is tried again.
fn arm_watchdog(seconds: u32) -> Option<Armed<'static>> {
    let armed = firmware::watchdog().and_then(|found| {
        let watchdog = panic::WATCHDOG.call_once(|| found).as_ref();
        if watchdog.take_fired() {
            warn!("watchdog: it caused the last restart");
        }
        if seconds == 0 {
            watchdog.stop();
            return Ok(None);
        }
        let armed = Armed::new(watchdog, Duration::from_secs(seconds.into()))?;
        info!("watchdog: {}, {:?}", watchdog.name(), armed.timeout);
        Ok(Some(armed))
    });
    match armed {
        Err(why) if seconds > 0 => {
            warn!("watchdog: none, so a hang will last: {why}; watchdog=0 silences this");
            None
        }
        armed => armed.ok().flatten(),
    }
}
