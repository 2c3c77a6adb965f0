//! The filter's stage on batches of frames, with and without AVX2.

mod packet;
mod rates;
mod reference;
mod tracking;
mod verdicts;

use std::sync::Arc;
use std::time::Duration;

use ringfence_base::Simd;
use ringfence_config::{PortId, load_full};
use ringfence_forward::policy::filter::Filter;
use ringfence_forward::policy::track::{Connections, Counts};
use ringfence_forward::{DropCause, FilterStage};
use ringfence_stage::{Batch, FrameMask, Heads, Stage};

/// Each test runs with both.
fn simds() -> [Simd; 2] {
    [Simd::BASELINE, Simd::detect()]
}

/// What all cores share. Port `n` is `01:00.n`.
struct Shared {
    filter: Arc<Filter>,
    connections: Option<Arc<Connections>>,
}

impl Shared {
    fn of(file: &str) -> Self {
        let config = load_full(Some(file.as_bytes()), "", &mut |_| Err("no files".into()));
        let policy = config.unwrap_or_else(|error| panic!("{error}\n{file}")).policy;
        let number =
            |port| if let PortId::Pci(at) = port { Some(at.function.into()) } else { None };
        Self {
            filter: Arc::new(Filter::new(&policy, number).unwrap()),
            connections: policy
                .tracks()
                .then(|| Connections::new(policy.connections, 1).unwrap().into()),
        }
    }

    fn core(&self, simd: Simd) -> Core {
        let mut stage = FilterStage::new(self.filter.clone(), simd);
        if let Some(connections) = &self.connections {
            stage = stage.tracking(connections.clone());
        }
        Core { heads: Heads::new(stage.snap_len()), stage, now: Duration::ZERO }
    }
}

struct Core {
    stage: FilterStage,
    heads: Heads,
    now: Duration,
}

struct Outcome {
    passed: FrameMask,
    mirrored: FrameMask,
    drops: [u8; DropCause::ALL.len()],
}

impl Outcome {
    fn dropped(&self, cause: DropCause) -> usize {
        self.drops[cause as usize].into()
    }
}

impl Core {
    fn run(&mut self, ingress: usize, frames: &[Vec<u8>]) -> Outcome {
        for (length, frame) in self.heads.lengths.iter_mut().zip(frames) {
            *length = frame.len() as u32;
        }
        self.heads
            .fill(frames.len(), |index, head| head.copy_from_slice(&frames[index][..head.len()]));
        let mut batch = Batch::new(&mut self.heads, frames.len(), ingress, &mut []);
        self.stage.process(&mut batch);
        Outcome {
            passed: batch.pending(),
            mirrored: batch.marked(),
            drops: batch.drops().unwrap_or_default(),
        }
    }

    fn passes(&mut self, ingress: usize, packet: &packet::Packet) -> bool {
        self.run(ingress, &[packet.bytes()]).passed.contains(0)
    }

    fn wait(&mut self, time: Duration) {
        self.now += time;
        self.stage.tick(self.now);
    }

    /// Counters are published only as time passes.
    fn hits(&mut self) -> Vec<u64> {
        self.wait(Duration::from_millis(10));
        let mut hits = Vec::new();
        self.stage.watch_hits().refresh(&mut hits);
        hits
    }

    fn counts(&mut self) -> Counts {
        self.wait(Duration::from_millis(10));
        let mut counts = Counts::default();
        self.stage.watch_connections().refresh(&mut counts);
        counts
    }
}
