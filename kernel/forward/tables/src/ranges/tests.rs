use alloc::collections::BTreeMap;

use fastrand::Rng;
use ringfence_base::Simd;

use super::*;

/// Digits crowd at both ends of their range and round one value, so that keys share some.
fn key<const W: usize>(random: &mut Rng, spread: u32) -> [u32; W] {
    [(); W].map(|()| {
        let small = random.u32(..spread);
        [small, !small, 0x0a00_0000 + small, random.u32(..)]
            [random.usize(..3 + spread as usize % 2)]
    })
}

fn agrees_with_a_sorted_list<const W: usize>() {
    for (seed, count) in (0..).zip((0..40).chain([300, 301, 5000, 5001, 70_000])) {
        let (random, spread) = (&mut Rng::with_seed(seed), [2, 3, 500, 70_001][seed as usize % 4]);
        let mut sorted: BTreeMap<[u32; W], u32> =
            (0..count).map(|_| (key(random, spread), random.u32(..IS_NODE))).collect();
        if seed % 5 == 0 {
            sorted.retain(|key, _| key[0] < 1 << 16);
        }
        let first = *sorted.entry([0; W]).or_insert(7);
        let steps: Vec<_> = sorted.iter().skip(1).map(|(key, value)| (*key, *value)).collect();
        let map = RangeMap::new(first, &steps).unwrap();
        for _ in 0..20 + count / 50 {
            let keys = [(); 64].map(|()| {
                let mut near = steps.get(random.usize(..=steps.len())).map_or([0; W], |it| it.0);
                let digit = &mut near[random.usize(..W)];
                *digit = digit.wrapping_add_signed(random.i32(-1..=1));
                if random.bool() { near } else { key(random, spread) }
            });
            let expected = keys.map(|key| *sorted.range(..=key).next_back().unwrap().1);
            assert_eq!(keys.map(|key| map.get(key)), expected, "seed {seed}");
            let columns = core::array::from_fn(|digit| Column(keys.map(|key| key[digit])));
            let frames = random.u64(..) >> random.u32(..64);
            let [mut narrow, mut wide] = [(); 2].map(|()| Column([u32::MAX; _]));
            map.look_up(Lanes::SSE2, &columns, frames, &mut narrow);
            match Lanes::avx2(Simd::detect()) {
                Some(lanes) => map.look_up(lanes, &columns, frames, &mut wide),
                None => wide = narrow.clone(),
            }
            for frame in each(frames) {
                assert_eq!([narrow.0[frame], wide.0[frame]], [expected[frame]; 2], "seed {seed}");
            }
        }
    }
}

#[test]
fn every_key_has_the_value_of_the_last_step_at_or_below_it() {
    agrees_with_a_sorted_list::<1>();
    agrees_with_a_sorted_list::<2>();
    agrees_with_a_sorted_list::<4>();
}
