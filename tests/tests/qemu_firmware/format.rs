//! The rules that loaders and firmware hold the file to.

use crate::number;
use ringfence::kernel::IMAGE;

const PAGE: u64 = 4096;

fn field(offset: usize, len: usize) -> u64 {
    number(IMAGE, offset, len)
}

#[test]
fn the_image_fits_in_two_mebibytes() {
    assert!(IMAGE.len() <= 2 << 20, "it has {} bytes", IMAGE.len());
}

#[test]
fn the_image_names_no_folder_of_the_machine_that_built_it() {
    let workspace = env!("CARGO_MANIFEST_DIR").strip_suffix("tests").unwrap();
    let text = String::from_utf8_lossy(IMAGE);
    for folder in [&format!("{workspace}kernel"), "/registry/src/", "/toolchains/"] {
        assert!(!text.contains(folder), "it holds {folder}");
    }
}

/// Linux's Documentation/arch/x86/boot.rst, and what rust-hypervisor-firmware adds to it.
#[test]
fn it_is_a_relocatable_bzimage_with_a_64_bit_entry() {
    assert_eq!((field(0x1fe, 2), &IMAGE[0x202..0x206]), (0xaa55, &b"HdrS"[..]));
    assert!(field(0x206, 2) >= 0x020c, "protocol 2.12 brought xloadflags");
    assert_eq!(field(0x211, 1) & 1, 1, "loaded high");
    assert_eq!(field(0x234, 1), 1, "relocatable");
    assert!((2u64 << 20).is_multiple_of(field(0x230, 4)), "2 MiB is aligned enough");
    assert_eq!(field(0x236, 2) & 1, 1, "a 64-bit entry");
    assert!(0x202 + field(0x201, 1) >= 0x268, "the header reaches handover_offset");

    let payload = IMAGE.len() as u64 - (field(0x1f1, 1) + 1) * 512;
    assert_eq!(field(0x1f4, 4) * 16, payload, "syssize");
    assert!((payload..3 << 20).contains(&field(0x260, 4)), "init_size");
}

/// What Secure Boot's digest and firmware with strict NX need: whole pages, no gaps, no RWX.
#[test]
fn it_is_an_nx_compatible_efi_application() {
    const WRITE: u64 = 1 << 31;
    const EXECUTE: u64 = 1 << 29;
    let pe = field(0x3c, 4) as usize;
    let optional = pe + 24;
    assert_eq!((&IMAGE[..2], &IMAGE[pe..pe + 4]), (&b"MZ"[..], &b"PE\0\0"[..]));
    assert_eq!((field(pe + 4, 2), field(optional, 2)), (0x8664, 0x20b), "x86-64, PE32+");
    assert_eq!(field(pe + 8, 4), 0, "no time stamp");
    assert_eq!(field(pe + 22, 2) & 1, 0, "relocations are not stripped");
    assert_eq!(field(optional + 24, 8), 0, "ImageBase");
    assert_eq!(field(optional + 32, 4), PAGE, "SectionAlignment");
    assert_eq!(field(optional + 68, 2), 10, "an EFI application");
    assert_eq!(field(optional + 70, 2) & 0x100, 0x100, "NX compatible");
    assert!(field(optional + 108, 4) >= 6, "a place for a certificate");
    assert_ne!(field(optional + 156, 4), 0, "a relocation block");

    let headers = field(optional + 60, 4);
    let (mut in_memory, mut in_file, mut entry_is_code) = (headers, headers, false);
    let first = optional + field(pe + 20, 2) as usize;
    for section in (first..).step_by(40).take(field(pe + 6, 2) as usize) {
        let [size, address, file_size, offset, flags] =
            [8, 12, 16, 20, 36].map(|offset| field(section + offset, 4));
        assert_eq!((address, offset), (in_memory, in_file));
        assert!(size % PAGE == 0 && file_size % PAGE == 0 && file_size <= size);
        assert_ne!(flags & (WRITE | EXECUTE), WRITE | EXECUTE);
        (in_memory, in_file) = (address + size, offset + file_size);
        entry_is_code |=
            flags & EXECUTE != 0 && (address..in_memory).contains(&field(optional + 16, 4));
    }
    assert_eq!((in_memory, in_file), (field(optional + 56, 4), IMAGE.len() as u64));
    assert!(entry_is_code);
}

/// shim's SBAT.md: lines of six fields, none of them empty, in a section of their own.
#[test]
fn it_names_its_generation_for_shim() {
    let section = IMAGE.windows(8).position(|name| name == b".sbat\0\0\0").unwrap();
    let [size, offset] = [16, 20].map(|offset| field(section + offset, 4) as usize);
    let text = str::from_utf8(&IMAGE[offset..][..size]).unwrap().trim_end_matches('\0');
    let lines: Vec<Vec<_>> = text.lines().map(|line| line.split(',').collect()).collect();
    assert!(lines.iter().all(|fields| fields.len() == 6 && !fields.contains(&"")), "{text}");
    assert_eq!((lines[0][0], lines[1][0]), ("sbat", "ringfence"));
    assert_eq!(lines[1][4], env!("CARGO_PKG_VERSION"));
}
