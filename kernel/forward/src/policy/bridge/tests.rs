use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use ringfence_base::Simd;

use super::*;

const AGEING: u32 = 300;
const BROADCAST: [u8; 6] = [0xff; 6];

fn mac(station: usize) -> [u8; 6] {
    let [a, b, c, d] = (station as u32).to_be_bytes();
    [2, 0, a, b, c, d]
}

fn frame(destination: [u8; 6], source: [u8; 6], tag: Option<u16>) -> Vec<u8> {
    let rest = tag.map_or([0x08, 0x00, 0x45, 0x00], |tag| [0x81, 0, (tag >> 8) as u8, tag as u8]);
    [&destination[..], &source, &rest].concat()
}

fn announce(table: &mut MacTable, station: usize, port: usize, now: u32) {
    assert_eq!(table.decide(port, &frame(BROADCAST, mac(station), None), now), Decision::Flood);
}

/// Asks from a group address on a port of its own, so that asking teaches the table nothing.
fn look_up(table: &mut MacTable, station: usize, now: u32) -> Decision {
    table.decide(99, &frame(mac(station), BROADCAST, None), now)
}

fn live_stations(table: &mut MacTable, now: u32) -> usize {
    (0..256).find_map(|_| table.census(now)).unwrap()
}

/// Where a batch goes. Only the frames with a bit in `allowed` are sorted, among five ports.
fn sort(
    table: &mut MacTable,
    simd: Simd,
    (ingress, now): (usize, u32),
    frames: &[Vec<u8>],
    allowed: u64,
) -> Vec<Decision> {
    let (mut heads, mut batch) = ([[0; HEAD_LEN]; 64], Batch::EMPTY);
    heads.iter_mut().zip(frames).for_each(|(head, frame)| head.copy_from_slice(frame));
    table.sort(simd, (ingress, now), &heads, allowed, &mut batch);
    let decision = |index| match (0..5).find(|port| batch.bound_for(*port) >> index & 1 != 0) {
        Some(port) if port == ingress => Decision::SamePort,
        Some(port) => Decision::Port(port),
        None => Decision::Flood,
    };
    (0..frames.len()).filter(|index| allowed >> index & 1 != 0).map(decision).collect()
}

#[test]
fn a_station_is_learned_moves_and_ages_out() {
    let mut table = MacTable::new(AGEING, 1);
    assert_eq!(look_up(&mut table, 1, 0), Decision::Flood);
    announce(&mut table, 1, 2, 0);
    assert_eq!(look_up(&mut table, 1, 0), Decision::Port(2));
    assert_eq!(table.decide(2, &frame(mac(1), mac(7), None), 0), Decision::SamePort);
    announce(&mut table, 1, 3, 10);
    assert_eq!(look_up(&mut table, 1, 10 + AGEING), Decision::Port(3));
    assert_eq!(look_up(&mut table, 1, 11 + AGEING), Decision::Flood);
}

#[test]
fn group_addresses_flood_even_after_one_was_used_as_a_source() {
    let bpdu = [0x01, 0x80, 0xc2, 0, 0, 0];
    let mut table = MacTable::new(AGEING, 1);
    table.decide(0, &frame(mac(1), bpdu, None), 0);
    assert_eq!(table.decide(1, &frame(bpdu, mac(1), None), 0), Decision::Flood);
    assert_eq!(table.census(0), Some(1));
}

#[test]
fn a_header_cut_short_floods_and_teaches_nothing() {
    let mut table = MacTable::new(AGEING, 1);
    let whole = frame(mac(1), mac(2), Some(5));
    for length in 0..whole.len() {
        assert_eq!(table.decide(0, &whole[..length], 0), Decision::Flood);
    }
    assert_eq!(live_stations(&mut table, 0), 0);
}

#[test]
fn a_flood_of_new_addresses_evicts_no_live_station() {
    for seed in 0..4 {
        let mut table = MacTable::new(AGEING, seed);
        (0..4 * CAPACITY).for_each(|station| announce(&mut table, station, station % 7, 0));
        assert_eq!(live_stations(&mut table, 0), CAPACITY);
        for station in 0..CAPACITY {
            assert_eq!(look_up(&mut table, station, AGEING), Decision::Port(station % 7));
        }
    }
}

#[test]
fn the_places_of_aged_stations_go_to_new_ones() {
    let mut table = MacTable::new(AGEING, 1);
    let later = AGEING + 1;
    (0..CAPACITY).for_each(|station| announce(&mut table, station, 0, 0));
    (0..CAPACITY).step_by(2).for_each(|station| announce(&mut table, station, 1, later));
    assert_eq!(live_stations(&mut table, later), CAPACITY / 2);
    let newcomers = CAPACITY..CAPACITY + CAPACITY / 2;
    newcomers.clone().for_each(|station| announce(&mut table, station, 2, later));
    for station in 0..newcomers.end {
        let expected = match station {
            _ if newcomers.contains(&station) => Decision::Port(2),
            _ if station % 2 == 0 => Decision::Port(1),
            _ => Decision::Flood,
        };
        assert_eq!(look_up(&mut table, station, later), expected, "station {station}");
    }
    assert_eq!(live_stations(&mut table, later), CAPACITY);
}

