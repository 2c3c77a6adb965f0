//! The recorder, the IOTLB probe and RFC 2544's table, in each view.

use ringfence_manage::*;
use ringfence_types::{PageSize, PciAddress};
use serde_json::json;

use crate::fixture::{AWKWARD, Fixture};
use crate::peer::Peer;
use crate::screen::Display;

const DISK: PciAddress = PciAddress::new(0, 3, 0, 0);

fn recorder() -> RecorderStatus {
    RecorderStatus {
        disk: DISK,
        model: AWKWARD.into(),
        state: "recording",
        problem: None,
        recorded: 1250,
        missed: 3,
        bytes_written: 4_000_000,
        capacity: 960_000_000_000,
        used: 96_000_000_000,
        resets: 2,
        dma_faults: 1,
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in\n{text}"));
    assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{text:?}");
}

#[test]
fn a_box_without_them_shows_nothing_of_them() {
    let mut peer = Peer::new("");
    let shown = [peer.get("/status").1, peer.get("/metrics").1, peer.fixture.command("status")];
    for word in ["record", "iotlb", "2544"] {
        assert!(!shown.concat().to_lowercase().contains(word), "{word}");
    }
    assert_eq!(peer.fixture.command("record"), "the box does not record\n");
}

#[test]
fn a_recorder_is_in_every_view_and_its_drive_names_itself_in_text() {
    let mut peer = Peer::new("");
    peer.fixture.subject.recorder = Some(recorder());
    let lines = [
        "recorder 03:00.0: recording, recorded 1250 frames, missed 3\n",
        ": 96.0 GB of 960 GB used, 4.00 MB written\n",
        "  resets 2, DMA faults 1\n",
    ];
    for text in
        [peer.fixture.command("status"), peer.fixture.command("record"), peer.get("/report").1]
    {
        assert_has(&text, &lines);
    }
    let expected = json!({
        "disk": "03:00.0", "model": AWKWARD, "state": "recording", "problem": null,
        "recorded": 1250, "missed": 3, "bytes_written": 4_000_000,
        "capacity": 960_000_000_000_u64, "used": 96_000_000_000_u64, "resets": 2, "dma_faults": 1,
    });
    assert_eq!(peer.fixture.json()["record"], expected);
    let samples = [
        "\nringfence_record_info{disk=\"03:00.0\",model=\"a\\\"b\\\\c\\n",
        "\nringfence_record_up 1\n",
        "\nringfence_record_frames_total 1250\n",
        "\nringfence_record_missed_frames_total 3\n",
        "\nringfence_record_written_bytes_total 4000000\n",
        "\nringfence_record_capacity_bytes 960000000000\n",
        "\nringfence_record_used_bytes 96000000000\n",
        "\nringfence_record_resets_total 2\n",
        "\nringfence_record_dma_faults_total 1\n",
    ];
    assert_has(&peer.get("/metrics").1, &samples);
    assert_eq!(peer.get("/healthz").0, 200);

    peer.fixture.command("clear counters");
    peer.fixture.subject.recorder.as_mut().unwrap().recorded += 7;
    assert_has(
        &peer.fixture.command("record"),
        &["recorded 7 frames, missed 0", "0 B written", "resets 2"],
    );
    assert_eq!(peer.fixture.json()["record"]["recorded"], 1257);

    let mut display = Display::new(80, 25);
    display.fixture.subject.recorder = Some(recorder());
    display.run_a_second();
    display.assert_shows(&["recorder 03:00.0: recording, 1.25 k frames, missed 3, 10% of 960 GB"]);
}

#[test]
fn a_recorder_that_has_failed_degrades_the_box() {
    let mut peer = Peer::new("");
    let problem = Some(format!("it is gone {AWKWARD}"));
    peer.fixture.subject.recorder =
        Some(RecorderStatus { disk: DISK, state: "absent", problem, ..Default::default() });
    let (code, reason) = peer.get("/healthz");
    assert_eq!((code, reason.lines().count()), (503, 1));
    assert_has(&reason, &["degraded: recorder 03:00.0: it is gone"]);
    assert_has(&peer.fixture.command("status"), &[": degraded, up", &reason]);
    assert_has(
        &peer.get("/metrics").1,
        &["\nringfence_record_up 0\n", "\nringfence_forwarding 1\n"],
    );
}

#[test]
fn the_probe_gives_a_line_for_each_size_of_page_and_its_times_as_json() {
    let sweep = |page_size| IotlbSweep {
        page_size,
        times: vec![(64, 900), (1024, 1150)],
        ..Default::default()
    };
    let sweeps = vec![
        IotlbSweep {
            knee: Some(IotlbKnee { entries: 64, miss_ns: 250 }),
            ..sweep(PageSize::Size4K)
        },
        sweep(PageSize::Size2M),
        IotlbSweep { skipped: Some("too little memory".into()), ..sweep(PageSize::Size1G) },
    ];
    let mut fixture = Fixture::new("");
    fixture.subject.iotlb_probe =
        Some(IotlbProbe { disk: DISK, finished: true, problem: None, sweeps });
    let lines = "IOTLB probe on 03:00.0: finished\n  4 KiB pages: 64 entries, 250 ns a miss\n  \
                 2 MiB pages: no knee up to 1024 pages\n  1 GiB pages: not probed: too little memory\n";
    assert_has(&fixture.command("status"), &[lines]);
    let sweeps = &fixture.json()["iotlb_probe"]["sweeps"];
    let times = json!([{ "pages": 64, "ns": 900 }, { "pages": 1024, "ns": 1150 }]);
    let first = json!({ "page_size": 4096, "skipped": null, "entries": 64, "miss_ns": 250, "times": times });
    assert_eq!((&sweeps[0], &sweeps[1]["entries"]), (&first, &json!(null)));
}

#[test]
fn the_table_of_rfc_2544_fits_the_screen_and_is_in_the_json() {
    let latency = Latency { p50: 8400, p99: 12_000, p999: 15_000, max: 31_500 };
    let short = Throughput {
        size: 64,
        line_rate: Some(14_880_952),
        rate: 12_000_000,
        limit: RateLimit::Receiving,
        latency_ns: Some((6100, latency)),
    };
    let long = Throughput { size: 1518, limit: RateLimit::Device, ..Default::default() };
    let (mbps, results) = (Some(10_000), vec![short, long]);
    let mut display = Display::new(80, 25);
    let subject = &mut display.fixture.subject;
    subject.status.generator = Some(GeneratorStatus::default());
    subject.rfc2544 =
        Some(Rfc2544 { finished: true, mbps, trial_ms: 60_000, results, ..Default::default() });
    let table = "\
RFC 2544 finished: trials of 60 s, one way at 10000 Mbit/s
bytes  frames/s   Mbit/s of line   min us   p50 us   p99 us   max us  limit
   64  12000000   6144.0   80.6%      6.1      8.4     12.0     31.5  GENERATOR
 1518         0      0.0       -        -        -        -        -  device
64 bytes: the device may do more, as the generator's own port dropped frames
1518 bytes: even at the lowest rate frames were lost
Latency is stamped in software, and includes the generator's own queues.
";
    display.run_a_second();
    display.assert_shows(&table.lines().collect::<Vec<_>>());
    assert_has(&display.fixture.command("status"), &[table]);
    let results = &display.fixture.json()["rfc2544"]["results"];
    let expected = json!({
        "size": 64, "frames_per_second": 12_000_000, "bits_per_second": 6_144_000_000_u64,
        "line_rate": 14_880_952, "limit": "receiving", "generator_limited": true,
        "latency_ns": { "min": 6100, "p50": 8400, "p99": 12_000, "p999": 15_000, "max": 31_500 },
    });
    assert_eq!((&results[0], &results[1]["latency_ns"]), (&expected, &json!(null)));
}
