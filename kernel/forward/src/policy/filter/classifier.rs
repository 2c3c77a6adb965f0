//! Finds the first rule that matches, without trying the rules one by one.
//!
//! Each field's value leads to the set of rules that accept it, and the rules that match are in
//! all of those sets. A set is a word for each block of 64 rules, and a summary with a bit for each
//! block whose word is not zero. Rules that are alike share a block, so the summaries alone rule
//! out nearly every block. At worst a frame costs one step for each block.

use alloc::vec;
use alloc::vec::Vec;

use ringfence_types::heap::{self, HeapFull};

use super::axis::{Class, Dense, Sorted, Steps, unnamed, unreadable};
use super::fields::{Fields, Hosts, Reading};
use super::pattern::{FIELDS, Field, Pattern, Span};

const BLOCK_RULES: usize = u64::BITS as usize;
/// A block's rules start and end 128 spans a field at most, so a byte numbers its distinct words.
const BLOCK_WORDS: usize = 1 << u8::BITS;
/// Above the index of every rule.
const NO_RULE: u16 = u16::MAX;

/// A bit for each block: 64 full ones at most, and a last one for each anchor.
type Summary = u128;

struct Block {
    /// The rule that each bit stands for, in rising order; then none, for a word of zero.
    rules: [u16; BLOCK_RULES + 1],
    /// For each field, the distinct sets of these rules that some value matches.
    words: [[u64; BLOCK_WORDS]; FIELDS],
    /// For each class, which of its field's words it has.
    word_of_class: Vec<u8>,
}

pub struct Classifier {
    ipv4: [Sorted<u32>; 2],
    ipv6: [Sorted<u128>; 2],
    macs: [Sorted<u64>; 2],
    ports: [Dense; 2],
    vlan: Dense,
    /// Knows the VLANs of drop rules only.
    inner_vlan: Dense,
    ether_type: Dense,
    protocol: Dense,
    ingress: Dense,
    summaries: Vec<Summary>,
    blocks: Vec<Block>,
}

const HOSTS: [Field; 2] = [Field::Source, Field::Destination];
const MACS: [Field; 2] = [Field::SourceMac, Field::DestinationMac];
const PORTS: [Field; 2] = [Field::SourcePort, Field::DestinationPort];

impl Classifier {
    pub fn new(mut patterns: Vec<Pattern>) -> Result<Self, HeapFull> {
        let mut builder = Builder::new(group_alike(&mut patterns))?;
        let any = |_: &Pattern, _: Span| true;
        Ok(Self {
            ipv4: both(HOSTS, |field| Sorted::new(builder.sweep(field, |_, span| !span.is_ipv6)?))?,
            ipv6: both(HOSTS, |field| Sorted::new(builder.sweep(field, |_, span| span.is_ipv6)?))?,
            macs: both(MACS, |field| Sorted::new(builder.sweep(field, any)?))?,
            ports: both(PORTS, |field| Dense::new(builder.sweep(field, any)?))?,
            vlan: Dense::new(builder.sweep(Field::Vlan, any)?)?,
            inner_vlan: Dense::new(builder.sweep(Field::Vlan, |pattern, _| pattern.drops)?)?,
            ether_type: Dense::new(builder.sweep(Field::EtherType, any)?)?,
            protocol: Dense::new(builder.sweep(Field::Protocol, any)?)?,
            ingress: Dense::new(builder.sweep(Field::Ingress, any)?)?,
            summaries: trimmed(&builder.summaries)?,
            blocks: builder.into_blocks()?,
        })
    }

    /// The index of the first rule that matches or might, or one above every rule's.
    #[inline]
    pub fn first_match(&self, ingress: usize, fields: &Fields) -> u16 {
        let mut classes = self.classify(ingress, fields);
        let mut first = self.first_in_all(&classes);
        for id in fields.inner_vlans.iter().take(fields.inner_tags) {
            classes[Field::Vlan as usize] = self.inner_vlan.class_of(*id);
            first = first.min(self.first_in_all(&classes));
        }
        first
    }

