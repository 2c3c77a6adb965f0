//! The table as the box drives it: a batch at a time, and aged by its sweep.

use super::*;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use ringfence_base::Simd;
use ringfence_stage::FrameMask;

const AGEING: u32 = 300;
const PORTS: usize = 8;
const BROADCAST: [u8; 6] = [0xff; 6];

type Head = [u8; HEAD_LEN];

fn mac(station: usize) -> [u8; 6] {
    let [a, b, c, d] = (station as u32).to_be_bytes();
    [2, 0, a, b, c, d]
}

fn head(destination: [u8; 6], source: [u8; 6], tag: Option<u16>) -> Head {
    let rest = tag.map_or([0x08, 0x00, 0x45, 0x00], |tag| [0x81, 0, (tag >> 8) as u8, tag as u8]);
    [&destination[..], &source, &rest].concat().try_into().unwrap()
}

/// The port on which the destination of each of `frames` is known to be.
fn switch(
    table: &mut MacTable,
    simd: Simd,
    ingress: usize,
    heads: &[Head],
    frames: FrameMask,
) -> Vec<Option<usize>> {
    let (mut batch, mut found) = ([[0; HEAD_LEN]; 64], Destinations::UNKNOWN);
    batch[..heads.len()].copy_from_slice(heads);
    table.learn_and_look_up(simd, ingress, &batch, frames, &mut found);
    let on: [_; PORTS] = core::array::from_fn(|port| found.on(port));
    frames.map(|index| on.iter().position(|frames| frames.contains(index))).collect()
}

fn switch_all(
    table: &mut MacTable,
    ingress: usize,
    heads: impl Iterator<Item = Head>,
) -> Vec<Option<usize>> {
    let (simd, heads) = (Simd::detect(), heads.collect::<Vec<_>>());
    let batch = |heads: &[Head]| switch(table, simd, ingress, heads, FrameMask::first(heads.len()));
    heads.chunks(64).flat_map(batch).collect()
}

fn announce(table: &mut MacTable, port: usize, stations: impl IntoIterator<Item = usize>) {
    let heads = stations.into_iter().map(|station| head(BROADCAST, mac(station), None));
    assert!(switch_all(table, port, heads).iter().all(Option::is_none));
}

/// Asks from a group address, so that asking teaches the table nothing.
fn ports_of(table: &mut MacTable, stations: impl IntoIterator<Item = usize>) -> Vec<Option<usize>> {
    switch_all(table, 0, stations.into_iter().map(|station| head(mac(station), BROADCAST, None)))
}

fn stations_at(table: &mut MacTable, second: u32) -> usize {
    table.age(Duration::from_secs(second.into())).expect("a second is time for a whole sweep")
}

#[test]
fn a_station_is_learned_moves_and_ages_out() {
    let mut table = MacTable::new(AGEING, 1);
    assert_eq!(ports_of(&mut table, [1]), [None]);
    announce(&mut table, 2, [1]);
    assert_eq!(ports_of(&mut table, [1]), [Some(2)]);
    assert_eq!(stations_at(&mut table, 10), 1);
    announce(&mut table, 3, [1]);
    assert_eq!(stations_at(&mut table, 10 + AGEING), 1);
    assert_eq!(ports_of(&mut table, [1]), [Some(3)]);
    assert_eq!(stations_at(&mut table, 11 + AGEING), 0);
    assert_eq!(ports_of(&mut table, [1]), [None]);
}

#[test]
fn a_sweep_in_steps_of_a_millisecond_forgets_the_aged_within_a_quarter_second() {
    let mut table = MacTable::new(AGEING, 1);
    announce(&mut table, 1, 0..5000);
    assert_eq!(stations_at(&mut table, 1), 5000);
    announce(&mut table, 1, 0..2000);
    let start = Duration::from_secs(u64::from(AGEING) + 1);
    assert_eq!(table.age(start - Duration::from_millis(1)), Some(5000));
    let counts = (0..256).filter_map(|step| table.age(start + Duration::from_millis(step)));
    assert_eq!(counts.collect::<Vec<_>>(), [2000]);
    assert_eq!(ports_of(&mut table, [1999, 2000]), [Some(1), None]);
}

#[test]
fn a_group_address_is_never_learned() {
    let (mut table, group) = (MacTable::new(AGEING, 1), [0x01, 0, 0x5e, 0, 0, 1]);
    let heads = [head(mac(1), group, None), head(group, mac(1), None)];
    assert_eq!(switch_all(&mut table, 1, heads.into_iter()), [None, None]);
    assert_eq!(stations_at(&mut table, 1), 1);
}

#[test]
fn link_local_frames_move_no_station_and_only_bpdus_may_pass() {
    for last in 0..=0x10 {
        let mut table = MacTable::new(AGEING, 1);
        announce(&mut table, 1, [1]);
        let heads = [1, 2].map(|sender| head([0x01, 0x80, 0xc2, 0, 0, last], mac(sender), None));
        switch_all(&mut table, 2, heads.into_iter());
        let expected = if last == 0x10 { [Some(2); 2] } else { [Some(1), None] };
        assert_eq!(ports_of(&mut table, [1, 2]), expected, "{last:#x}");
        assert_eq!(must_not_forward(&heads[0]), !matches!(last, 0 | 0x10), "{last:#x}");
    }
}

