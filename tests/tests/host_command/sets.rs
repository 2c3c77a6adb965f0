//! How each command finds a configuration's lists, and what it makes of them.

use std::fs;

use ringfence_config::pack;
use ringfence_tests::{Outcome, lists, tool};

use crate::{Folder, holding};

const CONFIG: &str = "set = [{ name = 'blocked', file = 'lists/blocked.txt' }]\n\
                      rule = [{ action = 'drop', source = '@blocked' }]\n";

/// A folder `site` with the configuration and its list.
fn site(list: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    fs::create_dir_all(folder.path("site/lists")).unwrap();
    folder.write("site/box.toml", CONFIG);
    folder.write("site/lists/blocked.txt", list);
    folder
}

fn prefixes(packed: &[u8]) -> Vec<String> {
    let set = pack::read(Some(packed), "lists/blocked.txt").unwrap();
    set.prefixes().map(|prefix| prefix.to_string()).collect()
}

#[test]
fn a_list_is_found_beside_its_configuration_or_else_in_the_current_folder() {
    let folder = site("; a feed\r\n192.0.2.0/25 ; SBL1\r\n192.0.2.128/25\t64500\r\n");
    folder.notes("sets site/box.toml");
    assert_eq!(prefixes(&folder.read("site/box.sets")), ["192.0.2.0/24"]);
    let mut piped = folder.ringfence("sets - -o ../piped");
    piped.current_dir(folder.path("site")).stdin(holding(CONFIG)).succeeds();
    assert_eq!(folder.read("piped"), folder.read("site/box.sets"));

    let mut piped = folder.ringfence("sets /dev/stdin");
    piped.current_dir(folder.path("site")).stdin(holding(CONFIG)).succeeds();
    assert_eq!(folder.read("site/ringfence.sets"), folder.read("piped"));

    folder.write("plain.toml", "ring = 64");
    folder.ringfence("sets plain.toml").fails_saying(&["all that a box needs"]);
}

#[test]
fn each_command_names_a_bad_line_or_a_missing_list_and_writes_nothing() {
    let folder = site("192.0.2.1\n\n192.0.2.256\n");
    folder.stick("stick");
    let commands = ["check", "sets", "run --config", "image --config", "flash -y stick --config"];
    let each_fails_saying = |words: &[&str]| {
        for command in commands.into_iter().chain(["pxe tree --config"]) {
            folder.ringfence(&format!("{command} site/box.toml")).fails_saying(words);
        }
    };
    each_fails_saying(&["site/lists/blocked.txt: line 3", "192.0.2.256"]);
    fs::remove_file(folder.path("site/lists/blocked.txt")).unwrap();
    each_fails_saying(&["site/lists/blocked.txt", "No such file"]);
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 2);
    assert!(folder.read("stick").iter().all(|byte| *byte == 0));
}

#[test]
fn what_was_made_from_a_configuration_is_not_called_a_damaged_one() {
    let folder = site("192.0.2.1");
    folder.notes("sets site/box.toml");
    folder.write("initrd", [CONFIG.as_bytes(), &folder.read("site/box.sets")].concat());
    folder.write("cd", [&[0; 32768][..], b"\x01CD001\x01", &[0; 1 << 20]].concat());
    for (name, words) in
        [("site/box.sets", "compiled sets"), ("initrd", "compiled sets"), ("cd", "is a CD")]
    {
        folder.ringfence(&format!("check {name}")).fails_saying(&[words, "was made from"]);
    }
}

#[test]
fn no_output_overwrites_a_list() {
    let folder = site("192.0.2.1");
    let commands = [
        "sets site/box.toml -o",
        "image --config site/box.toml -o",
        "flash -y --config site/box.toml",
        "run --config site/box.toml --replay - --capture",
    ];
    for command in commands {
        let line = format!("{command} site/lists/blocked.txt");
        folder.ringfence(&line).fails_saying(&["a set's `file`", "would be overwritten"]);
    }
}

#[test]
fn no_output_overwrites_the_only_copy_of_a_list() {
    let folder = site("192.0.2.1");
    folder.notes("sets site/box.toml");
    fs::remove_file(folder.path("site/lists/blocked.txt")).unwrap();
    for command in ["image -o", "flash -y", "run --replay - --capture"] {
        let line = format!("{command} site/box.sets --config site/box.toml");
        folder.ringfence(&line).fails_saying(&["the copy of a set's", "would be overwritten"]);
    }
}

#[test]
fn pxe_keeps_the_list_of_one_box_even_under_the_name_of_its_sets() {
    let (folder, own) = (Folder::new(), "ringfence-52-54-00-12-34-56");
    folder.notes("pxe .");
    for name in [format!("{own}.sets"), "ringfence.sets".into()] {
        folder.write(&format!("{own}.toml"), CONFIG.replace("lists/blocked.txt", &name));
        folder.write(&name, "192.0.2.1");
        folder.ringfence("pxe .").fails_saying(&["a set's `file`", "would be overwritten"]);
        assert_eq!(folder.read(&name), b"192.0.2.1");
    }
}

