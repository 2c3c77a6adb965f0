//! DPDK's routines, behind the shim in `tests/bench/dpdk`.

mod tables;

use std::env;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use libloading::Library;
use ringfence_bench_loops::{SHIM_FILE, SHIM_VARIABLE};
use ringfence_config::Action;

use self::tables::{AclRule, FibPrefix};
use super::{Forwarder, Layout, RING, poll_until};
use crate::arena::ARENA;
use crate::card::REGISTERS_LEN;
use crate::workloads::Policy;
use crate::workloads::connections::CONNECTIONS;

/// Holds the pools and tables of all the cases of one run.
const HEAP_LEN: usize = 768 << 20;
/// Smaller batches may never have this many buffers due on both rings at the same poll.
const RECYCLED_AT_ONCE: u16 = 32;

/// A forwarder or a judge, which only the shim looks into.
type Handle = *mut c_void;
/// Null, or a string literal.
type Text = *const c_char;

/// The EAL starts once in a process, and never stops.
static SHIM: LazyLock<Result<Shim>> = LazyLock::new(Shim::load);

struct Shim {
    socket: c_int,
    open: unsafe extern "C" fn(&mut Handle, c_int, &[*mut u8; 2], u16, u16, u16, u16) -> Text,
    offer_recycling: unsafe extern "C" fn(Handle) -> Text,
    recycle: unsafe extern "C" fn(Handle, bool),
    recycled: unsafe extern "C" fn(Handle) -> u64,
    acl: unsafe extern "C" fn(c_int, *const AclRule, u32, bool) -> Handle,
    fib: unsafe extern "C" fn(c_int, *const FibPrefix, u32) -> Handle,
    hash: unsafe extern "C" fn(c_int, u32) -> Handle,
    filter: unsafe extern "C" fn(Handle, Handle),
    capture: unsafe extern "C" fn(Handle, c_int, u16) -> bool,
    captured: unsafe extern "C" fn(Handle) -> u64,
    use_method: unsafe extern "C" fn(Handle, c_uint) -> Text,
    poll: unsafe extern "C" fn(Handle) -> c_uint,
    _library: Library,
}

impl Shim {
    fn load() -> Result<Self> {
        let path = match env::var_os(SHIM_VARIABLE) {
            Some(path) => PathBuf::from(path),
            None => env::current_exe()?.with_file_name("..").join(SHIM_FILE),
        };
        let heap = ARENA.pointer(ARENA.reserve(HEAP_LEN), HEAP_LEN);
        // SAFETY: the library is our shim, the types are its functions', and the heap is its alone.
        unsafe {
            let library =
                Library::new(path).context("`make bench ARGS=shim` builds DPDK's shim")?;
            let start = library.get::<unsafe extern "C" fn(*mut u8, usize) -> c_int>(b"shim_start");
            let socket = start?(heap, HEAP_LEN);
            ensure!(socket >= 0, "DPDK's EAL did not start");
            Ok(Self {
                socket,
                open: *library.get(b"shim_open")?,
                offer_recycling: *library.get(b"shim_offer_recycling")?,
                recycle: *library.get(b"shim_recycle")?,
                recycled: *library.get(b"shim_recycled")?,
                acl: *library.get(b"shim_acl")?,
                fib: *library.get(b"shim_fib")?,
                hash: *library.get(b"shim_hash")?,
                filter: *library.get(b"shim_filter")?,
                capture: *library.get(b"shim_capture")?,
                captured: *library.get(b"shim_captured")?,
                use_method: *library.get(b"shim_use_method")?,
                poll: *library.get(b"shim_poll")?,
                _library: library,
            })
        }
    }

    /// What applies `policy`, if it needs anything.
    fn judge(&self, policy: &Policy) -> Result<Option<Handle>> {
        let judge = match policy {
            Policy::None => return Ok(None),
            Policy::Rules(rules, default) => {
                let rules: Vec<_> = rules.iter().map(AclRule::from).collect();
                let allows = *default == Action::Allow;
                // SAFETY: the shim reads that many rules, and keeps no pointer to them.
                unsafe { (self.acl)(self.socket, rules.as_ptr(), rules.len() as u32, allows) }
            }
            Policy::Set(routes) => {
                let prefixes: Vec<_> = routes.outermost_ipv4().map(FibPrefix::from).collect();
                // SAFETY: as for the rules.
                unsafe { (self.fib)(self.socket, prefixes.as_ptr(), prefixes.len() as u32) }
            }
            // SAFETY: the EAL has started, and the socket is its arena's.
            Policy::Tracked => unsafe { (self.hash)(self.socket, CONNECTIONS) },
        };
        ensure!(!judge.is_null(), "DPDK could not build its table");
        Ok(Some(judge))
    }
}

