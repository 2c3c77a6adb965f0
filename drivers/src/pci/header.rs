//! The layout of configuration space (Linux 6.12, include/uapi/linux/pci_regs.h).

/// The configuration space of one function, in bytes.
pub const SPACE: usize = 4096;

pub const IDS: usize = 0x00;
pub const COMMAND: usize = 0x04;
pub const COMMAND_MEMORY: u16 = 1 << 1;
pub const COMMAND_BUS_MASTER: u16 = 1 << 2;
pub const COMMAND_NO_INTX: u16 = 1 << 10;
pub const STATUS: usize = 0x06;
pub const STATUS_CAPABILITIES: u16 = 1 << 4;
pub const CLASS_AND_REVISION: usize = 0x08;
pub const HEADER_TYPE: usize = 0x0e;
pub const HEADER_ENDPOINT: u8 = 0;
pub const HEADER_BRIDGE: u8 = 1;
pub const HEADER_MULTIFUNCTION: u8 = 1 << 7;
pub const CAPABILITIES: usize = 0x34;

/// Intel's vendor id.
pub const INTEL: u16 = 0x8086;

pub const BASE_CLASS_NETWORK: u16 = 0x02;
pub const CLASS_ETHERNET: u16 = 0x0200;
pub const CLASS_HOST_BRIDGE: u16 = 0x0600;
pub const CLASS_ISA_BRIDGE: u16 = 0x0601;
pub const CLASS_USB: u16 = 0x0c03;

pub const ENDPOINT_BARS: usize = 6;
pub const BRIDGE_BARS: usize = 2;
pub const BAR_IO: u32 = 1 << 0;
pub const BAR_TYPE: u32 = 0b110;
pub const BAR_64_BIT: u32 = 0b100;
pub const BAR_FLAGS: u64 = 0xf;

pub const fn bar(index: usize) -> usize {
    0x10 + 4 * index
}

pub const SECONDARY_BUS: usize = 0x19;
pub const SUBORDINATE_BUS: usize = 0x1a;
pub const MEMORY_WINDOW: usize = 0x20;
pub const PREFETCH_WINDOW: usize = 0x24;
pub const PREFETCH_BASE_HIGH: usize = 0x28;
pub const PREFETCH_LIMIT_HIGH: usize = 0x2c;
pub const WINDOW_ADDRESS: u32 = 0xfff0;
pub const WINDOW_64_BIT: u32 = 1 << 0;
pub const WINDOW_GRANULE: u64 = 1 << 20;

pub mod power {
    pub const ID: u8 = 0x01;
    pub const CONTROL: usize = 0x04;
    pub const STATE: u16 = 0b11;
    pub const D3_HOT: u16 = 0b11;
}

pub mod msi {
    pub const ID: u8 = 0x05;
    pub const CONTROL: usize = 0x02;
    pub const ENABLE: u16 = 1 << 0;
}

pub mod msix {
    pub const ID: u8 = 0x11;
    pub const CONTROL: usize = 0x02;
    pub const ENABLE: u16 = 1 << 15;
}

pub mod express {
    pub const ID: u8 = 0x10;
    pub const FLAGS: usize = 0x02;
    pub const VERSION: u16 = 0xf;
    pub const PORT_TYPE: u16 = 0xf0;
    pub const ROOT_PORT: u16 = 0x40;
    pub const UPSTREAM_PORT: u16 = 0x50;
    pub const DOWNSTREAM_PORT: u16 = 0x60;
    pub const DEVICE_CAPABILITIES: usize = 0x04;
    pub const CAN_RESET: u32 = 1 << 28;
    pub const DEVICE_CONTROL: usize = 0x08;
    pub const PHANTOM_FUNCTIONS: u16 = 1 << 9;
    pub const NO_SNOOP: u16 = 1 << 11;
    pub const FUNCTION_RESET: u16 = 1 << 15;
    pub const DEVICE_STATUS: usize = 0x0a;
    pub const TRANSACTIONS_PENDING: u16 = 1 << 5;
    pub const DEVICE_CONTROL_2: usize = 0x28;
    pub const ARI_FORWARDING: u16 = 1 << 5;
}

pub mod aer {
    pub const ID: u16 = 0x01;
    pub const UNCORRECTABLE_MASK: usize = 0x08;
    pub const UNSUPPORTED_REQUEST: u32 = 1 << 20;
    pub const CORRECTABLE_MASK: usize = 0x14;
    pub const ADVISORY_NON_FATAL: u32 = 1 << 13;
}

pub mod vendor {
    pub const ID: u16 = 0x0b;
    pub const HEADER: usize = 0x04;
    pub const ID_AND_REVISION: u32 = 0xf_ffff;
}

pub mod acs {
    pub const ID: u16 = 0x0d;
    pub const CAPABILITY: usize = 0x04;
    pub const CONTROL: usize = 0x06;
    pub const SOURCE_VALIDATION: u16 = 1 << 0;
    pub const TRANSLATION_BLOCKING: u16 = 1 << 1;
    pub const REQUEST_REDIRECT: u16 = 1 << 2;
    pub const COMPLETION_REDIRECT: u16 = 1 << 3;
    pub const UPSTREAM_FORWARDING: u16 = 1 << 4;
    pub const PEER_TO_PEER: u16 = REQUEST_REDIRECT | COMPLETION_REDIRECT | UPSTREAM_FORWARDING;
    pub const EGRESS_CONTROL: u16 = 1 << 5;
    pub const DIRECT_TRANSLATED: u16 = 1 << 6;
}

pub mod ats {
    pub const ID: u16 = 0x0f;
    pub const CONTROL: usize = 0x06;
    pub const ENABLE: u16 = 1 << 15;
}

pub mod sriov {
    pub const ID: u16 = 0x10;
    pub const CONTROL: usize = 0x08;
    pub const VF_ENABLE: u16 = 1 << 0;
}
