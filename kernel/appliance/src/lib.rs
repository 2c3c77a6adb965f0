//! Assembles ports, domains and loops into a box and keeps it running.
//!
//! It needs only a [`Platform`](ringfence_base::Platform), so the box that boots is also the box
//! that runs against models on the host. It reports through the `log` crate.
//!
//! Each module imports only from those below it:
//!
//! | Module | Holds |
//! |---|---|
//! | `appliance` | The box as the kernel steps it, and its status |
//! | `assembly` | The one pass from a plan to running jobs |
//! | `first_boot` | What a box says when it is not told which ports to join, and cannot guess |
//! | `roster` | Which jobs can run, given the ports that are missing or refused |
//! | `live` | What a box with an operator keeps, to change its rules and to capture |
//! | `jobs` | What ports are used for, a file each, and the plan that a configuration gives |
//! | `drive` | The NVMe drive, which is one kind of device |
//! | `cores` | Which core runs which lane, and whether all are alive |
//! | `port` | The network port, which is another |
//! | `device` | Any device that is not trusted: its domain, memory, faults and recovery |
//! | `isolation` | The IOMMU, set up as `protection` asks |
//! | `devices` | The PCI bus, from the moment that its masters are stopped |

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod appliance;
mod assembly;
#[cfg(feature = "unchecked")]
mod compat;
mod cores;
mod device;
mod devices;
mod drive;
mod executor;
mod first_boot;
mod host;
mod isolation;
mod jobs;
mod live;
mod port;
mod problem;
mod roster;

pub use appliance::Appliance;
#[cfg(feature = "unchecked")]
#[doc(hidden)]
pub use compat::*;
pub use devices::Devices;
#[doc(hidden)]
pub use host::Gauge;
pub use host::Host;
pub use ringfence_drivers::pci::EcamRegion;
pub use ringfence_forward::Worker;
pub use ringfence_iommu::{FirmwareTable, KillSwitch, MachineKind};
