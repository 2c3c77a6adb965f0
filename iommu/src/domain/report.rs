//! A domain in words.

use super::{Domain, Grant};
use crate::few::Few;
use crate::ranges::{Bytes, Span, list};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use ringfence_types::PciAddress;

/// With more mappings than this, their totals are given instead.
const MOST_LISTED: usize = 8;

impl Domain {
    /// What its ports can reach, and where it could not map as asked.
    pub(crate) fn describe(&self) -> Vec<String> {
        let (ports, asked) = (list(&self.0.ports), self.0.asked.page_size);
        let mappings = self.0.mappings.lock();
        let grants: Vec<Grant> = mappings.grants.values().copied().collect();
        let overflowed = grants.iter().any(|grant| mappings.addresses.overflowed(grant.iova));
        let units = mappings.views.iter().map(|view| &view.unit);
        let lacking = units.filter(|unit| unit.can().largest_page() < asked);
        let mut notes: Vec<String> = lacking
            .map(|unit| {
                let (unit, used) = (unit.base(), self.page_size());
                format!("VT-d unit {unit:#x} has no {asked} pages, so {ports} falls back to {used} pages")
            })
            .collect();
        // Other cores map under this lock, so the long lines are made without it.
        drop(mappings);

        if overflowed {
            notes.push(format!(
                "{asked} pages do not all fit below 4 GiB, so {ports} has device addresses above 4 GiB"
            ));
        }
        let reserved =
            self.0.reserved.iter().map(|range| format!("RMRR {} read-write", Span::of(range)));
        let reach = list(mapped(&grants).into_iter().chain(reserved));
        let reach = if reach.is_empty() { "nothing".into() } else { reach };
        let lines = self.0.ports.iter().map(|port| match self.is_attached(*port) {
            true => format!("{port} reaches {reach}"),
            false => format!("{port} is detached; once attached it reaches {reach}"),
        });
        lines.chain(notes).collect()
    }

    fn is_attached(&self, port: PciAddress) -> bool {
        let mappings = self.0.mappings.lock();
        mappings.views.iter().any(|view| view.devices.contains(&port) && view.is_attached(port))
    }

    /// The guarantees that its RMRRs or its units give up.
    pub(crate) fn weaknesses(&self) -> Vec<String> {
        let ports = list(&self.0.ports);
        let mut lines = Vec::new();
        if !self.0.reserved.is_empty() {
            let ranges = list(self.0.reserved.iter().map(Span::of));
            lines.push(format!("rmrr=map: {ports} can read and write firmware's RMRR {ranges}"));
        }
        let mappings = self.0.mappings.lock();
        let units = mappings.views.iter().map(|view| &view.unit);
        lines.extend(units.filter(|unit| !unit.can().forces_snooping()).map(|unit| {
            format!(
                "VT-d unit {:#x} has no snoop control: a port can bypass the CPU's caches and see \
                 older contents of its own pages",
                unit.base()
            )
        }));
        lines
    }
}

fn mapped(grants: &[Grant]) -> Vec<String> {
    if grants.len() <= MOST_LISTED {
        let one = |Grant { iova, len, access, page_size, .. }: &Grant| {
            format!("{} {access} at {iova:#x} ({page_size} pages)", Bytes(*len))
        };
        return grants.iter().map(one).collect();
    }
    let mut totals = Few::new();
    for Grant { len, access, page_size, .. } in grants {
        let total = totals.get_or_insert((*access as u8, page_size), (access, 0, 0));
        *total = (access, total.1 + len, total.2 + 1);
    }
    let totals = totals.iter().map(|((_, page_size), &(access, len, count))| {
        let plural = if count == 1 { "" } else { "s" };
        format!("{} {access} in {count} mapping{plural} ({page_size} pages)", Bytes(len))
    });
    totals.collect()
}
