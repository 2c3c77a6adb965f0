//! Why a device is reset.

use alloc::string::{String, ToString};
use core::fmt;

/// How a trouble reflects on the device, and so what follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Blame {
    /// The cause lies elsewhere, such as in a cable. The device is reset at once.
    External,
    /// The device has failed. It is reset after a back-off.
    Failed,
    /// The device may be hostile. It shows as quarantined during its back-off.
    Suspect,
}

#[derive(Debug)]
pub(crate) struct Trouble {
    pub(super) blame: Blame,
    text: String,
}

impl Trouble {
    pub(crate) fn external(text: impl fmt::Display) -> Self {
        Self { blame: Blame::External, text: text.to_string() }
    }

    pub(crate) fn failed(text: impl fmt::Display) -> Self {
        Self { blame: Blame::Failed, text: text.to_string() }
    }

    pub(crate) fn suspect(text: impl fmt::Display) -> Self {
        Self { blame: Blame::Suspect, text: text.to_string() }
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
