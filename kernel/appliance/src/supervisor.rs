//! The life of one port: start it, watch it, and reset it for as long as it takes.
//!
//! It is written as one future, which housekeeping polls between batches, so that a port can spend
//! seconds in a reset while the others forward.

use crate::port::{SharedPort, State, Trouble};
use crate::survey::known_mac;
use alloc::string::{String, ToString};
use core::convert::Infallible;
use core::fmt;
use core::time::Duration;
use ringfence_base::Clock;
use ringfence_drivers::nic::{Link, Nic, NicError};
use ringfence_forward::Phase;
use ringfence_manage::LinkStatus;

const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// A port that has just started is watched more closely, so that it forwards as soon as it has link.
const EAGER_INTERVAL: Duration = Duration::from_millis(5);
const EAGER: Duration = Duration::from_secs(1);
const GLANCE: Duration = Duration::from_millis(1);
const HANG: Duration = Duration::from_secs(2);
/// Frames that a lost link left queued are stale after this long, and only a reset removes them.
const STRANDED: Duration = Duration::from_millis(100);
/// A forwarding core that takes this long to follow a request has hung.
const CORE_DEADLINE: Duration = Duration::from_secs(120);

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(32);
/// A port that has run this long starts again from the first back-off.
const FORGIVEN: Duration = Duration::from_secs(60);

pub(crate) struct Supervisor {
    nic: Nic,
    port: SharedPort,
    label: String,
    clock: Clock,
    transmitting: bool,
}

impl Supervisor {
    pub(crate) fn new(nic: Nic, port: SharedPort, clock: Clock) -> Self {
        let label = port.borrow().label.clone();
        Self { nic, port, label, clock, transmitting: true }
    }

    /// `reset` is how the port's first reset went. Never returns.
    pub(crate) async fn run(mut self, mut reset: Result<(), NicError>) {
        let mut backoff = FIRST_BACKOFF;
        loop {
            let started_at = self.clock.now();
            let Err(trouble) = self.serve(reset).await;
            if self.clock.now() >= started_at + FORGIVEN {
                backoff = FIRST_BACKOFF;
            }
            let trouble = self.take_down(trouble).await;
            if trouble.is_the_cards_fault() {
                self.back_off(&trouble, backoff).await;
                backoff = (2 * backoff).min(LONGEST_BACKOFF);
            } else {
                log::warn!("port {}: {trouble}; resetting it now", self.label);
            }
            self.port.borrow_mut().status.resets += 1;
            reset = self.nic.reset().await;
        }
    }

    async fn serve(&mut self, reset: Result<(), NicError>) -> Result<Infallible, Trouble> {
        reset?;
        self.start().await?;
        let eager_until = self.clock.now() + EAGER;
        let mut paused_at = Duration::ZERO;
        loop {
            self.follow_wire().await?;
            let link = self.nic.tend_link().await?;
            self.take_trouble()?;
            self.note_module();
            self.note_link(link).await;

            let pauses = self.port.borrow().card.pause_rx();
            self.note_counters();
            if self.port.borrow().card.pause_rx() != pauses {
                paused_at = self.clock.now();
            }
            self.check_progress(self.clock.now() - paused_at)?;
            if self.nic.wants_reset() {
                return Err(Trouble::NoLinkYet);
            }

            let is_eager = !link.up && self.clock.now() < eager_until;
            let interval = if is_eager { EAGER_INTERVAL } else { WATCH_INTERVAL };
            let has_trouble = || self.port.borrow().trouble.is_some();
            let _ = self.clock.until(interval, GLANCE, has_trouble).await;
            self.take_trouble()?;
        }
    }

    async fn start(&mut self) -> Result<(), Trouble> {
        let permit = {
            let mut port = self.port.borrow_mut();
            port.status.mac = known_mac(&self.nic);
            (port.state, port.trouble) = (State::Starting, None);
            if port.status.resets > 0 {
                port.confine_again()?;
            }
            port.attached = true;
            port.domain.attach(port.function.address())?
        };
        self.nic.start(&permit).await?;
        self.take_trouble()?;
        self.enter(Phase::NoLink).await;
        self.take_trouble()?;
        let mut port = self.port.borrow_mut();
        port.state = State::Running;
        if core::mem::replace(&mut port.has_run, true) {
            log::info!("port {}: running again", self.label);
        }
        Ok(())
    }

    fn take_trouble(&self) -> Result<(), Trouble> {
        self.port.borrow_mut().trouble.take().map_or(Ok(()), Err)
    }

