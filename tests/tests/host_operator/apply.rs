//! `ringfence apply`.

use std::collections::BTreeSet;

use ringfence_channel::message::{Proposal, Request};
use ringfence_stage::{Batch, Stage};
use ringfence_tests::Rig;
use ringfence_tests::frames::{answer, udp};
use ringfence_vtd_model::Request as Dma;

use crate::client::{Client, parcel};
use crate::desk::{Desk, management};
use crate::*;

/// Frames of many flows that arrive whether or not the box has room. Their destination ports are 1
/// to 4 in turn.
#[derive(Default)]
struct Stream {
    offered: u64,
    /// What has left each port.
    left: [Vec<Vec<u8>>; 2],
}

impl Stream {
    fn frame(number: u64) -> Vec<u8> {
        let len = [60, 60, 1514, 61, 3000][number as usize % 5];
        udp(1000 + (number / 4 % 16) as u16, 1 + (number % 4) as u16, number, len)
    }

    fn flow(&mut self, desk: &mut Desk) {
        for port in 0..2 {
            desk.rig.port(port).offer(Self::frame(self.offered));
            self.left[port].extend(desk.rig.take_frames(port));
        }
        self.offered += 1;
        // Two long frames in a row need more than one step to cross a wire.
        desk.rig.step();
    }

    fn finish(&mut self, desk: &mut Desk) {
        (0..200).for_each(|_| self.flow(desk));
        desk.rig.settle();
        (0..2).for_each(|port| self.left[port].extend(desk.rig.take_frames(port)));
    }
}

#[test]
fn no_frame_is_lost_or_judged_by_half_of_each_policy() {
    // Each drops ports 3 and 4 for opposite reasons. Any mixture would pass one of them, or drop 1.
    let first = format!("{}{}{}", rule("allow", 1), rule("drop", 3), rule("drop", 4));
    let second = format!("default_action = 'drop'\n{}{}", rule("allow", 2), rule("allow", 1));
    for cores in [1, 4] {
        let (mut desk, mut stream) =
            (Desk::new(&format!("cores = {cores}\n{WIRE}{first}")), Stream::default());
        for policy in [&second, &first, &second] {
            let child = desk.start_apply(policy, &[]);
            desk.finish(child, |desk| stream.flow(desk)).succeeds();
        }
        stream.finish(&mut desk);
        let allowed = (0..stream.offered).filter(|number| number % 4 < 2);
        let expected: Vec<_> = allowed.map(Stream::frame).collect();
        for left in &mut stream.left {
            left.sort_by_key(|frame| number_of(frame));
            assert!(*left == expected, "{} of {} on {cores} cores", left.len(), expected.len());
        }
        // The rule for port 1 was in every policy, at two places.
        assert_eq!(desk.rig.status().rule_hits[1], 2 * stream.offered.div_ceil(4));
    }
}

/// The physical 2 MiB pages that a port may use in one way.
fn reach(rig: &Rig, port: usize, way: Dma) -> BTreeSet<u64> {
    let (source, pages) = (Rig::address(port).requester_id(), (0..1 << 32).step_by(2 << 20));
    pages.filter_map(|at| rig.vtd().unit().dma(source, at, way).ok()).collect()
}

#[test]
fn a_zero_copy_wire_gets_its_first_rule_without_loss_and_its_cards_are_parted() {
    for settings in ["", "cores = 4", "protection = 'shared'", "buffer = 1024\nring = 64"] {
        let (mut desk, mut stream) = (Desk::new(&format!("{settings}\n{WIRE}")), Stream::default());
        let lent = |desk: &mut Desk| desk.serial("iommu").matches("read-only").count();
        let before = lent(&mut desk);
        let child = desk.start_apply(rule("drop", 9), &[]);
        desk.finish(child, |desk| stream.flow(desk)).succeeds();
        stream.finish(&mut desk);
        for left in &mut stream.left {
            if settings.contains("cores") {
                left.sort_by_key(|frame| number_of(frame));
            }
            let expected: Vec<_> = (0..stream.offered).map(Stream::frame).collect();
            assert!(*left == expected, "{} of {} with {settings:?}", left.len(), expected.len());
        }
        assert_eq!(desk.passes(&[8, 9]), [8]);
        if !settings.contains("shared") {
            assert!(reach(&desk.rig, 0, Dma::Write).is_disjoint(&reach(&desk.rig, 1, Dma::Read)));
            assert!(lent(&mut desk) <= before, "`iommu` still shows the loan");
        }
    }
}

