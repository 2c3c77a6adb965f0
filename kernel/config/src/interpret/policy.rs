//! From the `[[set]]` and `[[rule]]` tables to a policy.

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use ringfence_types::heap;

use crate::document::{Document, Entry, Table, Value};
use crate::error::{Error, Quoted, nearest, no_room};
use crate::policy::words::{DSCPS, ETHERTYPES, FRAGMENTS, ICMP_TYPES, PROTOCOLS, TCP_FLAGS};
use crate::policy::{Condition, FilterRule, Key, NamedSet, Pattern, Policy, Rate};
use crate::ports::Ports;
use crate::value::{advice_from, integer, lookup};
use crate::{Action, Prefix, SetFiles};

const MAX_VLAN: u64 = 4095;
const MAX_DSCP: u64 = 63;
/// Below this, the field is an 802.3 length.
const FIRST_ETHERTYPE: u64 = 0x0600;
const MAX_RATE: u64 = 1_000_000_000;
/// Buckets are refilled each millisecond. A burst holds two refills, so that a late one loses none.
const BURSTS_PER_SECOND: u32 = 500;
const CONNECTIONS: RangeInclusive<u64> = 1000..=100_000_000;
const MAX_FILE_NAME_BYTES: usize = 1024;

pub(super) fn read(
    document: &Document,
    ports: &Ports,
    files: &mut SetFiles<'_>,
) -> Result<Policy, Error> {
    let (plain, mut policy) = (&document.plain, Policy::default());
    let action = plain.read("default_action", |entry| entry.choice(Action::WORDS))?;
    let connections = plain.read("connections", |entry| entry.number(CONNECTIONS))?;
    policy.default_action = action.unwrap_or(policy.default_action);
    policy.connections = connections.unwrap_or(policy.connections);
    for table in document.tables("set") {
        policy.sets.push(set(table, &policy.sets, files)?);
    }
    policy.rules = heap::with_capacity(document.tables("rule").len()).map_err(no_room)?;
    for table in document.tables("rule") {
        policy.rules.push(rule(table, ports, &policy.sets)?);
    }
    Ok(policy)
}

fn set(table: &Table, earlier: &[NamedSet], files: &mut SetFiles<'_>) -> Result<NamedSet, Error> {
    let entry = table.require("name")?;
    let name = entry.name()?;
    if name.starts_with('@') || name.contains(',') {
        return Err(entry.invalid("use a name without commas; the `@` belongs in the rules"));
    }
    if earlier.iter().any(|set| set.name == name) {
        return Err(entry.place.error(format_args!("the name {} is used twice", Quoted(&name))));
    }
    let (file, addresses) = match (table.get("file"), table.get("entries")) {
        (Some(entry), None) => {
            let file = entry.text();
            if !(1..=MAX_FILE_NAME_BYTES).contains(&file.len()) || file.contains(char::is_control) {
                return Err(entry.invalid("name a file beside this one"));
            }
            let refusal = |cause| entry.place.error(format_args!("set {}: {cause}", Quoted(&name)));
            (Some(String::from(file)), files(file).map_err(refusal)?)
        }
        (None, Some(Entry { value: Value::Addresses(addresses), .. })) => (None, addresses.clone()),
        (None, Some(entry)) => {
            let mut builder = crate::sets::Builder::default();
            for item in entry.items() {
                builder.add(item).map_err(|cause| entry.place.error(cause))?;
            }
            (None, Arc::new(builder.finish()))
        }
        _ => return Err(table.place.error("[[set]] needs either `file` or `entries`")),
    };
    Ok(NamedSet { name, file, addresses })
}

fn rule(table: &Table, ports: &Ports, sets: &[NamedSet]) -> Result<FilterRule, Error> {
    let mut rule = FilterRule {
        action: table.require("action")?.choice(Action::WORDS)?,
        name: table.read("name", Entry::name)?,
        mirror: table.read("mirror", Entry::flag)?.unwrap_or(false),
        record: table.read("record", Entry::flag)?.unwrap_or(false),
        track: table.read("track", Entry::flag)?.unwrap_or(false),
        rate: rate(table)?,
        conditions: Vec::new(),
    };
    for &key in Key::ALL {
        if let Some(entry) = table.get(key.name()) {
            let items = items(key, entry, ports)?;
            let mut patterns = heap::with_capacity(items.len()).map_err(no_room)?;
            for item in items {
                patterns.push(pattern(key, &entry.with_text(item), ports, sets)?);
            }
            rule.conditions.push(Condition { key, patterns });
        }
    }
    rule.conditions.shrink_to_fit();
    heap::check_spare().map_err(no_room)?;
    if let Some(cause) = rule.contradiction() {
        return Err(table.place.error(format_args!("this rule can never match: {cause}")));
    }
    match (rule.action, rule.track, rule.rate) {
        (Action::Drop, true, _) => Err(table.place.error("only a rule that allows can `track`")),
        (Action::Drop, _, Some(_)) => Err(table.place.error(
            "`rate` limits what a rule allows, and the excess is dropped; write action = \"allow\"",
        )),
        _ => Ok(rule),
    }
}

