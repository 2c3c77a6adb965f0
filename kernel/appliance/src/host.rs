//! What the kernel gives the appliance besides its devices.

use alloc::boxed::Box;
use alloc::vec::Vec;
use ringfence_stage::Stage;

/// A stage that was built into the image.
#[derive(Clone, Copy)]
pub(crate) struct CustomStage {
    pub(crate) name: &'static str,
    pub(crate) create: fn() -> Box<dyn Stage>,
}

/// The CPUs of a box, its secret seed, and any custom stage.
#[non_exhaustive]
pub struct Host {
    pub(crate) cores: Vec<Option<u32>>,
    pub(crate) seed: u64,
    pub(crate) stage: Option<CustomStage>,
}

impl Host {
    /// `cores` holds the NUMA node of each CPU that can run a worker, the boot core first. `seed`
    /// is a number that the network cannot guess.
    pub fn new(cores: Vec<Option<u32>>, seed: u64) -> Self {
        Self { cores, seed, stage: None }
    }

    /// Has every frame of the box's wires and bridges pass a stage of one's own, after the filter
    /// and the mirror. `create` is called once for each core that forwards them.
    pub fn with_stage(self, name: &'static str, create: fn() -> Box<dyn Stage>) -> Self {
        Self { stage: Some(CustomStage { name, create }), ..self }
    }
}
