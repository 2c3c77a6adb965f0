//! Ranges of the values of one field.

/// The values of a field from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[doc(hidden)]
pub struct Span {
    /// IPv6 addresses are numbered apart from IPv4's.
    pub is_ipv6: bool,
    /// The least value.
    pub first: u128,
    /// The greatest.
    pub last: u128,
}

impl Span {
    /// Of anything but IPv6 addresses.
    pub fn of(first: impl Into<u128>, last: impl Into<u128>) -> Self {
        Self { is_ipv6: false, first: first.into(), last: last.into() }
    }

    pub(crate) fn only(value: impl Into<u128> + Copy) -> Self {
        Self::of(value, value)
    }

    pub(crate) fn contains(self, other: Self) -> bool {
        self.is_ipv6 == other.is_ipv6 && self.first <= other.first && other.last <= self.last
    }
}
