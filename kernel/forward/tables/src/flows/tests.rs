extern crate std;

use core::sync::atomic::AtomicBool;
use std::thread;

use super::*;

fn key(number: u64) -> [u64; 2] {
    [number >> 8, number & 0xff]
}

fn add(table: &FlowTable, number: u64, is_pinned: bool) -> Result<(), TableFull> {
    let record = Record { is_pinned, note: number, ..Record::default() };
    let displaced = |gone: Record| assert!(!gone.is_pinned, "key {} was evicted", gone.note);
    table.insert(&table.place(&key(number)), &key(number), record, displaced)
}

fn find(table: &FlowTable, number: u64) -> Option<Found> {
    table.find(&table.place(&key(number)), &key(number))
}

#[test]
fn a_table_holds_the_million_keys_that_it_was_made_for() {
    let table = FlowTable::new(1_000_000, 1).unwrap();
    assert_eq!((0..1_000_000).filter(|number| add(&table, *number, true).is_err()).count(), 0);
    assert!((0..1_000_000).all(|number| find(&table, number).unwrap().record.note == number));
    assert!((1_000_000..1_100_000).all(|number| find(&table, number).is_none()));
    assert_eq!(table.entries(0..usize::MAX).count(), 1_000_000);
}

#[test]
fn only_pinned_keys_fill_a_table_and_removing_one_makes_room() {
    let table = FlowTable::new(5, 1).unwrap();
    (0..100).for_each(|number| add(&table, number, false).unwrap());
    (100..108).for_each(|number| add(&table, number, true).unwrap());
    assert_eq!(add(&table, 108, false), Err(TableFull));
    let found = find(&table, 103).unwrap();
    assert!(table.update(&found, Record { is_pinned: false, ..found.record }));
    assert!(!table.remove(&found), "it has changed since");
    add(&table, 108, true).unwrap();
    assert!(find(&table, 103).is_none() && table.remove(&find(&table, 104).unwrap()));
    assert_eq!([109, 110].map(|number| add(&table, number, true)), [Ok(()), Err(TableFull)]);
}

#[test]
fn keys_that_collide_under_one_seed_are_spread_under_another() {
    let [known, secret] = [1, 2].map(|seed| FlowTable::new(500, seed).unwrap());
    let colliding = (0..).filter(|number| known.place(&key(*number)).buckets == [0, 1]);
    let colliding: Vec<u64> = colliding.take(100).collect();
    let held = |table| colliding.iter().filter(|number| add(table, **number, true).is_ok()).count();
    assert_eq!([held(&known), held(&secret)], [2 * WAYS, 100]);
}

#[test]
fn readers_never_miss_a_pinned_key_or_get_another_keys_record_during_a_flood() {
    let (table, done) = (FlowTable::new(10, 1).unwrap(), AtomicBool::new(false));
    (0..4).for_each(|number| add(&table, number, true).unwrap());
    thread::scope(|scope| {
        let flood = scope.spawn(|| {
            for number in (4..40).cycle().take_while(|_| !done.load(Ordering::Relaxed)) {
                if find(&table, number).is_none() {
                    add(&table, number, false).unwrap();
                }
                let found = find(&table, number % 4).unwrap();
                table.update(&found, Record { expiry: number as u32, ..found.record });
            }
        });
        let is_right =
            |number| find(&table, number).map_or(number >= 4, |it| it.record.note == number);
        let wrong = (0..40).cycle().take(3_000_000).find(|number| !is_right(*number));
        done.store(true, Ordering::Relaxed);
        flood.join().unwrap();
        assert_eq!(wrong, None);
    });
}

#[test]
fn a_key_that_is_added_twice_is_held_once() {
    let table = FlowTable::new(100, 1).unwrap();
    (0..2).for_each(|_| add(&table, 7, false).unwrap());
    assert_eq!(table.entries(0..usize::MAX).count(), 1);
}
