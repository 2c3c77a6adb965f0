//! What recording adds to the IOTLB, with the modelled drive behind the modelled VT-d unit.

use anyhow::{Context, Result, ensure};
use ringfence_manage::Subject;
use ringfence_model::{Card, CardConfig};
use ringfence_nvme_model::{Drive, DriveConfig};
use ringfence_recording::{Label, SMALLEST_DRIVE};
use ringfence_tests::{IommuKind, Rig, rig};
use ringfence_types::PageSize;
use serde_json::json;

use crate::iotlb::Iotlb;
use crate::load::Load;
use crate::plot::figure;
use crate::report::{Report, Table};

const SET_UPS: [(&str, PageSize); 3] =
    [("isolated", PageSize::Size2M), ("isolated", PageSize::Size4K), ("shadow", PageSize::Size2M)];
const SIZE: usize = 1514;
/// Twice round the rings.
const RING_BURSTS: usize = 32;
/// They bring half as much again as all record buffers hold, far faster than the drive writes.
const FLOOD_BURSTS: usize = 192;
const DRIVE_BYTES: u64 = 256 * SMALLEST_DRIVE;

/// The IOTLB entries that it would take never to miss twice.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Footprint {
    /// Those of the two ports, on a box that does not record and on one that does.
    pub ports: [usize; 2],
    /// Those of the drive.
    pub drive: usize,
    /// The drive's misses for each MiB that it writes, among 64 entries that start empty.
    pub misses: f64,
}

impl Footprint {
    /// Floods a box until every record buffer is in use, and lets the drive catch up.
    pub fn measure(protection: &str, page_size: PageSize) -> Result<Self> {
        let config = format!("protection = '{protection}'\npage_size = '{page_size}'");
        let of_ports = |load: &mut Load, bursts| {
            let (mut iotlb, mut requests) = (Iotlb::new(page_size, protection), load.run(bursts)?);
            requests.retain(|request| request.port != load.rig.drive_port());
            iotlb.serve(&requests);
            anyhow::Ok(iotlb.pages_touched())
        };
        let without = of_ports(&mut Load::new(&config, SIZE)?, RING_BURSTS)?;

        let mut load = Load::on(recording_box(&config)?, SIZE)?;
        let counts = |load: &mut Load| {
            load.rig.settle();
            let status = load.rig.appliance().recorder().context("the box has no recorder")?;
            anyhow::Ok((status.bytes_written, status.missed))
        };
        let before = counts(&mut load)?;
        load.rig.simulate_iotlb(rig::Iotlb::XEON);
        let with = of_ports(&mut load, FLOOD_BURSTS)?;
        let (after, drive) = (counts(&mut load)?, load.rig.take_iotlb_counts());
        ensure!(after.1 > before.1, "no frame was missed, so some record buffers were never used");
        let mebibytes = (after.0 - before.0) as f64 / f64::from(1 << 20);
        Ok(Self {
            ports: [without, with],
            drive: drive.distinct,
            misses: drive.misses as f64 / mebibytes,
        })
    }

    /// How many more a box needs if it records.
    pub fn further(&self) -> usize {
        (self.drive + self.ports[1]).saturating_sub(self.ports[0])
    }
}

fn recording_box(config: &str) -> Result<Rig> {
    let mut drive = Drive::new(DriveConfig::default());
    drive.load(1, 0, &Label::new(1, DRIVE_BYTES).context("the drive is too small")?.front());
    let config = format!("{config}\n[record]\ndisk = '02:00.0'");
    let card = Card::new(CardConfig::default());
    let mut rig = Rig::with_drive(Some(IommuKind::Vtd), [card], drive, &config);
    rig.wait_for("recording", |rig| {
        rig.appliance().recorder().is_some_and(|it| it.state == "recording")
    });
    Ok(rig)
}

/// Counts for the default mode with large pages and with small, and for `shadow`.
pub fn run() -> Result<Report> {
    let mut table = Table::new([
        "Entries, with 1,514-byte frames",
        "Ports",
        "Ports, recorded",
        "Drive",
        "Drive's misses a MiB",
    ]);
    let mut records = Vec::new();
    for (protection, page_size) in SET_UPS {
        let Footprint { ports, drive, misses } = Footprint::measure(protection, page_size)?;
        let name = format!("{protection}, {page_size}");
        let entries = [ports[0], ports[1], drive].map(|it| it.to_string());
        table.row([name.clone()].into_iter().chain(entries).chain([figure(misses)]));
        records.push(json!({
            "set_up": name, "port_entries": ports[0], "port_entries_recorded": ports[1],
            "drive_entries": drive, "drive_misses_per_mebibyte": misses,
        }));
    }
    let mut report = Report::new("drive");
    report.paragraph(table);
    report.record("recording_iotlb", records.into());
    Ok(report)
}
