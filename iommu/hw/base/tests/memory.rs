//! Every copy stays within its pool. `make miri` also checks each access for undefined behaviour.

use ringfence_base::{
    CircularArray, DeviceReads, DeviceWrites, Direction, HostMemory, Iova, Mmio, Pages, Pool,
    SLOT_REACH, SendBuffer, Simd, Slots,
};

const PAGE: usize = 4096;
const POOL: usize = 4 * PAGE;
const STRIDE: usize = 2048;
/// Where the first of two slots starts, if the second's reach ends with the pool.
const FIRST: usize = POOL - SLOT_REACH - STRIDE;

/// Two slots, and a view of their pool with one page more.
fn slots<D: Direction>(simd: Simd) -> (Slots<D>, Pages) {
    let memory = HostMemory::new(0);
    let pool = Pool::new(memory.allocate(POOL + PAGE, PAGE)).part(0, POOL);
    (Slots::new(pool, FIRST, STRIDE, 2, simd), memory.pages_at(0, POOL + PAGE).unwrap())
}

fn bytes(pages: &Pages, offset: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    pages.read_bytes(offset, &mut bytes);
    bytes
}

fn copy_to_the_last_slot<const HEAD: usize>(lengths: &[usize]) {
    const LAST: usize = FIRST + STRIDE;
    for simd in [Simd::BASELINE, Simd::detect()] {
        let (source, received) = slots::<DeviceWrites>(simd);
        received.write_bytes(LAST, &[0xbb; SLOT_REACH + 128]);
        for &len in lengths {
            let (sink, sent) = slots::<DeviceReads>(simd);
            sink.copy_frames(1, &source, 1, &[len as u32], &[[0xaa; HEAD]]);
            assert_eq!(bytes(&sent, POOL, 128), [0; 128], "head {HEAD}, frame {len}");
            if (HEAD..=SLOT_REACH).contains(&len) {
                let wanted = [vec![0xaa; HEAD], vec![0xbb; len - HEAD], vec![0]].concat();
                assert!(bytes(&sent, LAST, len + 1) == wanted, "head {HEAD}, frame {len}");
            }
        }
    }
}

#[test]
fn a_head_that_nearly_fills_the_slot_leads_no_copy_past_the_pool() {
    let lengths = [SLOT_REACH, SLOT_REACH + 1, SLOT_REACH + 32, SLOT_REACH + 64];
    copy_to_the_last_slot::<SLOT_REACH>(&lengths);
    copy_to_the_last_slot::<{ SLOT_REACH - 63 }>(&lengths[..2]);
    copy_to_the_last_slot::<{ SLOT_REACH - 64 }>(&lengths[..2]);
}

#[test]
fn a_frame_of_any_length_is_copied_exactly_or_stays_within_the_pool() {
    let lengths = [0, 15, 16, 47, 60, 81, 300, SLOT_REACH, SLOT_REACH + 1, u32::MAX as usize];
    copy_to_the_last_slot::<0>(&lengths);
    copy_to_the_last_slot::<3>(&lengths[..5]);
    copy_to_the_last_slot::<16>(&lengths);
    copy_to_the_last_slot::<256>(&lengths);
}

#[test]
fn a_copy_that_would_end_past_a_slots_reach_copies_nothing() {
    let (source, received) = slots::<DeviceWrites>(Simd::detect());
    let (sink, sent) = slots::<DeviceReads>(Simd::detect());
    received.write_bytes(FIRST, &[1; 8]);
    for offset in [SLOT_REACH - 7, usize::MAX - 3] {
        sink.write(1, offset, &[1; 8]);
        sink.copy_from((1, offset), &source, (0, 0), 8);
    }
    assert_eq!(bytes(&sent, POOL - 8, 16), [0; 16]);
    sink.copy_from((1, SLOT_REACH - 8), &source, (0, 0), 8);
    assert_eq!(bytes(&sent, POOL - 8, 16), [[1; 8], [0; 8]].concat());
}

