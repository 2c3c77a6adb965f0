//! The ways in which a drive fails and lies.

use std::time::Duration;

/// Something wrong with an honest drive, from [`inject`](crate::Drive::inject) until
/// [`mend`](crate::Drive::mend).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// Each command that is fetched takes so much longer.
    Slow(Duration),
    /// It fetches commands and does nothing with them.
    Hung,
    /// Every Write ends in status 0x280.
    WritesFail,
    /// A Write that covers this block, of any namespace, ends in status 0x280 and stores nothing.
    BadWrite(u64),
    /// A Read that covers this block ends in status 0x281.
    BadRead(u64),
    /// Every Read ends in status 0x82, Namespace Not Ready, which may be retried.
    MediumNotReady,
    /// Every Flush ends in status 0x06, and makes nothing durable.
    FlushFails,
    /// CSTS.CFS is set and all work stops. Once mended, it still takes a reset.
    Fatal,
    /// RDY does not rise.
    NeverReady,
    /// RDY does not fall.
    NeverDisabled,
    /// A shutdown does not finish.
    NeverShutsDown,
}

/// What the registers of a removed drive read as. Its configuration space is all ones either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Absence {
    /// As on hardware.
    AllOnes,
    /// As in QEMU.
    Zeros,
}

/// What a hostile drive does, from [`misbehave`](crate::Drive::misbehave) until
/// [`behave`](crate::Drive::behave). False completions appear on the admin queue too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mischief {
    /// Each completion names a command that is not in flight.
    UnknownId,
    /// Each completion is posted twice.
    DuplicateCompletion,
    /// Each completion names another submission queue.
    WrongQueue,
    /// Each completion has a random submission queue head.
    FalseHead,
    /// Each step posts up to 256 random completions to each queue, full or not.
    Flood,
    /// Commands complete first, and their data moves one latency later.
    EarlyCompletion,
    /// Identify gives this NSZE and NCAP.
    NamespaceSize(u64),
    /// Identify gives this LBADS.
    BlockShift(u8),
    /// Identify gives this FLBAS.
    Format(u8),
    /// Identify gives this MDTS.
    Mdts(u8),
    /// Identify gives this NN.
    NamespaceCount(u32),
    /// The list of namespaces descends, with a repeat and the broadcast id in it.
    UnsortedList,
    /// The list has 1,024 ids and so no end, whatever id it was asked to start after.
    FullList,
    /// The model, serial number and firmware revision have escapes, newlines, quotes and bad UTF-8.
    ControlCharacters,
    /// CAP gives this DSTRD.
    Stride(u8),
    /// CAP gives this MQES.
    Mqes(u16),
}

impl Mischief {
    pub(crate) fn falsifies_completions(self) -> bool {
        use Mischief::*;
        matches!(
            self,
            UnknownId | DuplicateCompletion | WrongQueue | FalseHead | Flood | EarlyCompletion
        )
    }
}
