//! The boot core's loop: the appliance on every turn, and now and then a slice of everything else.

#![forbid(unsafe_code)]

use crate::clock::Counter;
use crate::console::{CONSOLES, Consoles};
use crate::meter::Meter;
use crate::{exceptions, panic};
use core::time::Duration;
use log::{info, warn};
use ringfence_appliance::Appliance;
use ringfence_base::TimeSource;
use ringfence_kernel::interrupts::Nmi;
use ringfence_kernel::screen::{Cell, Colours};
use ringfence_kernel::serial::Reply;
use ringfence_kernel::watchdog::Armed;
use ringfence_manage::Operator;

const SLICE_INTERVAL_NS: u64 = 50_000;
/// A UART's receive FIFO fills in 1.4 ms at 115,200 baud.
const INPUT_INTERVAL: Duration = Duration::from_millis(1);
const HEALTH_INTERVAL: Duration = Duration::from_millis(250);
/// Each write to the screen is uncached, and no frame moves on this core meanwhile.
const SCREEN_WRITES_BETWEEN_FRAMES: usize = 16;
const SCREEN_WRITES_ON_A_SPARE_CORE: usize = 128;

/// What watches over the machine.
pub struct Health {
    pub watchdog: Option<Armed<'static>>,
    pub nmi: Nmi,
    pub nmi_panics: bool,
    pub meter: Meter,
}

struct Housekeeping {
    operator: Operator,
    health: Health,
    screen_writes: usize,
    input_due: Duration,
    health_due: Duration,
}

pub fn for_ever(mut appliance: Appliance, operator: Operator, health: Health) -> ! {
    CONSOLES.lock().end_boot();
    let forwards = appliance.boot_core_forwards();
    let screen_writes =
        if forwards { SCREEN_WRITES_BETWEEN_FRAMES } else { SCREEN_WRITES_ON_A_SPARE_CORE };
    let mut housekeeping = Housekeeping {
        operator,
        health,
        screen_writes,
        input_due: Duration::ZERO,
        health_due: Duration::ZERO,
    };
    let mut slice_due = 0;
    loop {
        appliance.step();
        if !forwards {
            // The core's other thread may forward.
            core::hint::spin_loop();
        }
        let now = Counter.nanoseconds();
        if now >= slice_due {
            housekeeping.slice(Duration::from_nanos(now), &mut appliance);
            slice_due = now + SLICE_INTERVAL_NS;
        }
    }
}

impl Housekeeping {
    fn slice(&mut self, now: Duration, appliance: &mut Appliance) {
        if now >= self.health_due {
            self.health_due = now + HEALTH_INTERVAL;
            self.check_health(now, appliance);
            appliance.note_console(|| CONSOLES.lock().serial.has_sent_all());
        }
        self.operator.step(now, appliance);

        // Nothing may be logged while this lock is held.
        let mut consoles = CONSOLES.lock();
        if let Some(record) = consoles.next_record() {
            self.operator.record(record.uptime, record.level, &record.text);
        }
        self.tend_serial(now, &mut consoles);
        self.tend_screen(&mut consoles);
        drop(consoles);
        if self.operator.reboot_requested() && appliance.prepare_restart() {
            reboot();
        }
    }

    fn check_health(&mut self, now: Duration, appliance: &mut Appliance) {
        let Health { watchdog, nmi, nmi_panics, meter } = &mut self.health;
        if let Some(watchdog) = watchdog.as_mut().filter(|_| appliance.making_progress()) {
            watchdog.feed();
        }
        meter.tend(now);
        let count = exceptions::take_nmi_count();
        if count > 0 {
            let cause = nmi.take_cause().unwrap_or("a hardware error");
            let text =
                format_args!("non-maskable interrupts: {count}; look for {cause} in the BMC's log");
            if *nmi_panics {
                panic::fail(text);
            }
            warn!("{text}");
        }
    }

    fn tend_serial(&mut self, now: Duration, consoles: &mut Consoles) {
        if now >= self.input_due && self.operator.accepts_input() {
            match consoles.serial.receive() {
                Some(byte) => self.operator.type_byte(byte),
                None => self.input_due = now + INPUT_INTERVAL,
            }
        }
        let reply = Reply { bytes: self.operator.output(), unbroken: self.operator.mid_reply() };
        let sent = consoles.serial.pump(reply);
        self.operator.consume_output(sent.of_reply);
    }

    fn tend_screen(&mut self, consoles: &mut Consoles) {
        let Some(screen) = &mut consoles.screen else { return };
        screen.draw_some(self.screen_writes, || {
            let (column, row, cell) = self.operator.next_changed_cell()?;
            let colours = Colours(cell.foreground as u8, cell.background as u8);
            Some(Cell { column, row, glyph: cell.glyph, colours })
        });
    }
}

fn reboot() -> ! {
    info!("restarting, as the console asks");
    if let Some(switch) = panic::KILL_SWITCH.get() {
        // Firmware may handle the reset, and need its own devices for that.
        switch.stop_own_devices();
    }
    CONSOLES.lock().flush();
    // Some firmware takes a watchdog that runs at a reset for its cause.
    panic::WATCHDOG.get().into_iter().for_each(|watchdog| watchdog.stop());
    panic::restart()
}