    async fn follow_wire(&mut self) -> Result<(), NicError> {
        let wanted = !self.port.borrow().dark;
        // The driver remembers the choice even if it fails to carry it out.
        if core::mem::replace(&mut self.transmitting, wanted) != wanted {
            let news = match (self.nic.set_transmitter(wanted).await?, wanted) {
                (true, true) => "lit again",
                (true, false) => "taken down, following the other side of its wire",
                (false, false) => {
                    "cannot take its link down, so its neighbour will not see the outage"
                }
                (false, true) => return Ok(()),
            };
            log::info!("port {}: {news}", self.label);
        }
        Ok(())
    }

    fn note_module(&self) {
        let module = self.nic.module().map(|module| module.to_string());
        let known = &mut self.port.borrow_mut().status.module;
        if module != *known {
            log::info!("port {}: module: {}", self.label, module.as_deref().unwrap_or("none"));
            *known = module;
        }
    }

    async fn note_link(&self, link: Link) {
        let link = LinkStatus { up: link.up, mbps: link.mbps };
        if link == self.port.borrow().status.link {
            return;
        }
        self.enter(if link.up { Phase::Up } else { Phase::NoLink }).await;
        self.port.borrow_mut().status.link = link;
        if link.up {
            log::info!("port {}: link up{}", self.label, Speed(link.mbps));
        } else {
            log::warn!("port {}: link down", self.label);
        }
    }

    fn note_counters(&mut self) {
        self.port.borrow_mut().card.clone_from(self.nic.counters());
    }

    /// A queue that waits because its neighbour asked for a pause has not hung.
    fn check_progress(&self, since_pause: Duration) -> Result<(), Trouble> {
        let mut port = self.port.borrow_mut();
        let stalled_for = port.stalled_for();
        match port.status.link.up {
            true if stalled_for.min(since_pause) >= HANG => Err(Trouble::TransmitHang),
            false if stalled_for >= STRANDED => Err(Trouble::FramesStranded),
            _ => Ok(()),
        }
    }

    /// Leaves the card stopped and cut off, and all its buffers taken back. Returns the trouble, or
    /// a worse one that came to light meanwhile.
    async fn take_down(&mut self, trouble: Trouble) -> Trouble {
        {
            let mut port = self.port.borrow_mut();
            port.status.link = LinkStatus::default();
            if port.state != State::Quarantined {
                port.state = State::Resetting;
            }
        }
        self.enter(Phase::Paused).await;
        // A card that will not stop is cut off all the same, and its reset says what is wrong.
        let _ = self.nic.stop().await;
        self.note_counters();
        self.port.borrow_mut().cut_off();
        self.enter(Phase::Drained).await;

        let mut port = self.port.borrow_mut();
        let trouble = port.trouble.take().filter(|_| !trouble.is_suspect()).unwrap_or(trouble);
        port.state = if trouble.is_suspect() { State::Quarantined } else { State::Resetting };
        trouble
    }

    async fn back_off(&mut self, trouble: &Trouble, wait: Duration) {
        let (label, wait_ms) = (&self.label, wait.as_millis());
        if trouble.is_suspect() {
            log::error!("port {label}: quarantined: {trouble}; next try in {wait_ms} ms");
        } else {
            log::warn!("port {label}: {trouble}; resetting it in {wait_ms} ms");
        }
        // Its neighbour should fail over too. A card that is past obeying has been reported.
        let follows = self.port.borrow().follows;
        if follows && core::mem::replace(&mut self.transmitting, false) {
            let _ = self.nic.set_transmitter(false).await;
        }
        self.clock.sleep(wait).await;
    }

    /// Returns once every core that has a queue of this port has followed.
    async fn enter(&self, phase: Phase) {
        self.port.borrow_mut().queues().for_each(|queue| queue.request(phase));
        let followed = || self.port.borrow_mut().all_queues_are(phase);
        if self.clock.until(CORE_DEADLINE, GLANCE, followed).await.is_err() {
            panic!("a core that forwards for port {} has hung", self.label);
        }
    }
}

/// A link's speed after a comma, or nothing if it has none.
struct Speed(u32);

impl fmt::Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0 / 1000, self.0 % 1000) {
            (0, 0) => Ok(()),
            (0, mbps) => write!(f, ", {mbps} Mbit/s"),
            (gbps, 0) => write!(f, ", {gbps} Gbit/s"),
            (gbps, mbps) => write!(f, ", {gbps}.{} Gbit/s", mbps / 100),
        }
    }
}
