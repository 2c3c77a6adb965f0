//! Fetches files by TFTP, with the client that fetched the image.

use super::firmware::{Firmware, check};
use super::interrupts::call;
use super::netboot::{self, Origin, Packet};
use super::search::{Failure, NO_IPV6, Search};
use crate::names::FILE_NAME;
use arrayvec::ArrayString;
use core::fmt::Write;
use core::net::Ipv4Addr;
use core::ptr::{self, NonNull};
use uefi_raw::protocol::network::pxe::{
    PxeBaseCodeMode, PxeBaseCodePacket, PxeBaseCodeProtocol, PxeBaseCodeTftpOpcode,
};
use uefi_raw::{Boolean, Handle, IpAddress, Status};

/// Room for the longest folder that a DHCP option can hold, a name and a terminator.
const PATH_LIMIT: usize = 320;

fn bytes(packet: &PxeBaseCodePacket) -> &Packet {
    packet.as_ref()
}

/// The firmware's PXE client.
pub struct Pxe(NonNull<PxeBaseCodeProtocol>);

impl Pxe {
    /// The client of `device`, if it has been used.
    pub fn of(firmware: &Firmware, device: Handle) -> Option<Self> {
        let pxe = firmware.protocol(device, &PxeBaseCodeProtocol::GUID).map(Self);
        pxe.filter(|pxe| pxe.mode().started.is_true())
    }

    /// Looks beside the boot file that DHCP named.
    pub fn search(&self, search: &mut Search) {
        let mode = self.mode();
        if mode.using_ipv6.is_true() {
            return search.info.refuse(format_args!("{NO_IPV6}"));
        }
        let replies = [
            (mode.pxe_reply_received, &mode.pxe_reply),
            (mode.proxy_offer_received, &mode.proxy_offer),
            (mode.dhcp_ack_received, &mode.dhcp_ack),
        ];
        let mut received = replies.into_iter().filter(|(received, _)| received.is_true());
        let Some(origin) = received.find_map(|(_, reply)| Origin::of(bytes(reply))) else {
            return search.info.could_not_look(format_args!(
                "DHCP named no boot file to look beside; pass {FILE_NAME} as an initrd"
            ));
        };
        search.on_server(
            format_args!("tftp://{}/{}", Ipv4Addr::from(origin.server), origin.folder),
            netboot::client(bytes(&mode.dhcp_ack)),
            |name, into| self.download(&origin, name, into),
        );
    }

    /// A copy, because the firmware changes its own during each call.
    fn mode(&self) -> PxeBaseCodeMode {
        // SAFETY: the protocol always points to its mode.
        unsafe { self.0.as_ref().mode.read() }
    }

    fn download(&self, origin: &Origin, name: &str, into: &mut [u8]) -> Result<usize, Failure> {
        let mut path = ArrayString::<PATH_LIMIT>::new();
        write!(path, "{}{name}\0", origin.folder).map_err(|_| Failure::LongName)?;
        let mut len = into.len() as u64;
        // SAFETY: the path is terminated, and the firmware writes at most `len` bytes.
        let status = unsafe {
            call(|| {
                (self.0.as_ref().mtftp)(
                    self.0.as_ptr(),
                    PxeBaseCodeTftpOpcode::TFTP_READ_FILE,
                    into.as_mut_ptr().cast(),
                    Boolean::FALSE,
                    &mut len,
                    ptr::null(),
                    &IpAddress::new_v4(origin.server),
                    path.as_ptr(),
                    ptr::null(),
                    Boolean::FALSE,
                )
            })
        };
        let mode = self.mode();
        if status == Status::TFTP_ERROR && mode.tftp_error_received.is_true() {
            let (code, words) = (mode.tftp_error.error_code, mode.tftp_error.error_string);
            let absent = netboot::means_absent(code, netboot::text(&words));
            return Err(if absent { Failure::Absent } else { Failure::Server(words) });
        }
        check(status)?;
        Ok(len as usize)
    }
}
