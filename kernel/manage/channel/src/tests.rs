use alloc::vec::Vec;

use ringfence_config::SecretKey;

use crate::message::{CHUNK_BYTES, Frame, Proposal, Reply, Request, Running, Wanted};
use crate::{Caller, Error, Greeted, Inbox, RECORD_BYTES, Random, Session, public_half};

fn body(record: &[u8]) -> &[u8] {
    &record[2..]
}

/// Both ends' sessions, and the two records that the caller sent.
fn shake_hands(of_box: &mut Random) -> (Session, Session, [Vec<u8>; 2]) {
    let (operator, identity) = (SecretKey::new([1; 32]), SecretKey::new([2; 32]));
    let (mut caller, greeting) = Caller::greet(&operator, &mut Random::new([3; 32])).unwrap();
    let (greeted, answer) = Greeted::answer(body(&greeting), (&identity, true), of_box).unwrap();
    let seen = caller.identify(body(&answer)).unwrap();
    assert_eq!((seen.key, seen.lasts), (public_half(&identity), true));
    let (near, proof) = caller.finish().unwrap();
    let (far, key) = greeted.finish(body(&proof)).unwrap();
    assert_eq!(key, public_half(&operator));
    (near, far, [greeting, proof])
}

/// RFC 7748, section 6.1.
#[test]
fn a_public_key_is_that_of_x25519() {
    let secret = "rfsec177076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a";
    let public = "rfpub18520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a";
    assert_eq!(public_half(&secret.parse().unwrap()), public.parse().unwrap());
}

#[test]
fn a_recorded_handshake_fails() {
    let mut random = Random::new([4; 32]);
    let (_, _, [greeting, proof]) = shake_hands(&mut random);
    let identity = (&SecretKey::new([2; 32]), true);
    let (greeted, _) = Greeted::answer(body(&greeting), identity, &mut random).unwrap();
    assert_eq!(greeted.finish(body(&proof)).err(), Some(Error::Forged));
}

#[test]
fn a_record_is_hidden_and_opens_once_and_only_whole() {
    let (mut near, mut far, _) = shake_hands(&mut Random::new([4; 32]));
    let record = near.seal(&Request::Command("reboot")).unwrap();
    assert!(!record.windows(6).any(|window| window == b"reboot"));
    let mut plain = Vec::new();
    for index in 2..record.len() {
        let mut altered = record.clone();
        altered[index] ^= 1;
        assert_eq!(far.open::<Request>(body(&altered), &mut plain), Err(Error::Forged));
    }
    assert_eq!(far.open(body(&record), &mut plain), Ok(Request::Command("reboot")));
    assert_eq!(far.open::<Request>(body(&record), &mut plain), Err(Error::Forged));
}

#[test]
fn records_arrive_in_any_pieces_and_a_long_one_is_refused_by_its_length() {
    let (mut near, _, _) = shake_hands(&mut Random::new([4; 32]));
    let record = near.seal(&Request::Data(&[7; CHUNK_BYTES])).unwrap();
    let (mut inbox, mut stream) = (Inbox::default(), record.iter().chain(b"GE"));
    let mut one_byte = |room: &mut [u8]| stream.next().map(|byte| room[0] = *byte).iter().count();
    assert_eq!(inbox.receive(RECORD_BYTES, &mut one_byte), Ok(Some(body(&record).into())));
    assert_eq!(inbox.receive(RECORD_BYTES, &mut one_byte), Err(Error::Length));
    assert_eq!(near.seal(&Request::Data(&[7; RECORD_BYTES])), Err(Error::Length));
}

/// Boxes and commands of different releases meet, so these bytes must never change.
#[test]
fn messages_keep_their_encoding() {
    let proposal =
        Proposal { bytes: 300, digest: [1; 32], replaces: [2; 32], forget_connections: false };
    let wanted = Wanted { dropped_only: true, ports: ["a"].into(), snap_len: 64, count: None };
    let requests: [(Request, &[&[u8]]); 8] = [
        (Request::Command("ab"), &[&[0, 2], b"ab"]),
        (Request::Describe, &[&[1]]),
        (Request::Propose(proposal), &[&[2, 0xac, 2], &[1; 32], &[2; 32], &[0]]),
        (Request::Data(&[200, 5]), &[&[3, 2, 200, 5]]),
        (Request::Commit { undo_after: Some(9) }, &[&[4, 1, 9]]),
        (Request::Capture(wanted), &[&[5, 1, 1, 1, b'a', 64, 0]]),
        (Request::Stop, &[&[6]]),
        (Request::Read { offset: 4096, len: 8192 }, &[&[7, 0x80, 0x20, 0x80, 0x40]]),
    ];
    for (request, bytes) in requests {
        assert_eq!(postcard::to_allocvec(&request).unwrap(), bytes.concat(), "{request:?}");
    }
    let running = Running {
        command_line: "c",
        digest: [1; 32],
        boot_digest: [2; 32],
        sets: [([3; 32], 4)].into(),
        undo_in: None,
    };
    let frame = Frame { interface: 1, uptime_ns: 2, len: 3, missed: 6, bytes: &[4], comment: "c" };
    let replies: [(Reply, &[&[u8]]); 10] = [
        (Reply::Done, &[&[0]]),
        (Reply::Failed("a"), &[&[1, 1, b'a']]),
        (Reply::Text("a"), &[&[2, 1, b'a']]),
        (Reply::Warning("a"), &[&[3, 1, b'a']]),
        (Reply::Running(running), &[&[4, 1, b'c'], &[1; 32], &[2; 32], &[1], &[3; 32], &[4, 0]]),
        (Reply::Interface { name: "a", description: "b" }, &[&[5, 1, b'a', 1, b'b']]),
        (Reply::Capturing { uptime_ns: 5 }, &[&[6, 5]]),
        (Reply::Frames([frame].into()), &[&[7, 1, 1, 2, 3, 6, 1, 4, 1, b'c']]),
        (Reply::Missed([1, 2].into()), &[&[8, 2, 1, 2]]),
        (Reply::Bytes(&[200, 5]), &[&[9, 2, 200, 5]]),
    ];
    for (reply, bytes) in replies {
        assert_eq!(postcard::to_allocvec(&reply).unwrap(), bytes.concat(), "{reply:?}");
    }
}
