//! What became of a frame.

/// The names of the causes, from code 1 on. The list only ever grows at its end.
const CAUSES: [&str; 14] = [
    "damaged",
    "undersize",
    "oversize",
    "filtered",
    "unreadable",
    "same_port",
    "ignored",
    "link_down",
    "queue_full",
    "port_reset",
    "link_local",
    "stage",
    "rate_limited",
    "table_full",
];

/// Whether a frame was dropped, why, and by whom.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verdict(pub(crate) u32);

/// Who dropped a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Culprit {
    /// The cause says it all.
    Unnamed,
    /// The rule with this index, in the policy of that moment.
    Rule(u16),
    /// No rule matched.
    DefaultAction,
    /// The port with this number could not send it.
    Port(u16),
}

impl Verdict {
    /// The frame left the box.
    pub const FORWARDED: Self = Self(0);

    /// It was dropped for the cause with this index among the box's counters of drops.
    pub fn dropped(cause: usize, culprit: Culprit) -> Self {
        let (kind, number) = match culprit {
            Culprit::Unnamed => (0, 0),
            Culprit::Rule(rule) => (1, rule),
            Culprit::DefaultAction => (2, 0),
            Culprit::Port(port) => (3, port),
        };
        Self((cause as u32 + 1) | kind << 8 | u32::from(number) << 16)
    }

    /// The name under which the drop was counted, if it is one.
    pub fn cause(self) -> Option<&'static str> {
        let index = usize::from(self.0 as u8).checked_sub(1)?;
        Some(CAUSES.get(index).copied().unwrap_or("unknown"))
    }

    /// Who dropped it.
    pub fn culprit(self) -> Culprit {
        match ((self.0 >> 8) as u8, (self.0 >> 16) as u16) {
            (1, rule) => Culprit::Rule(rule),
            (2, _) => Culprit::DefaultAction,
            (3, port) => Culprit::Port(port),
            _ => Culprit::Unnamed,
        }
    }
}