#[test]
fn a_range_or_a_mask_that_is_ignored_draws_a_warning() {
    let folder = site("");
    for (line, is_doubted) in [
        ("192.0.2.1 - 192.0.2.9", true),
        ("192.0.2.0\t192.0.2.255\t24", true),
        ("\"192.0.2.0\",\"255.255.255.0\"", true),
        ("2001:db8:: /32", true),
        ("192.0.2.0/24, 198.51.100.0/24", true),
        ("192.0.2.0/24 198.51.100.1", false),
        ("192.0.2.1 # 192.0.2.2", false),
        ("192.0.2.1 // a scanner", false),
        ("192.0.2.1,64500,2024/01/02", false),
        (",,", false),
    ] {
        folder.write("site/lists/blocked.txt", format!("203.0.113.1\n{line}\n"));
        let notes = folder.notes("check site/box.toml");
        assert_eq!(notes.contains("blocked.txt: line 2: only the first"), is_doubted, "{line}");
    }
}

#[test]
fn check_says_what_memory_is_needed_and_warns_of_rules_that_never_match() {
    let folder = site("192.0.2.1");
    let needed = |line: &str| {
        let printed = folder.ringfence(line).succeeds();
        let (_, rest) = printed.split_once("The box needs at most ").expect(&printed);
        rest.split(' ').next().unwrap().parse::<usize>().unwrap()
    };
    let few = needed("check site/box.toml");
    folder.write("site/lists/blocked.txt", lists::scattered(100_000));
    assert!(needed("check site/box.toml") > few + 2);

    for (rules, words) in [
        ("{ action = 'allow' }, { action = 'drop', protocol = 6 }", "rule 1 takes all"),
        ("{ action = 'drop', source = '::/0', protocol = 44 }", "use `fragment`"),
        ("{ action = 'drop', source = '::/0', protocol = 'icmp' }", "mixes IP versions"),
    ] {
        folder.write("box.toml", format!("rule = [{rules}]"));
        let notes = folder.notes("check box.toml");
        assert!(notes.starts_with("warning: ") && notes.contains(words), "{notes}");
    }
}

#[test]
fn a_disk_grows_with_its_sets_and_is_read_back_whole() {
    let folder = site(lists::scattered(600_000));
    folder.stick("stick");
    folder.ringfence("flash -y stick --config site/box.toml").fails_saying(&["too small"]);
    folder.notes("image --config site/box.toml -o disk");
    folder.notes("sets disk -o read-back");
    folder.notes("sets site/box.toml");
    assert!(folder.read("read-back") == folder.read("site/box.sets"));

    let mtools = |program, line: &str| {
        tool(program)
            .current_dir(&folder.0)
            .args(["-i", "disk@@1M"])
            .args(line.split(' '))
            .succeeds()
    };
    assert!(
        mtools("mtype", "::/loader/entries/ringfence.conf").contains("/loader/ringfence.initrd")
    );
    mtools("mcopy", "::/loader/ringfence.initrd joined");
    assert!(folder.read("joined") == [CONFIG.as_bytes(), &folder.read("read-back")].concat());
    mtools("mdel", "::/ringfence.sets");
    folder.ringfence("check disk").fails_saying(&["ringfence.sets, which was not delivered"]);
}

#[test]
fn a_tree_has_the_sets_of_each_configuration_and_keeps_them() {
    let (folder, own) = (site("192.0.2.1"), "tree/ringfence-52-54-00-12-34-56");
    folder.notes("pxe tree --config site/box.toml");
    assert!(folder.notes("pxe tree").contains("so the copy of it in"));
    assert_eq!(prefixes(&folder.read("tree/ringfence.sets")), ["192.0.2.1/32"]);

    folder.write(&format!("{own}.toml"), CONFIG);
    fs::create_dir(folder.path("tree/lists")).unwrap();
    folder.write("tree/lists/blocked.txt", "2001:db8::/32");
    folder.notes("pxe tree --config site/box.toml");
    assert_eq!(prefixes(&folder.read(&format!("{own}.sets"))), ["2001:db8::/32"]);
    assert_eq!(prefixes(&folder.read("tree/ringfence.sets")), ["192.0.2.1/32"]);

    let report = folder.ringfence("pxe tree").succeeds();
    let list = folder.path("tree/lists/blocked.txt");
    assert!(report.contains(&format!("ringfence.sets is written anew, from {}", list.display())));
    assert_eq!(report.matches("written anew").count(), 1, "{report}");

    folder.write("tree/ringfence.toml", "# No rules.");
    assert!(folder.ringfence("pxe tree").succeeds().contains("ringfence.sets is removed"));
    assert!(!folder.path("tree/ringfence.sets").exists());
}
