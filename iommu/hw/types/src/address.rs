//! The two ways to name a port.

use core::fmt;

/// A PCI function. It prints as `01:00.0`, with the segment in front unless that is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciAddress {
    /// The segment group, which Linux calls the domain.
    pub segment: u16,
    /// The bus number.
    pub bus: u8,
    /// The device number, below 32.
    pub device: u8,
    /// The function number, below 8.
    pub function: u8,
}

impl PciAddress {
    /// Names a function, keeping only the bits that PCI has for device and function.
    pub const fn new(segment: u16, bus: u8, device: u8, function: u8) -> Self {
        Self { segment, bus, device: device & 0x1f, function: function & 0x7 }
    }

    /// The function whose requests carry `id`.
    pub const fn from_requester_id(segment: u16, id: u16) -> Self {
        Self::new(segment, (id >> 8) as u8, (id >> 3) as u8, id as u8)
    }

    /// The id that this function's requests carry: the IOMMU's source id.
    pub const fn requester_id(self) -> u16 {
        (self.bus as u16) << 8 | (self.device as u16) << 3 | self.function as u16
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.segment != 0 {
            write!(f, "{:04x}:", self.segment)?;
        }
        write!(f, "{:02x}:{:02x}.{}", self.bus, self.device, self.function)
    }
}

/// An Ethernet address, in wire order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MacAddress(pub [u8; 6]);

impl fmt::Display for MacAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, f] = self.0;
        write!(out, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::string::ToString;

    #[test]
    fn a_requester_id_names_its_function() {
        let address = PciAddress::from_requester_id(0, 0x82fd);
        assert_eq!(address.to_string(), "82:1f.5");
        assert_eq!(address.requester_id(), 0x82fd);
        assert_eq!(PciAddress::new(1, 2, 3, 4).to_string(), "0001:02:03.4");
    }
}
