//! Rules and sets as TOML that means the same.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::{self, Display, Formatter};

use super::{InQuotes, bare, text};
use crate::policy::words::{DSCPS, ETHERTYPES, FRAGMENTS, ICMP_TYPES, PROTOCOLS, TCP_FLAGS};
use crate::policy::{Condition, FilterRule, Key, NamedSet, Pattern, Policy};

impl Policy {
    pub(crate) fn write_plain(&self, f: &mut Formatter<'_>) -> fmt::Result {
        text(f, "default_action", Some(self.default_action))?;
        bare(f, "connections", self.tracks().then_some(self.connections))
    }
}

impl FilterRule {
    /// A blank line and a `[[rule]]` table, in a policy that has these `sets`.
    pub fn display(&self, sets: &[NamedSet]) -> impl Display {
        fmt::from_fn(move |f| {
            f.write_str("\n[[rule]]\n")?;
            text(f, "action", Some(self.action))?;
            text(f, "name", self.name.as_ref())?;
            bare(f, "mirror", self.mirror.then_some(true))?;
            bare(f, "record", self.record.then_some(true))?;
            self.conditions.iter().try_for_each(|condition| condition.write(f, sets))?;
            bare(f, "track", self.track.then_some(true))?;
            bare(f, "rate", self.rate.map(|rate| rate.per_second))?;
            bare(f, "burst", self.rate.map(|rate| rate.burst))
        })
    }
}

impl NamedSet {
    /// A blank line and a `[[set]]` table. Beyond `most` inline entries it ends in a line that is
    /// not TOML, so that the shortened set cannot be taken for the whole.
    pub fn display(&self, most: usize) -> impl Display {
        fmt::from_fn(move |f| {
            f.write_str("\n[[set]]\n")?;
            text(f, "name", Some(&self.name))?;
            if self.file.is_some() {
                writeln!(f, "# {} prefixes", self.addresses.listed())?;
                return text(f, "file", self.file.as_ref());
            }
            f.write_str("entries = [\n")?;
            let mut prefixes = self.addresses.prefixes();
            prefixes.by_ref().take(most).try_for_each(|prefix| writeln!(f, "  \"{prefix}\",",))?;
            f.write_str(if prefixes.next().is_some() { "  and more\n]\n" } else { "]\n" })
        })
    }
}

#[doc(hidden)]
impl NamedSet {
    /// Its table with no addresses.
    pub fn outline(&self) -> impl Display {
        fmt::from_fn(move |f| {
            f.write_str("\n[[set]]\n")?;
            text(f, "name", Some(&self.name))?;
            text(f, "file", self.file.as_ref())?;
            bare(f, "entries", self.file.is_none().then_some("[]"))
        })
    }
}

impl Condition {
    fn write(&self, f: &mut Formatter<'_>, sets: &[NamedSet]) -> fmt::Result {
        let items: Vec<_> = self.patterns.iter().map(|it| written(self.key, *it, sets)).collect();
        match &items[..] {
            [one] => writeln!(f, "{} = {one}", self.key),
            _ => writeln!(f, "{} = [{}]", self.key, items.join(", ")),
        }
    }
}

fn word_for<T: PartialEq>(words: &[(&'static str, T)], value: T) -> Option<&'static str> {
    words.iter().find(|(_, its)| *its == value).map(|(word, _)| *word)
}

fn written(key: Key, pattern: Pattern, sets: &[NamedSet]) -> String {
    let quoted = |value: &dyn Display| InQuotes(value).to_string();
    let word_or = |word: Option<&str>, number: String| word.map_or(number, |word| quoted(&word));
    match pattern {
        Pattern::Port(port) => quoted(&port),
        Pattern::Mac(address) => quoted(&address),
        Pattern::Prefix(prefix) => quoted(&prefix),
        Pattern::Set(index) => quoted(&format_args!("@{}", sets[index].name)),
        Pattern::Numbers(first, last) => match key {
            Key::EtherType => word_or(word_for(ETHERTYPES, first.into()), format!("{first:#06x}")),
            Key::Protocol => word_or(word_for(PROTOCOLS, first.into()), first.to_string()),
            Key::Dscp => word_or(word_for(DSCPS, first.into()), first.to_string()),
            Key::Fragment => word_or(word_for(FRAGMENTS, (first, last)), first.to_string()),
            _ if first != last => quoted(&format_args!("{first}-{last}")),
            Key::Vlan => first.to_string(),
            _ => quoted(&first),
        },
        Pattern::TcpFlags { set, clear } => {
            let named = |mask: u8, sign: &'static str| {
                let flags = TCP_FLAGS.iter().filter(move |(_, flag)| mask & flag != 0);
                flags.map(move |(name, _)| format!("{sign}{name}"))
            };
            quoted(&named(set, "").chain(named(clear, "!")).collect::<Vec<_>>().join(","))
        }
        Pattern::Icmp { v4, v6 } => {
            word_or(word_for(ICMP_TYPES, [v4, v6]), v4.or(v6).unwrap_or_default().to_string())
        }
    }
}
