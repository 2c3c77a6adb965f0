//! Why the recorder cannot go on with a drive.

use ringfence_base::MapError;
use ringfence_drivers::nvme::NvmeError;

/// The drive must be reset.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It has failed.
    #[error(transparent)]
    Drive(#[from] NvmeError),
    /// Its domain has.
    #[error(transparent)]
    Domain(#[from] MapError),
}
