use super::*;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use ringfence_base::Simd;

const TYPES: VlanTypes = [0x8100, 0x88a8, 0x9100];
const HALF: usize = StationTable::PLACES / 2;

/// An address in the low 48 bits, first byte highest, and a VLAN in the 12 above.
type Station = u64;

fn address(station: Station) -> [u8; 6] {
    *station.to_be_bytes().last_chunk().unwrap()
}

fn key(table: &StationTable, station: Station) -> StationKey {
    table.key(address(station), (station >> 48) as u16)
}

fn add(table: &mut StationTable, station: Station, value: u16) -> Option<usize> {
    table.insert(key(table, station), NonZero::new(value).unwrap())
}

/// The station's value, on which every way of asking must agree.
fn value_of(table: &StationTable, station: Station) -> u16 {
    let value = table.find(key(table, station)).map_or(0, |(_, value)| value.get());
    let control = (station >> 48) as u16 | 0xf000;
    let head = [&address(station)[..], &address(station), &[0x81, 0], &control.to_be_bytes()];
    let heads = [<[u8; 16]>::try_from(head.concat()).unwrap(); 64];
    for simd in [Simd::BASELINE, Simd::detect()] {
        let mut values = BatchValues::EMPTY;
        table.look_up(simd, &heads, 1, TYPES, &mut values);
        assert_eq!((values.destinations[0], values.sources[0]), (value, value), "{simd:?}");
    }
    value
}

#[test]
fn a_station_is_told_from_every_other_that_differs_in_one_bit() {
    for station in [0, 0x0abc_0212_3456_789a, u64::MAX >> 4] {
        let mut table = StationTable::new(station);
        assert_eq!(value_of(&table, station), 0);
        add(&mut table, station, u16::MAX);
        assert_eq!(value_of(&table, station), u16::MAX);
        (0..60).for_each(|bit| assert_eq!(value_of(&table, station ^ 1 << bit), 0, "bit {bit}"));
    }
}

#[test]
fn stations_with_one_tag_are_told_apart() {
    let mut table = StationTable::new(1);
    let twins = [1, 2, 3].map(|prefix: u16| {
        let suffix = 7_u32.wrapping_sub(u32::from(prefix).wrapping_mul(table.tag_factors[0]));
        u64::from(prefix.swap_bytes()) << 32 | u64::from(suffix.swap_bytes())
    });
    assert!(twins.iter().all(|twin| key(&table, *twin).tag == key(&table, twins[0]).tag));
    add(&mut table, twins[0], 0x0f);
    add(&mut table, twins[1], 0xf0);
    assert_eq!(twins.map(|twin| value_of(&table, twin)), [0x0f, 0xf0, 0]);
}

#[test]
fn a_removed_station_leaves_nothing_behind_that_hides_its_return() {
    let mut table = StationTable::new(1);
    let row = |table: &StationTable, station| table.row(0, key(table, station));
    let neighbours: Vec<Station> =
        (0..).filter(|it| row(&table, *it) == row(&table, 0)).take(WAYS + 1).collect();
    neighbours.iter().for_each(|station| assert!(add(&mut table, *station, 1).is_some()));
    assert_eq!((table.count(), table.depth), (WAYS + 1, 2));
    table.revise(0..StationTable::ROWS, |_, _| None);
    assert_eq!((table.count(), table.depth), (0, 0));
    for (value, station) in (1..).zip(neighbours.into_iter().take(WAYS).rev()) {
        assert_eq!(value_of(&table, station), 0);
        assert!(add(&mut table, station, value) < Some(LINES * WAYS));
        assert_eq!(value_of(&table, station), value);
    }
}

#[test]
fn a_station_that_was_crowded_out_moves_up_once_there_is_room() {
    let (mut table, value) = (StationTable::new(1), NonZero::new(9).unwrap());
    (0..HALF as u64).for_each(|station| assert!(add(&mut table, station, 1).is_some()));
    let late = HALF as u64;
    let deep = add(&mut table, late, 2).unwrap();
    assert_eq!(table.renew(key(&table, late), value), Some((deep, NonZero::new(2).unwrap())));
    assert!(deep >= LINES * WAYS);
    table.revise(0..StationTable::ROWS, |place, value| (place == deep).then_some(value));
    assert!(table.renew(key(&table, late), value).unwrap().0 < LINES * WAYS);
    assert_eq!((table.counts, value_of(&table, late)), ([1, 0, 0, 0], 9));
    assert_eq!(table.renew(key(&table, 0), value), None);
}

