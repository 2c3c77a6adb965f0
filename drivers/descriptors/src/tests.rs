//! Every way of writing a descriptor gives the words that the datasheet's tables ask for.

use super::*;
use ringfence_base::{HostMemory, Iova};

const ENTRIES: u32 = 32;
const STRIDE: usize = 2112;
/// A whole frame in one advanced data descriptor, with its CRC added by the card.
const WHOLE_FRAME: u64 = 0x2330_0000;

fn ring(simd: Simd) -> (DescriptorRing, Pool<Descriptors>) {
    let pool = Pool::new(HostMemory::new(0).allocate(4096, 4096));
    (DescriptorRing::new(pool.clone(), ENTRIES, simd), pool)
}

fn buffers(count: u32) -> BufferRun {
    BufferRun { first: Iova::UNMAPPED, stride: STRIDE, count }
}

fn length(index: usize) -> u32 {
    60 + 97 * index as u32
}

fn words(pool: &Pool<Descriptors>, index: usize) -> [u64; 2] {
    [0, 8].map(|offset| pool.memory().read64(16 * index + offset))
}

/// The ring holds descriptors for `count` frames from its third entry on, and nothing else.
fn assert_holds(pool: &Pool<Descriptors>, count: usize) {
    for index in 0..=ENTRIES as usize {
        let frame = index.checked_sub(2).filter(|frame| *frame < count);
        let expected = frame.map_or([0; 2], |frame| {
            let len = u64::from(length(frame));
            [Iova::UNMAPPED.get() + (frame * STRIDE) as u64, len << 46 | WHOLE_FRAME | len]
        });
        assert_eq!(words(pool, index), expected, "descriptor {index} of {count} frames");
    }
}

#[test]
fn segments_known_lengths_and_relayed_frames_give_the_same_descriptors() {
    let lengths: [u32; 40] = core::array::from_fn(length);
    let rule = FrameRule::ordinary(1 << 29, 17..=9018);
    for simd in [Simd::BASELINE, Simd::detect()] {
        for offered in [1, 8, 19, 40] {
            let count = offered.min(ENTRIES as usize - 2);
            let sent = BatchCount { frames: count as u32, bytes: lengths[..count].iter().sum() };

            let (tx, pool) = ring(simd);
            for (index, &len) in lengths[..count].iter().enumerate() {
                let address = Iova::UNMAPPED.offset(index * STRIDE);
                tx.send_segment(index as u32 + 2, address, len as u16, len as u16, true);
            }
            assert_holds(&pool, count);

            let ((tx, pool), mut record) = (ring(simd), [0; 40]);
            assert_eq!(tx.send_frames(2, buffers(40), &lengths[..offered], &mut record), sent);
            assert_eq!(record[..count], lengths[..count]);
            assert_holds(&pool, count);

            let ((tx, pool), (rx, received), mut record) = (ring(simd), ring(simd), [0; 40]);
            for (index, &len) in lengths[..count].iter().enumerate() {
                received.memory().write64(16 * index + 8, u64::from(len) << 32 | 0b11);
            }
            assert_eq!(tx.relay(2, buffers(40), (&rx, 0, &rule), &mut record), sent);
            assert_eq!(record[..count], lengths[..count]);
            assert_holds(&pool, count);
        }
    }
}

#[test]
fn posting_stops_where_the_ring_wraps_and_clears_the_status() {
    for simd in [Simd::BASELINE, Simd::detect()] {
        let (rx, pool) = ring(simd);
        (0..=ENTRIES as usize).for_each(|index| pool.memory().write64(16 * index + 8, 0b11));
        assert_eq!(rx.post(ENTRIES + 13, buffers(30)), 19);
        for index in 0..=ENTRIES as usize {
            let posted = index.checked_sub(13).filter(|buffer| *buffer < 19);
            let expected = posted
                .map_or([0, 0b11], |buffer| [Iova::UNMAPPED.get() + (buffer * STRIDE) as u64, 0]);
            assert_eq!(words(&pool, index), expected);
        }
    }
}
