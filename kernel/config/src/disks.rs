//! The tables that name an NVMe drive: `[record]` and `[iotlb_probe]`.

use ringfence_types::PciAddress;

use crate::RecordFrames;

/// The flight recorder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordSettings {
    /// The drive, which `ringfence recording init` has prepared.
    pub disk: PciAddress,
    /// Which frames are recorded.
    pub frames: RecordFrames,
    /// The most bytes that are kept of a frame, 14 to 9724, or none for all of it.
    pub snap_length: Option<usize>,
}

/// The IOTLB probe, which the box runs in place of its wires, bridges, mirror, generator and recorder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IotlbProbeSettings {
    /// The drive whose transfers are timed.
    pub disk: PciAddress,
}