#[test]
fn until_then_the_wire_copies_nothing() {
    let mut desk = Desk::new(WIRE);
    desk.apply(rule("drop", 9), &["--dry-run"]).succeeds();
    assert_eq!(desk.passes(&[9]), [9]);
    assert!(!reach(&desk.rig, 0, Dma::Write).is_disjoint(&reach(&desk.rig, 1, Dma::Read)));
}

#[test]
fn an_idle_wire_and_one_without_link_take_their_first_rule_too() {
    let mut desk = Desk::new(&format!("link_follow = false\n{WIRE}"));
    assert_eq!(desk.passes(&[1, 2, 3]).len(), 3);
    desk.rig.port(1).set_cable(false);
    desk.rig.settle();
    desk.apply(rule("drop", 2), &[]).succeeds();
    desk.rig.port(1).set_cable(true);
    desk.rig.wait_until_forwarding();
    assert_eq!(desk.passes(&[1, 2, 3]), [1, 3]);
}

#[test]
fn it_shows_the_change_and_what_a_restart_would_do() {
    let set = |entries: &str| format!("[[set]]\nname = 'bad'\nentries = [{entries}]\n");
    let by_set = "[[rule]]\naction = 'drop'\nsource = '@bad'\n";
    let booted = format!("{}{by_set}{}", set("'192.0.2.1'"), rule("drop", 1));
    let mut desk = Desk::new(&format!("{WIRE}{booted}"));
    let boot = desk.policy()["hash"].as_str().unwrap().to_owned();
    assert_holds(&desk.apply(&booted, &[]).succeeds(), &["unchanged", &boot, "as it was booted"]);

    let set = set("'10.0.0.0/8', '::1'");
    let new = format!("default_action = 'drop'\n{set}{by_set}{}", rule("allow", 2));
    let shown = desk.apply(&new, &["--dry-run"]).succeeds();
    let lines = [
        "  ~ default_action: allow -> drop\n",
        "  ~ set bad: other addresses, 1 -> 2 prefixes\n",
        "  - rule 2: action = \"drop\", name = \"to 1\", destination_port = \"1\"\n",
        "  + rule 2: action = \"allow\", name = \"to 2\", destination_port = \"2\"\n",
    ];
    assert_holds(&shown, &[&lines.concat(), "nothing has changed"]);
    assert_eq!(
        (desk.passes(&[1, 2]), &desk.policy()["differs_from_boot"]),
        (vec![2], &false.into())
    );

    assert_holds(&desk.apply(&new, &[]).succeeds(), &[&lines.concat(), "a restart returns to"]);
    assert_eq!((desk.passes(&[1, 2]), &desk.policy()["differs_from_boot"]), (vec![], &true.into()));
    assert_holds(&desk.serial("status"), &[&format!("applied; a restart returns to {boot}")]);
    assert_holds(&desk.serial("config"), &["\"10.0.0.0/8\",\n  \"::1/128\"", "name = \"to 2\""]);
    assert_holds(
        &desk.rig.log(),
        &["operator rfpub1", " at 192.0.2.5: policy ", "rules 2, sets 1"],
    );
    desk.apply(&booted, &[]).succeeds();
    assert_eq!(desk.policy()["differs_from_boot"], false);
}

#[test]
fn connections_counters_and_tokens_outlive_a_change() {
    let track =
        "[[rule]]\naction = 'allow'\nport = '01:00.0'\ndestination_port = 53\ntrack = true\n";
    let rate = format!("{}rate = 1\nburst = 50\n", rule("allow", 7));
    let head = "default_action = 'drop'\nconnections = 1000\n";
    let mut desk = Desk::new(&format!("cores = 2\n{head}{WIRE}{track}{rate}{}", rule("allow", 8)));
    let answered = |desk: &mut Desk| desk.rig.carry(1, 0, &[answer(to_port(53, 0))]).len();
    assert_eq!((desk.passes(&[53, 8, 8]).len(), answered(&mut desk)), (3, 1));
    assert_eq!(desk.passes(&[7; 100]).len(), 50);

    let other = track.replace("53", "54");
    let drained = desk.rig.now();
    desk.apply(format!("{head}{rate}{other}"), &[]).succeeds();
    assert_eq!(desk.rig.status().rule_hits, [100, 0]);
    assert_eq!((answered(&mut desk), &desk.status()["connections"]["held"]), (1, &1.into()));
    let passed = desk.passes(&[7; 100]).len() as u64;
    assert!(passed <= (desk.rig.now() - drained).as_secs() + 2, "{passed} passed in a new burst");

    let larger = format!("{}{other}", head.replace("1000", "2000"));
    desk.apply(&larger, &[]).fails_saying(&["`connections` cannot change", "Nothing has changed"]);
    desk.apply(&larger, &["--forget-connections"]).succeeds();
    assert_eq!((answered(&mut desk), &desk.status()["connections"]["held"]), (0, &0.into()));
}

