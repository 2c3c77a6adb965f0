use crate::*;
use alloc::vec;
use alloc::vec::Vec;
use ringfence_base::{DeviceWrites, HostMemory, Pool, SLOT_REACH, Simd, Slots};
use ringfence_types::{LARGEST_BATCH, PciAddress};

const STRIDE: usize = 10 << 10;
const PORTS: [Port; 2] = [
    Port { address: PciAddress::new(0, 1, 0, 0), name: "uplink" },
    Port { address: PciAddress::new(2, 0x81, 3, 1), name: "" },
];

/// A record of `frames`, whose first `head_len` bytes come from private rows. Every buffer is full
/// of other bytes, which must stay out of the record.
fn record_of(frames: &[Vec<u8>], simd: Simd, head_len: usize, snap_len: usize) -> (Vec<u8>, u64) {
    let memory = HostMemory::new(0);
    let bytes = (frames.len().next_power_of_two() * STRIDE + SLOT_REACH).next_multiple_of(BLOCK);
    let pool = Pool::<DeviceWrites>::new(memory.allocate(bytes, BLOCK));
    let slots = Slots::new(pool, 0, STRIDE, frames.len().next_power_of_two() as u32, simd);
    let (mut rows, mut lengths) = (vec![0xee; LARGEST_BATCH * 128], [0; LARGEST_BATCH]);
    for (index, frame) in frames.iter().enumerate() {
        let (head, tail) = frame.split_at(head_len.min(frame.len()));
        rows[index * 128..][..head.len()].copy_from_slice(head);
        let received = [&vec![0xdd; head.len()], tail, &[0xcc; UNIT]].concat();
        assert!(memory.write((index * STRIDE) as u64, &received));
        lengths[index] = frame.len() as u32;
    }
    let verdicts = core::array::from_fn(|index| Verdict::dropped(3, Culprit::Rule(index as u16)));
    let (heads, tails) = ((&rows[..], 128, head_len), Some((&slots, 0)));
    let batch =
        Frames { time: 9, port: 1, lengths: &lengths, verdicts: &verdicts, snap_len, heads, tails };
    let mut record = vec![0xbb; LONGEST_RECORD];
    let mut draft = Draft::begin(&mut record, &Port::table(&PORTS), 9);
    let left = draft.add(&mut record, simd, &batch, u64::MAX >> (64 - frames.len()));
    let len = draft.finish(&mut record, &Header { id: 7, ..draft.header() });
    record.truncate(len);
    (record, left)
}

fn read(record: &[u8]) -> Option<Payload<'_>> {
    Payload::read(Header::read(record, 7)?.payload(record)?).ok()
}

fn frames_of(lengths: impl IntoIterator<Item = usize>) -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(1);
    lengths.into_iter().map(|len| (0..len).map(|_| random.u8(..0x80)).collect()).collect()
}

#[test]
fn frames_come_back_whole_or_snapped_and_nothing_beside_them_is_recorded() {
    let frames = frames_of((17..300).step_by(if cfg!(miri) { 47 } else { 5 }).chain([1514, 9724]));
    for (head_len, snap_len) in [(0, usize::MAX), (64, usize::MAX), (128, 77), (0, 14)] {
        let (record, left) = record_of(&frames, Simd::detect(), head_len, snap_len);
        assert_eq!((&record, 0), (&record_of(&frames, Simd::BASELINE, head_len, snap_len).0, left));
        let payload = read(&record).unwrap();
        assert_eq!((&payload.ports[..], payload.frames.len()), (&PORTS[..], frames.len()));
        for (index, (got, sent)) in payload.frames.iter().zip(&frames).enumerate() {
            assert_eq!((got.bytes, got.len), (&sent[..sent.len().min(snap_len)], sent.len()));
            assert_eq!((got.time, got.port, got.verdict.cause()), (9, 1, Some("filtered")));
            assert_eq!(got.verdict.culprit(), Culprit::Rule(index as u16));
        }
        let is_foreign = |two: &[u8]| two[0] >= 0xbb && two[0] == two[1];
        assert!(!record[HEADER_BYTES..].windows(2).any(is_foreign));
    }
}

