//! Finds the rules that are valid but can never match. Stored files must keep opening, so these
//! are not refused.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use ringfence_types::few::SmallMap;
use ringfence_types::heap::{self, HeapFull};

use super::implied::Version;
use super::span::big_endian;
use super::words::{LATER_FRAGMENT, STEPPED_OVER};
use super::{FilterRule, Key, Pattern, Policy};
use crate::error::Quoted;
use crate::{Action, PortId, Span};

impl Policy {
    /// Tells `warn` of each rule and set that will not do what its author probably meant.
    pub fn warnings(&self, mut warn: impl FnMut(String)) {
        for (index, set) in self.sets.iter().enumerate() {
            let name = Quoted(&set.name);
            let mut conditions = self.rules.iter().flat_map(|rule| &rule.conditions);
            if !conditions.any(|condition| condition.patterns.contains(&Pattern::Set(index))) {
                warn(format!("set {name} has no effect, as no rule names it"));
            } else if set.addresses.listed() == 0 {
                warn(format!("set {name} is empty, so it matches no address"));
            }
        }
        if self.warn_of_rules(&mut warn).is_err() {
            warn(HeapFull.explain("looking for hidden rules", "run `ringfence check` on the file"));
        }
    }

    fn warn_of_rules(&self, warn: &mut impl FnMut(String)) -> Result<(), HeapFull> {
        let mut comparison = Comparison { policy: self, subsets: SmallMap::new() };
        let mut earlier: Vec<Accepted> = heap::with_capacity(self.rules.len())?;
        for (index, rule) in self.rules.iter().enumerate() {
            let title = self.title(index);
            let possible = Accepted::implied_by(rule);
            if let Some(flaw) = flaw(rule) {
                warn(format!("{title} {flaw}"));
            } else if let Some(hider) =
                earlier.iter().position(|it| comparison.hides(it, &possible))
            {
                warn(format!(
                    "{title} can never match, as {} takes all of its frames; move it above that one",
                    self.title(hider)
                ));
            }
            earlier.push(Accepted::named_by(rule));
            heap::check_spare()?;
        }
        Ok(())
    }

    fn title(&self, index: usize) -> String {
        let name = self.rules[index].name.as_deref().map(|name| format!(" ({})", Quoted(name)));
        format!("rule {}{}", index + 1, name.unwrap_or_default())
    }
}

/// What is wrong with the protocol of a rule that is otherwise sound.
fn flaw(rule: &FilterRule) -> Option<String> {
    let versions = rule.versions();
    let names = |protocol| rule.names(Key::Protocol) && rule.admits_number(Key::Protocol, protocol);
    let stepped_over = STEPPED_OVER.iter().find(|(protocol, _)| names(*protocol));
    if let Some((protocol, header)) = stepped_over.filter(|_| versions.contains(&Version::V6)) {
        let instead = if *header == "fragment" { "use `fragment`" } else { "remove it" };
        return Some(format!(
            "can never match protocol {protocol}, as the filter steps over IPv6's {header} header \
             to the protocol behind it; {instead}"
        ));
    }
    let is_icmp =
        |it: &Pattern| Version::BOTH.iter().any(|v| *it == Pattern::Numbers(v.icmp(), v.icmp()));
    let only_icmp = rule.names(Key::IcmpType)
        || rule.patterns(Key::Protocol).is_some_and(|protocols| protocols.iter().all(is_icmp));
    (only_icmp && !versions.iter().any(|version| rule.admits_icmp_of(*version))).then(|| {
        "can never match, as it mixes IP versions: `icmp` and its types are IPv4's, and `icmpv6` and \
         its types are IPv6's"
            .into()
    })
}

/// The values of one field that a rule accepts.
struct Values {
    key: Key,
    spans: Vec<Span>,
    /// A bit for each set.
    sets: u64,
}

struct Accepted {
    /// A bit for each key among `fields`.
    keys: u16,
    fields: Vec<Values>,
    /// A rule that drops matches `vlan` in inner tags too.
    sees_inner_tags: bool,
}

