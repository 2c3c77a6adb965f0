//! The tables and keys that exist, and what a user wrote for them, still as text.
//!
//! Unknown and surplus things are refused as they arrive, which bounds the memory that any input can take.

use alloc::borrow::Cow;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use alloc::{format, vec};

use ringfence_types::heap;

use crate::error::{Error, Place, Quoted, no_room};
use crate::hints::key_advice;
use crate::{AddressSet, Key, MAX_RULES, MAX_SETS};

/// The most ports in use, and so the most tables of a kind that holds ports.
pub(crate) const MAX_PORTS: usize = 256;
/// The most items in one list and in all of them, but for the entries of sets.
pub(crate) const MAX_LIST_ITEMS: usize = 1024;
pub(crate) const MAX_ITEMS: usize = 100_000;

/// A kind of table.
pub(crate) struct Section {
    pub name: &'static str,
    /// How many there may be. More than one makes it a `[[list]]`.
    limit: usize,
    /// The first is the one that `name=value` sets on the command line.
    pub keys: &'static [&'static str],
}

pub(crate) static PLAIN: Section = Section {
    name: "",
    limit: 1,
    keys: &[
        "hostname",
        "protection",
        "page_size",
        "iova_bits",
        "ring",
        "buffer",
        "batch",
        "cores",
        "rmrr",
        "keep_bus_masters",
        "flow_control",
        "link_follow",
        "vector",
        "console",
        "screen",
        "on_nmi",
        "on_panic",
        "watchdog",
        "default_action",
        "connections",
    ],
};

static SECTIONS: [Section; 11] = [
    Section { name: "port", limit: MAX_PORTS, keys: &["address", "name", "node", "vlans"] },
    Section { name: "wire", limit: MAX_PORTS, keys: &["ports", "name", "link_follow"] },
    Section { name: "bridge", limit: MAX_PORTS, keys: &["ports", "name", "ageing"] },
    Section { name: "set", limit: MAX_SETS, keys: &["name", "file", "entries"] },
    Section {
        name: "rule",
        limit: MAX_RULES,
        keys: &[
            "action",
            "name",
            "mirror",
            "record",
            "port",
            "source_mac",
            "destination_mac",
            "vlan",
            "ethertype",
            "source",
            "destination",
            "protocol",
            "source_port",
            "destination_port",
            "tcp_flags",
            "icmp_type",
            "fragment",
            "dscp",
            "track",
            "rate",
            "burst",
        ],
    },
    Section { name: "mirror", limit: 1, keys: &["port", "frames"] },
    Section {
        name: "management",
        limit: 1,
        keys: &["port", "address", "gateway", "syslog", "operators", "identity"],
    },
    Section {
        name: "generator",
        limit: 1,
        keys: &[
            "ports",
            "size",
            "rate",
            "frames",
            "rfc2544",
            "sizes",
            "trial_ms",
            "search_ms",
            "wait_ms",
            "resolution",
        ],
    },
    Section { name: "selftest", limit: 1, keys: &["ports", "dma", "load_ms"] },
    Section { name: "record", limit: 1, keys: &["disk", "frames", "snap_length"] },
    Section { name: "iotlb_probe", limit: 1, keys: &["disk"] },
];

impl Section {
    pub fn named(name: &str) -> Option<&'static Self> {
        SECTIONS.iter().find(|section| section.name == name)
    }

    pub fn find(name: &str, place: Place) -> Result<&'static Self, Error> {
        Self::named(name).ok_or_else(|| {
            let advice = key_advice(name, &SECTIONS.each_ref().map(|section| section.name));
            place.error(format_args!("unknown table {}; {advice}", Quoted(name)))
        })
    }

    /// Whether a key of this table belongs to the filter, which a running box can change.
    pub fn is_policy(&self, key: &str) -> bool {
        matches!((self.name, key), ("set" | "rule", _) | ("", "default_action" | "connections"))
    }

    pub fn is_list(&self) -> bool {
        self.limit > 1
    }

    pub fn takes_list(&self, key: &str) -> bool {
        matches!(key, "ports" | "operators" | "vlans" | "sizes")
            || (self.name == "rule" && Key::ALL.iter().any(|it| it.name() == key))
    }

    /// The line that opens such a table.
    pub fn header(&self) -> String {
        if self.is_list() { format!("[[{}]]", self.name) } else { format!("[{}]", self.name) }
    }

    pub fn key(&self, word: &str, place: Place) -> Result<&'static str, Error> {
        let takes_one = matches!(self.name, "generator" | "selftest");
        let word = if takes_one && word == "port" { "ports" } else { word };
        let known = self.keys.iter().copied().find(|&key| key == word);
        known.ok_or_else(|| place.error(self.unknown_key(word)))
    }

    fn unknown_key(&self, word: &str) -> String {
        let quoted = Quoted(word);
        if matches!(word, "rate" | "track") {
            format!("{quoted} is a key of [[rule]]; move it into the rule that it is for")
        } else if self.name.is_empty() {
            let mut valid = self.keys.to_vec();
            valid.extend(SECTIONS.iter().map(|section| section.name));
            format!("unknown key {quoted}; {}", key_advice(word, &valid))
        } else if PLAIN.keys.contains(&word) {
            format!("{quoted} does not belong in {}; move it above the first table", self.header())
        } else {
            format!("unknown key {quoted} in {}; {}", self.header(), key_advice(word, self.keys))
        }
    }
}

