//! A domain in words.

use super::domain::TranslatedDomain;
use crate::Grant;
use crate::text::{AddressRange, Bytes, list};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use ringfence_types::few::SmallMap;

/// With more mappings than this, their totals are given instead.
const MOST_LISTED: usize = 8;

impl TranslatedDomain {
    /// What its functions can reach, and where it could not map as asked.
    pub(super) fn describe(&self) -> Vec<String> {
        let (members, asked, used) = (self.members(), self.asked_page_size, self.page_size);
        let mappings = self.mappings.lock();
        let grants: Vec<Grant> = mappings.grants.values().copied().collect();
        let overflowed = grants.iter().any(|grant| mappings.allocator.overflowed(grant.iova));
        let lacking = mappings.units.iter().filter(|unit| unit.limits().largest_page < asked);
        let lacking: Vec<String> = lacking.map(|unit| unit.unit_name()).collect();
        // Other cores map under this lock, so the long lines are made without it.
        drop(mappings);

        let reserved = self.identity.parts().into_iter();
        let reserved =
            reserved.map(|(range, access)| format!("RMRR {} {access}", AddressRange::of(range)));
        let reach = list(mapped(&grants).into_iter().chain(reserved));
        let reach = if reach.is_empty() { "nothing".into() } else { reach };
        let mut lines = Vec::new();
        for &(function, unit) in &self.functions {
            let attached = self.mappings.lock().units[unit].is_attached(function);
            lines.push(match attached {
                true => format!("{function} reaches {reach}"),
                false => format!("{function} is detached; once attached it reaches {reach}"),
            });
        }
        lines.extend(lacking.iter().map(|unit| {
            format!("{unit} has no {asked} pages, so {members} falls back to {used} pages")
        }));
        if overflowed {
            lines.push(format!(
                "{asked} pages do not all fit below 4 GiB, so {members} has device addresses above 4 GiB"
            ));
        }
        lines
    }

    /// The guarantees that its reserved memory or its units give up.
    pub(super) fn weaknesses(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if !self.identity.is_empty() {
            let (members, ranges) = (self.members(), self.identity.ranges());
            let may = if self.identity.is_read_write() { "read and write" } else { "reach" };
            lines.push(format!("rmrr=map: {members} can {may} firmware's RMRR {ranges}"));
        }
        lines.extend(self.mappings.lock().units.iter().flat_map(|unit| unit.weaknesses()));
        lines
    }

    fn members(&self) -> String {
        list(self.functions.iter().map(|(function, _)| function))
    }
}

fn mapped(grants: &[Grant]) -> Vec<String> {
    if grants.len() <= MOST_LISTED {
        let one = |Grant { iova, len, access, page_size, .. }: &Grant| {
            format!("{} {access} at {iova:#x} ({page_size} pages)", Bytes(*len))
        };
        return grants.iter().map(one).collect();
    }
    let mut totals = SmallMap::new();
    for Grant { len, access, page_size, .. } in grants {
        let total = totals.entry((*access as u8, page_size)).or_insert((access, 0, 0));
        *total = (access, total.1 + len, total.2 + 1);
    }
    let totals = totals.iter().map(|((_, page_size), &(access, len, count))| {
        let plural = if count == 1 { "" } else { "s" };
        format!("{} {access} in {count} mapping{plural} ({page_size} pages)", Bytes(len))
    });
    totals.collect()
}
