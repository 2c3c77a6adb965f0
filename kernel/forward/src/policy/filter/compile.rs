//! From rules and sets to the classifier's maps.
//!
//! Each field is swept from its least value to its greatest. Wherever a range of a rule or of an
//! address set starts or ends, the set of rules that accept the field changes.

use alloc::collections::{BTreeMap, BinaryHeap};
use alloc::vec::Vec;
use core::cmp::Reverse;

use ringfence_config::{Action, FilterRule, Key, Pattern, Policy, PortId, Span};
use ringfence_tables::{BLOCK_BITS, BitmapsBuilder, Line, RangeMap, Step};
use ringfence_types::heap::{self, HeapFull};

use super::classifier::{Classifier, FieldMap, RuleSets, digits};
use crate::policy::columns::mac_digits;

/// Unions of address sets are remembered until there are this many, to fit the heap's spare bytes.
const MOST_UNIONS: usize = 1024;

/// A bit for each rule, and one for the default.
#[derive(Clone)]
struct Bitmap(Vec<Line>);

impl Bitmap {
    fn flip(&mut self, rule: usize) {
        self.0[rule / BLOCK_BITS].flip(rule % BLOCK_BITS);
    }

    fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, it)| *own = own.zip(*it, |a, b| a | b));
    }
}

struct Compiler<'p> {
    policy: &'p Policy,
    port_number: &'p dyn Fn(PortId) -> u32,
    /// None where each set of rules fits in its own number.
    bitmaps: Option<BitmapsBuilder>,
}

pub fn compile(
    policy: &Policy,
    port_number: &dyn Fn(PortId) -> u32,
) -> Result<Classifier, HeapFull> {
    let bits = policy.rules.len() + 1;
    let is_inline = bits <= RangeMap::<1>::VALUE_LIMIT.ilog2() as usize;
    let bitmaps = (!is_inline).then(|| BitmapsBuilder::new(bits.div_ceil(BLOCK_BITS)));
    let mut compiler = Compiler { policy, port_number, bitmaps };
    let all = compiler.number(&compiler.with_default(|_| true))?;
    let dropping = compiler.number(&compiler.with_default(|rule| rule.action == Action::Drop))?;
    let mut fields = Vec::new();
    for &key in Key::ALL {
        if policy.rules.iter().any(|rule| rule.patterns(key).is_some()) {
            fields.push((key, compiler.field(key)?));
        }
    }
    let sets = compiler.bitmaps.map_or(RuleSets::Inline, |it| RuleSets::Numbered(it.finish()));
    Ok(Classifier { fields, sets, all, dropping })
}

impl Compiler<'_> {
    /// The rules that are `chosen`, and the default.
    fn with_default(&self, chosen: impl Fn(&FilterRule) -> bool) -> Bitmap {
        let rules = &self.policy.rules;
        let mut bitmap = Bitmap(alloc::vec![Line::default(); rules.len() / BLOCK_BITS + 1]);
        let indices = (0..=rules.len()).filter(|index| rules.get(*index).is_none_or(&chosen));
        indices.for_each(|index| bitmap.flip(index));
        bitmap
    }

    fn number(&mut self, Bitmap(lines): &Bitmap) -> Result<u32, HeapFull> {
        self.bitmaps.as_mut().map_or(Ok(lines[0].0[0]), |bitmaps| bitmaps.add(lines))
    }

    fn field(&mut self, key: Key) -> Result<FieldMap, HeapFull> {
        Ok(match key {
            Key::SourceMac | Key::DestinationMac => FieldMap::Mac(self.sweep(key, false)?),
            Key::Source | Key::Destination => {
                let not_ip =
                    self.number(&self.with_default(|rule| rule.patterns(key).is_none()))?;
                FieldMap::Host(self.sweep(key, false)?, self.sweep(key, true)?, not_ip)
            }
            _ => FieldMap::Number(self.sweep(key, false)?),
        })
    }

    fn sweep<const W: usize>(&mut self, key: Key, is_ipv6: bool) -> Result<RangeMap<W>, HeapFull> {
        let policy = self.policy;
        let greatest = u128::MAX >> (u128::BITS - W as u32 * u32::BITS);
        let edges = move |span: Span| {
            let after = span.last.checked_add(1).filter(|after| *after <= greatest);
            [Some(span.first), after].into_iter().flatten().filter(move |_| span.is_ipv6 == is_ipv6)
        };

        let mut rule_edges = Vec::new();
        for (index, rule) in policy.rules.iter().enumerate() {
            for edge in
                self.spans(rule.patterns(key).unwrap_or_default()).into_iter().flat_map(edges)
            {
                heap::push(&mut rule_edges, (Reverse(edge), index))?;
            }
        }
        rule_edges.sort_unstable();

        // Each address set that the field uses: the rules that name it, and its edges.
        let (mut sets, mut next_edges) = (Vec::new(), BinaryHeap::new());
        for (index, set) in policy.sets.iter().enumerate() {
            let names_it = |rule: &FilterRule| {
                rule.patterns(key).is_some_and(|patterns| patterns.contains(&Pattern::Set(index)))
            };
            if policy.rules.iter().any(names_it) {
                let mut edges = set.addresses.spans().flat_map(edges);
                next_edges.extend(edges.next().map(|edge| (Reverse(edge), sets.len())));
                sets.push((self.with_default(names_it), edges));
            }
        }

        let mut rules = self.with_default(|rule| rule.patterns(key).is_none());
        let (mut within, mut unions) = (0u64, BTreeMap::new());
        let (mut first, mut steps, mut at) = (0, Vec::<Step<W>>::new(), 0);
        loop {
            while let Some((_, rule)) = rule_edges.pop_if(|(edge, _)| edge.0 == at) {
                rules.flip(rule);
                unions.clear();
            }
            while let Some(&(_, set)) = next_edges.peek().filter(|(edge, _)| edge.0 == at) {
                within ^= 1 << set;
                next_edges.pop();
                next_edges.extend(sets[set].1.next().map(|edge| (Reverse(edge), set)));
            }
            if !unions.contains_key(&within) {
                let mut union = rules.clone();
                let entered = sets.iter().enumerate().filter(|(set, _)| within >> set & 1 != 0);
                entered.for_each(|(_, (naming, _))| union.add(naming));
                if unions.len() == MOST_UNIONS {
                    unions.clear();
                }
                unions.insert(within, self.number(&union)?);
            }
            let value = unions[&within];
            if at == 0 {
                first = value;
            } else if steps.last().map_or(first, |(_, last)| *last) != value {
                heap::push(&mut steps, (digits(at), value))?;
            }
            match rule_edges.last().max(next_edges.peek()) {
                Some((Reverse(edge), _)) => at = *edge,
                None => return RangeMap::new(first, &steps),
            }
        }
    }

    /// What the patterns of one key accept, in the numbers of its map. No two spans overlap.
    fn spans(&self, patterns: &[Pattern]) -> Vec<Span> {
        let mac = |pattern: &Pattern| {
            let Pattern::Mac(address) = pattern else { return None };
            let [high, low] = mac_digits(address.0).map(u64::from);
            Some(Span::of(high << u32::BITS | low, high << u32::BITS | low))
        };
        let Some(mut spans) = patterns.iter().map(mac).collect::<Option<Vec<_>>>() else {
            return Span::all_of(patterns, |port| (self.port_number)(port).into());
        };
        spans.sort_unstable();
        spans.dedup();
        spans
    }
}