#[test]
fn a_custom_stage_keeps_its_state_and_a_bridge_its_table() {
    struct Counting(u8);
    impl Stage for Counting {
        fn process(&mut self, batch: &mut Batch<'_>) {
            for index in batch.pending() {
                self.0 += 1;
                batch.frame(index).head_mut()[49] = self.0;
            }
        }
    }
    let bridge = "[[bridge]]\nports = ['01:00.0', '01:00.1', '02:00.0']\n";
    let mut desk = Desk::with_stage(bridge, || Box::new(Counting(0)));
    assert_eq!(desk.passes(&[9, 9]), [1, 2]);
    desk.apply(rule("drop", 9), &[]).succeeds();
    assert_holds(&desk.serial("bridge"), &["02:00:00:00:00:01"]);
    assert_eq!(desk.passes(&[9, 8]), [3]);
}

#[test]
fn a_change_that_needs_a_restart_is_refused_by_name() {
    let settings = format!("hostname = 'a'\nring = 256\n{WIRE}{}", management());
    let mut desk = Desk::whole(&settings);
    let whole = |from: &str, to: &str| settings.replace(from, to) + &rule("drop", 1);
    for (from, to, named) in [
        ("ring = 256", "ring = 1024", "ring: 256 -> 1024"),
        ("ring = 256", "", "ring: 256 -> 512"),
        ("'a'", "'b'", "hostname: \"a\" -> \"b\""),
        ("01:00.1", "02:00.0", "wire.ports: "),
        ("operators", "syslog = '192.0.2.5'\noperators", "management.syslog: nothing -> "),
        ("operators", "#", "management.operators: "),
        ("operators", &format!("identity = 'rfsec1{:064}'\noperators", 0), "management.identity"),
        ("[management]", "[mirror]\nport = '2:0.0'\n[management]", "mirror.port"),
    ] {
        desk.apply(whole(from, to), &[]).fails_saying(&["need a restart", named]);
    }
    assert_eq!(desk.passes(&[1]), [1]);
    desk.apply(whole("hostname = 'a'", ""), &[]).succeeds();
    assert_eq!((desk.passes(&[1]), &desk.status()["hostname"]), (vec![], &"a".into()));
}

#[test]
fn a_file_of_rules_alone_may_use_the_boxs_names_and_lists_beside_it() {
    let mut desk = Desk::new(&format!("port = [{{ address = '1:0.0', name = 'up' }}]\n{WIRE}"));
    desk.write("bad.txt", "\u{feff}# saved on Windows\r\n10.0.0.0/8\r\n");
    let text = "\u{feff}[[set]]\r\nname = 'bad'\r\nfile = 'bad.txt'\r\n\
                [[rule]]\r\naction = 'drop'\r\nport = 'up'\r\nsource = '@bad'\r\n";
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    desk.apply(wide, &[]).succeeds();
    assert_eq!((desk.passes(&[1]).len(), desk.rig.carry(1, 0, &[to_port(1, 1)]).len()), (0, 1));
    assert_holds(&desk.serial("config"), &["file = \"bad.txt\""]);
}

#[test]
fn the_most_rules_cross_the_channel_both_ways() {
    let mut desk = Desk::new(WIRE);
    let most = ringfence_tests::rules::wide(4096);
    desk.apply(&most, &[]).succeeds();
    assert_holds(&desk.apply(&most, &[]).succeeds(), &["unchanged"]);
    assert_eq!(desk.rig.status().rule_hits.len(), 4096);
}