/// Counters in each byte of the address, and few addresses on many VLANs.
#[test]
fn half_the_places_can_be_filled_and_ten_thousand_stations_lie_on_the_first_level() {
    let patterns: [fn(u64) -> Station; 6] = [
        |count| count,
        |count| count << 16,
        |count| count << 32,
        |count| count << 40 & 0xff << 40 | count >> 8,
        |count| (count % 4096) << 48 | (count / 4096),
        |count| (count % 100) << 48 | (count / 100),
    ];
    for (number, pattern) in patterns.into_iter().enumerate() {
        for seed in 0..20 {
            let mut table = StationTable::new(seed);
            for count in 0..HALF as u64 {
                assert!(add(&mut table, pattern(count), 1).is_some(), "{number}, seed {seed}");
                if count == 10_000 {
                    // One address takes a run of lines for a run of VLANs, and runs overlap unevenly.
                    let least = if pattern(1) >> 48 == 0 { 9980 } else { 9700 };
                    assert!(table.counts[0] > least, "{number}, seed {seed}: {:?}", table.counts);
                }
            }
        }
    }
}

#[test]
fn addresses_that_crowd_one_line_under_one_seed_scatter_under_another() {
    let [known, mut other] = [1, 2].map(StationTable::new);
    let crowd = (0..).filter(|station| known.row(0, key(&known, *station)) == 0).take(200);
    crowd.for_each(|station| assert!(add(&mut other, station, 1).is_some()));
    assert_eq!(other.counts, [200, 0, 0, 0]);
}

#[test]
fn a_batch_finds_what_a_map_holds_on_every_level() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut table, mut map) = (StationTable::new(1), BTreeMap::new());
    let mut station = |vlan: u64| vlan << 48 | (random.u64(..60_000) * 0x1_0001_0001);
    while table.count() < StationTable::PLACES * 7 / 8 {
        let station = station([0, 1, 0xfff][table.count() % 3]);
        let value = station as u16 | 1;
        if !map.contains_key(&station) && add(&mut table, station, value).is_some() {
            map.insert(station, value);
        }
    }
    assert_eq!(table.depth, LEVELS);

    let mut random = fastrand::Rng::with_seed(2);
    for count in (0..=64).cycle().take(1000) {
        // Longer than a look-up needs, as a filter's heads are.
        let mut heads = [[0; 20]; 64];
        let mut expected = BatchValues::EMPTY;
        for (index, head) in heads.iter_mut().enumerate() {
            let ether_type = [0x8100_u16, 0x88a8, 0x9100, 0x0081, 0x8101][random.usize(..5)];
            let control = [0, 1, 2, 0xfff][random.usize(..4)] | random.u16(..) << 12;
            let vlan = if TYPES.contains(&ether_type) { u64::from(control & 0xfff) } else { 0 };
            let [to, from] = [station(vlan), station(vlan)];
            let tag = [ether_type.to_be_bytes(), control.to_be_bytes()].concat();
            head[..16].copy_from_slice(&[&address(to)[..], &address(from), &tag].concat());
            expected.destinations[index] = map.get(&to).copied().unwrap_or(0);
            expected.sources[index] = map.get(&from).copied().unwrap_or(0);
        }
        for simd in [Simd::BASELINE, Simd::detect()] {
            let mut values = BatchValues::EMPTY;
            table.look_up(simd, &heads, count, TYPES, &mut values);
            assert_eq!(values.destinations[..count], expected.destinations[..count], "{simd:?}");
            assert_eq!(values.sources[..count], expected.sources[..count], "{simd:?}");
        }
    }
}

/// The last address lies on the first level for some VLANs and on the second for the others.
#[test]
fn an_address_on_every_vlan_has_each_vlans_own_value_as_source_or_destination() {
    let last = WAYS as u64;
    for seed in 0..8 {
        let mut table = StationTable::new(seed);
        for (address, vlan) in (0..=last).flat_map(|it| (0..4096).map(move |vlan| (it, vlan))) {
            if address != 1 || vlan % 2 == 0 {
                add(&mut table, u64::from(vlan) << 48 | address, vlan + 1);
            }
        }
        for [to, from] in [[0, last], [last, 0]] {
            let heads: [[u8; 16]; 64] = core::array::from_fn(|vlan| {
                let head = [&address(to)[..], &address(from), &[0x81, 0, 0, vlan as u8]];
                head.concat().try_into().unwrap()
            });
            let mut values = BatchValues::EMPTY;
            table.look_up(Simd::detect(), &heads, 64, TYPES, &mut values);
            let own = core::array::from_fn(|vlan| vlan as u16 + 1);
            assert_eq!(values, BatchValues { destinations: own, sources: own }, "seed {seed}");
        }
    }
}
