//! Finding the register blocks of a modern virtio PCI device (Linux 6.12, linux/virtio_pci.h).

use crate::nic::NicError;
use crate::pci::Endpoint;
use ringfence_base::Mmio;

const VENDOR_CAPABILITY: u8 = 0x09;
const CAPABILITY_TYPE: usize = 3;
const CAPABILITY_BAR: usize = 4;
const CAPABILITY_OFFSET: usize = 8;
const CAPABILITY_LENGTH: usize = 12;
const CAPABILITY_MULTIPLIER: usize = 16;

const COMMON: u8 = 1;
const COMMON_BYTES: usize = 0x38;
const NOTIFY: u8 = 2;
const DEVICE: u8 = 4;
/// A network device's address and status.
const DEVICE_BYTES: usize = 8;

pub(super) struct Transport {
    pub(super) common: Mmio,
    pub(super) device: Mmio,
    notify: Mmio,
    notify_multiplier: usize,
}

impl Transport {
    pub(super) fn new(pci: &Endpoint) -> Result<Self, NicError> {
        let block = |kind, needed| Block::find(pci, kind, needed);
        let notify = block(NOTIFY, size_of::<u16>())?;
        let multiplier = pci.read_config32(notify.capability + CAPABILITY_MULTIPLIER);
        Ok(Self {
            common: block(COMMON, COMMON_BYTES)?.registers,
            device: block(DEVICE, DEVICE_BYTES)?.registers,
            notify: notify.registers,
            notify_multiplier: multiplier as usize,
        })
    }

    /// The 16-bit register that tells the device of new buffers, at a `slot` that it chose.
    pub(super) fn doorbell(&self, slot: u16) -> Result<Mmio, NicError> {
        let offset = usize::from(slot) * self.notify_multiplier;
        let doorbell = self.notify.window(offset, size_of::<u16>());
        doorbell
            .filter(|_| offset.is_multiple_of(size_of::<u16>()))
            .ok_or(NicError::BadVirtio("a doorbell lies outside its registers"))
    }
}

struct Block {
    capability: usize,
    registers: Mmio,
}

impl Block {
    /// The first block of `kind` that can be used. A device may offer others, in I/O space.
    fn find(pci: &Endpoint, kind: u8, needed: usize) -> Result<Self, NicError> {
        let mut outcome = Err(NicError::BadVirtio(
            "it has only the legacy interface; give it disable-modern=off",
        ));
        for capability in pci.capabilities(VENDOR_CAPABILITY) {
            if outcome.is_err() && pci.read_config8(capability + CAPABILITY_TYPE) == kind {
                outcome = Self::map(pci, capability, needed);
            }
        }
        outcome
    }

    fn map(pci: &Endpoint, capability: usize, needed: usize) -> Result<Self, NicError> {
        let offset = pci.read_config32(capability + CAPABILITY_OFFSET) as usize;
        let len = pci.read_config32(capability + CAPABILITY_LENGTH) as usize;
        let bar = pci.map_bar(pci.read_config8(capability + CAPABILITY_BAR).into(), 0)?;
        bar.window(offset, len)
            .filter(|_| len >= needed && offset.is_multiple_of(size_of::<u32>()))
            .map(|registers| Self { capability, registers })
            .ok_or(NicError::BadVirtio("a register block is too short, or lies outside its BAR"))
    }
}
