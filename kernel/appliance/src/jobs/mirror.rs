//! A port that sends copies of what the wires and bridges receive.

use super::job::{Job, Plan, Ports, Role};
use ringfence_config::Config;
use ringfence_forward::{Pipeline, Tap};
use ringfence_types::few::SmallMap;

pub(super) fn plan(config: &Config) -> Option<Plan> {
    let mirror = config.mirror?;
    Some(Plan::new(Role::Mirror, Ports::Named([mirror.port].into()), move |ports, builder| {
        let mut taps = SmallMap::new();
        for core in builder.lanes.copying_cores() {
            let transmitter = ports[0].buffered_transmitter()?;
            let to = builder.lanes.copy_lane(core).add_transmitter(transmitter);
            taps.insert(core, Tap::new(to, mirror.frames));
        }
        Ok(MirrorJob { taps })
    }))
}

struct MirrorJob {
    /// Each core has a transmit queue of its own on the mirror port.
    taps: SmallMap<usize, Tap>,
}

impl Job for MirrorJob {
    fn extend(&mut self, core: usize, pipeline: Pipeline) -> Pipeline {
        self.taps.get(&core).copied().into_iter().fold(pipeline, Pipeline::with_tap)
    }
}
