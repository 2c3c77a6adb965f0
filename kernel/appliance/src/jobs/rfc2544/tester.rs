//! One trial, with the steps of the RFC's section 23 around it.

use super::blame::{self, Ends, Traits};
use crate::jobs::generator::shown_latency;
use crate::port::Port;
use alloc::boxed::Box;
use alloc::format;
use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;
use core::cell::{Cell, RefCell};
use core::pin::Pin;
use core::time::Duration;
use ringfence_base::Clock;
use ringfence_config::Rfc2544Settings;
use ringfence_forward::{Trial, TrialControl, TrialCounts};
use ringfence_manage::{GeneratorStatus, Latency, RateLimit, Rfc2544};
use ringfence_types::{Decimal, PADDED_LEN};

const GLANCE: Duration = Duration::from_millis(1);
/// Long enough for a server under test to boot, and then for a spanning tree to settle.
const PATH_DEADLINE: Duration = Duration::from_secs(600);
/// The frames of one attempt to teach the device an address, or to get through it.
const GREETING_FRAMES: u64 = 4;
const GREETING_RATE: u64 = 1000;
const GREETING_INTERVAL: Duration = Duration::from_secs(1);
/// A card's counters and link are read ten times a second.
const COUNTER_DELAY: Duration = Duration::from_millis(300);
/// A lane that has not ended a trial this long after its time has stopped.
const OVERDUE_MS: u64 = 20_000;
/// A trial that fails through no fault of the device counts only when it has done so this often.
const TRIES: usize = 3;

/// It is boxed so that the image holds one copy of it.
type Step<'a, T> = Pin<Box<dyn Future<Output = Result<T, String>> + 'a>>;
/// The rate that a trial without loss really offered and its latency, or what it met.
type Outcome = Result<(u64, Option<(u64, Latency)>), RateLimit>;

/// What passes from the search to the rest of the box.
#[derive(Default)]
pub(super) struct Notes {
    pub(super) findings: RefCell<Rfc2544>,
    /// Of all trials together.
    pub(super) totals: Cell<GeneratorStatus>,
}

pub(super) struct Tester {
    /// The one that sends, and the one that receives.
    pub(super) ports: Vec<Rc<Port>>,
    pub(super) control: TrialControl,
    pub(super) clock: Clock,
    pub(super) notes: Rc<Notes>,
    pub(super) wait: Duration,
    pub(super) traits: Traits,
}

impl Tester {
    pub(super) fn show(&self, progress: String) {
        self.notes.findings.borrow_mut().progress = Some(progress);
    }

