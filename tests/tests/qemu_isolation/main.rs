//! A modelled 82599 misbehaves in a running box, with QEMU's IOMMU doing the enforcing.

mod fabric;
mod lies;
mod modes;
mod quarantine;
mod report;
mod snapshot;
mod stage;
mod trespass;
mod verdict;