pub(crate) enum Value<'t> {
    One(Cow<'t, str>),
    List(Vec<Cow<'t, str>>),
    /// The entries of a set, which are too many to keep as text.
    Addresses(Arc<AddressSet>),
}

pub(crate) struct Entry<'t> {
    pub key: &'static str,
    pub value: Value<'t>,
    pub place: Place<'t>,
}

pub(crate) struct Table<'t> {
    pub section: &'static Section,
    pub place: Place<'t>,
    entries: Vec<Entry<'t>>,
}

impl<'t> Table<'t> {
    pub fn get(&self, key: &str) -> Option<&Entry<'t>> {
        debug_assert!(self.section.keys.contains(&key));
        self.entries.iter().find(|entry| entry.key == key)
    }

    pub fn require(&self, key: &str) -> Result<&Entry<'t>, Error> {
        let missing = || self.place.error(format_args!("{} needs `{key}`", self.section.header()));
        self.get(key).ok_or_else(missing)
    }

    /// Sets a key, whether or not it was set before.
    pub fn set(&mut self, entry: Entry<'t>) {
        self.entries.retain(|other| other.key != entry.key);
        self.entries.push(entry);
    }
}

pub(crate) struct Document<'t> {
    pub plain: Table<'t>,
    /// The tables of each of `SECTIONS`.
    tables: Vec<Vec<Table<'t>>>,
}

impl<'t> Document<'t> {
    pub fn new() -> Self {
        let plain = Table { section: &PLAIN, place: Place::File, entries: vec![] };
        Self { plain, tables: SECTIONS.iter().map(|_| vec![]).collect() }
    }

    fn index(name: &str) -> usize {
        SECTIONS.iter().position(|section| section.name == name).expect("a section's own name")
    }

    pub fn tables(&self, name: &str) -> &[Table<'t>] {
        &self.tables[Self::index(name)]
    }

    /// Whether it says nothing but what the filter does.
    pub fn is_only_policy(&self) -> bool {
        let mut tables = self.tables.iter().flatten();
        self.plain.entries.iter().all(|entry| PLAIN.is_policy(entry.key))
            && tables.all(|table| table.section.is_policy(""))
    }

    pub fn clear(&mut self, section: &Section) {
        self.tables[Self::index(section.name)].clear();
    }

    /// Starts another table.
    pub fn open(&mut self, section: &'static Section, place: Place<'t>) -> Result<(), Error> {
        let tables = &mut self.tables[Self::index(section.name)];
        if tables.len() < section.limit {
            // The table's entries come out of the spare bytes.
            let table = Table { section, place, entries: vec![] };
            return heap::check_spare().and_then(|()| heap::push(tables, table)).map_err(no_room);
        }
        let Section { name, limit, .. } = section;
        Err(place.error(if section.is_list() {
            format!("too many {name}s: the limit is {limit}, and this is {name} {}", limit + 1)
        } else {
            format!("[{name}] is already given at {}; merge the two", tables[0].place)
        }))
    }

    /// The latest table of a kind, started here if there is none.
    pub fn latest(&mut self, section: &'static Section, place: Place<'t>) -> &mut Table<'t> {
        if section.name.is_empty() {
            return &mut self.plain;
        }
        let tables = &mut self.tables[Self::index(section.name)];
        if tables.is_empty() {
            tables.push(Table { section, place, entries: vec![] });
        }
        let last = tables.len() - 1;
        &mut tables[last]
    }
}
