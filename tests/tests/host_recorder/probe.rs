//! The IOTLB probe, on an IOTLB whose size is known.

use ringfence_manage::IotlbProbe;
use ringfence_tests::rig::Iotlb;

use super::*;

const PROBE: &str = "[iotlb_probe]\ndisk = '02:00.0'";

fn probe(
    iommu: IommuKind,
    drive: Drive,
    settings: &str,
    iotlb: Option<Iotlb>,
) -> (Rig, IotlbProbe) {
    let mut rig = Rig::with_drive(Some(iommu), [card()], drive, &format!("{settings}\n{PROBE}"));
    iotlb.into_iter().for_each(|shape| rig.simulate_iotlb(shape));
    rig.wait_for("the end of the probe", |rig| rig.appliance().iotlb_probe().unwrap().finished);
    let findings = rig.appliance().iotlb_probe().unwrap();
    (rig, findings)
}

fn lines(findings: &IotlbProbe) -> Vec<String> {
    findings.sweeps.iter().map(ToString::to_string).collect()
}

fn quick(jitter_ns: u64) -> DriveConfig {
    DriveConfig::default()
        .with(|it| (it.latency, it.jitter) = (SECOND / 200_000, Duration::from_nanos(jitter_ns)))
}

#[test]
fn it_finds_each_size_of_an_epyc_s_iotlb_and_destroys_no_recording() {
    let mut rig = recording(prepared(quick(0), SMALL), RECORD);
    carry(&mut rig, &numbered(0..500, 9000));
    rig.run_for(SECOND);
    let drive = rig.into_drive();
    let before = drive.contents(1, 0, SMALL as usize);
    let (rig, findings) = probe(IommuKind::AmdVi, drive, "iova_bits = 48", Some(Iotlb::EPYC));
    let expected = [("4 KiB", 256), ("2 MiB", 64), ("1 GiB", 32)];
    assert_eq!(
        lines(&findings),
        expected.map(|(size, entries)| format!("{size} pages: {entries} entries, 60 ns a miss"))
    );
    assert!(rig.drive().contents(1, 0, SMALL as usize) == before);
    assert!(
        rig.log().contains("iotlb_probe: 2 MiB pages: 64 entries")
            && !rig.log().contains("ready: ")
    );
}

#[test]
fn it_finds_a_size_that_is_no_power_of_two_through_noise() {
    let shape = Iotlb::unified(48, Duration::from_nanos(250));
    let (_, findings) = probe(IommuKind::Vtd, prepared(quick(400), SMALL), "", Some(shape));
    assert_eq!(findings.sweeps.len(), 3);
    for sweep in &findings.sweeps {
        let knee = sweep.knee.expect("a knee");
        assert!(knee.entries == 48 && knee.miss_ns.abs_diff(250) < 40, "{sweep:?}");
    }
}

#[test]
fn it_makes_no_knee_of_noise() {
    let (_, findings) = probe(IommuKind::Vtd, prepared(quick(2000), SMALL), "", None);
    let ends = [("4 KiB", 2048), ("2 MiB", 256), ("1 GiB", 256)];
    assert_eq!(
        lines(&findings),
        ends.map(|(size, end)| format!("{size} pages: no knee up to {end} pages"))
    );
}

#[test]
fn it_needs_a_prepared_drive() {
    let (rig, findings) = probe(IommuKind::Vtd, Drive::new(quick(0)), "", None);
    assert!(findings.problem.unwrap().contains("not prepared") && rig.drive().counts().writes == 0);
}
