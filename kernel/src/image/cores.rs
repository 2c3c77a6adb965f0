//! Starts the other cores, gives them work, and stops them after a panic.

use crate::apic::{self, Apic, Signal};
use crate::exceptions::Handlers;
use crate::paging::{self, Use};
use crate::{clock, cpu, firmware, memory};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::arch::global_asm;
use core::mem::offset_of;
use core::ptr;
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use core::time::Duration;
use log::{info, warn};
use ringfence_kernel::frames::{Frames, PAGE};
use ringfence_types::heap;
use spin::{Mutex, Once};
use x86_64::structures::gdt::DescriptorFlags;
use x86_64::structures::paging::PageTable;

const STACK_SIZE: u64 = 256 * 1024;
/// Conventional memory, above the BIOS's own data.
const TRAMPOLINE_AREA: core::ops::Range<u64> = 0x8000..0xa_0000;
const CODE_SIZE: usize = 0x100;
const LONG_MODE_CODE: usize = 0xc0;
const CODE_SELECTOR: u16 = 8;

const AFTER_INIT: Duration = Duration::from_millis(10);
const BETWEEN_STARTS: Duration = Duration::from_micros(200);
const START_TIMEOUT: Duration = Duration::from_secs(5);
const TOLERATED_SKEW: Duration = Duration::from_millis(1);

type Job = Box<dyn FnOnce() + Send>;

/// The page that a core starts in.
#[repr(C, packed)]
struct Trampoline {
    code: [u8; CODE_SIZE],
    gdt: [u64; 2],
    gdt_limit: u16,
    gdt_base: u32,
    long_mode: u32,
    long_mode_selector: u16,
    /// A copy of the top page table, within the reach of real mode.
    low_root: u32,
    root: u64,
    entry: u64,
}

/// What one core needs, and how it answers.
#[repr(C)]
struct Launch {
    stack: u64,
    handlers: &'static Handlers,
    /// The time by its own counter.
    started_at: Once<Duration>,
    job: Once<Mutex<Option<Job>>>,
}

static LAUNCH: AtomicPtr<Launch> = AtomicPtr::new(ptr::null_mut());
/// The id of the boot core, once it has begun to start others.
static BOOT_CORE: Once<u32> = Once::new();
/// The id of each core that runs the kernel, and whether it has stopped for a panic.
static RUNNING: Once<(&Apic, Vec<(u32, AtomicBool)>)> = Once::new();

global_asm!(
    include_str!("cores.s"),
    code_size = const CODE_SIZE,
    long_mode_code = const LONG_MODE_CODE,
    gdt_limit = const offset_of!(Trampoline, gdt_limit),
    long_mode = const offset_of!(Trampoline, long_mode),
    low_root = const offset_of!(Trampoline, low_root),
    root = const offset_of!(Trampoline, root),
    entry = const offset_of!(Trampoline, entry),
    stack = const offset_of!(Launch, stack),
    launch = sym LAUNCH,
    core_main = sym core_main,
    options(att_syntax),
);

unsafe extern "C" {
    static trampoline: [u8; CODE_SIZE];
    static core_entry: u8;
}

/// A core that waits for its one job. Dropping the handle without giving one halts the core.
pub struct Core {
    id: u32,
    pub node: Option<u32>,
    launch: &'static Launch,
}

impl Core {
    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        self.launch.job.call_once(|| Mutex::new(Some(Box::new(job))));
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        self.launch.job.call_once(Mutex::default);
    }
}

/// Starts up to `per_node` other cores on each NUMA node, since ports may be on any. Only the
/// first call starts any, because a second would reset cores that are running.
pub fn start(per_node: usize) -> Vec<Core> {
    static CALLED: AtomicBool = AtomicBool::new(false);
    if CALLED.swap(true, Ordering::Relaxed) {
        return Vec::new();
    }
    let (tables, own, mut wanted) = (firmware::tables(), cpu::id(), Vec::new());
    // A second thread would share its core's execution units, so those come last.
    let threads = cpu::thread_mask();
    let (first, second): (Vec<u32>, Vec<u32>) =
        tables.cpus.iter().partition(|&id| id & threads == 0);
    for id in first.into_iter().chain(second).filter(|&id| id != own) {
        let node = tables.numa.node_of(id);
        if wanted.iter().filter(|&&(_, other)| other == node).count() < per_node {
            wanted.push((id, node));
        }
    }
    if wanted.is_empty() {
        return Vec::new();
    }
    let Some((apic, page)) = apic::local().zip(place_trampoline()) else {
        warn!("cores: the others cannot start without an APIC and two free pages below 640 KiB");
        return Vec::new();
    };
    BOOT_CORE.call_once(|| own);
    for &(id, _) in wanted.iter().filter(|(id, _)| apic.reaches(*id)) {
        // SAFETY: the core has not run the kernel yet.
        unsafe { apic.send(id, Signal::Init) };
    }
    clock::shared().spin(AFTER_INIT);
    let started = wanted.into_iter().filter_map(|(id, node)| {
        launch(apic, page, id, node).inspect_err(|why| warn!("cores: CPU {id} {why}")).ok()
    });
    let cores: Vec<_> = started.collect();
    info!("cores: {} of {} running, with {}", cores.len() + 1, tables.cpus.len(), apic.name());
    let ids = cores.iter().map(|core| core.id).chain([own]);
    RUNNING.call_once(|| (apic, ids.map(|id| (id, AtomicBool::new(false))).collect()));
    cores
}