    #[inline]
    fn classify(&self, ingress: usize, fields: &Fields) -> [Class; FIELDS] {
        let mut classes = Classes([0; FIELDS]);
        classes.set(HOSTS, fields.hosts, |hosts| match hosts {
            Hosts::V4([from, to]) => [self.ipv4[0].class_of(from), self.ipv4[1].class_of(to)],
            Hosts::V6([from, to]) => [self.ipv6[0].class_of(from), self.ipv6[1].class_of(to)],
        });
        classes.set(MACS, fields.macs, |[from, to]| {
            [self.macs[0].class_of(from), self.macs[1].class_of(to)]
        });
        classes.set(PORTS, fields.ports, |[from, to]| {
            [self.ports[0].class_of(from), self.ports[1].class_of(to)]
        });
        classes.set([Field::Vlan], fields.vlan, |id| [self.vlan.class_of(id)]);
        classes.set([Field::EtherType], fields.ether_type, |id| [self.ether_type.class_of(id)]);
        classes.set([Field::Protocol], fields.protocol, |id| [self.protocol.class_of(id)]);
        classes.0[Field::Ingress as usize] = self.ingress.class_of(ingress);
        classes.0
    }

    #[inline(never)]
    fn first_in_all(&self, classes: &[Class; FIELDS]) -> u16 {
        let summary = |class: &Class| self.summaries.get(usize::from(*class)).copied();
        let candidates = classes.iter().try_fold(Summary::MAX, |all, it| Some(all & summary(it)?));
        let mut candidates = candidates.unwrap_or(0);
        let mut first = NO_RULE;
        while candidates != 0 {
            let block = self.blocks.get(candidates.trailing_zeros() as usize);
            first = first.min(block.and_then(|it| it.first_in_all(classes)).unwrap_or(NO_RULE));
            candidates &= candidates - 1;
        }
        first
    }
}

fn both<T>(
    [first, second]: [Field; 2],
    mut axis: impl FnMut(Field) -> Result<T, HeapFull>,
) -> Result<[T; 2], HeapFull> {
    Ok([axis(first)?, axis(second)?])
}

/// A copy without the room that a growing vector keeps.
fn trimmed<T: Copy>(items: &[T]) -> Result<Vec<T>, HeapFull> {
    let mut copy = heap::with_capacity(items.len())?;
    copy.extend_from_slice(items);
    Ok(copy)
}

impl Block {
    #[inline]
    fn first_in_all(&self, classes: &[Class; FIELDS]) -> Option<u16> {
        let mut matching = u64::MAX;
        for (words, class) in self.words.iter().zip(classes) {
            matching &= words[usize::from(*self.word_of_class.get(usize::from(*class))?)];
        }
        self.rules.get(matching.trailing_zeros() as usize).copied()
    }
}

/// A frame's class in each field.
struct Classes([Class; FIELDS]);

impl Classes {
    #[inline(always)]
    fn set<T, const N: usize>(
        &mut self,
        fields: [Field; N],
        reading: Reading<T>,
        classify: impl FnOnce(T) -> [Class; N],
    ) {
        let classes = match reading {
            Reading::Known(value) => classify(value),
            Reading::Absent => fields.map(|field| unnamed(field as usize)),
            Reading::Unreadable => fields.map(|field| unreadable(field as usize)),
        };
        for (field, class) in fields.into_iter().zip(classes) {
            self.0[field as usize] = class;
        }
    }
}

/// Cuts the rules into blocks that each cover a narrow stretch of one telling field.
fn group_alike(patterns: &mut [Pattern]) -> Vec<&[Pattern]> {
    patterns.sort_unstable_by_key(|pattern| pattern.spans);
    let anchored_alike = patterns.chunk_by_mut(|a, b| a.anchor() == b.anchor());
    let blocks = anchored_alike.flat_map(|patterns| patterns.chunks_mut(BLOCK_RULES));
    let by_priority = blocks.map(|block| {
        block.sort_unstable_by_key(|pattern| pattern.rule);
        &*block
    });
    by_priority.collect()
}

