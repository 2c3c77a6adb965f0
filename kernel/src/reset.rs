//! Asks the chipset to restart the machine.

use crate::acpi::Fadt;
use crate::chipset::Row;
use crate::{Chipset, Location};
use alloc::vec::Vec;
use core::time::Duration;
use ringfence_base::Clock;

const RESET_CONTROL: Location = Location::port(0xcf9, 1);
const SELECT_SYSTEM_RESET: u8 = 0x02;
const START_SYSTEM_RESET: u8 = 0x06;
const KEYBOARD_CONTROLLER: Location = Location::port(0x64, 1);
const PULSE_RESET_LINE: u8 = 0xfe;
const TIME_TO_ACT: Duration = Duration::from_millis(250);

/// The ways to restart, opened ahead of need so that a panic maps and allocates nothing.
pub struct Reset(Vec<(Row, u8)>);

impl Reset {
    /// ACPI's register, then Intel's reset control port, then the keyboard controller.
    pub fn new(fadt: &Fadt, chipset: &dyn Chipset) -> Self {
        let fallbacks = [
            (RESET_CONTROL, SELECT_SYSTEM_RESET),
            (RESET_CONTROL, START_SYSTEM_RESET),
            (KEYBOARD_CONTROLLER, PULSE_RESET_LINE),
        ];
        let writes = fadt.reset.into_iter().chain(fallbacks);
        Self(writes.filter_map(|(at, value)| Some((at.open(chipset, 1)?, value))).collect())
    }

    /// Tries each way in turn. It returns only if none worked.
    pub fn attempt(&self, clock: &Clock) {
        for (register, value) in &self.0 {
            register.write(0, (*value).into());
            clock.spin(TIME_TO_ACT);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fake::FakeChipset;
    use ringfence_base::VirtualTime;

    #[test]
    fn acpi_comes_first_and_the_older_ways_follow() {
        let chipset = FakeChipset::reading(|_| 0);
        let fadt = Fadt { reset: Some((Location::memory(0xfe00_0000, 1), 9)), timer: None };
        Reset::new(&fadt, &chipset).attempt(&Clock::new(VirtualTime::new(TIME_TO_ACT)));
        assert_eq!(chipset.writes(), [(0xfe00_0000, 9), (0xcf9, 2), (0xcf9, 6), (0x64, 0xfe)]);
    }
}
