//! Copies between slots and rows move the right bytes and no others. `make miri` checks them too.

use ringfence_base::{
    DeviceReads, DeviceWrites, Direction, HostMemory, Pages, Pool, Rows, SLOT_REACH, Simd, Slots,
};

const SLOTS: usize = 4;
const SLOT: usize = 512;
const POOL: usize = (SLOTS * SLOT + SLOT_REACH).next_multiple_of(4096);
const ROW: usize = 128;
const BATCH: usize = 64;

/// The slots, and a view of their pool.
fn slots<D: Direction>(simd: Simd) -> (Slots<D>, Pages) {
    let memory = HostMemory::new(0);
    let pool = Pool::new(memory.allocate(POOL, 4096));
    (Slots::new(pool, 0, SLOT, SLOTS as u32, simd), memory.pages_at(0, POOL).unwrap())
}

fn filled(byte: u8, len: usize, whole: usize) -> Vec<u8> {
    [vec![byte; len], vec![0; whole - len]].concat()
}

#[test]
fn each_row_gets_the_start_of_its_slot_across_the_wrap() {
    for simd in [Simd::BASELINE, Simd::detect()] {
        let (slots, pool) = slots::<DeviceWrites>(simd);
        (0..SLOTS).for_each(|slot| pool.write_bytes(slot * SLOT, &[slot as u8 + 1; SLOT]));
        let mut rows = vec![0; BATCH * ROW];
        slots.read_rows(2, &[14, 65, 127, u16::MAX], &mut rows, ROW);
        let wanted = [(3, 64), (4, 65), (1, 127), (2, ROW), (0, 0)];
        assert_eq!(rows[..5 * ROW], wanted.map(|(byte, len)| filled(byte, len, ROW)).concat());
    }
}

#[test]
fn chosen_rows_are_written_until_the_wrap_or_a_length_that_is_not_accepted() {
    let bytes: Vec<_> = (1..=BATCH as u8).flat_map(|row| [row; ROW]).collect();
    let mut lengths = [60; BATCH];
    (lengths[2], lengths[4], lengths[5], lengths[63]) = (65, 59, ROW as u32 + 1, ROW as u32);
    let rows = Rows { bytes: &bytes, stride: ROW, lengths: &lengths, accepted: 60..=ROW };
    for simd in [Simd::BASELINE, Simd::detect()] {
        for (slot, chosen, left, copied) in [
            (1, 0b101 | 1 << 63, 0, &[0, 2, 63][..]),
            (2, 0b1111, 0b1100, &[0, 1]),
            (0, 0b1011000, 0b1010000, &[3]),
            (0, 0b1100000, 0b1100000, &[]),
        ] {
            let ((slots, pool), mut written) = (slots::<DeviceReads>(simd), [0; BATCH]);
            assert_eq!(slots.write_rows(slot as u32, &rows, chosen, &mut written), left);
            let (mut found, mut wanted) = (vec![0; (SLOTS + 1) * SLOT], vec![0; slot * SLOT]);
            for (&row, len) in copied.iter().zip(written) {
                assert_eq!(len, lengths[row]);
                wanted.extend(filled(row as u8 + 1, len as usize, SLOT));
            }
            pool.read_bytes(0, &mut found);
            wanted.resize(found.len(), 0);
            assert!(found == wanted && written[copied.len()] == 0, "{chosen:#b}");
        }
    }
}

#[test]
#[should_panic(expected = "rows.len()")]
fn rows_with_no_room_for_a_batch_are_refused() {
    slots::<DeviceWrites>(Simd::BASELINE).0.read_rows(0, &[60], &mut [0; BATCH * ROW - 1], ROW);
}
