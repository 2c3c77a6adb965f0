//! Collections of a few things, such as ports or cores.
//!
//! The library's B-tree and its sorts are made for many, and each type that they hold takes 3 to
//! 9 KiB of the image.

pub use litemap::Entry;

/// A sorted list of pairs, with the methods of a `BTreeMap`.
pub type SmallMap<K, V> = litemap::LiteMap<K, V>;

/// A map of `pairs`, in which the last of each key wins. `collect` would bring in a sort.
pub fn small_map<K: Ord, V>(pairs: impl IntoIterator<Item = (K, V)>) -> SmallMap<K, V> {
    let mut map = SmallMap::new();
    for (key, value) in pairs {
        map.insert(key, value);
    }
    map
}

/// A stable sort by insertion, whose time grows with the square of the items that are out of order.
pub fn sort_few<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    for mut at in 1..items.len() {
        while at > 0 && key(&items[at - 1]) > key(&items[at]) {
            items.swap(at - 1, at);
            at -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_items_keep_their_order() {
        let mut items = [(3, 'a'), (1, 'b'), (3, 'c'), (0, 'd'), (1, 'e')];
        sort_few(&mut items, |item| item.0);
        assert_eq!(items, [(0, 'd'), (1, 'b'), (1, 'e'), (3, 'a'), (3, 'c')]);
    }
}