/// # Safety
/// The shim returned `text`.
unsafe fn read(text: Text) -> Option<String> {
    // SAFETY: what is not null is a string literal.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
}

pub struct Dpdk {
    shim: &'static Shim,
    forwarder: Handle,
    may_recycle: bool,
    batch: u16,
    captures: bool,
    /// The look-up's methods that this CPU has, or the capture's.
    methods: Vec<String>,
}

// SAFETY: DPDK's queues may be used by any one thread at a time.
unsafe impl Send for Dpdk {}

impl Dpdk {
    pub fn new(
        registers: [u64; 2],
        layout: Layout,
        may_recycle: bool,
        policy: &Policy,
    ) -> Result<Self> {
        let shim = SHIM.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let registers = registers.map(|address| ARENA.pointer(address, REGISTERS_LEN));
        let [ring, buffer, longest] =
            [RING as usize, layout.buffer, layout.longest].map(|it| it as u16);
        let (mut forwarder, mut look_ups) = (std::ptr::null_mut(), Vec::new());
        let judge = shim.judge(policy)?;
        // SAFETY: the registers are mapped for ever, and the forwarder is used only once it is open.
        unsafe {
            let (socket, batch) = (shim.socket, layout.batch);
            let opened =
                (shim.open)(&mut forwarder, socket, &registers, ring, buffer, longest, batch);
            let offer = || may_recycle.then(|| read((shim.offer_recycling)(forwarder))).flatten();
            if let Some(complaint) = read(opened).or_else(offer) {
                bail!("DPDK: {complaint}");
            }
            (shim.recycle)(forwarder, may_recycle);
            if let Some(judge) = judge {
                (shim.filter)(forwarder, judge);
                look_ups.extend((0..).map_while(|it| read((shim.use_method)(forwarder, it))));
            }
        }
        Ok(Self {
            shim,
            forwarder,
            may_recycle,
            batch: layout.batch,
            captures: false,
            methods: look_ups,
        })
    }

    /// Has it write every frame to `/dev/null` too.
    pub fn capturing(self, layout: Layout) -> Result<Self> {
        let Self { shim, forwarder, .. } = self;
        // SAFETY: the forwarder is open, and is asked for methods only once it has a capture.
        let methods = unsafe {
            let has_started = (shim.capture)(forwarder, shim.socket, layout.longest as u16);
            ensure!(has_started, "DPDK could not start its capture");
            (0..).map_while(|it| read((shim.use_method)(forwarder, it))).collect()
        };
        Ok(Self { captures: true, methods, ..self })
    }
}

impl Forwarder for Dpdk {
    fn forward(&mut self, frames: u32) {
        let (poll, forwarder) = (self.shim.poll, self.forwarder);
        // SAFETY: `shim_open` made this forwarder, and nothing frees it.
        poll_until(frames, || unsafe { poll(forwarder) });
    }

    /// Each of its own, first without recycling and then with.
    fn methods(&self) -> Vec<String> {
        self.methods
            .iter()
            .flat_map(|name| [name.clone(), format!("{name} with recycling")])
            .collect()
    }

    fn use_method(&mut self, method: usize) {
        // SAFETY: as in `forward`; a forwarder that has methods has a judge or a capture.
        unsafe {
            (self.shim.use_method)(self.forwarder, method as c_uint / 2);
            (self.shim.recycle)(self.forwarder, self.may_recycle && method % 2 == 1);
        }
    }

    /// DPDK falls back to its pool silently.
    fn check(&self, frames: u64) -> Result<()> {
        // SAFETY: as in `forward`.
        let recycled = unsafe { (self.shim.recycled)(self.forwarder) };
        let must_recycle =
            self.may_recycle && self.methods.is_empty() && self.batch >= RECYCLED_AT_ONCE;
        ensure!(
            recycled > frames / 2 || !must_recycle,
            "DPDK recycled {recycled} of {frames} buffers"
        );
        if self.captures {
            // SAFETY: as in `forward`; it has a capture.
            let written = unsafe { (self.shim.captured)(self.forwarder) };
            ensure!(written == frames, "DPDK wrote {written} of {frames} frames");
        }
        Ok(())
    }
}