fn rate(table: &Table) -> Result<Option<Rate>, Error> {
    let Some(per_second) = table.read("rate", |entry| entry.number::<u32>(1..=MAX_RATE))? else {
        return table.read("burst", |entry| Err(entry.place.error("`burst` needs `rate`")));
    };
    let least = per_second.div_ceil(BURSTS_PER_SECOND).into();
    let burst = table.read("burst", |entry| entry.number(least..=MAX_RATE))?;
    Ok(Some(Rate { per_second, burst: burst.unwrap_or(per_second) }))
}

/// Commas in a text part the items of a list, but for those of TCP flags and of a port's name.
fn items<'e>(key: Key, entry: &'e Entry, ports: &Ports) -> Result<Vec<&'e str>, Error> {
    let is_one = matches!(entry.value, Value::One(_))
        && (key == Key::TcpFlags || (key == Key::Port && ports.is_named(entry.text())));
    let items = if is_one { Vec::from([entry.text()]) } else { entry.items() };
    if items.is_empty() {
        let cause = "is an empty list, which nothing matches; to match anything, remove the key";
        return Err(entry.place.error(format_args!("`{key}` {cause}")));
    }
    Ok(items)
}

fn pattern(key: Key, item: &Entry, ports: &Ports, sets: &[NamedSet]) -> Result<Pattern, Error> {
    let one = |number| Pattern::Numbers(number, number);
    match key {
        Key::Port => ports.filtered(item).map(Pattern::Port),
        Key::SourceMac | Key::DestinationMac => item.mac().map(Pattern::Mac),
        Key::Vlan => range(item, MAX_VLAN).map_or_else(|| item.number(0..=MAX_VLAN).map(one), Ok),
        Key::EtherType => item.word_or_number(ETHERTYPES, FIRST_ETHERTYPE..=0xffff).map(one),
        Key::Source | Key::Destination => hosts(item, sets),
        Key::Dscp => item.word_or_number(DSCPS, 0..=MAX_DSCP).map(one),
        Key::Fragment => item.choice(FRAGMENTS).map(|(first, last)| Pattern::Numbers(first, last)),
        Key::Protocol => item.word_or_number(PROTOCOLS, 0..=255).map(one),
        Key::SourcePort | Key::DestinationPort => range(item, 0xffff).ok_or_else(|| {
            item.invalid("write a port up to 65535 or a rising range, such as \"1024-65535\"")
        }),
        Key::TcpFlags => tcp_flags(item),
        Key::IcmpType => icmp_type(item),
    }
}

/// `53` or `1024-65535`.
fn range(item: &Entry, most: u64) -> Option<Pattern> {
    let text = item.text();
    let (first, last) = text.split_once(['-', ':', '–']).unwrap_or((text, text));
    let (first, last) = (integer(first.trim())?, integer(last.trim())?);
    (first <= last && last <= most).then_some(Pattern::Numbers(first as u16, last as u16))
}

/// `10.0.0.0/8`, `2001:db8::/32`, one address, or `@set`.
fn hosts(item: &Entry, sets: &[NamedSet]) -> Result<Pattern, Error> {
    let text = item.text();
    let index_of = |name: &str| sets.iter().position(|set| set.name == name);
    if let Some(name) = text.strip_prefix('@') {
        return index_of(name).map(Pattern::Set).ok_or_else(|| {
            let names: Vec<_> = sets.iter().map(|set| set.name.as_str()).collect();
            item.invalid(match nearest(name, &names) {
                Some(name) => format!("did you mean {}?", Quoted(&format!("@{name}"))),
                None => "no [[set]] has that name".into(),
            })
        });
    }
    match Prefix::parse(text) {
        Some((prefix, written)) if prefix.address == written => Ok(Pattern::Prefix(prefix)),
        Some((prefix, written)) => {
            Err(item
                .invalid(format_args!("write {prefix} for the network or {written} for the host")))
        }
        None if index_of(text).is_some() => Err(item.invalid("put `@` before the name of a set")),
        None => {
            Err(item.invalid("write an address or a prefix, such as 10.0.0.0/8 or 2001:db8::/32"))
        }
    }
}

/// `syn,!ack`.
fn tcp_flags(item: &Entry) -> Result<Pattern, Error> {
    let (mut set, mut clear) = (0, 0);
    for word in item.text().split(',').map(str::trim) {
        let (mask, name) = match word.strip_prefix('!') {
            Some(name) => (&mut clear, name.trim()),
            None => (&mut set, word),
        };
        *mask |= lookup(TCP_FLAGS, name)
            .ok_or_else(|| item.invalid_item(name, &advice_from(TCP_FLAGS, name)))?;
    }
    if set & clear != 0 {
        return Err(item.invalid("a flag cannot be both set and clear"));
    }
    Ok(Pattern::TcpFlags { set, clear })
}

/// A name stands for each version's own number, and a number for itself in both.
fn icmp_type(item: &Entry) -> Result<Pattern, Error> {
    let [v4, v6] = match integer(item.text()) {
        Some(_) => [Some(item.number(0..=255)?); 2],
        None => item.choice(ICMP_TYPES)?,
    };
    Ok(Pattern::Icmp { v4, v6 })
}