#[test]
#[cfg_attr(miri, ignore = "too slow")]
fn a_batch_that_does_not_fit_is_split() {
    let frames = frames_of([9724; 32]);
    let (record, left) = record_of(&frames, Simd::detect(), 0, usize::MAX);
    assert_eq!((read(&record).unwrap().frames.len(), left), (26, 0b11_1111 << 26));
}

#[test]
#[cfg_attr(miri, ignore = "too slow")]
fn the_checksums_catch_flipped_bits_zeroed_sectors_and_swapped_ones() {
    let (record, _) = record_of(&frames_of([700; 3]), Simd::detect(), 0, usize::MAX);
    let end = HEADER_BYTES + Header::read(&record, 7).unwrap().len as usize;
    let is_caught = |damage: &dyn Fn(&mut [u8])| {
        let mut copy = record.clone();
        damage(&mut copy);
        read(&copy).is_none()
    };
    assert!(!is_caught(&|_| {}));
    assert!((0..end).all(|at| is_caught(&|it| it[at] ^= 1 << (at % 8))));
    assert!((0..end / 512).all(|sector| is_caught(&|it| it[512 * sector..][..512].fill(0))));
    assert!(is_caught(&|it| it[512..1536].rotate_left(512)));
    // Plain 64-bit sums miss this pair.
    assert!(is_caught(&|it| [519, 519 + 2 * UNIT].into_iter().for_each(|at| it[at] ^= 0x80)));
    assert_eq!(Header::read(&record, 8), None);
}

#[test]
#[cfg_attr(miri, ignore = "too slow")]
fn no_payload_makes_the_reader_panic() {
    let (record, _) = record_of(&frames_of([60, 61, 100]), Simd::detect(), 0, usize::MAX);
    let sound = Header::read(&record, 7).unwrap().payload(&record).unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    let refused = (0..20_000).filter(|_| {
        let mut payload = sound[..sound.len() - random.usize(..2) * random.usize(..64)].to_vec();
        (0..3).for_each(|_| payload[random.usize(..96)] = random.u8(..));
        Payload::read(&payload).is_err()
    });
    assert!(refused.count() > 10_000);
}

#[test]
fn only_an_untouched_front_counts_as_prepared() {
    let label = Label::new(7, SMALLEST_DRIVE + 100).unwrap();
    assert_eq!((label.drive_bytes(), Label::new(7, SMALLEST_DRIVE - 1)), (SMALLEST_DRIVE, None));
    let after = |change: &dyn Fn(&mut [u8])| {
        let mut front = label.front();
        change(&mut front);
        Checkpoint::of_prepared(&front).map(|checkpoint| checkpoint.serial)
    };
    assert_eq!(after(&|_| {}), Ok(1));
    assert_eq!(after(&|it| it[2 * BLOCK..].fill(0)), Ok(0));
    assert_eq!(after(&|it| it[2 * BLOCK + 30] ^= 1), Ok(0));
    assert_eq!(after(&|it| it[2 * BLOCK] ^= 1), Ok(0));
    assert_eq!(after(&|it| it[BLOCK..2 * BLOCK].fill(0xff)), Ok(1));
    assert_eq!(after(&|it| it.fill(0)), Err(LabelError::Unprepared));
    // A partition table keeps the first 440 bytes, and md's superblock starts at 4 KiB.
    assert_eq!(after(&|it| it[510..512].copy_from_slice(&[0x55, 0xaa])), Err(LabelError::Damaged));
    assert_eq!(after(&|it| it[BLOCK..BLOCK + 256].fill(0xfc)), Err(LabelError::Damaged));
    assert_eq!(after(&|it| it[BLOCK..].fill(0)), Err(LabelError::Damaged));
    let newer = |it: &mut [u8]| fields::seal(&mut it[..BLOCK], &[b"RINGFENCE RECORD", &[2]]);
    assert_eq!(after(&newer), Err(LabelError::Version(2)));
}
