//! The DHCP client against scripted servers.

use std::net::Ipv4Addr;
use std::time::Duration;

use ringfence_manage::Operator;

use crate::dhcp_server::*;
use crate::fixture::{Fixture, MAC};
use crate::logged;
use crate::peer::{BOX, PEER, PEER_MAC, Peer};

const OTHER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 6);
const GRANTED: &str =
    "management: address 192.0.2.10/24, from DHCP server 192.0.2.5, for 1000 s; router 192.0.2.5";
const NOT_USED: &str = "management: DHCP reply from 192.0.2.5 not used: ";

type Change = fn(Answer) -> Answer;

const REFUSALS: [(Change, &str); 2] = [
    (
        |answer| answer.with(KIND, [NAK]).with(56, *b"wrong\nnetwork\0"),
        r"it refuses the address (NAK: wrong\nnetwork)",
    ),
    (|answer| answer.with(TIME, [0; 4]), "its lease time is 0 s"),
];

fn sound(question: &Question) -> [Vec<u8>; 1] {
    [question.answer().frame()]
}

fn silent(_: &Question) -> [Vec<u8>; 0] {
    []
}

fn bound() -> Fixture {
    let mut fixture = client();
    serve(&mut fixture, 1, sound);
    assert_eq!(logged::take(), [GRANTED]);
    fixture
}

fn seconds(questions: &[Question]) -> Vec<u64> {
    questions.iter().map(|question| question.at.as_secs()).collect()
}

fn tagged(frame: &[u8], tag: u16) -> Vec<u8> {
    [&frame[..12], &[0x81, 0], &tag.to_be_bytes(), &frame[12..]].concat()
}

fn arp(operation: u8, from: ([u8; 6], Ipv4Addr), to: ([u8; 6], Ipv4Addr)) -> Vec<u8> {
    let head = [8, 6, 0, 1, 8, 0, 6, 4, 0, operation];
    [&to.0[..], &from.0, &head, &from.0, &from.1.octets(), &to.0, &to.1.octets()].concat()
}

/// All that the box sends at once when it gets `frame`.
fn reaction(fixture: &mut Fixture, frame: Vec<u8>) -> Vec<Vec<u8>> {
    fixture.subject.cable.to_box.push_back(frame);
    (0..3).for_each(|_| fixture.step());
    fixture.subject.cable.from_box.drain(..).collect()
}

fn has_address(fixture: &mut Fixture) -> bool {
    let asker = (PEER_MAC.0, PEER);
    reaction(fixture, arp(1, asker, (MAC, BOX))) == [arp(2, (MAC, BOX), asker)]
}

fn assert_served_through_the_router(fixture: Fixture) {
    let mut peer = Peer::beside(fixture);
    peer.move_behind_a_router();
    assert_eq!(peer.get("/healthz").0, 200);
}

#[test]
fn searches_back_off_to_64_seconds_and_differ_from_box_to_box() {
    let config = ringfence_config::load(Some(b"[management]\nport = '0:5.0'"), "").unwrap();
    let times = [1, 2].map(|seed| {
        let mut fixture = client();
        fixture.operator = Operator::new(Some(&config), seed);
        let times: Vec<_> = serve(&mut fixture, 200, silent).iter().map(|it| it.at).collect();
        assert_eq!(times.len(), 8);
        for (pair, wait) in times.windows(2).zip([2, 4, 8, 16, 32, 64, 64]) {
            let error = (pair[1] - pair[0]).abs_diff(Duration::from_secs(wait));
            assert!(error <= Duration::from_millis(1010), "{times:?}");
        }
        assert!(matches!(&logged::take()[..], [line] if line.contains("no address yet")));
        times
    });
    assert_ne!(times[0], times[1]);
}