#[test]
fn bytes_are_written_exactly_at_any_alignment() {
    let source: Vec<u8> = (1..=20).collect();
    for (offset, len) in (0..9).flat_map(|offset| [0, 1, 7, 8, 9, 20].map(|len| (offset, len))) {
        let pages = HostMemory::new(0).allocate(PAGE, PAGE);
        pages.write_bytes(offset, &source[..len]);
        let wanted = [&[0; 8][..offset], &source[..len], &[0]].concat();
        assert_eq!(bytes(&pages, 0, wanted.len()), wanted);
    }
}

#[test]
fn heads_are_read_across_the_wrap() {
    let (source, received) = slots::<DeviceWrites>(Simd::detect());
    received.write_bytes(FIRST, &[1; 16]);
    received.write_bytes(FIRST + STRIDE, &[2; 16]);
    let mut heads = [[0; 16]; 3];
    source.read_heads(u32::MAX, &mut heads);
    assert_eq!(heads, [[2; 16], [1; 16], [2; 16]]);
}

#[test]
fn a_copy_between_pools_that_share_memory_touches_only_its_own_bytes() {
    let memory = HostMemory::new(0);
    let all = memory.allocate(POOL, PAGE);
    let alias = || memory.pages_at(0, POOL).unwrap();
    let source = Slots::<DeviceWrites>::new(Pool::new(alias()), 0, 0, 1, Simd::detect());
    let sink = Slots::<DeviceReads>::new(Pool::new(alias()), 8, 0, 1, Simd::detect());
    all.write_bytes(0, &[7; 200]);
    sink.copy_frames::<0>(0, &source, 0, &[200], &[]);
    assert_eq!(bytes(&all, 0, 216), [vec![7; 208], vec![0; 8]].concat());
}

#[test]
fn a_pool_outlives_the_memory_that_it_came_from() {
    let pool = Pool::<ringfence_base::Descriptors>::new(HostMemory::new(0).allocate(POOL, PAGE));
    let part = pool.part(PAGE, PAGE);
    pool.memory().write64(PAGE + 8, 9);
    drop(pool);
    assert_eq!(std::thread::spawn(move || part.memory().read64(8)).join().unwrap(), 9);
}

#[test]
fn a_window_reaches_only_its_own_registers() {
    let whole = Mmio::in_memory(HostMemory::new(0).allocate(PAGE, PAGE));
    let last = whole.window(PAGE - 4, 4).unwrap();
    last.register(0).write(5);
    assert_eq!(whole.read32(PAGE - 4), 5);
    assert!(last.window(1, 4).is_none() && whole.window(usize::MAX, 2).is_none());
}

#[test]
fn every_cursor_lies_within_a_circular_array() {
    let mut array = CircularArray::new(0, 4);
    array[u32::MAX] = 1;
    assert_eq!((array[3], array.run_mut(6).len()), (1, 2));
}

#[test]
#[should_panic(expected = "overflow")]
fn no_offset_from_the_unmapped_address_wraps_round_to_a_real_one() {
    Iova::UNMAPPED.offset((1 << 63) + 0x10_0000);
}

#[test]
fn the_pieces_of_a_transmit_pool_can_be_filled_at_once() {
    let memory = HostMemory::new(0);
    let mut rest = SendBuffer::from(Pool::<DeviceReads>::new(memory.allocate(POOL, PAGE)));
    let mut front = rest.split_front(PAGE + 512);
    let (first, second) = (front.bytes(), rest.bytes());
    first.fill(1);
    second.fill(2);
    first[0] = 3;
    assert_eq!((first.len(), second.len(), rest.page_offset()), (PAGE + 512, 3 * PAGE - 512, 512));
    assert_eq!(bytes(&memory.pages_at(0, POOL).unwrap(), PAGE + 511, 2), [1, 2]);
}
