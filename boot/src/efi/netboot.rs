//! What a PXE boot's DHCP replies say about where the configuration is.

use crate::names;
use core::ops::Range;

const SERVER_ADDRESS: Range<usize> = 20..24;
const CLIENT_MAC: usize = 28;
const BOOT_FILE: Range<usize> = 108..236;
const OPTIONS: usize = 240;

const OPTION_PAD: u8 = 0;
const OPTION_SERVER_ID: u8 = 54;
const OPTION_TFTP_SERVER: u8 = 66;
const OPTION_BOOT_FILE: u8 = 67;
const OPTION_END: u8 = 255;

const TFTP_UNDEFINED: u8 = 0;
const TFTP_NOT_FOUND: u8 = 1;
/// EDK II keeps no more of a server's message than this.
const TFTP_MESSAGE_LIMIT: usize = 126;

/// A DHCP packet, as PXE Base Code keeps it.
pub type Packet = [u8; 1472];

/// Where the image came from.
#[derive(Debug, PartialEq, Eq)]
pub struct Origin<'a> {
    pub server: [u8; 4],
    pub folder: &'a str,
}

impl<'a> Origin<'a> {
    /// `None` if `reply` names no boot file, as when a proxy server names it instead.
    pub fn of(reply: &'a Packet) -> Option<Self> {
        let file = text(option(reply, OPTION_BOOT_FILE).unwrap_or(&reply[BOOT_FILE]));
        let named = option(reply, OPTION_TFTP_SERVER)
            .and_then(|name| text(name).parse().ok())
            .map(|address: core::net::Ipv4Addr| address.octets());
        let identifier = option(reply, OPTION_SERVER_ID).and_then(|id| id.try_into().ok());
        let servers = [reply[SERVER_ADDRESS].try_into().ok(), named, identifier];
        let server = servers.into_iter().flatten().find(|&server| server != [0; 4])?;
        let folder = &file[..file.rfind(['/', '\\']).map_or(0, |slash| slash + 1)];
        (!file.is_empty()).then_some(Self { server, folder })
    }
}

/// The address of the port that was given this lease.
pub fn client(acknowledgement: &Packet) -> [u8; 6] {
    core::array::from_fn(|index| acknowledgement[CLIENT_MAC + index])
}

/// Whether a TFTP error says that the file does not exist. EDK II keeps only the high byte of the
/// code, which is always zero, so there the server's words have to decide.
pub fn means_absent(code: u8, words: &str) -> bool {
    let says = |phrase| names::contains(words, phrase);
    let phrases = ["not found", "no such file", "cannot find", "not exist"];
    // dnsmasq says "file PATH not found", whose end a long path pushes out. It starts its other
    // messages differently.
    let cut_short = words.len() >= TFTP_MESSAGE_LIMIT && words.starts_with("file /");
    code == TFTP_NOT_FOUND || code == TFTP_UNDEFINED && (cut_short || phrases.into_iter().any(says))
}

/// The text in `bytes`, up to a terminator or the first damage.
pub fn text(bytes: &[u8]) -> &str {
    let bytes = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

fn option(packet: &Packet, wanted: u8) -> Option<&[u8]> {
    let mut rest = &packet[OPTIONS..];
    loop {
        rest = match *rest {
            [OPTION_PAD, ref after @ ..] => after,
            [code, len, ref after @ ..] if code != OPTION_END => {
                let (value, after) = after.split_at_checked(len.into())?;
                if code == wanted {
                    return Some(value);
                }
                after
            }
            _ => return None,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn reply(server: [u8; 4], file: &str, options: &[u8]) -> Packet {
        let mut packet = [0; 1472];
        packet[20..24].copy_from_slice(&server);
        packet[28..34].copy_from_slice(&[0xaa, 0xbb, 0xcc, 0x0d, 0xee, 0xff]);
        packet[108..][..file.len()].copy_from_slice(file.as_bytes());
        packet[240..][..options.len()].copy_from_slice(options);
        packet
    }

    #[test]
    fn the_reply_gives_the_images_folder_and_the_machines_address() {
        let packet = reply([10, 0, 0, 1], "fleet/a/ringfence.efi", &[]);
        assert_eq!(Origin::of(&packet).unwrap().folder, "fleet/a/");
        assert_eq!(client(&packet), [0xaa, 0xbb, 0xcc, 0x0d, 0xee, 0xff]);
    }

    #[test]
    fn options_may_name_the_file_and_the_server() {
        let packet = reply([0; 4], "", b"\0\x36\x04\x0a\0\0\x02\x43\x06b\\x.e\0\xff");
        assert_eq!(Origin::of(&packet), Some(Origin { server: [10, 0, 0, 2], folder: "b\\" }));
        let packet = reply([0; 4], "x.efi", b"\x36\x04\x0a\0\0\x02\x42\x0810.0.0.3\xff");
        assert_eq!(Origin::of(&packet), Some(Origin { server: [10, 0, 0, 3], folder: "" }));
        assert_eq!(Origin::of(&reply([10, 0, 0, 1], "", &[])), None);
    }

    #[test]
    fn only_absence_lets_the_next_name_be_tried() {
        assert!(means_absent(1, ""));
        assert!(means_absent(0, "File not found"));
        assert!(!means_absent(0, "cannot access ringfence.toml: Permission denied"));
        assert!(!means_absent(2, "user not found"));
        assert!(!means_absent(0, ""));
        let path = "/long".repeat(30);
        assert!(means_absent(0, &format!("file {path} not found")[..126]));
        assert!(!means_absent(0, &format!("cannot access {path}: Permission denied")[..126]));
        assert!(!means_absent(0, "file /a is locked"));
    }

    proptest! {
        #[test]
        fn any_reply_gives_a_whole_folder(file in "[a-z/]{0,255}", noise: Vec<u8>) {
            let options = [&[67, file.len() as u8], file.as_bytes(), &noise].concat();
            for packet in [reply([1; 4], "", &options), reply([0; 4], "x", &noise)] {
                let folder = Origin::of(&packet).map_or("", |origin| origin.folder);
                prop_assert!(folder.is_empty() || folder.ends_with(['/', '\\']));
            }
        }
    }
}