#[test]
fn a_table_that_is_refilled_again_and_again_knows_only_its_latest_stations() {
    let mut table = MacTable::new(AGEING, 3);
    for generation in 1..5 {
        let (first, now) = (generation * CAPACITY, generation as u32 * (AGEING + 1));
        (first..first + CAPACITY).for_each(|it| announce(&mut table, it, it % 7, now));
        for station in first..first + CAPACITY {
            assert_eq!(look_up(&mut table, station, now), Decision::Port(station % 7));
            assert_eq!(look_up(&mut table, station - CAPACITY, now), Decision::Flood);
        }
    }
}

#[test]
fn random_traffic_is_switched_as_a_map_would_switch_it() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut table = MacTable::new(AGEING, random.u64(..));
    let mut heard = BTreeMap::new();
    for step in 0..200_000 {
        let now = step / 100;
        let (to, from, ingress) = (random.usize(..9000), random.usize(..9000), random.usize(..5));
        // The last two differ from the first two in their priority bits only.
        let tag = [None, Some(5), Some(6), Some(0xe000), Some(0x2005)][random.usize(..5)];
        let vlan = tag.unwrap_or(0) & 0xfff;
        heard.insert((vlan, from), (ingress, now));
        let expected = match heard.get(&(vlan, to)).filter(|(_, then)| now - then <= AGEING) {
            Some((port, _)) if *port == ingress => Decision::SamePort,
            Some((port, _)) => Decision::Port(*port),
            None => Decision::Flood,
        };
        assert_eq!(table.decide(ingress, &frame(mac(to), mac(from), tag), now), expected);
    }
}

#[test]
fn the_quick_look_up_stops_at_the_first_frame_that_has_news_or_floods() {
    let mut table = MacTable::new(AGEING, 1);
    announce(&mut table, 1, 0, 5);
    announce(&mut table, 2, 40_000, 4);
    let head = |to, from| <[u8; 16]>::try_from(frame(mac(to), mac(from), None)).unwrap();
    let mut ports = [7; 3];
    for odd in [head(3, 1), head(1, 2), head(1, 3)] {
        assert_eq!(table.look_up(0, &[head(2, 1), odd, head(1, 1)], 5, &mut ports), 1);
        assert_eq!(ports, [40_000, 7, 7]);
    }
    assert_eq!(table.look_up(0, &[head(2, 1)], 6, &mut ports), 0);
    assert_eq!(table.look_up(1, &[head(2, 1)], 5, &mut ports), 0);
}

/// Few stations move and meet within a batch. Many fill the table, and age out of it.
#[test]
fn a_batch_goes_where_its_frames_would_go_one_by_one() {
    let populations = [(12, 30, 5), (3000, 30, 3), (3 * CAPACITY, 3000, 2)];
    for (simd, (stations, batches_a_second, ageing)) in
        [Simd::BASELINE, Simd::detect()].into_iter().flat_map(|it| populations.map(|n| (it, n)))
    {
        let mut random = fastrand::Rng::with_seed(stations as u64);
        let [mut batched, mut single] = [1, 2].map(|seed| MacTable::new(ageing, seed));
        let (mut known, mut most) = (0, 0);
        for now in 0..6 * ageing {
            let live = live_stations(&mut batched, now);
            assert_eq!(live, live_stations(&mut single, now), "{stations} stations, second {now}");
            most = most.max(live);
            for _ in 0..batches_a_second {
                let ingress = random.usize(..5);
                let frames: Vec<_> = (0..random.usize(1..=64))
                    .map(|_| {
                        let to = random.usize(..stations);
                        let at_home = random.usize(..stations) / 5 * 5 + ingress;
                        let from = if random.u8(..20) == 0 { to } else { at_home };
                        let from = if random.u8(..50) == 0 { BROADCAST } else { mac(from) };
                        frame(mac(to), from, [None, Some(0xe000), Some(0x2805)][random.usize(..3)])
                    })
                    .collect();
                let allowed = (random.u64(..) | random.u64(..)) >> (64 - frames.len());
                let expected: Vec<_> = (0..frames.len())
                    .filter(|index| allowed >> index & 1 != 0)
                    .map(|index| single.decide(ingress, &frames[index], now))
                    .collect();
                assert_eq!(sort(&mut batched, simd, (ingress, now), &frames, allowed), expected);
                known += expected.iter().filter(|it| **it != Decision::Flood).count();
            }
        }
        assert!(known > 1000 && (stations < CAPACITY || most == CAPACITY), "{known}, {most}");
    }
}

/// A note's stamp repeats, which must not make a station seem to have been heard already.
#[test]
fn a_station_that_speaks_at_any_steady_interval_is_never_forgotten() {
    let (simd, ageing) = (Simd::detect(), 40);
    for interval in 1..=ageing {
        let mut table = MacTable::new(ageing, 1);
        for now in 0..3 * ageing {
            if now % interval == 0 {
                sort(&mut table, simd, (0, now), &[frame(BROADCAST, mac(1), None)], 1);
            }
            assert_eq!(live_stations(&mut table, now), 1, "every {interval} s, at {now}");
        }
    }
}
