//! UEFI HTTP boot, and iPXE, from a web server that lies beyond a router and has a name.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use ringfence::kernel::IMAGE;
use ringfence_lab::{Boot, Firmware, Machine, Nic, Tap, Tethered, setup};
use ringfence_tests::{Namespace, Outcome, TestBox, boot, is_root_or_skip, ringfence, tool};

use crate::variables::without;
use crate::{assert_filters_as, assert_is_the_default_wire, assert_refuses, config};

pub const PURPOSE: &str = "dnsmasq in a network namespace";
const FOLDER: &str = "http://boot.test:8080/fleet/";
const OWN_FILE: &str = "ringfence-52-54-00-00-01-00.toml";

fn reply(status: &str, body: &[u8]) -> Vec<u8> {
    let head =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

pub fn file(body: &[u8]) -> Vec<u8> {
    reply("200 OK", body)
}

/// Answers one request with the reply for its name, and returns that name.
fn answer(mut client: TcpStream, replies: &[(&str, Vec<u8>)]) -> Option<String> {
    client.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    let lines = BufReader::new(&client).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let (method, name) = head.first()?.strip_suffix(" HTTP/1.1")?.split_once(" /fleet/")?;
    let for_us = head.iter().any(|line| line.starts_with("Host: boot.test"));
    let found = replies.iter().find(|(served, _)| for_us && *served == name);
    let mut whole =
        found.map_or_else(|| reply("404 Not Found", b"<h1>No</h1>"), |(_, whole)| whole.clone());
    if method == "HEAD" {
        whole.truncate(whole.windows(4).position(|place| place == b"\r\n\r\n")? + 4);
    }
    client.write_all(&whole).ok()?;
    Some(name.into())
}

/// Boots `machine` over its first port, with DHCP naming `boot_file`. Returns the names requested.
fn netboot(
    machine: Machine,
    boot_file: &str,
    replies: &[(&str, Vec<u8>)],
) -> (TestBox, Vec<String>) {
    let replies = [replies, &[("ringfence.efi", file(IMAGE))]].concat();
    let network = Namespace::create();
    let tap = network.enter(|| Tap::open("boot")).unwrap();
    for address in ["10.9.0.1/24", "10.9.1.1/32"] {
        network.run(&format!("ip address add {address} dev boot"));
    }
    network.run("ip link set boot up");
    let server = network.enter(|| TcpListener::bind("10.9.1.1:8080")).unwrap();
    server.set_nonblocking(true).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let mut dnsmasq = tool("dnsmasq");
    dnsmasq.args(["--no-daemon", "--no-ping", "--leasefile-ro", "--conf-file=/dev/null"]);
    dnsmasq.args(["--no-resolv", "--no-hosts", "--host-record=boot.test,10.9.1.1"]);
    dnsmasq.args(["--dhcp-range=10.9.0.50,10.9.0.60", "--dhcp-option-force=60,HTTPClient"]);
    dnsmasq.arg(format!("--dhcp-boot={FOLDER}{boot_file}"));
    dnsmasq.stderr(File::create(folder.path().join("log")).unwrap());
    let _dnsmasq = network.enter(|| Tethered::spawn(dnsmasq)).unwrap();

    let lab = boot(machine.pair(Nic::Virtio));
    let (stop, cable, requests) = (AtomicBool::new(false), lab.port(0), Mutex::new(Vec::new()));
    thread::scope(|scope| {
        scope.spawn(|| tap.patch(cable, &stop).unwrap());
        scope.spawn(|| {
            while !stop.load(Ordering::Relaxed) {
                match server.accept() {
                    Ok((client, _)) => requests.lock().unwrap().extend(answer(client, &replies)),
                    Err(_) => thread::sleep(Duration::from_millis(5)),
                }
            }
        });
        // The caller judges how the boot ended.
        let _ = lab.wait_until_ready();
        stop.store(true, Ordering::Relaxed);
    });
    eprintln!("{}", fs::read_to_string(folder.path().join("log")).unwrap());
    (lab, requests.into_inner().unwrap())
}

pub fn http_boot(replies: &[(&str, Vec<u8>)]) -> (TestBox, Vec<String>) {
    // OVMF would first wait for PXE to fail. Its network stack needs a source of randomness.
    let skipped = without(&["IPv4PXESupport", "IPv6PXESupport", "IPv6Support"]);
    let machine = Machine::new(Boot::Custom).firmware(Firmware::Uefi).args(skipped);
    netboot(machine.args(["-device", "virtio-rng-pci,addr=03.0"]), "ringfence.efi", replies)
}

#[test]
#[ignore = "run by make interop"]
fn http_boot_takes_the_boxs_own_file_however_long() {
    if is_root_or_skip(PURPOSE) {
        let own = ["#\n".repeat(100_000).into(), config("own")].concat();
        let (lab, requests) =
            http_boot(&[(OWN_FILE, file(&own)), ("ringfence.toml", file(&config("fleet")))]);
        assert_filters_as(&lab, "own");
        lab.console().wait_for(&format!("{FOLDER}{OWN_FILE}: {} bytes", own.len())).unwrap();
        assert!(!requests.contains(&"ringfence.toml".into()), "{requests:?}");
    }
}

#[test]
#[ignore = "run by make interop"]
fn http_boot_falls_back_to_the_fleets_file_even_in_chunks() {
    if is_root_or_skip(PURPOSE) {
        let mut chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n".to_vec();
        for chunk in
            ["#\n".repeat(5000).into(), config("fleet")].concat().chunks(999).chain([&[][..]])
        {
            chunked.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
        }
        let (lab, _) = http_boot(&[("ringfence.toml", chunked)]);
        assert_filters_as(&lab, "fleet");
        lab.console().wait_for(&format!("{FOLDER}{OWN_FILE}: not found")).unwrap();
    }
}

#[test]
#[ignore = "run by make interop"]
fn http_boot_gives_the_default_wire_only_if_the_server_has_no_file() {
    if is_root_or_skip(PURPOSE) {
        assert_is_the_default_wire(&http_boot(&[]).0);
        let mut cut_short = file(&config("own"));
        cut_short.truncate(cut_short.len() - 20);
        for (name, reply, words) in [
            (OWN_FILE, reply("403 Forbidden", b""), "403"),
            (OWN_FILE, cut_short, "the firmware cannot read it"),
            ("ringfence.toml.txt", file(&config("meant")), "ringfence.toml.txt looks like"),
        ] {
            assert_refuses(&http_boot(&[(name, reply)]).0, words);
        }
    }
}

#[test]
#[ignore = "run by make interop"]
fn ipxe_falls_back_to_the_fleets_file_only_if_the_boxs_own_is_absent() {
    if is_root_or_skip(PURPOSE) {
        let tree = tempfile::tempdir().unwrap();
        ringfence().arg("pxe").arg(tree.path()).succeeds();
        let served = [
            ("ringfence.ipxe", file(&fs::read(tree.path().join("ringfence.ipxe")).unwrap())),
            ("ringfence.toml", file(&config("fleet"))),
            (OWN_FILE, reply("403 Forbidden", b"")),
        ];
        let ipxe =
            || Machine::new(Boot::Kernel(setup::LOADERS.file("usr/lib/ipxe/ipxe.lkrn").unwrap()));
        assert_filters_as(&netboot(ipxe(), "ringfence.ipxe", &served[..2]).0, "fleet");
        let words = format!("{OWN_FILE}: the loader cannot read it");
        assert_refuses(&netboot(ipxe(), "ringfence.ipxe", &served).0, &words);
    }
}