#[test]
fn a_lease_is_asked_for_renewed_rebound_and_lost_as_the_rfc_has_it() {
    let mut fixture = client();
    let [search, request] = &serve(&mut fixture, 1, sound)[..] else { panic!() };
    assert!(search.is_search && search.to.is_broadcast() && search.frame.len() >= 42 + 300);
    assert_eq!(request.transaction, search.transaction);
    assert_eq!((request.wanted, request.server), (Some(BOX), Some(PEER)));
    assert!(request.own.is_unspecified() && request.to.is_broadcast());

    let renewals = serve(&mut fixture, 998, silent);
    assert_eq!(seconds(&renewals), [500, 687, 781, 841, 875, 937, 997]);
    for question in renewals {
        assert_eq!((question.own, question.wanted, question.server), (BOX, None, None));
        let renews = question.at.as_secs() < 875;
        let to = if renews { (PEER, PEER_MAC.0) } else { (Ipv4Addr::BROADCAST, [0xff; 6]) };
        assert_eq!((question.to, &question.frame[..6]), (to.0, &to.1[..]));
    }
    assert!(has_address(&mut fixture));
    let next = &serve(&mut fixture, 2, silent)[0];
    assert!(next.is_search && next.wanted == Some(BOX) && !has_address(&mut fixture));
    let ended = "management: the DHCP lease has ended for 192.0.2.10/24: no server renewed it in \
                 time; asking again";
    assert_eq!(logged::take(), [GRANTED, ended]);
}

#[test]
fn the_servers_own_timers_count_if_they_are_in_order() {
    for (renew, rebind, expected) in
        [(10, 20, [10, 20]), (0, 0, [500, 687]), (900, 600, [500, 560]), (2000, 3000, [500, 687])]
    {
        let mut fixture = client();
        let [renew, rebind] = [renew, rebind].map(u32::to_be_bytes);
        serve(&mut fixture, 1, |it| [it.answer().with(58, renew).with(59, rebind).frame()]);
        assert_eq!(seconds(&serve(&mut fixture, 700, silent))[..2], expected);
    }
}

#[test]
fn a_server_that_offers_and_then_refuses_is_asked_less_and_less_often() {
    for (refuse, reason) in REFUSALS {
        let mut fixture = client();
        let questions = serve(&mut fixture, 120, |it| {
            [if it.is_search { it.answer() } else { refuse(it.answer()) }.frame()]
        });
        // Rounds start at about 0, 4, 12, 28 and 60 seconds.
        assert_eq!(questions.len(), 10, "{:?}", seconds(&questions));
        let line = format!("{NOT_USED}{reason}");
        assert_eq!(logged::take().iter().filter(|&other| *other == line).count(), 5);
        assert!(!has_address(&mut fixture));
    }
}

#[test]
fn a_refused_renewal_ends_the_lease_at_once() {
    for (refuse, reason) in REFUSALS {
        let mut fixture = bound();
        assert_eq!(serve(&mut fixture, 500, |it| [refuse(it.answer()).frame()]).len(), 1);
        let log = logged::take();
        assert!(
            log.len() == 1 && log[0].contains("has ended") && log[0].contains(reason),
            "{log:?}"
        );
        assert!(!has_address(&mut fixture));
        assert_eq!(serve(&mut fixture, 4, sound)[0].wanted, None);
        assert_eq!(logged::take(), [GRANTED]);
    }
}

#[test]
fn an_offer_that_is_never_granted_is_given_up() {
    let mut fixture = client();
    let questions = serve(&mut fixture, 40, |it| it.is_search.then(|| it.answer().frame()));
    let searches: Vec<_> = questions.iter().map(|question| question.is_search).collect();
    assert_eq!(searches[..6], [true, false, false, false, false, true]);
    let reason = "it offered 192.0.2.10, but the server never granted that";
    assert_eq!(logged::take(), [format!("{NOT_USED}{reason}")]);
}

#[test]
fn what_a_first_lease_leaves_out_is_assumed_with_a_warning() {
    let mut fixture = client();
    let questions = serve(&mut fixture, 130, |it| [it.answer().without(&[MASK, TIME]).frame()]);
    assert_eq!(seconds(&questions), [0, 0, 60, 120]);
    let log = logged::take();
    assert_eq!(log.len(), 3, "{log:?}");
    assert!(log[1].contains("no subnet mask, so /24 is assumed"));
    assert!(log[2].contains("no lease time, so 120 s is assumed"));
    assert!(has_address(&mut fixture));
}