    /// Waits for both links, sends learning frames, and sees that a frame gets through. Gives the
    /// speed of the slower link, if either has one.
    #[inline(never)]
    pub(super) fn find_path(&mut self) -> Step<'_, Option<u32>> {
        Box::pin(async {
            let (deadline, mut said) = (self.clock.now() + PATH_DEADLINE, String::new());
            loop {
                let next = self.clock.now() + GREETING_INTERVAL;
                if self.ports.iter().all(|port| port.is_up()) {
                    self.send(self.greeting(true), false).await?;
                    let counts = self.send(self.greeting(false), false).await?;
                    if counts.received > 0 && !counts.lost_link {
                        let speeds = self.ports.iter().map(|port| port.status().link.mbps);
                        return Ok(speeds.filter(|mbps| *mbps > 0).min());
                    }
                }
                let (from, to) = (&self.ports[0].device, &self.ports[1].device);
                let lack = match self.ports.iter().find(|port| !port.is_up()) {
                    Some(port) => format!("{} has no link", port.device),
                    None => format!("no frame from {from} comes to {to}"),
                };
                if self.clock.now() >= deadline {
                    let minutes = PATH_DEADLINE.as_secs() / 60;
                    return Err(format!(
                        "{lack} after {minutes} minutes; check the cables, and that the device \
                         passes EtherType 0x88B5, and restart"
                    ));
                }
                if lack != said {
                    log::info!("generator: waiting, as {lack}");
                    self.show(format!("waiting, as {lack}"));
                    said = lack;
                }
                self.clock.sleep(next.saturating_sub(self.clock.now())).await;
            }
        })
    }

    /// Sends frames of `size` bytes with their CRC, at `rate` for `ms`.
    pub(super) async fn judge(
        &mut self,
        size: usize,
        rate: u64,
        ms: u32,
    ) -> Result<Outcome, String> {
        let title = format!("{size} bytes at {rate} frames/s for {} s", Decimal::milli(ms.into()));
        let (size, frames) = (size - Rfc2544Settings::CRC_LEN, rate * u64::from(ms) / 1000);
        let mut tries = 0;
        loop {
            if self.find_path().await? != self.notes.findings.borrow().mbps {
                return Err(
                    "a link has changed its speed, so rates cannot be compared; restart".into()
                );
            }
            self.show(title.clone());
            self.clock.sleep(self.wait).await;
            let (frames, wait, before) = (frames.max(1), self.wait, self.ends());
            let trial = Trial { size, rate, frames, wait, ..self.greeting(false) };
            self.send(trial, true).await?;
            self.clock.sleep(COUNTER_DELAY.max(wait * 5 / 2)).await;
            let counts = self.control.counts();
            let limit = blame::limit_of((frames, counts), [&before, &self.ends()], self.traits);
            let TrialCounts { sent, received, forgone, .. } = counts;
            let share = u128::from(rate) * u128::from(sent) / u128::from(sent + forgone).max(1);
            let offered = share as u64;
            self.notes
                .totals
                .update(|it| GeneratorStatus { lost: it.lost + sent - received, ..it });
            let symptom = limit.unwrap_or_default().symptom();
            log::info!(
                "generator: {title}: {symptom}; sent {sent}, received {received}, offered {offered} frames/s"
            );
            tries += 1;
            if matches!(limit, None | Some(RateLimit::Device)) || tries == TRIES {
                let latency = counts.latency.map(|(least, rest)| (least, shown_latency(rest)));
                return Ok(limit.map_or(Ok((offered, latency)), Err));
            }
        }
    }

    fn ends(&self) -> Ends {
        [0, 1].map(|port| self.ports[port].status())
    }

    fn greeting(&self, is_backwards: bool) -> Trial {
        let address = |port: bool| self.ports[usize::from(port)].mac().unwrap_or_default();
        Trial {
            is_backwards,
            addresses: [address(is_backwards), address(!is_backwards)],
            size: PADDED_LEN,
            rate: GREETING_RATE,
            frames: GREETING_FRAMES,
            wait: if is_backwards { Duration::ZERO } else { self.wait.max(GREETING_INTERVAL) },
        }
    }

    /// Has the lane run `trial` to its end, and adds it to the totals as it goes if it `is_counted`.
    #[inline(never)]
    fn send(&mut self, trial: Trial, is_counted: bool) -> Step<'_, TrialCounts> {
        Box::pin(async move {
            let before = self.notes.totals.get();
            self.control.begin(trial);
            // Glances are counted, and not time, so that a stall of all cores does not end the search.
            let ms = trial.frames * 1000 / trial.rate + trial.wait.as_millis() as u64;
            for _ in 0..ms + OVERDUE_MS {
                self.clock.sleep(GLANCE).await;
                let counts = self.control.counts();
                if is_counted {
                    self.notes.totals.set(GeneratorStatus {
                        sent: before.sent + counts.sent,
                        received: before.received + counts.received,
                        reordered: before.reordered + counts.reordered,
                        ..before
                    });
                }
                if counts.finished {
                    return Ok(counts);
                }
            }
            self.control.begin(Trial::default());
            Err("the generator's core has stopped; save the `report`, and restart".into())
        })
    }
}
