//! The flight recorder and the IOTLB probe in the whole box, on the strict models of a drive, a card
//! and both IOMMUs, in virtual time.
//!
//! Every test also fails if a driver breaks one of the models' rules.

mod failures;
mod hostile;
mod log;
mod power_cuts;
mod prepared;
mod probe;
mod recording;

use std::time::Duration;

use ringfence_manage::{RecorderStatus, Subject};
use ringfence_model::{Card, CardConfig};
use ringfence_nvme_model::{Drive, DriveConfig};
use ringfence_recording::Label;
use ringfence_tests::rig::IommuKind;
use ringfence_tests::{Rig, frames};

use log::Log;

const SECOND: Duration = Duration::from_secs(1);
const RECORD: &str = "[record]\ndisk = '02:00.0'\n";
const SMALL: u64 = 4 << 20;
const LARGE: u64 = 1 << 30;

/// The seeds of a campaign: so many, unless `RINGFENCE_SEEDS` asks for a longer one.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("RINGFENCE_SEEDS").map_or(usual, |count| count.parse().expect("a count"))
}

/// A drive whose first `bytes` hold an empty recording.
fn prepared(config: DriveConfig, bytes: u64) -> Drive {
    let mut drive = Drive::new(config);
    let namespace = drive.config().namespaces[0].id;
    drive.load(namespace, 0, &Label::new(0x1234, bytes).unwrap().front());
    drive
}

fn usual_drive() -> Drive {
    prepared(DriveConfig::default(), LARGE)
}

fn card() -> Card {
    Card::new(CardConfig::default())
}

/// A box that forwards, whatever has become of its drive.
fn forwarding(iommu: IommuKind, drive: Drive, config: &str) -> Rig {
    let mut rig = Rig::with_drive(Some(iommu), [card()], drive, config);
    rig.wait_until_forwarding();
    rig
}

/// A box that forwards and records.
fn recording(drive: Drive, config: &str) -> Rig {
    let mut rig = forwarding(IommuKind::Vtd, drive, config);
    wait_for_state(&mut rig, "recording");
    rig
}

fn status(rig: &mut Rig) -> RecorderStatus {
    rig.appliance().recorder().expect("the box has a recorder")
}

#[track_caller]
fn wait_for_state(rig: &mut Rig, state: &str) {
    let has_it = rig.run_until(200 * SECOND, |rig| status(rig).state == state);
    assert!(has_it, "never {state}: {:#?}", status(rig));
}

fn numbered(numbers: std::ops::Range<u64>, len: usize) -> Vec<Vec<u8>> {
    numbers.map(|number| frames::numbered(number, len)).collect()
}

/// The wire must carry `frames` whole, whatever the drive does.
#[track_caller]
fn carry(rig: &mut Rig, frames: &[Vec<u8>]) {
    assert!(rig.carry(0, 1, frames) == frames, "the wire lost frames");
}

/// What is on the medium after a second, in which all that was recorded must reach it.
fn after_a_second(rig: &mut Rig) -> Log {
    rig.run_for(SECOND);
    Log::on(&rig.drive())
}