#[test]
fn a_bare_renewal_extends_the_lease_and_keeps_its_terms() {
    let mut fixture = client();
    serve(&mut fixture, 1, |it| [it.answer().with(MASK, [255, 255, 252, 0]).frame()]);
    let bare = |it: &Question| [it.answer().without(&[MASK, ROUTERS, SERVER, TIME]).frame()];
    assert_eq!(seconds(&serve(&mut fixture, 1600, bare)), [500, 1000, 1500]);
    assert_eq!(logged::take(), [GRANTED.replace("/24", "/22")]);
    assert_served_through_the_router(fixture);
}

#[test]
fn a_renewal_with_other_terms_is_followed_and_logged() {
    let mut fixture = bound();
    serve(&mut fixture, 510, |it| [it.answer().with(ROUTERS, OTHER.octets()).frame()]);
    assert_eq!(logged::take(), [GRANTED.replace("router 192.0.2.5", "router 192.0.2.6")]);
    serve(&mut fixture, 500, |it| [it.answer().with(TIME, [0xff; 4]).with(SERVER, [9; 4]).frame()]);
    assert!(logged::take()[0].contains("server 9.9.9.9, for ever"));
    assert!(serve(&mut fixture, 2000, silent).is_empty());
}

#[test]
fn options_that_are_long_split_or_elsewhere_mean_the_same() {
    let changes: [Change; 6] = [
        |it| it.with(ROUTERS, [PEER.octets(), OTHER.octets()].concat()),
        |it| it.with(ROUTERS, [[0; 4], BOX.octets(), PEER.octets()].concat()),
        |it| it.with(MASK, [255, 255]).and(6, [8; 252]).and(MASK, [255, 0]),
        |it| it.and(MASK, [255, 255, 255, 0]).and(61, *b"\0ringfe"),
        |it| (0..4).fold(it, |it, _| it.and(43, [1; 255])),
        |it| Answer {
            file: vec![ROUTERS, 2, 192, 0, MASK, 4, 255, 255, 255, 0, 255],
            name: vec![ROUTERS, 2, 2, 5, 255],
            ..it.without(&[MASK, ROUTERS]).with(52, [3])
        },
    ];
    for (number, change) in changes.into_iter().enumerate() {
        serve(&mut client(), 1, |it| [change(it.answer()).frame()]);
        assert_eq!(logged::take(), [GRANTED], "change {number}");
    }
}

#[test]
fn a_priority_tag_is_no_tag_even_on_the_longest_frame() {
    const PRIORITY_6: u16 = 6 << 13;
    let mut fixture = client();
    serve(&mut fixture, 1, |it| {
        let mut frame = it.answer().frame();
        frame.resize(1514, 0);
        [tagged(&frame, PRIORITY_6)]
    });
    assert_eq!(logged::take(), [GRANTED]);
    let question = arp(1, (PEER_MAC.0, PEER), (MAC, BOX));
    assert_eq!(reaction(&mut fixture, tagged(&question, PRIORITY_6)).len(), 1);
    assert_eq!(reaction(&mut fixture, tagged(&question, 5)).len(), 0);
}

#[test]
fn a_router_outside_the_subnet_is_on_the_link() {
    for mask in [[255; 4], [255, 255, 255, 248]] {
        let mut fixture = client();
        serve(&mut fixture, 1, |it| [it.answer().with(MASK, mask).frame()]);
        assert!(has_address(&mut fixture));
        let stranger = [2, 0, 0, 0, 0, 6];
        for asker in [(stranger, OTHER), (stranger, Ipv4Addr::UNSPECIFIED)] {
            let answers = reaction(&mut fixture, arp(1, asker, (MAC, BOX)));
            assert_eq!(answers, [arp(2, (MAC, BOX), asker)]);
        }
        // Nobody is answered for the router, and a host with the box's address does not become it.
        assert!(reaction(&mut fixture, arp(1, (stranger, OTHER), (MAC, PEER))).is_empty());
        reaction(&mut fixture, arp(2, (stranger, BOX), (MAC, BOX)));

        let mut peer = Peer::beside(fixture);
        peer.move_behind_a_router();
        assert_eq!(peer.get("/healthz").0, 200);
        assert!(peer.fixture.now < Duration::from_secs(2));
        // By then the box has forgotten the router's station, and must ask for it.
        peer.wait(Duration::from_secs(70));
        assert_eq!(peer.get("/healthz").0, 200);
    }
}

