//! `ringfence check` on large files, on sticks and on files in other encodings.

use ringfence_config::{MAX_FILE_BYTES, MAX_RULES, load};
use ringfence_tests::{Outcome, tool};

use crate::{Folder, piping};

/// As many rules as a box takes, with `name_length` letters in each name and no spare space.
fn dense_rules(name_length: usize) -> String {
    let rule = |n| {
        format!(
            "[[rule]]\naction='drop'\nname='{n:a<name_length$}'\nsource_mac='02:00:00:00:00:01'\n\
             source='2001:db8:aaaa:bbbb:cccc:dddd:eeee:1'\nprotocol=6\nsource_port=1024\n\
             destination='2001:db8:aaaa:bbbb:cccc:dddd:eeee:2'\ndestination_port=80\n"
        )
    };
    (0..MAX_RULES).map(rule).collect()
}

#[test]
fn what_it_prints_for_a_large_file_is_valid_and_means_the_same() {
    let folder = Folder::new();
    for (name_length, is_spelt_out) in [(20, true), (46, false)] {
        let file = dense_rules(name_length);
        let meaning = load(Some(file.as_bytes()), "").unwrap();
        assert!(meaning.to_string().len() > MAX_FILE_BYTES);
        folder.write("box.toml", file);
        let printed = folder.ringfence("check box.toml").succeeds();
        assert_eq!(printed.contains("protection = \"isolated\""), is_spelt_out);
        assert!(load(Some(printed.as_bytes()), "").unwrap() == meaning);
    }
    assert!(folder.notes("check box.toml --set ring=64").contains("no box will read this"));
    let mut merged = folder.ringfence("run --boot usb-bios --config box.toml --set ring=64");
    merged.fails_saying(&["over 1 MiB", "set the keys in it"]);
}

#[test]
fn it_reads_the_file_on_a_stick() {
    let folder = Folder::new();
    folder.write("box.toml", "ring = 128\n");
    folder.notes("image --config box.toml -o a@@b");
    let (disk, expected) = (folder.read("a@@b"), folder.ringfence("check box.toml").succeeds());
    assert_eq!(folder.ringfence("check a@@b").succeeds(), expected);
    let partition = piping(&disk[1 << 20..]);
    assert_eq!(folder.ringfence("check -").stdin(partition).succeeds(), expected);

    folder.write("stick", &disk);
    folder.write("edited", "\nring = 7\n");
    let mtools = |program, line: &str| {
        tool(program)
            .current_dir(&folder.0)
            .args(["-i", "stick@@1M"])
            .args(line.split(' '))
            .succeeds()
    };
    mtools("mcopy", "-o edited ::/ringfence.toml");
    folder.ringfence("check stick").fails_saying(&["ringfence.toml on stick: line 2"]);
    mtools("mdel", "::/ringfence.toml");
    folder.ringfence("check stick").fails_saying(&["ringfence.toml on stick", "no such file"]);
}

#[test]
fn a_guessed_encoding_is_pointed_out_by_each_command_that_reads_the_file() {
    let folder = Folder::new();
    folder.write("box.toml", b"ring = 64\n# Z\xfcrich\n");
    for line in ["check box.toml", "image --config box.toml", "pxe tree --config box.toml"] {
        let notes = folder.notes(line);
        assert!(notes.contains("warning: box.toml: line 2: this is not UTF-8"), "{notes}");
    }
    folder.write("box.toml", "ring = 64\n# Zürich\n");
    assert_eq!(folder.notes("check box.toml"), "");
}

#[test]
fn an_empty_file_is_valid_but_pointed_out() {
    let folder = Folder::new();
    for contents in ["", "\r\n"] {
        folder.write("box.toml", contents);
        assert!(folder.notes("check box.toml").contains("box.toml is empty"));
    }
}
