//! Reads `boot_params`. Offsets are those of Linux's Documentation/arch/x86/zero-page.rst and
//! `struct screen_info`.

use crate::command_line;
use crate::verdict::NO_INITRD;
use crate::{BootInfo, COMMAND_LINE_LIMIT, Framebuffer};
use arrayvec::ArrayVec;
use core::ops::Range;

pub type BootParams = [u8; 4096];

const VIDEO_TYPE: usize = 0x0f;
const LFB_WIDTH: usize = 0x12;
const LFB_HEIGHT: usize = 0x14;
const LFB_DEPTH: usize = 0x16;
const LFB_BASE: usize = 0x18;
const LFB_PITCH: usize = 0x24;
/// Pairs of size and position, for red, green and blue.
const LFB_CHANNELS: usize = 0x26;
const VIDEO_CAPABILITIES: usize = 0x36;
const LFB_BASE_HIGH: usize = 0x3a;
const RSDP: usize = 0x70;
const INITRD_HIGH: usize = 0xc0;
const INITRD_SIZE_HIGH: usize = 0xc4;
const COMMAND_LINE_HIGH: usize = 0xc8;
const EFI_SIGNATURE: usize = 0x1c0;
const EFI_SYSTEM_TABLE: usize = 0x1c4;
const EFI_MAP_STRIDE: usize = 0x1c8;
const EFI_MAP: usize = 0x1d0;
const EFI_MAP_SIZE: usize = 0x1d4;
const EFI_SYSTEM_TABLE_HIGH: usize = 0x1d8;
const EFI_MAP_HIGH: usize = 0x1dc;
const E820_COUNT: usize = 0x1e8;
const SENTINEL: usize = 0x1ef;
const LOADER_TYPE: usize = 0x210;
const INITRD: usize = 0x218;
const INITRD_SIZE: usize = 0x21c;
const COMMAND_LINE: usize = 0x228;
const E820_TABLE: usize = 0x2d0;

const VIDEO_VESA: u8 = 0x23;
const VIDEO_EFI: u8 = 0x70;
const VIDEO_64_BIT_BASE: u64 = 1 << 1;
const E820_ENTRY_SIZE: usize = 20;
const E820_LIMIT: usize = 128;
const E820_USABLE: u64 = 1;
const LOADER_SYSLINUX: u8 = 3;
const LOADER_IPXE: u8 = 4;
const LOADER_GRUB: u8 = 7;
/// Our own 32-bit entry maps this much.
const MAPPED_END: u64 = 1 << 32;

