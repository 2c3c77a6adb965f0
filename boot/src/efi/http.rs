//! Fetches files with the firmware's HTTP client, after the image itself came by HTTP boot.
//!
//! The client is set up as EDK II's own boot driver sets it up (NetworkPkg/HttpBootDxe): with the
//! address that DHCP gave. That driver has left the gateway and the name servers with the port.

use super::device_path::HttpBoot;
use super::firmware::{Firmware, check};
use super::interrupts::call;
use super::search::{Failure, NO_IPV6, Search};
use super::web;
use crate::names::{self, FILE_NAME};
use arrayvec::{ArrayString, ArrayVec};
use core::ffi::{CStr, c_void};
use core::fmt::Write;
use core::ptr::{self, NonNull};
use core::slice;
use core::sync::atomic::{AtomicBool, Ordering};
use uefi_raw::protocol::driver::ServiceBindingProtocol;
use uefi_raw::protocol::network::http::{
    HttpAccessPoint, HttpConfigData, HttpHeader, HttpMessage, HttpMethod, HttpProtocol,
    HttpRequestData, HttpRequestOrResponse, HttpResponseData, HttpStatusCode, HttpToken,
    HttpV4AccessPoint, HttpVersion,
};
use uefi_raw::table::boot::{EventNotifyFn, EventType, TimerDelay, Tpl};
use uefi_raw::{Event, Handle, Ipv4Address, Status};

const URL_LIMIT: usize = 512;
/// How long each [`STRETCH`] of a file may take, in the firmware's units of 100 ns.
const PATIENCE: u64 = 30 * 10_000_000;
const STRETCH: usize = 1 << 20;

/// Whether the firmware has finished with the one token that it holds.
static DONE: AtomicBool = AtomicBool::new(false);

extern "efiapi" fn mark_done(_: Event, _: *mut c_void) {
    DONE.store(true, Ordering::Release);
}

/// Looks beside the image, which came from the device at `path`.
pub fn search(firmware: &Firmware, path: &[u8], boot: &HttpBoot, search: &mut Search) {
    let Some(address) = boot.ipv4 else { return search.info.refuse(format_args!("{NO_IPV6}")) };
    let service = firmware.locate(path, &HttpProtocol::SERVICE_BINDING_GUID);
    let (Some((service, _)), Some((host, folder))) = (service, web::host_and_folder(boot.url))
    else {
        return search.info.could_not_look(format_args!(
            "the firmware offers no way to fetch {FILE_NAME} from beside the image; pass it as an initrd"
        ));
    };
    search.on_server(folder, boot.mac, |name, into| {
        let mut url = ArrayVec::<u16, URL_LIMIT>::new();
        for unit in folder.encode_utf16().chain(name.encode_utf16()).chain([0]) {
            url.try_push(unit).map_err(|_| Failure::LongName)?;
        }
        // A client of its own for each file, so that no reply is left half read.
        Client::new(firmware, service, address).map_err(Failure::Firmware)?.get(host, &url, into)
    });
}

struct Client<'a> {
    firmware: &'a Firmware<'a>,
    service: NonNull<ServiceBindingProtocol>,
    handle: Handle,
    http: *mut HttpProtocol,
    done: Event,
    deadline: Event,
}

/// How the end of a body is known.
enum Framing {
    Length(usize),
    Chunks,
}

impl<'a> Client<'a> {
    fn new(
        firmware: &'a Firmware<'a>,
        service: NonNull<ServiceBindingProtocol>,
        [address, mask]: [[u8; 4]; 2],
    ) -> Result<Self, Status> {
        let services = firmware.services;
        let none = ptr::null_mut();
        let mut client =
            Self { firmware, service, handle: none, http: none.cast(), done: none, deadline: none };
        let mut local = HttpV4AccessPoint {
            local_address: Ipv4Address(address),
            local_subnet: Ipv4Address(mask),
            ..HttpV4AccessPoint::default()
        };
        let settings = HttpConfigData {
            http_version: HttpVersion::HTTP_VERSION_11,
            access_point: HttpAccessPoint { ipv4_node: &mut local },
            ..HttpConfigData::default()
        };
        let notify: Option<EventNotifyFn> = Some(mark_done);
        // SAFETY: the firmware gave us the protocols, writes one pointer for each thing that it
        // makes, and copies the settings.
        unsafe {
            check(call(|| (service.as_ref().create_child)(service.as_ptr(), &mut client.handle)))?;
            let http = firmware.protocol(client.handle, &HttpProtocol::GUID);
            client.http = http.ok_or(Status::UNSUPPORTED)?.as_ptr();
            check(call(|| ((*client.http).configure)(client.http, &settings)))?;
            let create = services.create_event;
            check(call(|| {
                create(EventType::NOTIFY_SIGNAL, Tpl::NOTIFY, notify, none, &mut client.done)
            }))?;
            check(call(|| {
                create(EventType::TIMER, Tpl::CALLBACK, None, none, &mut client.deadline)
            }))?;
        }
        client.renew_deadline()?;
        Ok(client)
    }

    fn renew_deadline(&self) -> Result<(), Status> {
        let set_timer = self.firmware.services.set_timer;
        // SAFETY: the event is a timer of ours.
        check(unsafe { call(|| set_timer(self.deadline, TimerDelay::RELATIVE, PATIENCE)) })
    }

