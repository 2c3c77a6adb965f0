//! `ringfence recording init` on files. `qemu_deploy` has it on loop devices, beside `flash`.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use ringfence_recording::{Checkpoint, FRONT_BYTES};
use ringfence_tests::Outcome;

use super::MIB;
use crate::{Folder, holding};

#[test]
fn it_asks_first_and_wipes_both_ends_and_no_more() {
    let (folder, mib) = (Folder::new(), MIB as usize);
    let old = vec![0xa5; 5 * mib + 512];
    folder.write("disk", &old);
    let init = || folder.ringfence("recording init disk");
    init().stdin(holding("no\n")).fails_saying(&["will be lost", "nothing was written", "--yes"]);
    assert!(folder.read("disk") == old);

    let said = init().stdin(holding("y\n")).succeeds();
    assert!(
        said.contains("It holds other data") && said.contains("prepared and verified"),
        "{said}"
    );
    let new = folder.read("disk");
    let first = Checkpoint::of_prepared(&new).unwrap().label;
    assert_eq!(first.drive_bytes(), 5 * MIB);
    let middle = mib..old.len() - mib;
    assert!(new[FRONT_BYTES..mib].iter().chain(&new[middle.end..]).all(|&byte| byte == 0));
    assert!(new[middle.clone()] == old[middle]);

    assert!(init().arg("--yes").succeeds().contains("prepared, and unused"));
    assert_ne!(Checkpoint::of_prepared(&folder.read("disk")).unwrap().label.id, first.id);
}

#[test]
fn a_recording_is_named_before_it_goes_and_none_of_it_comes_back() {
    let folder = Folder::new();
    folder.recording(8 * MIB).add_many(0, 512, 1);
    let said = folder.ringfence("recording init disk --yes").succeeds();
    assert!(said.contains("It holds a recording of 2.0 MiB"), "{said}");
    folder.export("").has([]).says(&["nothing has been recorded", "damage: none"]);
}

#[test]
fn a_terabyte_file_is_made_sparse_and_stays_so() {
    let folder = Folder::new();
    folder.ringfence("recording init disk").fails_saying(&["No such file", "--size"]);
    for flags in ["--size 1T", "--size 1TiB --yes", "--size 1099511627777 --yes", "--yes"] {
        folder.ringfence(&format!("recording init disk {flags}")).succeeds();
        let file = fs::metadata(folder.path("disk")).unwrap();
        assert!(file.len() == 1 << 40 && file.blocks() * 512 < MIB / 4, "{flags}: {file:?}");
    }
}

#[test]
fn what_cannot_be_prepared_is_refused_and_left_alone() {
    let folder = Folder::new();
    folder.write("small", [7; 4096]);
    folder.stick("held");
    let holder = File::open(folder.path("held")).unwrap();
    holder.lock().unwrap();
    for (line, words) in [
        ("small --yes", "too small: 4.0 MiB"),
        ("small --yes --size 8M", "leave it out"),
        ("held --yes --force", "in use"),
        (". --yes", "neither a disk nor a file"),
        ("- --yes", "standard output"),
        ("new --size 1M", "needs 4.0 MiB"),
        ("new --size much", "64M"),
        ("new --size 15E", "cannot make new"),
    ] {
        folder.ringfence(&format!("recording init {line}")).fails_saying(&[words]);
    }
    assert!(folder.read("small") == [7; 4096] && !folder.path("new").exists());
    assert!(folder.read("held").iter().all(|&byte| byte == 0));
}
