//! Taking over a unit that is already running. QEMU's firmware never uses VT-d, so the test sets
//! the unit up over QEMU's qtest socket before the machine starts.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use ringfence_lab::Nic;
use ringfence_tests::{TestBox, boot, machine};
use serde_json::json;

use crate::{assert_says, assert_works};

const UNIT: u64 = 0xfed9_0000;
const GCMD: u64 = UNIT + 0x18;
const GSTS: u64 = UNIT + 0x1c;
const RTADDR: u64 = UNIT + 0x20;
const FSTS: u64 = UNIT + 0x34;
const IQT: u64 = UNIT + 0x88;
const IQA: u64 = UNIT + 0x90;
const IRTA: u64 = UNIT + 0xb8;

const TE: u64 = 1 << 31;
const SRTP: u64 = 1 << 30;
const QIE: u64 = 1 << 26;
const IRE: u64 = 1 << 25;
const SIRTP: u64 = 1 << 24;
const IQE: u64 = 1 << 4;
const SCALABLE: u64 = 1 << 10;
const WIDE_DESCRIPTORS: u64 = 1 << 11;
const INVALIDATE_ALL_CONTEXTS: u64 = 0x11;
const NO_SUCH_DESCRIPTOR: u64 = 0xf;

/// A memory module that the memory map leaves out, as it would memory that firmware keeps.
const RESERVED: u64 = 1 << 32;
const EMPTY_TABLE: u64 = RESERVED;
const QUEUE: u64 = RESERVED + 0x1000;

struct Firmware(BufReader<UnixStream>);

impl Firmware {
    fn ask(&mut self, request: &str) -> String {
        writeln!(self.0.get_ref(), "{request}").unwrap();
        let mut reply = String::new();
        self.0.read_line(&mut reply).unwrap();
        reply.strip_prefix("OK").unwrap_or_else(|| panic!("{request}: {reply}")).trim().into()
    }

    fn read32(&mut self, address: u64) -> u64 {
        let reply = self.ask(&format!("readl {address:#x}"));
        u64::from_str_radix(reply.trim_start_matches("0x"), 16).unwrap()
    }

    fn write64(&mut self, address: u64, value: u64) {
        self.ask(&format!("writeq {address:#x} {value:#x}"));
    }

    fn command(&mut self, bit: u64) {
        let lasting = self.read32(GSTS) & (TE | QIE | IRE);
        self.ask(&format!("writel {GCMD:#x} {:#x}", lasting | bit));
        assert_ne!(self.read32(GSTS) & bit, 0);
    }

    /// Turns translation on with every device denied.
    fn translate(&mut self, format: u64) {
        self.write64(RTADDR, EMPTY_TABLE | format);
        self.command(SRTP);
        self.command(TE);
    }

    /// Starts a queue and gives it one descriptor, with no wait after it.
    fn queue(&mut self, width: u64, descriptor: u64) {
        self.write64(IQA, QUEUE | width);
        self.command(QIE);
        self.write64(QUEUE, descriptor);
        self.write64(IQT, if width == WIDE_DESCRIPTORS { 32 } else { 16 });
    }
}

fn boot_after(properties: &str, settings: &str, set_up: impl FnOnce(&mut Firmware)) -> TestBox {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("qtest");
    let machine = machine().pair(Nic::Virtio).iommu(properties).command_line(settings);
    let lab = boot(
        machine
            .args(["-S", "-qtest-log", "none", "-qtest"])
            .args([format!("unix:{},server=on,wait=off", socket.display())])
            .args(["-m", "slots=1,maxmem=2G", "-object", "memory-backend-ram,id=kept,size=2M"])
            .args(["-device".into(), format!("pc-dimm,memdev=kept,addr={RESERVED:#x}")]),
    );
    set_up(&mut Firmware(BufReader::new(UnixStream::connect(socket).unwrap())));
    lab.qmp("cont", json!({})).unwrap();
    lab
}

#[test]
fn translation_interrupt_remapping_and_a_halted_queue() {
    let lab = boot_after("", "", |firmware| {
        firmware.translate(0);
        firmware.write64(IRTA, EMPTY_TABLE);
        firmware.command(SIRTP);
        firmware.command(IRE);
        firmware.queue(0, NO_SUCH_DESCRIPTOR);
        assert_eq!(firmware.read32(FSTS), IQE);
    });
    assert_works(&lab);
    assert_says(&lab, &["had left on: translation, the invalidation queue, interrupt remapping"]);
}

#[test]
fn scalable_mode_and_a_wide_queue_that_ends_in_no_wait() {
    let lab = boot_after("scalable-mode=on", "", |firmware| {
        firmware.translate(SCALABLE);
        firmware.queue(WIDE_DESCRIPTORS, INVALIDATE_ALL_CONTEXTS);
        assert_eq!(firmware.read32(FSTS), 0);
    });
    assert_works(&lab);
    assert_says(
        &lab,
        &["had left on: translation, scalable or abort mode, the invalidation queue"],
    );
}

#[test]
fn protection_off_lifts_what_firmware_left() {
    assert_works(&boot_after("", "protection=off", |firmware| firmware.translate(0)));
}
