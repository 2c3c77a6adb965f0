//! The time of day, from a PC's battery-backed clock, which is taken to keep UTC.
//!
//! The registers are those of Linux's include/linux/mc146818rtc.h.

use crate::chipset::{Chipset, Location, Row};

/// The index and the data. The index's top bit would mask NMIs, and stays clear.
const PORTS: Location = Location::port(0x70, 1);
/// Seconds, minutes, hours, day, month and year.
const TIME: [u32; 6] = [0, 2, 4, 7, 8, 9];
const REGISTER_A: u32 = 10;
const UPDATING: u32 = 0x80;
const REGISTER_B: u32 = 11;
const BINARY: u32 = 0x04;
const HOURS_24: u32 = 0x02;
const AFTERNOON: u32 = 0x80;

const DAYS_IN_MONTH: [u32; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
const DAYS_FROM_1970_TO_2000: u32 = 10_957;

/// The real-time clock.
pub struct Rtc(Row);

impl Rtc {
    /// Reaches its ports, whether or not anything answers there.
    pub fn open(chipset: &dyn Chipset) -> Option<Self> {
        PORTS.open(chipset, 2).map(Self)
    }

    fn register(&self, index: u32) -> u32 {
        self.0.write(0, index);
        self.0.read(1)
    }

    /// The seconds since 1970. It does not wait, so there is none while the clock ticks over, nor
    /// if it is absent or holds no date.
    pub fn seconds(&self) -> Option<u64> {
        let read = || {
            (self.register(REGISTER_A) & UPDATING == 0).then(|| TIME.map(|it| self.register(it)))
        };
        // Firmware uses the same index from its own interrupts, so a reading counts if it repeats.
        let (mut time, mode) = (read()?, self.register(REGISTER_B));
        (read()? == time && self.register(REGISTER_B) == mode).then_some(())?;
        let is_afternoon = time[2] & AFTERNOON != 0;
        time[2] &= !AFTERNOON;
        let decode = |it: u32| if mode & BINARY == 0 { (it >> 4) * 10 + (it & 0xf) } else { it };
        let [second, minute, mut hour, day, month, year] = time.map(decode);
        if mode & HOURS_24 == 0 {
            hour = hour % 12 + if is_afternoon { 12 } else { 0 };
        }
        // In this century every fourth year is a leap year.
        let leap_day = |month: usize| u32::from(month == 1 && year.is_multiple_of(4));
        let days_in = |month: usize| Some(DAYS_IN_MONTH.get(month)? + leap_day(month));
        let month = (month as usize).checked_sub(1)?;
        let is_sound = second < 60 && minute < 60 && hour < 24 && year < 100;
        (is_sound && (1..=days_in(month)?).contains(&day)).then_some(())?;
        let of_months: u32 = (0..month).filter_map(days_in).sum();
        let days = DAYS_FROM_1970_TO_2000 + 365 * year + year.div_ceil(4) + of_months + day - 1;
        Some(u64::from(days) * 86_400 + u64::from(hour * 3600 + minute * 60 + second))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fake::{FakeChipset, last_write};

    fn seconds([second, minute, hour, day, month, year]: [u64; 6], a: u64, b: u64) -> Option<u64> {
        let registers = [second, 0, minute, 0, hour, 0, 0, day, month, year, a, b];
        let chipset = FakeChipset::new(move |_, writes| {
            registers[last_write(writes, 0x70).unwrap() as usize]
        });
        Rtc::open(&chipset).unwrap().seconds()
    }

    /// The expected numbers are those of `date -u +%s`.
    #[test]
    fn each_mode_of_the_clock_gives_the_same_time() {
        let expected = Some(1_835_479_845); // 2028-02-29 23:30:45
        assert_eq!(seconds([0x45, 0x30, 0x23, 0x29, 0x02, 0x28], 0x26, 0x02), expected);
        assert_eq!(seconds([45, 30, 23, 29, 2, 28], 0x26, 0x06), expected);
        assert_eq!(seconds([0x45, 0x30, 0x91, 0x29, 0x02, 0x28], 0x26, 0x00), expected);
        assert_eq!(seconds([0, 0, 0x12, 0x01, 0x01, 0x00], 0x26, 0x00), Some(946_684_800));
        assert_eq!(seconds([0, 0, 0x92, 0x31, 0x12, 0x26], 0x26, 0x00), Some(1_798_718_400));
    }

    #[test]
    fn a_clock_that_is_absent_ticking_or_unset_gives_none() {
        assert_eq!(seconds([0xff; 6], 0xff, 0xff), None);
        assert_eq!(seconds([0, 0, 0, 1, 1, 0x26], 0xa6, 0x02), None);
        assert_eq!(seconds([0; 6], 0x26, 0x02), None);
        assert_eq!(seconds([0, 0, 0, 0x29, 0x02, 0x27], 0x26, 0x02), None);
    }
}
