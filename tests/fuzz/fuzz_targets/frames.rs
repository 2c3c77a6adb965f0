//! The short path, with and without AVX2, beside the general parser; and the tracker.

#![no_main]

use std::sync::{Arc, LazyLock};

use ringfence_base::Simd;
use ringfence_forward::FilterStage;
use ringfence_forward::policy::filter::Filter;
use ringfence_forward::policy::track::Connections;
use ringfence_stage::{Batch, FrameMask, Heads, Stage};

/// Each filter has one more of these, so that the short path stops at every depth.
const KEYS: [&str; 11] = [
    "source_mac = '00:00:00:00:00:01'",
    "vlan = [1, 7]",
    "ethertype = 'arp'",
    "source = ['10.0.0.0/8', '2001:db8::/32']",
    "destination = ['0.0.0.1', '::1']",
    "dscp = 46",
    "protocol = 47",
    "destination_port = '1-1023'",
    "tcp_flags = 'syn,!ack'",
    "icmp_type = 'echo-request'",
    "fragment = 'later'",
];

fn filter(file: &str) -> Arc<Filter> {
    let config = ringfence_config::load_full(Some(file.as_bytes()), "", &mut |_| unreachable!());
    Filter::new(&config.unwrap().policy, |_| Some(0)).unwrap().into()
}

static FILTERS: LazyLock<Vec<Arc<Filter>>> = LazyLock::new(|| {
    let rules = KEYS.map(|key| format!("[[rule]]\naction = 'drop'\n{key}\n"));
    (1..=rules.len()).map(|count| filter(&rules[..count].concat())).collect()
});

static TRACKING: LazyLock<Arc<Filter>> = LazyLock::new(|| {
    filter("default_action = 'drop'\nrule = [{ action = 'allow', port = '01:00.0', track = true }]")
});

fn passed(stage: &mut FilterStage, ingress: usize, frames: &[&[u8]]) -> FrameMask {
    let mut heads = Heads::new(stage.snap_len());
    heads.lengths.iter_mut().zip(frames).for_each(|(length, frame)| *length = frame.len() as u32);
    heads.fill(frames.len(), |index, head| head.copy_from_slice(&frames[index][..head.len()]));
    let mut batch = Batch::new(&mut heads, frames.len(), ingress, &mut []);
    stage.process(&mut batch);
    batch.pending()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [choice, step, rest @ ..] = bytes else { return };
    // The box drops anything shorter than an Ethernet header before the filter sees it.
    let frames = rest.chunks(14 + 2 * usize::from(*step)).filter(|frame| frame.len() >= 14);
    let frames: Vec<_> = frames.take(64).collect();
    let filter = &FILTERS[usize::from(*choice) % FILTERS.len()];
    let [plain, vector] = [Simd::BASELINE, Simd::detect()].map(|simd| {
        let found = passed(&mut FilterStage::new(filter.clone(), simd), 0, &frames);
        for (index, frame) in frames.iter().enumerate() {
            assert_eq!(found.contains(index), filter.judge(0, frame, frame.len()).allow, "{index}");
        }
        let table = Connections::new(64, 1).unwrap().into();
        let mut stage = FilterStage::new(TRACKING.clone(), simd).tracking(table);
        assert!(passed(&mut stage, 1, &frames).is_empty(), "passed with no connection");
        let (first, second) = frames.split_at(frames.len() / 2);
        [0, 1, 0, 1].map(|port| passed(&mut stage, port, [first, second][port]).bits())
    });
    assert_eq!(plain, vector);
});