    /// `url` ends in a terminator.
    fn get(&self, host: &str, url: &[u16], into: &mut [u8]) -> Result<usize, Failure> {
        let mut terminated = ArrayString::<URL_LIMIT>::new();
        write!(terminated, "{host}\0").map_err(|_| Failure::LongName)?;
        let header =
            |name: &CStr, field_value| HttpHeader { field_name: name.as_ptr().cast(), field_value };
        let mut headers = [
            header(c"Host", terminated.as_ptr()),
            header(c"Accept", c"*/*".as_ptr().cast()),
            header(c"User-Agent", c"Ringfence".as_ptr().cast()),
        ];
        let request = HttpRequestData { method: HttpMethod::GET, url: url.as_ptr() };
        let mut message = HttpMessage {
            data: HttpRequestOrResponse { request: &request },
            header_count: headers.len(),
            header: headers.as_mut_ptr(),
            ..HttpMessage::default()
        };
        // SAFETY: all that the message points to is alive, and its strings are terminated.
        unsafe { self.exchange((*self.http).request, &mut message) }.map_err(Failure::Firmware)?;

        match self.read_head()? {
            Framing::Length(len) => {
                let into = into.get_mut(..len).ok_or(Failure::Oversized)?;
                let mut done = 0;
                while done < len {
                    done = self.read_body(into, done)?;
                }
                Ok(len)
            }
            Framing::Chunks => {
                let mut done = 0;
                while done < into.len() {
                    done = self.read_body(into, done)?;
                    if let Some(len) = web::join_chunks(&mut into[..done]) {
                        return Ok(len);
                    }
                }
                Err(Failure::Oversized)
            }
        }
    }

    fn read_head(&self) -> Result<Framing, Failure> {
        let mut response = HttpResponseData::default();
        let data = HttpRequestOrResponse { response: &mut response };
        let mut message = HttpMessage { data, ..HttpMessage::default() };
        // SAFETY: the message points only to the response.
        match unsafe { self.exchange((*self.http).response, &mut message) } {
            Ok(()) | Err(Status::HTTP_ERROR) => {}
            Err(status) => return Err(Failure::Firmware(status)),
        }
        match response.status_code {
            HttpStatusCode::STATUS_200_OK => {}
            HttpStatusCode::STATUS_404_NOT_FOUND | HttpStatusCode::STATUS_410_GONE => {
                return Err(Failure::Absent);
            }
            other => return Err(Failure::Http(other)),
        }
        let first = NonNull::new(message.header).ok_or(Failure::Unframed)?;
        // SAFETY: the firmware has allocated that many headers, which stay until boot services end.
        let headers = unsafe { slice::from_raw_parts(first.as_ptr(), message.header_count) };
        let value = |name: &str| {
            // SAFETY: a header's name and value are terminated strings.
            let text =
                |text: *const u8| unsafe { CStr::from_ptr(text.cast()) }.to_str().unwrap_or("");
            let found =
                headers.iter().find(|header| text(header.field_name).eq_ignore_ascii_case(name));
            found.map(|header| text(header.field_value).trim())
        };
        if value("Transfer-Encoding").is_some_and(|codings| names::contains(codings, "chunked")) {
            return Ok(Framing::Chunks);
        }
        value("Content-Length")
            .and_then(|len| len.parse().ok())
            .map(Framing::Length)
            .ok_or(Failure::Unframed)
    }

    /// Adds what has come of the body to the first `done` bytes, and returns how many there are then.
    fn read_body(&self, into: &mut [u8], done: usize) -> Result<usize, Failure> {
        let into = &mut into[done..];
        let body = into.as_mut_ptr().cast();
        let mut message = HttpMessage { body, body_length: into.len(), ..HttpMessage::default() };
        // SAFETY: the firmware writes at most `body_length` bytes.
        unsafe { self.exchange((*self.http).response, &mut message) }.map_err(Failure::Firmware)?;
        let all = done + message.body_length.min(into.len());
        if all / STRETCH > done / STRETCH {
            self.renew_deadline().map_err(Failure::Firmware)?;
        }
        Ok(all)
    }

    /// Hands `message` to the firmware by `submit`, and waits until it is done with it.
    ///
    /// # Safety
    /// `message` is as `submit` needs it.
    unsafe fn exchange(
        &self,
        submit: unsafe extern "efiapi" fn(*mut HttpProtocol, *mut HttpToken) -> Status,
        message: &mut HttpMessage,
    ) -> Result<(), Status> {
        let mut token = HttpToken { event: self.done, status: Status::NOT_READY, message };
        let token = &raw mut token;
        DONE.store(false, Ordering::Relaxed);
        // SAFETY: the token outlives the firmware's use of it, which resetting the client ends.
        unsafe {
            check(call(|| submit(self.http, token)))?;
            loop {
                if call(|| (self.firmware.services.check_event)(self.deadline)) != Status::NOT_READY
                {
                    let _ = call(|| ((*self.http).cancel)(self.http, token));
                    let _ = call(|| ((*self.http).configure)(self.http, ptr::null()));
                    return Err(Status::TIMEOUT);
                }
                if DONE.load(Ordering::Acquire) {
                    return check((*token).status);
                }
                let _ = call(|| ((*self.http).poll)(self.http));
            }
        }
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        // SAFETY: each of these was made by `new`, and is not used again.
        unsafe {
            if !self.handle.is_null() {
                let _ = call(|| {
                    (self.service.as_ref().destroy_child)(self.service.as_ptr(), self.handle)
                });
            }
            for event in [self.done, self.deadline].into_iter().filter(|event| !event.is_null()) {
                let _ = call(|| (self.firmware.services.close_event)(event));
            }
        }
    }
}
