//! Fractions for people to read, without the 20 KiB of code that printing a float takes.

use alloc::format;
use core::fmt::{self, Display, Formatter};

/// A whole number of thousandths, millionths or the like. It prints as a float does: with the
/// decimals that it needs, or rounded to a precision.
#[derive(Clone, Copy, Debug)]
pub struct Decimal {
    /// The number without its point.
    pub digits: u64,
    /// How many of those digits follow the point.
    pub places: u32,
}

impl Decimal {
    /// So many thousandths.
    pub fn milli(digits: u64) -> Self {
        Self { digits, places: 3 }
    }

    /// So many millionths.
    pub fn micro(digits: u64) -> Self {
        Self { digits, places: 6 }
    }
}

impl Display for Decimal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let is_exact = |places: &u32| self.digits.is_multiple_of(10u64.pow(self.places - places));
        let places = f.precision().map(|it| it as u32).or((0..self.places).find(is_exact));
        let places = places.unwrap_or(self.places).min(self.places);
        let (step, one) = (10u64.pow(self.places - places), 10u64.pow(places));
        let rounded = self.digits.saturating_add(step / 2) / step;
        let text = match places as usize {
            0 => format!("{rounded}"),
            width => format!("{}.{:0width$}", rounded / one, rounded % one),
        };
        f.pad_integral(true, "", &text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_prints_as_a_float_does() {
        for digits in [0, 2, 30, 949, 951, 1000, 2500, 60_000, 99_960, 14_880_952] {
            let (ours, float) = (Decimal::milli(digits), digits as f64 / 1e3);
            assert_eq!(
                format!("{ours} {ours:8.1} {ours:.3}"),
                format!("{float} {float:8.1} {float:.3}")
            );
            assert_eq!(format!("{:.6}", Decimal::micro(digits)), format!("{:.6}", float / 1e3));
        }
    }
}
