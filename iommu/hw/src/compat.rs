//! Each released item, from the crate that holds it now.

pub use ringfence_base::{
    Access, BufferRun as Run, CircularArray as Wheel, Clock, Descriptors, DeviceReads,
    DeviceWrites, Direction, DmaPermit, HostMemory, Iova, Machine, MapError, Mapper, Mmio,
    OutOfMemory, Pages, Pool, Register, Registers, SLOT_REACH, Simd, Slots, TimeSource, TimedOut,
    VirtualTime, yield_now,
};
pub use ringfence_descriptors::{DescriptorRing, FRAME_LENGTH_SHIFT, FrameRule, Posting};
pub use ringfence_tables::{
    BatchValues as Notes, StationKey, StationTable, VlanTypes, positions_of,
};
pub use ringfence_types::{BatchCount as Total, MacAddress, PageSize, PciAddress};
