//! Settings whose value is one of a few words.

use core::fmt;

macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum $name {
            $($(#[$attribute])* $variant,)+
        }

        impl $name {
            pub(crate) const WORDS: &[(&str, Self)] = &[$(($word, Self::$variant),)+];
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $word,)+
                })
            }
        }
    };
}

choice! {
    /// How far the IOMMU confines the cards.
    Protection {
        /// A domain for each port; a plain wire's peer may read the port's receive buffers.
        #[default]
        Isolated = "isolated",
        /// A domain for each port, and every frame is copied.
        Shadow = "shadow",
        /// One read-write domain for all ports.
        Shared = "shared",
        /// Each frame is mapped, unmapped and invalidated at once.
        Strict = "strict",
        /// Each frame is mapped and unmapped; invalidations are batched.
        Deferred = "deferred",
        /// No IOMMU.
        Off = "off",
    }
}

choice! {
    /// What to do about a port for which firmware reserves memory (an RMRR).
    Rmrr {
        /// Do not use the port.
        #[default]
        Refuse = "refuse",
        /// Let the port reach the region.
        Map = "map",
        /// Use the port and deny it the region.
        Block = "block",
    }
}

choice! {
    /// Whether the packet path may use vector instructions.
    Vector {
        /// The widest that the CPU has.
        #[default]
        Auto = "auto",
        /// Only those that every x86-64 CPU has.
        Off = "off",
    }
}

choice! {
    /// What follows the report of a panic.
    OnPanic {
        /// Restart the machine.
        #[default]
        Reboot = "reboot",
        /// Stay stopped with the report on the consoles.
        Halt = "halt",
    }
}

choice! {
    /// A verdict on a frame.
    Action {
        /// Forward it.
        #[default]
        Allow = "allow",
        /// Count and discard it.
        Drop = "drop",
    }
}

choice! {
    /// Which frames the mirror port gets.
    MirrorFrames {
        /// Every frame that a wire or bridge receives.
        #[default]
        All = "all",
        /// Those that match a rule with `mirror = true`.
        Rules = "rules",
    }
}

choice! {
    /// Which frames are recorded.
    #[non_exhaustive]
    RecordFrames {
        /// Every frame that a wire or bridge receives.
        #[default]
        All = "all",
        /// Those that the filter drops.
        Dropped = "dropped",
        /// Those that match a rule with `record = true`.
        Rules = "rules",
    }
}