#[test]
fn a_flood_of_new_addresses_evicts_no_live_station() {
    for seed in 0..4 {
        let mut table = MacTable::new(AGEING, seed);
        (0..4).for_each(|port| {
            announce(&mut table, port + 1, port * CAPACITY..(port + 1) * CAPACITY)
        });
        assert_eq!(stations_at(&mut table, AGEING), CAPACITY);
        assert!(ports_of(&mut table, 0..CAPACITY).iter().all(|port| *port == Some(1)));
    }
}

#[test]
fn the_places_of_aged_stations_go_to_new_ones() {
    let mut table = MacTable::new(AGEING, 1);
    announce(&mut table, 0, 0..CAPACITY);
    stations_at(&mut table, 1);
    announce(&mut table, 1, (0..CAPACITY).step_by(2));
    assert_eq!(stations_at(&mut table, AGEING + 1), CAPACITY / 2);
    let newcomers = CAPACITY..CAPACITY + CAPACITY / 2;
    announce(&mut table, 2, newcomers.clone());
    for (station, port) in ports_of(&mut table, 0..newcomers.end).into_iter().enumerate() {
        let expected =
            if newcomers.contains(&station) { Some(2) } else { (station % 2 == 0).then_some(1) };
        assert_eq!(port, expected, "station {station}");
    }
}

#[test]
fn a_table_that_is_refilled_again_and_again_knows_only_its_latest_stations() {
    let mut table = MacTable::new(AGEING, 3);
    for generation in 1..5 {
        let first = generation * CAPACITY;
        assert_eq!(stations_at(&mut table, generation as u32 * (AGEING + 1)), 0);
        announce(&mut table, generation, first..first + CAPACITY);
        let known = ports_of(&mut table, first - CAPACITY..first + CAPACITY);
        assert!(known[..CAPACITY].iter().all(Option::is_none));
        assert!(known[CAPACITY..].iter().all(|port| *port == Some(generation)));
    }
}

/// Few stations move and meet within a batch. Many fill the table, and age out of it.
#[test]
fn random_batches_go_where_a_map_would_send_their_frames_one_by_one() {
    let populations = [(12, 30, 5), (3000, 30, 3), (3 * CAPACITY, 3000, 2)];
    for (simd, (stations, batches_a_second, ageing)) in
        [Simd::BASELINE, Simd::detect()].into_iter().flat_map(|it| populations.map(|n| (it, n)))
    {
        let mut random = fastrand::Rng::with_seed(stations as u64);
        let (mut table, mut heard) = (MacTable::new(ageing, 1), BTreeMap::new());
        let (mut known, mut most) = (0, 0);
        for now in 1..6 * ageing {
            heard.retain(|_, (_, then)| now - *then <= ageing);
            assert_eq!(stations_at(&mut table, now), heard.len(), "{stations} at second {now}");
            most = most.max(heard.len());
            for _ in 0..batches_a_second {
                let (ingress, count) = (random.usize(..5), random.usize(1..=64));
                let frames =
                    FrameMask::from_bits((random.u64(..) | random.u64(..)) >> (64 - count));
                let (mut heads, mut expected) = (Vec::new(), Vec::new());
                for index in 0..count {
                    let to = random.usize(..stations);
                    let at_home = random.usize(..stations) / 5 * 5 + ingress;
                    let from = if random.u8(..20) == 0 { to } else { at_home };
                    let sender = if random.u8(..50) == 0 { BROADCAST } else { mac(from) };
                    // The second differs from the first in its priority bits only.
                    let tag = [None, Some(0xe000), Some(0x2805)][random.usize(..3)];
                    heads.push(head(mac(to), sender, tag));
                    if frames.contains(index) {
                        let vlan = tag.unwrap_or(0) & 0xfff;
                        let has_room = heard.len() < CAPACITY || heard.contains_key(&(vlan, from));
                        if sender != BROADCAST && has_room {
                            heard.insert((vlan, from), (ingress, now));
                        }
                        expected.push(heard.get(&(vlan, to)).map(|(port, _)| *port));
                    }
                }
                assert_eq!(switch(&mut table, simd, ingress, &heads, frames), expected);
                known += expected.iter().flatten().count();
            }
        }
        assert!(known > 1000 && (stations < CAPACITY || most == CAPACITY), "{known}, {most}");
    }
}

/// A stamp repeats, which must not make a station seem to have been heard already.
#[test]
fn a_station_that_speaks_at_any_steady_interval_is_never_forgotten() {
    let ageing = 40;
    for interval in 1..=ageing {
        let mut table = MacTable::new(ageing, 1);
        for now in 0..3 * ageing {
            if now % interval == 0 {
                announce(&mut table, 0, [1]);
            }
            let forgettable = (now + 1) - now / interval * interval > ageing;
            assert_eq!(
                stations_at(&mut table, now + 1),
                usize::from(!forgettable),
                "every {interval} s"
            );
        }
    }
}
