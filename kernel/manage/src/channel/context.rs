//! What a session's work needs besides its own state.

use alloc::format;
use alloc::string::String;
use core::fmt;
use core::net::Ipv4Addr;
use core::time::Duration;

use ringfence_config::PublicKey;

use crate::Control;
use crate::journal::Journal;
use crate::report::Observer;

/// How long the forwarding cores may take over what they do within milliseconds.
pub(super) const CORE_LIMIT: Duration = Duration::from_secs(5);

/// An operator, as the log names one.
#[derive(Clone, Copy)]
pub(super) struct Who {
    pub key: PublicKey,
    pub from: Ipv4Addr,
}

impl fmt::Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "operator {} at {}", self.key.short(), self.from)
    }
}

pub(super) struct Context<'c, 'o> {
    pub who: Who,
    pub observer: &'c mut Observer<'o>,
    pub journal: &'c Journal,
    pub command_line: &'c str,
    /// Who else is applying a policy, and who is capturing. There is one of each at most.
    pub applying: Option<Who>,
    pub capturing: Option<Who>,
    /// Who else has the turn at the recorder's drive.
    pub reading: Option<Who>,
}

impl Context<'_, '_> {
    pub fn control(&mut self) -> Result<&mut dyn Control, String> {
        self.observer.subject.control().ok_or_else(|| "the box runs no wire or bridge".into())
    }

    /// Refuses unless every forwarding core runs.
    pub fn check_forwarding(&mut self) -> Result<(), String> {
        match self.observer.subject.status().problem {
            Some(problem) => Err(format!("the box is not forwarding: {problem}")),
            None => self.control().map(drop),
        }
    }

    /// Has the wires copy, which was first asked for at `since`, and says whether all do yet.
    pub fn start_copying(&mut self, since: Duration) -> Result<bool, String> {
        let copies = self.control()?.start_copying()?;
        if !copies && self.observer.now > since + CORE_LIMIT {
            return Err(
                "a wire cannot start to copy while its card holds frames that it does not \
                        send; see `ports`, and try again"
                    .into(),
            );
        }
        Ok(copies)
    }
}