#[test]
fn a_bad_file_or_a_cut_connection_changes_nothing() {
    let mut desk = Desk::new(&format!("{WIRE}{}", rule("drop", 1)));
    let before = desk.policy();
    let by_mac = "[[rule]]\naction = 'drop'\nport = '02:00:00:00:09:09'\n";
    for (file, cause) in [
        ("[[rule]]\naction = 'dorp'".into(), "new.toml: line 2"),
        ("\u{feff} \r\n".into(), "is empty"),
        ("# Exported on Monday\r\n\r\n  # Rules".into(), "is empty"),
        ("#".repeat(2 << 20), "limit of 1 MiB"),
        ("[[set]]\nname = 'a'\nfile = 'absent.txt'".into(), "absent.txt"),
        (format!("{}mirror = true", rule("drop", 2)), "[mirror]"),
        (by_mac.to_owned(), "in no wire or bridge"),
    ] {
        desk.apply(file, &[]).fails_saying(&[cause]);
    }
    desk.write("long.txt", ringfence_tests::lists::scattered(20_000));
    let long = "[[set]]\nname = 'a'\nfile = 'long.txt'\n[[rule]]\naction = 'drop'\nsource = '@a'";
    for bytes in [200, 100_000] {
        desk.cut_after = bytes;
        desk.apply(long, &[]).fails_saying(&["the connection was cut", "Nothing has changed"]);
    }
    // The reset may still be behind data on the cable.
    desk.steps(200);
    assert_holds(&desk.rig.log(), &["apply failed: the connection ended"]);
    assert_eq!((desk.policy(), desk.passes(&[1, 2])), (before, vec![2]));
    desk.cut_after = usize::MAX;
    desk.apply(long, &[]).succeeds();
}

#[test]
fn the_box_itself_takes_nothing_but_the_policy_that_was_announced() {
    let mut desk = Desk::new(WIRE);
    let ((_, empty), (good, digest)) = (parcel("", &[]), parcel(&rule("drop", 1), &[]));
    let mut client = Client::operator(&mut desk);
    let setting = [&9_u32.to_le_bytes()[..], b"ring = 64"].concat();
    for (bytes, hashes, cause) in [
        (&good[..good.len() - 1], [empty, digest], "no policy"),
        (&setting, [empty, empty], "no policy"),
        (&good, [empty, empty], "another policy"),
        (&good, [digest, digest], "has just changed"),
    ] {
        assert_holds(&client.upload(&mut desk, bytes, hashes).unwrap_err(), &[cause]);
        assert!(client.commit(&mut desk).is_err());
    }
    let huge = Proposal { bytes: 1 << 40, digest, replaces: empty, forget_connections: false };
    assert_holds(
        &client.ask(&mut desk, &Request::Propose(huge)).unwrap_err(),
        &["limit of 136 MiB"],
    );

    // One who compiles and falls silent keeps others out only for a while.
    client.upload(&mut desk, &good, [empty, digest]).unwrap();
    desk.apply(rule("drop", 2), &[]).fails_saying(&["is applying a policy"]);
    desk.wait(31 * SECOND);
    assert_eq!(desk.passes(&[1, 2]), [1, 2]);
    desk.apply(rule("drop", 2), &[]).succeeds();
}

#[test]
fn a_box_that_cannot_filter_says_why() {
    let mut strict = Desk::new(&format!("protection = 'strict'\n{WIRE}"));
    strict.apply(rule("drop", 1), &[]).fails_saying(&["`strict` takes plain wires only"]);
    strict.run("capture", &["-w", "out"]).fails_saying(&["`strict` takes plain wires only"]);

    let mut stalled = Desk::new(&format!("cores = 2\n{WIRE}"));
    stalled.rig.hold_other_cores(true);
    stalled.rig.run_for(4 * SECOND);
    stalled.apply(rule("drop", 1), &[]).fails_saying(&["core has stopped", "Nothing has changed"]);
}

#[test]
fn several_boxes_are_changed_in_order_up_to_the_first_failure() {
    let named = format!("port = [{{ address = '1:0.0', name = 'up' }}]\n{WIRE}");
    let [mut first, mut second, mut third] = [&named, WIRE, &named].map(Desk::new);
    let mut apply = |text: String, expected: [usize; 3]| {
        first.write("new.toml", text);
        let mut command = first.command("apply", &[&second.host(), &third.host(), "new.toml"]);
        let ended = first.finish(command.spawn().unwrap(), |_| {
            for desk in [&mut second, &mut third] {
                desk.step();
                desk.relay();
            }
        });
        let rules = [&mut first, &mut second, &mut third].map(|it| it.rig.status().rule_hits.len());
        assert_eq!(rules, expected);
        (ended, [&first, &second, &third].map(|desk| desk.host()))
    };
    let (ended, [first, second, third]) = apply(rule("drop", 1) + "port = 'up'", [1, 0, 0]);
    ended.fails_saying(&[&second, "`up` is not valid"]);
    let report = [format!("{first}: applied"), format!("{second}: failed\n{third}: not tried\n")];
    assert_holds(&String::from_utf8_lossy(&ended.output), &[&report[0], &report[1]]);
    let (ended, _) = apply(rule("drop", 1) + &rule("drop", 2), [2; 3]);
    assert_eq!(ended.succeeds().matches(": applied").count(), 3);
}