impl Accepted {
    fn named_by(rule: &FilterRule) -> Self {
        let sees_inner_tags = rule.action == Action::Drop && rule.names(Key::Vlan);
        let fields = Vec::with_capacity(rule.conditions.len());
        let mut accepted = Self { keys: 0, fields, sees_inner_tags };
        for condition in &rule.conditions {
            let bit = |it: &Pattern| if let Pattern::Set(index) = it { 1 << index } else { 0 };
            let sets = condition.patterns.iter().fold(0, |sets, it| sets | bit(it));
            accepted.add(condition.key, Span::all_of(&condition.patterns, port_number), sets);
        }
        accepted
    }

    /// Also the fields that `rule` does not name, but that each frame which it matches must have.
    fn implied_by(rule: &FilterRule) -> Self {
        let (mut accepted, versions) = (Self::named_by(rule), rule.versions());
        if rule.needs_ip()
            || rule.patterns(Key::EtherType).is_some_and(|it| it.len() == versions.len())
        {
            let whole = |version: &Version| match version {
                Version::V4 => Span::of(0u8, u32::MAX),
                Version::V6 => Span { is_ipv6: true, first: 0, last: u128::MAX },
            };
            accepted.add(
                Key::EtherType,
                versions.iter().map(|it| Span::only(it.ether_type())).collect(),
                0,
            );
            accepted.add(Key::Source, versions.iter().map(whole).collect(), 0);
            accepted.add(Key::Destination, versions.iter().map(whole).collect(), 0);
        }
        if let Some(protocols) = rule.carriers() {
            accepted.add(Key::Protocol, protocols.iter().copied().map(Span::only).collect(), 0);
            accepted.add(Key::Fragment, Vec::from([Span::of(0u8, LATER_FRAGMENT - 1)]), 0);
        }
        accepted
    }

    /// Adds a field, unless it is there already.
    fn add(&mut self, key: Key, mut spans: Vec<Span>, sets: u64) {
        if self.keys & 1 << key as u16 == 0 {
            self.keys |= 1 << key as u16;
            spans.shrink_to_fit();
            self.fields.push(Values { key, spans, sets });
        }
    }
}

/// Even, so that no two ports merge into a span.
fn port_number(port: PortId) -> u64 {
    2 * match port {
        PortId::Mac(address) => 1 << 48 | big_endian(&address.0),
        PortId::Pci(address) => {
            u64::from(address.segment) << 16 | u64::from(address.requester_id())
        }
    }
}

struct Comparison<'p> {
    policy: &'p Policy,
    /// Whether the first set lies within the second, for the pairs that have been walked through.
    subsets: SmallMap<(usize, usize), bool>,
}

impl Comparison<'_> {
    fn hides(&mut self, earlier: &Accepted, later: &Accepted) -> bool {
        let names_vlan = earlier.keys & 1 << Key::Vlan as u16 != 0;
        earlier.keys & !later.keys == 0
            && (earlier.sees_inner_tags || !later.sees_inner_tags || !names_vlan)
            && earlier.fields.iter().all(|outer| {
                let inner = later.fields.iter().find(|inner| inner.key == outer.key);
                inner.is_some_and(|inner| self.covers(outer, inner))
            })
    }

    fn covers(&mut self, outer: &Values, inner: &Values) -> bool {
        let sets = &self.policy.sets;
        let members = |bits: u64| (0..sets.len()).filter(move |index| bits >> index & 1 != 0);
        let in_spans = |span: Span| {
            let after = outer
                .spans
                .partition_point(|it| (it.is_ipv6, it.first) <= (span.is_ipv6, span.first));
            after > 0 && outer.spans[after - 1].contains(span)
        };
        let in_sets = |span| members(outer.sets).any(|set| sets[set].addresses.contains(span));
        inner.spans.iter().all(|span| in_spans(*span) || in_sets(*span))
            && members(inner.sets & !outer.sets).all(|set| {
                let addresses = &sets[set].addresses;
                let mut is_within = |other: usize| {
                    let walk = || addresses.spans().all(|it| sets[other].addresses.contains(it));
                    *self.subsets.entry((set, other)).or_insert_with(walk)
                };
                addresses.lies_within(&outer.spans) || members(outer.sets).any(&mut is_within)
            })
    }
}