#[test]
fn each_reply_that_is_not_used_is_logged_with_its_reason() {
    fn changed(answer: Answer, at: usize, byte: u8) -> Vec<u8> {
        let mut frame = answer.frame();
        frame[at] ^= byte;
        frame
    }
    type Spoil = fn(Answer) -> Vec<u8>;
    let cases: [(Spoil, &str); 13] = [
        (|it| tagged(&it.frame(), 5), "it is tagged for VLAN 5"),
        (|it| changed(it, 20, 0x20), "it came in fragments"),
        (|it| changed(it, 24, 1), "its checksum"),
        (|it| changed(it, 40, 1), "its checksum"),
        (|it| changed(it, 46, 1), "it answers no question"),
        (|it| it.without(&[KIND]).frame(), "it has no message type"),
        (|it| it.with(KIND, [5]).frame(), "its message type, 5,"),
        (|it| it.without(&[SERVER]).frame(), "it names no server"),
        (|it| it.with(MASK, [255, 0, 255, 0]).frame(), "255.0.255.0 is no subnet mask"),
        (|it| it.with(MASK, [0; 4]).frame(), "0.0.0.0 is no subnet mask"),
        (|it| it.with(TIME, [0; 4]).frame(), "its lease time is 0 s"),
        (|it| Answer { address: [192, 0, 2, 255].into(), ..it }.frame(), "192.0.2.255 is no"),
        (|it| Answer { address: [224, 0, 0, 1].into(), ..it }.frame(), "224.0.0.1 is no"),
    ];
    for (spoil, reason) in cases {
        let mut fixture = client();
        serve(&mut fixture, 1, |it| {
            let spoilt = it.is_search.then(|| spoil(it.answer()));
            spoilt.into_iter().chain(sound(it))
        });
        let log = logged::take();
        assert!(log[0].starts_with(&format!("{NOT_USED}{reason}")), "{reason}: {log:?}");
        assert_eq!(log[1..], [GRANTED]);
    }
}

#[test]
fn another_server_and_another_client_disturb_nothing() {
    serve(&mut client(), 1, |it| {
        let refusal = it.answer().with(KIND, [NAK]);
        let first = match it.is_search {
            true => Answer { client: [2; 6], ..refusal },
            false => refusal.with(SERVER, OTHER.octets()),
        };
        [first.frame(), it.answer().frame()]
    });
    assert_eq!(logged::take(), [&format!("{NOT_USED}the offer of 192.0.2.5 was taken"), GRANTED]);
}

#[test]
fn a_flood_of_replies_is_counted_in_a_few_lines() {
    let mut fixture = client();
    let request = serve(&mut fixture, 1, sound).pop().unwrap();
    logged::take();
    fixture.subject.cable.to_box.extend(vec![request.answer().frame(); 1000]);
    serve(&mut fixture, 200, silent);
    let log = logged::take();
    assert_eq!(log.len(), 11);
    assert!(log[10].contains(" 990 DHCP replies not used, the last from 192.0.2.5: it answers no"));
}

#[test]
fn a_new_link_starts_a_new_search_for_the_same_address() {
    let mut fixture = bound();
    fixture.subject.cable.up = false;
    assert!(serve(&mut fixture, 100, silent).is_empty());
    assert!(matches!(&logged::take()[..], [line] if line.contains("the link went down")));
    fixture.subject.cable.up = true;
    assert_eq!(serve(&mut fixture, 1, sound)[0].wanted, Some(BOX));
    assert_eq!(logged::take(), [GRANTED]);
}
