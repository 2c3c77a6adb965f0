//! A simulated IOTLB: 64 entries, fully associative, least recently used out first.

use std::collections::{HashSet, VecDeque};

use ringfence_tests::Translation;
use ringfence_types::PageSize;

/// What Huber and Würth measured on Intel's units, for every page size.
const ENTRIES: usize = 64;

/// A domain, and a page in it.
type Tag = (usize, u64);

pub struct Iotlb {
    page: u64,
    one_domain: bool,
    /// The most recently used first.
    entries: VecDeque<Tag>,
    touched: HashSet<Tag>,
    misses: u64,
}

impl Iotlb {
    pub fn new(page_size: PageSize, protection: &str) -> Self {
        Self {
            page: page_size.bytes() as u64,
            one_domain: protection == "shared",
            entries: VecDeque::new(),
            touched: HashSet::new(),
            misses: 0,
        }
    }

    pub fn serve(&mut self, requests: &[Translation]) {
        for request in requests {
            let tag = (if self.one_domain { 0 } else { request.port }, request.address / self.page);
            match self.entries.iter().position(|entry| *entry == tag) {
                Some(index) => _ = self.entries.remove(index),
                None => self.misses += 1,
            }
            self.entries.truncate(ENTRIES - 1);
            self.entries.push_front(tag);
            self.touched.insert(tag);
        }
    }

    /// The entries that it would take never to miss twice.
    pub fn pages_touched(&self) -> usize {
        self.touched.len()
    }

    /// The misses since this was last called.
    pub fn take_misses(&mut self) -> u64 {
        std::mem::take(&mut self.misses)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn misses(protection: &str, requests: impl Iterator<Item = (usize, u64)>) -> u64 {
        let request = |(port, page)| Translation {
            port,
            address: page << 12,
            physical: 0,
            len: 1,
            write: false,
        };
        let mut iotlb = Iotlb::new(PageSize::Size4K, protection);
        iotlb.serve(&requests.map(request).collect::<Vec<_>>());
        iotlb.take_misses()
    }

    #[test]
    fn a_cycle_of_64_pages_fits_and_one_of_65_never_hits() {
        let cycles = |pages: u64| (0..10 * pages).map(move |step| (0, step % pages));
        assert_eq!(misses("shared", cycles(64)), 64);
        assert_eq!(misses("shared", cycles(65)), 650);
    }

    #[test]
    fn a_page_in_constant_use_stays_and_domains_share_no_entry() {
        assert_eq!(misses("shared", (1..=200).flat_map(|page| [(0, 0), (1, page)])), 201);
        assert_eq!(misses("shared", [(0, 7), (1, 7)].into_iter()), 1);
        assert_eq!(misses("isolated", [(0, 7), (1, 7)].into_iter()), 2);
    }
}