fn number(bytes: &[u8], offset: usize, len: usize) -> u64 {
    bytes[offset..offset + len].iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn halves(params: &BootParams, low: usize, high: usize) -> u64 {
    number(params, high, 4) << 32 | number(params, low, 4)
}

/// A field whose upper half was added to the protocol later. If the loader copied the sentinel
/// from our header, that half holds a piece of the header too.
fn extended(params: &BootParams, low: usize, high: usize) -> u64 {
    if params[SENTINEL] == 0 { halves(params, low, high) } else { number(params, low, 4) }
}

/// Everything but the command line, which lies elsewhere.
pub fn describe(params: &BootParams) -> BootInfo {
    let mut info = BootInfo {
        rsdp: Some(number(params, RSDP, 8)).filter(|&address| address != 0),
        framebuffer: framebuffer(params),
        ..BootInfo::default()
    };
    read_memory_map(params, &mut info);
    read_initrd(params, &mut info);
    info
}

pub fn read_initrd(params: &BootParams, info: &mut BootInfo) {
    let start = extended(params, INITRD, INITRD_HIGH);
    let size = extended(params, INITRD_SIZE, INITRD_SIZE_HIGH);
    if size == 0 {
        info.note(format_args!("initrd: none given"));
    } else {
        info.note(format_args!("initrd: {size} bytes"));
        info.configuration = Some(start..start.saturating_add(size));
    }
}

/// Decides, once the command line is known, whether a lack of an initrd means that there is no
/// configuration.
pub fn judge_absence(params: &BootParams, info: &mut BootInfo) {
    if info.configuration.is_some() {
        return;
    }
    let line = info.command_line;
    match (params[LOADER_TYPE] >> 4, command_line::initrd_name(&line)) {
        (LOADER_GRUB, _) => info.could_not_look(format_args!("{NO_INITRD}")),
        (LOADER_IPXE, _) => info.judge_ipxe(),
        // It stops at a file that it cannot load, so the one named was empty.
        (LOADER_SYSLINUX, _) | (_, None) => {}
        (_, Some(name)) => info.refuse(format_args!(
            "the loader did not load initrd={name}; give it the file as its initrd"
        )),
    }
}

/// What a loader that has ended UEFI's boot services passes on of them.
#[derive(Debug, PartialEq, Eq)]
pub struct EfiInfo {
    pub system_table: u64,
    pub memory_map: Range<u64>,
    pub descriptor_size: usize,
}

/// Linux's `struct efi_info`, if the loader ran on 64-bit UEFI and left it all within our reach.
pub fn efi_info(params: &BootParams) -> Option<EfiInfo> {
    let system_table = halves(params, EFI_SYSTEM_TABLE, EFI_SYSTEM_TABLE_HIGH);
    let map = halves(params, EFI_MAP, EFI_MAP_HIGH);
    let memory_map = map..map.saturating_add(number(params, EFI_MAP_SIZE, 4));
    let reachable =
        [system_table, map, memory_map.end].iter().all(|at| (1..MAPPED_END).contains(at));
    // A loader that names ACPI's root itself, as kexec does, may not have mapped the rest.
    let wanted = params[EFI_SIGNATURE..].starts_with(b"EL64") && number(params, RSDP, 8) == 0;
    let descriptor_size = number(params, EFI_MAP_STRIDE, 4) as usize;
    (reachable && wanted).then_some(EfiInfo { system_table, memory_map, descriptor_size })
}

pub fn command_line_address(params: &BootParams) -> Option<u64> {
    Some(extended(params, COMMAND_LINE, COMMAND_LINE_HIGH)).filter(|&address| address != 0)
}

/// Takes `bytes` up to their terminator.
pub fn read_command_line(bytes: impl Iterator<Item = u8>, info: &mut BootInfo) {
    const ONE_TOO_MANY: usize = COMMAND_LINE_LIMIT + 1;
    let bytes: ArrayVec<u8, ONE_TOO_MANY> =
        bytes.take_while(|&byte| byte != 0).take(ONE_TOO_MANY).collect();
    info.set_command_line(bytes.utf8_chunks().flat_map(|chunk| {
        let damage = chunk.invalid().first().map(|_| char::REPLACEMENT_CHARACTER);
        chunk.valid().chars().chain(damage)
    }));
    command_line::read_reports(info);
}

fn read_memory_map(params: &BootParams, info: &mut BootInfo) {
    let count = usize::from(params[E820_COUNT]).min(E820_LIMIT);
    let entries = params[E820_TABLE..].chunks_exact(E820_ENTRY_SIZE).take(count).map(|entry| {
        let start = number(entry, 0, 8);
        (start..start.saturating_add(number(entry, 8, 8)), number(entry, 16, 4))
    });
    for (range, _) in entries.clone().filter(|&(_, kind)| kind == E820_USABLE) {
        info.usable.insert(range);
    }
    // Entries may overlap, in any order. The stricter one wins.
    for (range, _) in entries.filter(|&(_, kind)| kind != E820_USABLE) {
        info.usable.remove(range);
    }
}

fn framebuffer(params: &BootParams) -> Option<Framebuffer> {
    if ![VIDEO_VESA, VIDEO_EFI].contains(&params[VIDEO_TYPE]) {
        return None;
    }
    let word = |offset| number(params, offset, 2) as usize;
    let mask = |channel: usize| {
        let [size, position] = [0, 1].map(|field| params[LFB_CHANNELS + 2 * channel + field]);
        (1u32.checked_shl(size.into())? - 1).checked_shl(position.into())
    };
    let address = match number(params, VIDEO_CAPABILITIES, 4) & VIDEO_64_BIT_BASE {
        0 => number(params, LFB_BASE, 4),
        _ => halves(params, LFB_BASE, LFB_BASE_HIGH),
    };
    Some(Framebuffer {
        address,
        width: word(LFB_WIDTH),
        height: word(LFB_HEIGHT),
        pitch: word(LFB_PITCH),
        pixel_size: word(LFB_DEPTH).div_ceil(8),
        masks: [mask(0)?, mask(1)?, mask(2)?],
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn with_memory(entries: &[(u64, u64, u32)]) -> BootParams {
        let mut params = [0; 4096];
        params[0x1e8] = entries.len() as u8;
        for (slot, (start, len, kind)) in params[0x2d0..].chunks_mut(20).zip(entries) {
            slot.copy_from_slice(
                &[&start.to_le_bytes()[..], &len.to_le_bytes(), &kind.to_le_bytes()].concat(),
            );
        }
        params
    }

    #[test]
    fn a_reserved_entry_wins_over_a_later_usable_one() {
        let info = describe(&with_memory(&[(0x3000, 0x1000, 2), (0, 0x8000, 1), (0x7000, 16, 3)]));
        let usable: Vec<_> = info.usable.iter().collect();
        assert_eq!(usable, [0..0x3000, 0x4000..0x7000, 0x7010..0x8000]);
    }

    #[test]
    fn the_initrd_and_the_command_line_may_lie_above_4_gib() {
        let mut params = with_memory(&[]);
        (params[0x219], params[0xc0], params[0x21c]) = (0x10, 2, 9);
        (params[0x229], params[0xc8]) = (0x20, 3);
        assert_eq!(describe(&params).configuration, Some(0x2_0000_1000..0x2_0000_1009));
        assert_eq!(command_line_address(&params), Some(0x3_0000_2000));
    }

    #[test]
    fn upper_halves_that_came_with_the_sentinel_are_not_believed() {
        let mut params = with_memory(&[]);
        (params[0x219], params[0x21c], params[0xc4], params[0x1ef]) = (0x10, 9, 6, 0xff);
        assert_eq!(describe(&params).configuration, Some(0x1000..0x1009));
    }

    #[test]
    fn a_missing_initrd_is_absence_only_if_the_loader_would_have_stopped_at_a_failure() {
        let refuses = |loader: u8, line: &str| {
            let mut params = with_memory(&[]);
            params[0x210] = loader;
            let mut info = describe(&params);
            read_command_line(line.bytes(), &mut info);
            judge_absence(&params, &mut info);
            info.unreadable.is_some()
        };
        let [syslinux, ipxe, grub, qemu] = [0x31, 0x40, 0x72, 0xb0];
        assert!(refuses(grub, "BOOT_IMAGE=/ringfence.efi") && refuses(qemu, "initrd=box.toml"));
        assert!(refuses(ipxe, "") && !refuses(ipxe, "noinitrd") && !refuses(ipxe, "ring=64"));
        assert!(!refuses(grub, "noinitrd") && !refuses(qemu, "ring=64"));
        assert!(!refuses(syslinux, "initrd=empty.toml") && !refuses(ipxe, "initrd=empty.toml"));
    }

    #[test]
    fn efis_tables_are_read_only_where_they_are_mapped() {
        let mut params = with_memory(&[]);
        params[0x1c0..0x1c4].copy_from_slice(b"EL64");
        (params[0x1c5], params[0x1c8], params[0x1d1], params[0x1d4]) = (0x10, 48, 0x20, 96);
        let left =
            EfiInfo { system_table: 0x1000, memory_map: 0x2000..0x2060, descriptor_size: 48 };
        assert_eq!(efi_info(&params), Some(left));
        params[0x1d8] = 1;
        assert_eq!(efi_info(&params), None);
    }

    #[test]
    fn a_command_line_is_never_cut_short_silently() {
        let mut info = BootInfo::default();
        read_command_line(b"ring=64 \xff\0junk".iter().copied(), &mut info);
        assert_eq!((info.command_line.as_str(), info.unreadable), ("ring=64 \u{fffd}", None));

        let mut info = BootInfo::default();
        read_command_line(core::iter::repeat(b'x'), &mut info);
        assert!(info.unreadable.unwrap().contains("longer than 4095 bytes"));
    }

    proptest! {
        #[test]
        fn any_parameters_are_read_without_a_panic(
            mut params in prop::collection::vec(prop_oneof![Just(0), Just(1), any::<u8>()], 4096),
        ) {
            params[VIDEO_TYPE] = VIDEO_EFI;
            let info = describe(&params.try_into().unwrap());
            prop_assert!(info.usable.iter().all(|range| !range.is_empty()));
        }
    }
}