/// Sends every other core into its NMI handler.
pub fn interrupt_others() {
    let Some((apic, ids)) = RUNNING.get() else { return };
    for &(id, _) in ids.iter().filter(|(id, _)| *id != cpu::id()) {
        // SAFETY: each of these cores has a handler for it.
        unsafe { apic.send(id, Signal::Nmi) };
    }
}

/// Where the NMI handler goes after a panic. It says that this core has stopped, and halts it.
///
/// # Safety
/// Called only by that handler, in which no further NMI arrives.
pub unsafe extern "C" fn stop_this_core() -> ! {
    let mut cores = RUNNING.get().into_iter().flat_map(|(_, cores)| cores);
    if let Some((_, stopped)) = cores.find(|(id, _)| *id == cpu::id()) {
        stopped.store(true, Ordering::Release);
    }
    cpu::halt()
}

/// Whether no other core will ever take a lock again.
pub fn others_have_stopped() -> bool {
    let own = cpu::id();
    match RUNNING.get() {
        Some((_, cores)) => {
            cores.iter().all(|(id, stopped)| *id == own || stopped.load(Ordering::Acquire))
        }
        // The others have no job yet, and only the boot core could give them one.
        None => BOOT_CORE.get().is_none_or(|&boot| boot == own),
    }
}

/// Returns the number of the page to start cores at.
fn place_trampoline() -> Option<u8> {
    let mut low = Frames::new();
    for free in memory::unoccupied().iter() {
        low.give(free.start.max(TRAMPOLINE_AREA.start)..free.end.min(TRAMPOLINE_AREA.end));
    }
    let page = low.take(2 * PAGE, PAGE, [])?;
    let low_root = page + PAGE;
    // SAFETY: the two pages are free RAM that nothing else is given.
    let mut space = unsafe { paging::address_space() };
    space.map_identity(page..low_root + PAGE, Use::Variables)?;
    let contents = Trampoline {
        // SAFETY: cores.s defines it, with this size, and it never changes.
        code: unsafe { trampoline },
        gdt: [0, DescriptorFlags::KERNEL_CODE64.bits()],
        gdt_limit: size_of::<[u64; 2]>() as u16 - 1,
        gdt_base: page as u32 + offset_of!(Trampoline, gdt) as u32,
        long_mode: page as u32 + LONG_MODE_CODE as u32,
        long_mode_selector: CODE_SELECTOR,
        low_root: low_root as u32,
        root: ptr::from_ref(space.root()).addr() as u64,
        entry: (&raw const core_entry).addr() as u64,
    };
    // SAFETY: both pages have just been mapped, and nothing else is given memory below 1 MiB.
    unsafe {
        ptr::with_exposed_provenance_mut::<Trampoline>(page as usize).write(contents);
        ptr::with_exposed_provenance_mut::<PageTable>(low_root as usize)
            .write(space.root().clone());
    }
    space.make_code(page)?;
    u8::try_from(page / PAGE).ok()
}

fn launch(apic: &Apic, page: u8, id: u32, node: Option<u32>) -> Result<Core, &'static str> {
    const NO_MEMORY: &str = "has no memory for its stacks; add memory, or lower cores";
    if !apic.reaches(id) {
        return Err("is out of reach; turn on x2APIC in the firmware");
    }
    heap::check([STACK_SIZE as usize]).or(Err(NO_MEMORY))?;
    let launch: &Launch = Box::leak(Box::new(Launch {
        stack: memory::new_stack(STACK_SIZE, node).ok_or(NO_MEMORY)?,
        handlers: Handlers::new(node).ok_or(NO_MEMORY)?,
        started_at: Once::new(),
        job: Once::new(),
    }));
    let (core, clock) = (Core { id, node, launch }, clock::shared());
    let before = clock.now();
    LAUNCH.store(ptr::from_ref(launch).cast_mut(), Ordering::Release);
    for wait in [BETWEEN_STARTS, START_TIMEOUT] {
        // SAFETY: the page holds the trampoline. A core that has started ignores the second signal.
        unsafe { apic.send(id, Signal::Start(page)) };
        let _ = clock.spin_until(wait, || launch.started_at.is_completed());
    }
    if !LAUNCH.swap(ptr::null_mut(), Ordering::AcqRel).is_null() {
        // SAFETY: the core claimed no launch, so it has no stack and can hold no lock.
        unsafe { apic.send(id, Signal::Init) };
    }
    let its_time = *launch.started_at.get().ok_or("did not start in time, and is left out")?;
    if its_time + TOLERATED_SKEW < before || clock.now() + TOLERATED_SKEW < its_time {
        return Err("has a clock that is out of step, and is left out; update the firmware");
    }
    Ok(core)
}

extern "C" fn core_main(launch: &'static Launch) -> ! {
    cpu::set_up();
    // SAFETY: this core alone has claimed the launch.
    unsafe { launch.handlers.install() };
    launch.started_at.call_once(clock::uptime);
    let job = launch.job.wait().lock().take();
    if let Some(job) = job {
        job();
    }
    cpu::halt()
}
