//! What `ringfence pxe` prints and what it tells dnsmasq.

use std::process::Command;

use ringfence_tests::Outcome;

use crate::Folder;

#[test]
fn the_printed_commands_can_be_pasted_into_a_shell() {
    let folder = Folder::new();
    let tree = folder.path("Bob's $HOME; \"boot\" tree");
    let printed = folder.ringfence("pxe").arg(&tree).succeeds();
    let commands: Vec<_> = printed.lines().filter(|line| line.starts_with("  dnsmasq")).collect();
    let script = format!("dnsmasq() {{ printf '%s\\n' \"$#:$3\"; }}\n{}", commands.join("\n"));
    let tree = tree.display();
    assert_eq!(
        Command::new("sh").args(["-c", &script]).succeeds(),
        format!("3:{tree}/dnsmasq.conf\n3:{tree}/dnsmasq-proxy.conf\n")
    );
    assert_eq!(printed.matches("needs a host with an address").count(), 1, "{printed}");
}

#[test]
fn an_interface_must_have_a_name() {
    let folder = Folder::new();
    for name in ["", " ", "eth0 eth1"] {
        folder.ringfence("pxe tree --interface").arg(name).fails_saying(&["name an interface"]);
    }
    assert!(!folder.path("tree").exists());
}
