//! Finds the command line and the configuration of an image that was started as an EFI application.

use super::device_path::HttpBoot;
use super::firmware::{Firmware, check};
use super::interrupts::call;
use super::search::{Buffer, Failure, Search};
use super::tftp::Pxe;
use super::volume::Volume;
use super::{http, options};
use crate::names::{FILE_NAME, SEARCH_DEPTH};
use crate::verdict::NO_INITRD;
use crate::{BootInfo, command_line};
use core::{mem, ptr, slice};
use uefi_raw::protocol::file_system::SimpleFileSystemProtocol;
use uefi_raw::protocol::loaded_image::LoadedImageProtocol;
use uefi_raw::protocol::media::LoadFile2Protocol;
use uefi_raw::{Boolean, Handle, Status, guid};

/// The device path under which loaders offer an initrd to Linux: one vendor media node, then the
/// end node (`LINUX_EFI_INITRD_MEDIA_GUID` in Linux's include/linux/efi.h).
fn initrd_path() -> [u8; 24] {
    let mut path = [0; 24];
    path[..4].copy_from_slice(&[4, 3, 20, 0]);
    path[4..20].copy_from_slice(&guid!("5568e427-68fc-4f3d-ac74-ca555231cc68").to_bytes());
    path[20..].copy_from_slice(&[0x7f, 0xff, 4, 0]);
    path
}

/// What is allocated before any file's length is known. Most files fit.
const FIRST_BUFFER: usize = 1 << 20;

/// A buffer from the firmware's pool.
struct Pooled<'a>(&'a Firmware<'a>, &'static mut [u8]);

impl Buffer for Pooled<'_> {
    fn bytes(&mut self) -> &mut [u8] {
        self.1
    }

    fn resize(&mut self, len: usize) -> Result<(), Failure> {
        let new = self.0.allocate(len).map_err(|_| Failure::NoMemory)?;
        let (kept, old) = (len.min(self.1.len()), mem::replace(&mut self.1, new));
        self.1[..kept].copy_from_slice(&old[..kept]);
        // SAFETY: it came from the pool, and this was the only reference to it.
        unsafe { self.0.free(old.as_ptr()) };
        Ok(())
    }
}

/// Reads the load options, and then looks for the file in each place in turn.
pub fn read_settings(firmware: &Firmware, info: &mut BootInfo) {
    let image =
        firmware.protocol::<LoadedImageProtocol>(firmware.image, &LoadedImageProtocol::GUID);
    let Some(image) = image else {
        return info.refuse(format_args!("the firmware hides where the image came from"));
    };
    // SAFETY: the firmware keeps an image's description for as long as it runs.
    let image = unsafe { image.as_ref() };
    if !image.load_options.is_null() {
        let len = image.load_options_size as usize;
        // SAFETY: the description gives the options' place and size.
        options::read(unsafe { slice::from_raw_parts(image.load_options.cast(), len) }, info);
    }
    let [Ok(buffer), Ok(scratch)] = [(); 2].map(|()| firmware.allocate(FIRST_BUFFER)) else {
        return info.refuse(format_args!("no memory to read {FILE_NAME} into; add memory"));
    };
    let buffer = &mut Pooled(firmware, buffer);
    find(firmware, image.device_handle, &mut Search { info, buffer, scratch });
    // SAFETY: it was allocated above, and the search is over.
    unsafe { firmware.free(scratch.as_ptr()) };
}

fn find(firmware: &Firmware, device: Handle, search: &mut Search) {
    let line = search.info.command_line;
    let volume = Volume::of(firmware, device);
    if let Some(name) = command_line::initrd_name(&line) {
        if !volume.is_some_and(|volume| on_volume(&volume, name, search))
            && !as_initrd(firmware, search)
        {
            search.info.refuse(format_args!("initrd={name} names a file that is not there"));
        }
        return;
    }
    if as_initrd(firmware, search) {
        return;
    }
    // GRUB's `linux` command adds this word. No other file stands in for an initrd that it failed to load.
    let by_grub = line.starts_with("BOOT_IMAGE=");
    if by_grub && !command_line::wants_no_file(&line) {
        return search.info.could_not_look(format_args!("{NO_INITRD}"));
    }
    if volume.as_ref().is_some_and(|volume| on_volume(volume, FILE_NAME, search)) || by_grub {
        return;
    }
    // iPXE offers both a volume and a PXE client.
    if let Some(pxe) = Pxe::of(firmware, device) {
        pxe.search(search);
        if volume.is_some() && search.info.configuration.is_none() {
            search.info.judge_ipxe();
        }
    } else if volume.is_some() {
        on_other_volumes(firmware, device, search.info);
    } else if let Some((path, boot)) =
        firmware.path_of(device).and_then(|path| Some((path, HttpBoot::of(path)?)))
    {
        http::search(firmware, path, &boot, search);
    } else {
        search.info.could_not_look(format_args!(
            "the firmware cannot read the device that the image came from, so {FILE_NAME} was not \
             looked for; put both on a FAT volume, or pass the file as an initrd"
        ));
    }
}

/// Returns whether the search has ended.
fn as_initrd(firmware: &Firmware, search: &mut Search) -> bool {
    let path = initrd_path();
    let found = firmware.locate::<LoadFile2Protocol>(&path, &LoadFile2Protocol::GUID);
    let Some((loader, rest)) = found else { return false };
    let load = |len: &mut usize, into: *mut u8| {
        // SAFETY: the loader writes at most `len` bytes.
        check(unsafe {
            call(|| {
                (loader.as_ref().load_file)(loader.as_ptr(), rest, Boolean::FALSE, len, into.cast())
            })
        })
    };
    search.read_alone("", "initrd", |_, into| {
        // GRUB gives the size only when the buffer is too small, so that is asked first.
        let mut len = 0;
        match load(&mut len, ptr::null_mut()) {
            Ok(()) | Err(Status::BUFFER_TOO_SMALL) => {}
            Err(status) => return Err(status.into()),
        }
        if (1..into.len()).contains(&len) {
            load(&mut len, into.as_mut_ptr()).map_err(Failure::Firmware)?;
        }
        Ok(len)
    })
}

/// Returns whether the search has ended.
fn on_volume(volume: &Volume, name: &str, search: &mut Search) -> bool {
    let fetch = |name: &str, into: &mut [u8]| volume.read(name, into);
    let ended = search.read("", name, fetch) || search.read_stray_sets("", name, fetch);
    match volume.lookalike(name, SEARCH_DEPTH) {
        Ok(Some(other)) => search.info.note_lookalike(other.escape_debug()),
        Err(failure) if !ended => {
            search.info.could_not_look(format_args!("a folder of the boot volume: {failure}"));
        }
        _ => {}
    }
    ended
}

/// People put the image on one disk and the file on another. Those disks are not ours, so one that
/// cannot be read is passed over.
fn on_other_volumes(firmware: &Firmware, device: Handle, info: &mut BootInfo) {
    let others = firmware.handles(&SimpleFileSystemProtocol::GUID).filter(|&other| other != device);
    let mut volumes = others.filter_map(|other| Volume::of(firmware, other));
    if let Some(other) = volumes.find_map(|volume| volume.lookalike("", 0).ok()?) {
        info.note_lookalike(format_args!("{} on another volume", other.escape_debug()));
    }
}
