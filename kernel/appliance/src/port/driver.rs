//! What supervision means for a network port: its link, its counters and its queues' phases.

use super::registers::Occasion;
use super::shared::Port;
use crate::device::{Driver, Trouble};
use alloc::format;
use alloc::rc::Rc;
use alloc::string::{String, ToString};
use core::convert::Infallible;
use core::time::Duration;
use ringfence_base::{Clock, DmaPermit};
use ringfence_drivers::nic::{HostError, Link, Nic, NicError};
use ringfence_forward::QueuePhase;
use ringfence_types::{Decimal, MacAddress};

pub(super) const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// A port that has just started is watched more closely, so that it forwards as soon as it has link.
const EAGER_INTERVAL: Duration = Duration::from_millis(5);
const EAGER_PERIOD: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(1);
const TRANSMIT_HANG: Duration = Duration::from_secs(2);
/// Frames that a lost link left queued are stale after this long, and only a reset removes them.
const STRANDED: Duration = Duration::from_millis(100);
/// A forwarding core that takes this long to follow a request has hung.
const CORE_DEADLINE: Duration = Duration::from_secs(120);

impl From<NicError> for Trouble {
    fn from(error: NicError) -> Self {
        Self::failed(error)
    }
}

/// The card's address, if a reset has read it.
pub(super) fn known_mac(nic: &Nic) -> Option<MacAddress> {
    Some(nic.mac()).filter(|mac| *mac != MacAddress::default())
}

/// `down`, `up` or `up, 10 Gbit/s`.
pub(crate) fn describe_link(link: Link) -> String {
    match link.mbps {
        _ if !link.up => "down".into(),
        0 => "up".into(),
        mbps @ ..1000 => format!("up, {mbps} Mbit/s"),
        mbps => format!("up, {} Gbit/s", Decimal::milli(mbps.into())),
    }
}

pub(super) struct PortDriver {
    nic: Nic,
    port: Rc<Port>,
    clock: Clock,
    transmitting: bool,
    /// What the host of a virtual function last granted.
    grants: Option<String>,
}

impl Driver for PortDriver {
    async fn start(&mut self, permit: &DmaPermit) -> Result<(), Trouble> {
        self.note_address();
        self.nic.start(permit).await?;
        self.note_address();
        self.note_grants();
        self.port.device.check()?;
        self.enter(QueuePhase::NoLink).await;
        Ok(())
    }

    async fn watch(&mut self) -> Result<Infallible, Trouble> {
        let eager_until = self.clock.now() + EAGER_PERIOD;
        let mut paused_at = Duration::ZERO;
        loop {
            self.follow_wire().await?;
            self.nic.blink(self.clock.now() < self.port.blinks_until.get()).await?;
            let link = match self.nic.tend_link().await {
                // A host that does this without end gets the back-off.
                Err(error @ NicError::Host(HostError::Restarted))
                    if self.clock.now() >= eager_until =>
                {
                    return Err(Trouble::external(error));
                }
                outcome => outcome?,
            };
            self.port.device.check()?;
            self.note_refusals();
            self.note_module();
            self.note_link(link).await;

            let pauses = self.port.card.borrow().counters.pause_rx();
            self.note_counters();
            if self.nic.counters().pause_rx() != pauses {
                paused_at = self.clock.now();
            }
            self.check_progress(link, self.clock.now() - paused_at)?;
            if self.nic.wants_reset() {
                return Err(Trouble::external(
                    "link has not come; check the cable and the far end",
                ));
            }

            if self.port.owes_registers() {
                self.copy_registers(Occasion::Request).await;
            }

            let is_eager = !link.up && self.clock.now() < eager_until;
            let interval = if is_eager { EAGER_INTERVAL } else { WATCH_INTERVAL };
            let _ =
                self.clock.until(interval, POLL_INTERVAL, || self.port.device.has_trouble()).await;
            self.port.device.check()?;
        }
    }

    async fn stop(&mut self) {
        self.port.card.borrow_mut().link = Link::default();
        self.enter(QueuePhase::Paused).await;
        self.copy_registers(Occasion::Trouble).await;
        // If the card will not stop, the reset that follows says what is wrong with it.
        let _ = self.nic.blink(false).await;
        let _ = self.nic.stop().await;
        self.note_counters();
    }

    async fn drain(&mut self) {
        self.enter(QueuePhase::Drained).await;
        self.note_refusals();
        self.note_counters();
    }

    /// Takes the link down, so that the neighbour fails over too. An error is not reported, since
    /// the log has just said that the card is failing.
    async fn prepare_to_wait(&mut self) {
        if self.port.follows.get() && core::mem::replace(&mut self.transmitting, false) {
            let _ = self.nic.set_transmitter(false).await;
        }
    }

    async fn reset(&mut self) -> Result<(), Trouble> {
        Ok(self.nic.reset().await?)
    }
}

