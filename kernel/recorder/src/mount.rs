//! Finds the recording on a drive, and its end. Nothing here writes.

use crate::reader::Reader;
use alloc::format;
use alloc::string::{String, ToString};
use ringfence_base::Clock;
use ringfence_drivers::nvme::{Controller, Extents, Io, Namespace, NvmeError};
use ringfence_recording::{BLOCK, Checkpoint, FRONT_BYTES, Label, LabelError, SMALLEST_DRIVE};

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
            Ok(namespace) if namespace.bytes >= SMALLEST_DRIVE => namespace,
            Ok(_) => continue,
            Err(why) => {
                reason.get_or_insert(why.to_string());
                continue;
            }
        };
        io.choose(namespace);
        let mut front = alloc::vec![0; FRONT_BYTES];
        let front = reader.read((io, clock), Extents::at(0, FRONT_BYTES), &mut front).await?;
        match front.map(Checkpoint::of_prepared) {
            Ok(Ok(found)) if found.label.drive_bytes() <= namespace.bytes => {
                return Ok(Ok((namespace, found)));
            }
            Ok(Ok(found)) => {
                reason = Some(format!(
                    "its label is that of a drive of {} bytes, and it has {}; run `ringfence \
                     recording init` on it",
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

/// Moves `checkpoint` past the good records that follow its head. `scratch` holds the longest.
pub async fn roll_forward(
    (io, clock): (&mut Io, &Clock),
    (reader, scratch): (&Reader, &mut [u8]),
    mut checkpoint: Checkpoint,
) -> Result<Checkpoint, NvmeError> {
    // A hostile drive could make up records for ever.
    let (label, lap_ends) = (checkpoint.label, checkpoint.head + checkpoint.label.ring);
    while checkpoint.head < lap_ends {
        let block =
            reader.read((io, clock), extents_of(&label, checkpoint.head, BLOCK), scratch).await?;
        let Some(header) = block.ok().and_then(|block| checkpoint.next_header(block)) else {
            break;
        };
        let extents = extents_of(&label, header.position, header.bytes());
        if !reader
            .read((io, clock), extents, scratch)
            .await?
            .is_ok_and(|it| header.payload(it).is_some())
        {
            break;
        }
        checkpoint.follow(&header);
    }
    Ok(checkpoint)
}
