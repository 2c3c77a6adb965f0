//! The names under which dropped frames are counted.

/// Why the box, as opposed to a card, did not pass a frame on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DropCause {
    /// The card received it with an error.
    Damaged,
    /// It is too short for any card to send.
    Undersize,
    /// It is longer than [`LONGEST_FRAME`](ringfence_types::LONGEST_FRAME).
    Oversize,
    /// The filter dropped it.
    Filtered,
    /// The filter could not read a field that a rule needs.
    Unreadable,
    /// A bridge knows its destination to be on the port where it arrived.
    SamePort,
    /// It arrived on a port that only sends.
    Ignored,
    /// The port that should send it has no link.
    LinkDown,
    /// The port that should send it cannot keep up.
    QueueFull,
    /// It was in, or bound for, a port that was being reset.
    PortReset,
    /// Its destination is one that no bridge may forward.
    LinkLocal,
    /// A custom stage dropped it.
    Stage,
    /// A rule allows it, but its rate was used up.
    RateLimited,
    /// It would open a connection, and the table has no room for one.
    TableFull,
}

impl DropCause {
    /// Every cause, in the order of declaration.
    pub const ALL: &[Self] = &[
        Self::Damaged,
        Self::Undersize,
        Self::Oversize,
        Self::Filtered,
        Self::Unreadable,
        Self::SamePort,
        Self::Ignored,
        Self::LinkDown,
        Self::QueueFull,
        Self::PortReset,
        Self::LinkLocal,
        Self::Stage,
        Self::RateLimited,
        Self::TableFull,
    ];

    /// Its name in counters.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Damaged => "damaged",
            Self::Undersize => "undersize",
            Self::Oversize => "oversize",
            Self::Filtered => "filtered",
            Self::Unreadable => "unreadable",
            Self::SamePort => "same_port",
            Self::Ignored => "ignored",
            Self::LinkDown => "link_down",
            Self::QueueFull => "queue_full",
            Self::PortReset => "port_reset",
            Self::LinkLocal => "link_local",
            Self::Stage => "stage",
            Self::RateLimited => "rate_limited",
            Self::TableFull => "table_full",
        }
    }
}
