//! What the kernel gives the appliance besides its devices.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use ringfence_stage::Stage;

/// A stage that was built into the image.
#[derive(Clone, Copy)]
pub(crate) struct CustomStage {
    pub(crate) name: &'static str,
    pub(crate) create: fn() -> Box<dyn Stage>,
}

/// Gives the seconds since 1970, when it can.
pub(crate) type TimeOfDay = Arc<dyn Fn() -> Option<u64> + Send + Sync>;

/// What a CPU last measured of itself.
pub struct Gauge {
    pub(crate) id: u32,
    /// Its speed and its count of SMIs. A value beyond 32 bits stands for none.
    readings: [AtomicU64; 2],
}

impl Gauge {
    /// For the CPU with this APIC id, which has measured nothing yet.
    pub fn new(id: u32) -> Arc<Self> {
        Arc::new(Self { id, readings: [u64::MAX; 2].map(AtomicU64::new) })
    }

    /// Takes new readings.
    pub fn set(&self, megahertz: Option<u32>, smis: Option<u32>) {
        for (reading, value) in self.readings.iter().zip([megahertz, smis]) {
            reading.store(value.map_or(u64::MAX, u64::from), Relaxed);
        }
    }

    pub(crate) fn megahertz(&self) -> Option<u32> {
        self.readings[0].load(Relaxed).try_into().ok()
    }

    pub(crate) fn smis(&self) -> Option<u64> {
        Some(self.readings[1].load(Relaxed)).filter(|&count| count != u64::MAX)
    }
}

/// The CPUs of a box, its secret seed, and any custom stage.
#[non_exhaustive]
pub struct Host {
    pub(crate) cores: Vec<Option<u32>>,
    /// How many of the other cores are used before the boot core.
    pub(crate) before_boot_core: usize,
    pub(crate) gauges: Vec<Arc<Gauge>>,
    pub(crate) seed: u64,
    pub(crate) stage: Option<CustomStage>,
    pub(crate) time_of_day: Option<TimeOfDay>,
}

impl Host {
    /// `cores` holds the NUMA node of each CPU that can run a worker, the boot core first and
    /// then the best. `seed` is a number that the network cannot guess.
    pub fn new(cores: Vec<Option<u32>>, seed: u64) -> Self {
        let (before_boot_core, gauges) = (cores.len(), Vec::new());
        Self { cores, before_boot_core, gauges, seed, stage: None, time_of_day: None }
    }

    /// Has the boot core forward once `count` others do, because the rest are slower.
    #[doc(hidden)]
    pub fn with_boot_core_after(self, count: usize) -> Self {
        Self { before_boot_core: count, ..self }
    }

    /// Gives each CPU's gauge, in the same order.
    #[doc(hidden)]
    pub fn with_gauges(self, gauges: Vec<Arc<Gauge>>) -> Self {
        Self { gauges, ..self }
    }

    /// Dates a recording by a clock that gives the `seconds` since 1970, or none at times.
    #[doc(hidden)]
    pub fn with_time_of_day(
        self,
        seconds: impl Fn() -> Option<u64> + Send + Sync + 'static,
    ) -> Self {
        Self { time_of_day: Some(Arc::new(seconds)), ..self }
    }

    /// Has every frame of the box's wires and bridges pass a stage of one's own, after the filter
    /// and the mirror. `create` is called once for each core that forwards them.
    pub fn with_stage(self, name: &'static str, create: fn() -> Box<dyn Stage>) -> Self {
        Self { stage: Some(CustomStage { name, create }), ..self }
    }
}