impl PortDriver {
    pub(super) fn new(nic: Nic, port: Rc<Port>, clock: Clock) -> Self {
        let driver = Self { nic, port, clock, transmitting: true, grants: None };
        driver.advise();
        driver.note_counters();
        driver
    }

    /// Says what would keep the port from doing its job well.
    fn advise(&self) {
        let (nic, port) = (&self.nic, &self.port.device);
        if self.port.is_virtual {
            log::info!(
                "{port}: a virtual function: its link, flow control and LEDs, and its card's routes \
                 to other devices, are the host's, and only the host counts the frames that the \
                 card drops on their way in"
            );
        } else if let Some(slot) = nic.slot() {
            log::info!("{port}: {slot}");
        }
        // The management port needs no speed, and is where a BMC belongs.
        if self.port.role != "management" {
            let advice = [nic.slot_advice(), nic.bmc_advice().map(Into::into)];
            advice.iter().flatten().for_each(|advice| log::warn!("{port}: {advice}"));
        }
    }

    async fn follow_wire(&mut self) -> Result<(), NicError> {
        let wanted = !self.port.dark.get();
        // The card's driver remembers the choice even if it fails to carry it out.
        if core::mem::replace(&mut self.transmitting, wanted) != wanted {
            let news = match (self.nic.set_transmitter(wanted).await?, wanted) {
                (true, true) => "lit again",
                (true, false) => "taken down, following the other side of its wire",
                (false, false) => {
                    "cannot take its link down, so its neighbour will not see the outage"
                }
                (false, true) => return Ok(()),
            };
            log::info!("{}: {news}", self.port.device);
        }
        Ok(())
    }

    /// A virtual function that chooses its own address has none between its reset and its start.
    fn note_address(&self) {
        let known = &mut self.port.card.borrow_mut().mac;
        *known = known_mac(&self.nic).or(*known);
    }

    fn note_grants(&mut self) {
        let grants = self.nic.describe_grants();
        if let Some(grants) = grants.as_ref().filter(|_| grants != self.grants) {
            log::info!("{}: granted: {grants}", self.port.device);
        }
        self.grants = grants;
    }

    /// A port that sends from its own address alone is reset instead, to learn its new one.
    fn note_refusals(&mut self) {
        let (port, now) = (&self.port, self.clock.now());
        if port.is_virtual
            && self.nic.count_refusals(port.frames_sent()) > 0
            && self.nic.is_promiscuous()
        {
            let is_news = port.complaint(now).is_none();
            port.card.borrow_mut().refused_at = Some(now);
            if let Some(complaint) = port.complaint(now).filter(|_| is_news) {
                log::warn!("{}: {complaint}", port.device);
            }
        }
    }

    fn note_module(&self) {
        let module = self.nic.module().map(|module| module.to_string());
        let known = &mut self.port.card.borrow_mut().module;
        if module != *known {
            log::info!("{}: module: {}", self.port.device, module.as_deref().unwrap_or("none"));
            *known = module;
        }
    }

    async fn note_link(&self, link: Link) {
        if link == self.port.card.borrow().link {
            return;
        }
        self.enter(if link.up { QueuePhase::Up } else { QueuePhase::NoLink }).await;
        self.port.card.borrow_mut().link = link;
        let level = if link.up { log::Level::Info } else { log::Level::Warn };
        log::log!(level, "{}: link {}", self.port.device, describe_link(link));
    }

    async fn copy_registers(&self, occasion: Occasion) {
        let values = self.nic.registers().await;
        self.port.card.borrow_mut().registers.keep(occasion, self.clock.now(), values);
    }

    fn note_counters(&self) {
        self.port.card.borrow_mut().counters.clone_from(self.nic.counters());
    }

    /// A queue that waits because its neighbour asked for a pause has not hung.
    fn check_progress(&self, link: Link, since_pause: Duration) -> Result<(), Trouble> {
        let stalled_for = self.port.stalled_for();
        if link.up && stalled_for >= TRANSMIT_HANG && self.port.is_virtual {
            Err(Trouble::failed(
                "transmit hang, or pause frames, which a virtual function cannot see; on the host, \
                 `ethtool -A PF rx off` ignores those",
            ))
        } else if link.up && stalled_for.min(since_pause) >= TRANSMIT_HANG {
            Err(Trouble::failed("transmit hang: it has link and frames to send, and sends none"))
        } else if !link.up && stalled_for >= STRANDED {
            Err(Trouble::external("it lost link with frames still queued"))
        } else {
            Ok(())
        }
    }

    /// Returns once every core that has a queue of this port has followed.
    async fn enter(&self, phase: QueuePhase) {
        self.port.request(phase);
        let followed = || self.port.all_queues_are(phase);
        if self.clock.until(CORE_DEADLINE, POLL_INTERVAL, followed).await.is_err() {
            panic!("a core that forwards for {} has hung", self.port.device);
        }
    }
}
