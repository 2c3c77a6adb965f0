use super::*;
use alloc::vec::Vec;

fn frame(len: usize) -> Vec<u8> {
    (0..len).map(|index| (index % 251) as u8).collect()
}

fn fill(heads: &mut Heads, frames: &[Vec<u8>]) {
    heads.lengths.iter_mut().zip(frames).for_each(|(len, frame)| *len = frame.len() as u32);
    heads.fill(frames.len(), |index, head| head.copy_from_slice(&frames[index][..head.len()]));
}

/// What leaves of a frame of `len` bytes after `change`, with 64 bytes of it copied.
fn changed(len: usize, change: impl FnOnce(&mut Frame<'_>)) -> Vec<u8> {
    let (mut heads, frames) = (Heads::new(0), [frame(len), frame(len), frame(len)]);
    fill(&mut heads, &frames);
    let mut batch = Batch::new(&mut heads, 3, 0, &mut []);
    change(&mut batch.frame(1));
    let len = batch.frame(1).len();
    let whole = |index| [heads.head(index), &frames[index][heads.tail(index)]].concat();
    assert_eq!([whole(0), whole(2)], frames[..2], "its neighbours were changed");
    assert_eq!(whole(1).len(), len);
    whole(1)
}

#[test]
fn a_splice_does_what_a_vectors_would() {
    let edits = [(12..12, 4), (12..16, 0), (0..17, 17), (3..5, 130), (17..17, 1), (0..0, 0)];
    for (len, (range, added)) in
        [21, 60, 64, 65, 1514].into_iter().flat_map(|len| edits.clone().map(|edit| (len, edit)))
    {
        let (bytes, mut expected) = (alloc::vec![0xee; added], frame(len));
        expected.splice(range.clone(), bytes.clone());
        assert_eq!(changed(len, |frame| frame.splice(range, &bytes).unwrap()), expected);
    }
}

#[test]
fn a_refused_change_leaves_the_frame_as_it_was() {
    #[expect(clippy::reversed_empty_ranges, reason = "a stage may compute one")]
    let refusals = [
        (1514, 60..65, 0, ResizeError::OutsideHead),
        (20, 21..21, 0, ResizeError::OutsideHead),
        (60, 9..3, 0, ResizeError::OutsideHead),
        (1514, 16..64, 0, ResizeError::TooShort),
        (20, 12..16, 0, ResizeError::TooShort),
        (60, 0..0, MOST_GROWTH + 1, ResizeError::TooLong),
        (LONGEST_FRAME - 3, 12..12, 4, ResizeError::TooLong),
    ];
    for (len, range, added, error) in refusals {
        let refuse = |frame: &mut Frame<'_>| {
            assert_eq!(frame.splice(range, &alloc::vec![0; added]), Err(error));
            assert_eq!(frame.truncate(SHORTEST_FRAME - 1), Err(ResizeError::TooShort));
        };
        assert_eq!(changed(len, refuse), frame(len));
    }
}

#[test]
fn growth_adds_up_to_its_limit() {
    let grown = changed(100, |frame| {
        (0..MOST_GROWTH).for_each(|_| frame.splice(0..0, &[7]).unwrap());
        assert_eq!(frame.splice(0..0, &[7]), Err(ResizeError::TooLong));
    });
    assert_eq!(grown, [alloc::vec![7; MOST_GROWTH], frame(100)].concat());
}

#[test]
fn truncating_cuts_the_tail_and_then_the_head() {
    for (len, kept) in [(1514, 2000), (1514, 1000), (1514, 68), (1514, 67), (1514, 17), (40, 30)] {
        let mut expected = [&[1, 2, 3, 4], &frame(len)[..]].concat();
        expected.truncate(kept);
        let cut = |frame: &mut Frame<'_>| {
            frame.splice(0..0, &[1, 2, 3, 4]).unwrap();
            frame.truncate(kept).unwrap();
        };
        assert_eq!(changed(len, cut), expected);
    }
}

#[test]
fn the_next_batch_starts_with_heads_of_their_own_length() {
    let mut heads = Heads::new(0);
    fill(&mut heads, &[frame(60)]);
    Batch::new(&mut heads, 1, 0, &mut []).frame(0).splice(0..0, &[9; 30]).unwrap();
    fill(&mut heads, &[frame(20)]);
    assert_eq!(heads.head(0), frame(20));
}

#[test]
fn no_stage_can_send_a_frame_that_was_dropped_or_never_arrived() {
    let (mut heads, mut outputs) = (Heads::new(0), [Output::new(4, true), Output::new(7, true)]);
    let everything = FrameMask::first(LARGEST_BATCH);
    let mut batch = Batch::new(&mut heads, 4, 0, &mut outputs);
    batch.discard_as(FrameMask::only(0), DropCause::Filtered);
    batch.send(FrameMask::only(1), 4).unwrap();
    batch.end_stage();
    batch.discard(FrameMask::from_bits(0b1011));
    assert_eq!(batch.send(everything, 5), Err(NoSuchOutput(5)));
    assert_eq!(batch.pending(), FrameMask::only(2));
    batch.send(everything, 4).unwrap();
    batch.send(everything, 7).unwrap();

    let drops = batch.drops().unwrap();
    assert_eq!([DropCause::Filtered, DropCause::Stage].map(|cause| drops[cause as usize]), [1, 1]);
    assert_eq!(outputs.map(|mut output| output.take_frames().bits()), [0b110, 0b100]);
}

#[test]
#[should_panic(expected = "not pending")]
fn a_dropped_frame_cannot_be_read() {
    let mut heads = Heads::new(0);
    let mut batch = Batch::new(&mut heads, 2, 0, &mut []);
    batch.discard(FrameMask::only(1));
    batch.frame(1);
}

#[test]
fn each_cause_is_listed_at_its_own_index() {
    assert!(DropCause::ALL.iter().enumerate().all(|(index, cause)| *cause as usize == index));
}
