//! What the card and the IOMMU feel of the packet path, counted by their models.

use anyhow::Result;
use ringfence_types::PageSize;

use crate::drive::Footprint;
use crate::iotlb::Iotlb;
use crate::load::{BURST, Load};
use crate::report::Bound::AtMost;
use crate::report::{Report, Target};

/// Over two milliseconds, so that a window holds the loops' own periodic chores.
const WINDOW_BURSTS: usize = 512;
/// Housekeeping reads a port's link and counters ten times a second, so at least one of this many
/// windows in a row holds the packet path alone.
const WINDOWS: usize = 3;

/// Counts for `protection`, with the default sizes.
pub fn targets(protection: &str) -> Result<Vec<Target>> {
    let mut load = Load::new(&format!("protection = '{protection}'"), 60)?;
    let mut iotlb = Iotlb::new(PageSize::Size2M, protection);
    let mut least = [f64::MAX; 3];
    for _ in 0..WINDOWS {
        let (before, frames_before) = (counts(&load), load.forwarded());
        iotlb.serve(&load.run(WINDOW_BURSTS)?);
        let bursts = (load.forwarded() - frames_before) as f64 / BURST as f64;
        for ((least, after), before) in least.iter_mut().zip(counts(&load)).zip(before) {
            *least = least.min((after - before) as f64 / bursts);
        }
    }
    let [reads, writes, write_backs] = least;
    let targets = [
        ("register reads per 32 frames", 0.0, reads),
        ("register writes per 32 frames", 2.0, writes),
        ("transmit write-backs per 32 frames", 1.0, write_backs),
        ("IOTLB entries", 16.0, iotlb.pages_touched() as f64),
    ];
    let target =
        |(name, most, it)| Target::new(format!("`{protection}`: {name}"), AtMost(most), it);
    Ok(targets.map(target).into())
}

/// What recording adds in the default mode.
pub fn recording_target() -> Result<Target> {
    let further = Footprint::measure("isolated", PageSize::Size2M)?.further();
    Ok(Target::new("`isolated`: further IOTLB entries to record", AtMost(8.0), further as f64))
}

fn counts(load: &Load) -> [u64; 3] {
    let [a, b] = [0, 1].map(|port| load.rig.port(port).counts());
    [
        a.register_reads + b.register_reads,
        a.register_writes + b.register_writes,
        a.transmit_write_backs + b.transmit_write_backs,
    ]
}

/// Counts for the zero-copy loop and the copying one.
pub fn run() -> Result<Report> {
    let mut report = Report::new("card");
    report.targets(&[targets("isolated")?, vec![recording_target()?], targets("shadow")?].concat());
    Ok(report)
}
