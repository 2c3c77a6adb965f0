//! The traffic generator, on one core.

use super::job::{Job, Plan, Ports, Role};
use crate::host::Host;
use crate::port::Port;
use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::vec::Vec;
use core::time::Duration;
use ringfence_config::Config;
use ringfence_forward::policy::probe::{self, Pacer};
use ringfence_forward::{Generator, Measurement, Stream, StreamAddresses, Watch};
use ringfence_manage::{GeneratorPace, GeneratorStatus, Latency, Status};
use ringfence_types::{Decimal, MacAddress};

const BROADCAST: MacAddress = MacAddress([0xff; 6]);

pub(super) fn plan(config: &Config, &Host { seed, .. }: &Host) -> Option<Plan> {
    let settings = config.generator.as_ref()?;
    let (size, pacer) = (settings.size, Pacer::new(settings.rate, settings.frames));
    let pace = GeneratorPace::new(settings.rate, None);
    Some(Plan::new(Role::Generator, Ports::Named(settings.ports.clone()), move |ports, builder| {
        let ends: Vec<_> = ports.iter().map(|setup| setup.port.clone()).collect();
        let [source, destination] = addresses_of(&ends);
        let stream = Stream {
            // Frames carry this, so it must not give away the seed, which keys the bridges' hashes.
            sender: seed >> 48 ^ builder.clock.nanoseconds() << 16,
            source,
            destination,
            size,
            pacer,
            batch_size: builder.batch_size,
        };
        let receiver = ports[ports.len() - 1].buffered_receiver()?;
        let transmitter = ports[0].buffered_transmitter()?;
        let (lane, watch) = Generator::new(receiver, transmitter, stream, builder.clock.clone());
        let (sending_rate, addresses) = (lane.sending_rate(), lane.addresses());
        let core = builder.lanes.place(ports[0].memory.node);
        builder.lanes.add(core, Box::new(lane));
        Ok(GeneratorJob {
            watch,
            latest: Measurement::default(),
            sending_rate,
            pace,
            ends,
            addresses,
        })
    }))
}

/// The source and the destination. With one port the listener is another box, whose address is not
/// known.
fn addresses_of(ends: &[Rc<Port>]) -> [MacAddress; 2] {
    [ends[0].mac().unwrap_or_default(), ends.get(1).and_then(|to| to.mac()).unwrap_or(BROADCAST)]
}

pub(super) fn shown_latency(it: probe::Latency) -> Latency {
    Latency { p50: it.p50_ns, p99: it.p99_ns, p999: it.p999_ns, max: it.max_ns }
}

struct GeneratorJob {
    watch: Watch<Measurement>,
    latest: Measurement,
    sending_rate: Watch<Option<u64>>,
    pace: GeneratorPace,
    ends: Vec<Rc<Port>>,
    addresses: StreamAddresses,
}

impl GeneratorJob {
    fn status(&self) -> GeneratorStatus {
        let Measurement { sent, finished, report } = self.latest;
        GeneratorStatus {
            finished,
            sent,
            received: report.received,
            lost: report.lost,
            reordered: report.reordered,
            frames_per_second: report.frames_per_second,
            latency_ns: report.latency.map(shown_latency).unwrap_or_default(),
        }
    }
}

impl Job for GeneratorJob {
    fn tend(&mut self, _: Duration, _: bool) {
        // A virtual function may get its address late, and its host may change it.
        self.addresses.set(addresses_of(&self.ends));
        let was_finished = self.latest.finished;
        self.watch.refresh(&mut self.latest);
        self.sending_rate.refresh(&mut self.pace.achieved);
        if self.latest.finished && !was_finished {
            let GeneratorStatus {
                sent,
                received,
                lost,
                reordered,
                frames_per_second,
                latency_ns,
                ..
            } = self.status();
            let mpps = Decimal::micro(frames_per_second);
            log::info!(
                "generator: finished: sent {sent}, received {received}, lost {lost}, reordered {reordered}, \
                 {mpps:.6} Mpps; {latency_ns}"
            );
            if let Some(shortfall) = self.pace.shortfall() {
                log::warn!("generator: {shortfall}");
            }
        }
    }

    fn generator_pace(&self) -> Option<GeneratorPace> {
        Some(self.pace)
    }

    fn report(&mut self, status: &mut Status, _: bool) {
        status.generator = Some(self.status());
    }
}