/// Numbers the classes and fills the blocks.
struct Builder<'a> {
    groups: Vec<&'a [Pattern]>,
    blocks: Vec<Block>,
    /// For each block, how many words of each field are in use.
    words_used: Vec<[usize; FIELDS]>,
    summaries: Vec<Summary>,
}

impl<'a> Builder<'a> {
    fn new(groups: Vec<&'a [Pattern]>) -> Result<Self, HeapFull> {
        let empty_block = |group: &&[Pattern]| Block {
            rules: core::array::from_fn(|bit| group.get(bit).map_or(NO_RULE, |it| it.rule)),
            words: [[0; BLOCK_WORDS]; FIELDS],
            word_of_class: Vec::new(),
        };
        let mut blocks = heap::with_capacity(groups.len())?;
        blocks.extend(groups.iter().map(empty_block));
        let words_used = vec![[0; FIELDS]; groups.len()];
        let mut builder = Self { groups, blocks, words_used, summaries: Vec::new() };
        // In the order in which `unnamed` and `unreadable` number them.
        for field in 0..FIELDS {
            builder.add_class(field, &builder.rules_where(|it| it.spans[field].is_none()))?;
            builder.add_class(field, &builder.rules_where(|_| true))?;
        }
        Ok(builder)
    }

    fn rules_where(&self, wanted: impl Fn(&Pattern) -> bool) -> Vec<u64> {
        let word = |group: &&[Pattern]| {
            group.iter().rev().fold(0, |word, pattern| word << 1 | u64::from(wanted(pattern)))
        };
        self.groups.iter().map(word).collect()
    }

    /// Walks up a field's values, and makes a class wherever the set of matching rules changes.
    fn sweep(
        &mut self,
        field: Field,
        counts: impl Fn(&Pattern, Span) -> bool,
    ) -> Result<Steps, HeapFull> {
        let index = field as usize;
        let patterns = self.groups.iter().copied().flatten();
        let mut edges = heap::with_capacity(2 * patterns.filter_map(|it| it.spans[index]).count())?;
        for (block, group) in self.groups.iter().enumerate() {
            for (bit, pattern) in group.iter().enumerate() {
                let span = pattern.spans[index].filter(|span| counts(pattern, *span));
                let ends = span.into_iter().flat_map(|it| [Some(it.first), it.last.checked_add(1)]);
                edges.extend(ends.flatten().map(|value| (value, block, 1u64 << bit)));
            }
        }
        edges.sort_unstable();
        let indifferent = self.rules_where(|pattern| pattern.spans[index].is_none());
        let mut matching = indifferent.clone();
        let mut starts = heap::with_capacity(1 + edges.len())?;
        starts.push((0, unnamed(index)));
        for together in edges.chunk_by(|a, b| a.0 == b.0) {
            together.iter().for_each(|(_, block, bit)| matching[*block] ^= bit);
            let is_gap = matching == indifferent;
            let class = if is_gap { unnamed(index) } else { self.add_class(index, &matching)? };
            starts.push((together[0].0, class));
        }
        Ok(Steps { field, starts })
    }

    fn add_class(&mut self, field: usize, matching: &[u64]) -> Result<Class, HeapFull> {
        let mut summary = 0;
        for (index, (block, word)) in self.blocks.iter_mut().zip(matching).enumerate() {
            let (words, used) = (&mut block.words[field], &mut self.words_used[index][field]);
            let known = words[..*used].iter().rposition(|known| known == word);
            let slot = known.unwrap_or(*used);
            words[slot] = *word;
            *used = (*used).max(slot + 1);
            heap::push(&mut block.word_of_class, slot as u8)?;
            summary |= Summary::from(*word != 0) << index;
        }
        heap::push(&mut self.summaries, summary)?;
        Ok((self.summaries.len() - 1) as Class)
    }

    fn into_blocks(mut self) -> Result<Vec<Block>, HeapFull> {
        for block in &mut self.blocks {
            block.word_of_class = trimmed(&block.word_of_class)?;
        }
        Ok(self.blocks)
    }
}
