//! Finds the recording on a drive, and its end. Nothing here writes.

use crate::reader::Reader;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::time::Duration;
use ringfence_base::Clock;
use ringfence_drivers::nvme::{Controller, Extents, Io, Namespace, NvmeError, Status};
use ringfence_recording::{BLOCK, Checkpoint, FRONT_BYTES, Label, LabelError};

/// After a power cut a drive may call itself ready, and refuse reads until it has put itself in order.
const NOT_READY_PATIENCE: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// Several seconds of the fastest drive. A hostile one could make up records for ever.
const LONGEST_TAIL: u64 = 16 << 30;

/// Why a drive that works must not be written to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal(pub String);

/// Where `len` bytes of the log lie, from `position` on.
pub(crate) fn extents_of(label: &Label, position: u64, len: usize) -> Extents {
    let (offset, to_end) = label.locate(position);
    let first = to_end.min(len as u64) as usize;
    Extents([(offset, first), (label.locate(0).0, len - first)])
}

/// Chooses the first namespace that was prepared, and gives its latest checkpoint.
pub async fn find_label(
    controller: &mut Controller,
    (io, clock): (&mut Io, &Clock),
    reader: &Reader,
) -> Result<Result<(Namespace, Checkpoint), Refusal>, NvmeError> {
    // A namespace that is merely not ours is the dullest reason, and any other is given before it.
    let (mut reason, mut unread) = (None, None);
    let namespaces = controller.namespaces().await?;
    for &namespace in &namespaces {
        let namespace = match namespace {
            Ok(namespace) if namespace.bytes >= FRONT_BYTES as u64 => namespace,
            Ok(_) => continue,
            Err(why) => {
                reason.get_or_insert(why.to_string());
                continue;
            }
        };
        io.choose(namespace);
        match read_front((io, clock), reader).await?.map(|front| Checkpoint::of_prepared(&front)) {
            Ok(Ok(found)) if found.label.drive_bytes() <= namespace.bytes => {
                return Ok(Ok((namespace, found)));
            }
            Ok(Ok(found)) => {
                reason = Some(format!(
                    "its label is that of a drive of {} bytes, and it has {}; export what it holds, \
                     and then run `ringfence recording init`",
                    found.label.drive_bytes(),
                    namespace.bytes
                ));
            }
            Ok(Err(LabelError::Unprepared)) => {}
            Ok(Err(error)) => reason = Some(error.to_string()),
            Err(status) => unread = Some(status),
        }
    }
    if let Some(status) = unread {
        return Err(NvmeError::Failed("read its label", status));
    }
    Ok(Err(Refusal(reason.unwrap_or_else(|| match namespaces.is_empty() {
        true => "it has no namespace; make one with `nvme create-ns` under Linux".into(),
        false => LabelError::Unprepared.to_string(),
    }))))
}

/// The label must be read. A checkpoint that cannot be, as after a power cut in its write, counts
/// as zeros: the other then holds, and the next write mends the block.
async fn read_front(
    (io, clock): (&mut Io, &Clock),
    reader: &Reader,
) -> Result<Result<Vec<u8>, Status>, NvmeError> {
    let (mut front, deadline) = (alloc::vec![0; FRONT_BYTES], clock.now() + NOT_READY_PATIENCE);
    for (offset, block) in (0..).step_by(BLOCK).zip(front.chunks_mut(BLOCK)) {
        while let Err(status) = reader.read((io, clock), Extents::at(offset, BLOCK), block).await? {
            match (status.may_pass(), offset) {
                (true, _) if clock.now() < deadline => clock.sleep(RETRY_INTERVAL).await,
                (true, _) | (false, 0) => return Ok(Err(status)),
                (false, _) => {
                    block.fill(0);
                    break;
                }
            }
        }
    }
    Ok(Ok(front))
}

/// Moves `checkpoint` past the good records that follow its head. `scratch` holds the longest.
pub async fn roll_forward(
    (io, clock): (&mut Io, &Clock),
    (reader, scratch): (&Reader, &mut [u8]),
    mut checkpoint: Checkpoint,
) -> Result<Checkpoint, NvmeError> {
    let (label, end) =
        (checkpoint.label, checkpoint.head + checkpoint.label.ring.min(LONGEST_TAIL));
    while checkpoint.head < end {
        let block =
            reader.read((io, clock), extents_of(&label, checkpoint.head, BLOCK), scratch).await?;
        let Some(header) = block.ok().and_then(|block| checkpoint.next_header(block)) else {
            break;
        };
        let extents = extents_of(&label, header.position, header.bytes());
        let record = reader.read((io, clock), extents, scratch).await?;
        if !record.is_ok_and(|record| header.payload(record).is_some()) {
            break;
        }
        checkpoint.follow(&header);
    }
    Ok(checkpoint)
}
