//! Opens a recording: tells what a medium holds, and finds both ends of its log.

use anyhow::{Result, bail, ensure};
use ringfence_recording::{BLOCK, Checkpoint, FRONT_BYTES, Label, LabelError, RING_AT};

use super::log::Log;
use super::medium::Medium;
use super::progress::Progress;
use crate::stdio;

/// Warnings call the medium by this `name`.
pub fn open(mut medium: Box<dyn Medium>, name: &str) -> Result<Log> {
    let (mut front, mut is_whole) = ([0; FRONT_BYTES], true);
    // One at a time, since any of the three may lie on a bad sector.
    for (offset, block) in (0..).step_by(BLOCK).zip(front.chunks_mut(BLOCK)) {
        is_whole &= medium.read_at(offset, block)?;
    }
    let (size, read) = (medium.size(), Label::read(&front));
    let checkpoint = Checkpoint::latest(&front, read.ok());
    let label = match (read, checkpoint) {
        (Ok(label), _) => label,
        (Err(newer @ LabelError::Version(_)), _) => return Err(newer.into()),
        (Err(_), Some(checkpoint)) => {
            stdio::warn(format_args!(
                "{name}: its label is damaged, so a checkpoint's copy is used"
            ));
            checkpoint.label
        }
        (Err(LabelError::Unprepared), None) => bail!(what_else(&front, size, is_whole)),
        (Err(_), None) => bail!("its label and both its checkpoints are damaged"),
    };
    if let Some(size) = size.filter(|size| *size < label.drive_bytes()) {
        let has = format!("it has {size} of {} bytes", label.drive_bytes());
        ensure!(size > RING_AT, "it is cut short before its first record: {has}; copy it again");
        stdio::warn(format_args!(
            "{name} is cut short: {has}, and what was recorded beyond that counts as damage"
        ));
    }
    let Some(checkpoint) = checkpoint else {
        stdio::warn(format_args!("{name}: both checkpoints are damaged, so all of it is searched"));
        return scan(medium, label);
    };
    let longest_tail = medium.longest_tail().min(label.ring);
    let mut log = Log::new(medium, checkpoint, is_whole);
    follow(&mut log, checkpoint.head + longest_tail)?;
    Ok(log)
}

/// Says what a medium is that has no trace of a label.
fn what_else(front: &[u8], size: Option<u64>, is_whole: bool) -> &'static str {
    match front {
        _ if size == Some(0) => "it is empty",
        [0x1f, 0x8b, ..]
        | [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [0x28, 0xb5, 0x2f, 0xfd, ..]
        | [b'B', b'Z', b'h', ..]
        | [b'P', b'K', 3, 4, ..] => "it is compressed; unpack it first",
        [0x0a, 0x0d, 0x0d, 0x0a, ..] | [0xa1, 0xb2, ..] | [_, _, 0xb2, 0xa1, ..] => {
            "it is a capture already, which tcpdump reads; name the recorder's drive"
        }
        [b'Q', b'F', b'I', 0xfb, ..] => "it is a qcow2 image; `qemu-img convert -O raw` unpacks it",
        _ if !is_whole && size.is_none_or(|size| size >= FRONT_BYTES as u64) => {
            "its first sectors cannot be read; see `dmesg`"
        }
        _ => {
            "it holds no recording; the box writes only to a drive that `ringfence recording init` \
              has prepared"
        }
    }
}

/// Moves the head over the records that were written after the checkpoint, up to about `limit`.
fn follow(log: &mut Log, limit: u64) -> Result<()> {
    let mut block = [0; BLOCK];
    while log.ends.head < limit
        && log.read(log.ends.head, &mut block)?
        && let Some(header) = log.ends.next_header(&block)
        && log.record(&header)?.is_some_and(|record| header.payload(&record).is_some())
    {
        log.ends.follow(&header);
    }
    Ok(())
}

/// Finds the ends from the records alone. The head is after the last one of the last session.
fn scan(medium: Box<dyn Medium>, label: Label) -> Result<Log> {
    let mut ends = Checkpoint::empty(label);
    let (mut log, progress) =
        (Log::new(medium, ends, false), Progress::new("searching", label.ring));
    let (mut from, mut furthest) = (0, 0);
    while let Some((place, header)) =
        log.seek(from..label.ring, &mut |place| progress.show(place), |place, header| {
            header.position % label.ring == place
        })?
    {
        if (header.session, header.end()) > (ends.session, ends.head) {
            (ends.session, ends.head) = (header.session, header.end());
            ends.next_frame = header.next_frame();
        }
        (from, furthest) = (place + header.bytes() as u64, header.end().max(furthest));
    }
    progress.finish();
    log.ends = Checkpoint { oldest: furthest.saturating_sub(label.ring).min(ends.head), ..ends };
    Ok(log)
}
