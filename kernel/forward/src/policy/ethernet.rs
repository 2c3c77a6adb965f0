//! The parts of an Ethernet header that every policy reads.

use ringfence_tables::VlanTypes;

/// The bytes of a MAC address.
pub const ADDRESS_LEN: usize = 6;
/// Bytes before the first EtherType: the destination and the source address.
pub const ADDRESSES_LEN: usize = 2 * ADDRESS_LEN;

/// The bits of a tag's control word that hold the VLAN id.
pub const VLAN_ID_MASK: u16 = 0x0fff;

/// The EtherTypes of 802.1Q, of 802.1ad, and of QinQ as switches spoke it before that.
pub const VLAN_TYPES: VlanTypes = [0x8100, 0x88a8, 0x9100];

/// Whether this EtherType announces a VLAN tag.
#[inline]
pub fn is_vlan_tag(ether_type: u16) -> bool {
    VLAN_TYPES.contains(&ether_type)
}

/// The `N` bytes at `offset`, if the slice is long enough.
#[inline]
pub fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// The big-endian word at `offset`, if the slice is long enough.
#[inline]
pub fn word_at(bytes: &[u8], offset: usize) -> Option<u16> {
    bytes_at(bytes, offset).map(u16::from_be_bytes)
}
