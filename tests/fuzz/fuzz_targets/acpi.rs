//! The kernel's walk from the root pointer through ACPI's tables.

#![no_main]

use std::hint::black_box;

use ringfence_kernel::acpi::Tables;

/// The tables that the kernel reads. The input's first byte chooses one.
const SIGNATURES: [&[u8; 4]; 8] =
    [b"MCFG", b"APIC", b"SRAT", b"SPCR", b"FACP", b"HPET", b"WDAT", b"DMAR"];
const ROOT_POINTER_LEN: usize = 20;
const HEADER_LEN: usize = 36;

fn summed(mut bytes: Vec<u8>, checksum: usize) -> Vec<u8> {
    bytes[checksum] = bytes.iter().fold(bytes[checksum], |rest, byte| rest.wrapping_sub(*byte));
    bytes
}

fn table(signature: &[u8; 4], revision: u8, body: &[u8]) -> Vec<u8> {
    let length = ((HEADER_LEN + body.len()) as u32).to_le_bytes();
    summed([signature, &length[..], &[revision], &[0; HEADER_LEN - 9], body].concat(), 9)
}

/// Memory with a root pointer at 0 and then an RSDT that lists `tables`, which comes last.
fn memory_with(tables: &[u8]) -> Vec<u8> {
    let rsdt = (ROOT_POINTER_LEN as u32).to_le_bytes();
    let root = summed([&b"RSD PTR "[..], &[0; 8], &rsdt].concat(), 8);
    let first = (ROOT_POINTER_LEN + HEADER_LEN + size_of::<u32>()) as u32;
    [&root, &table(b"RSDT", 1, &first.to_le_bytes()), tables].concat()
}

fn read(memory: &[u8]) {
    let tables = Tables::read(&memory, Some(0));
    black_box(tables.cpus.first().map(|cpu| tables.numa.node_of(*cpu)));
    assert!(tables.errors.iter().all(|error| error.to_string().contains("firmware")));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Checksums stop nearly every mutation, so each input is also tried further in.
    read(bytes);
    black_box(Tables::parse_one(bytes));
    read(&memory_with(bytes));
    if let [kind, revision, body @ ..] = bytes {
        let signature = SIGNATURES[usize::from(*kind) % SIGNATURES.len()];
        read(&memory_with(&table(signature, *revision, body)));
    }
});
