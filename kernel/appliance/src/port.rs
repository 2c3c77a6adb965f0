//! A port in use: what its supervisor, the fault handler and the status all see of it.

use alloc::rc::Rc;
use alloc::string::String;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::time::Duration;
use ringfence_drivers::nic::{CardCounters, NicError};
use ringfence_drivers::pci::{self, Function, Weakness};
use ringfence_drivers::queue::QueueFault;
use ringfence_forward::{DropReason, Fault, Phase, Remote, Tally};
use ringfence_iommu::Domain;
use ringfence_manage::{LinkStatus, PortStatus};

pub(crate) type SharedPort = Rc<RefCell<Port>>;

/// Why a port is reset.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Trouble {
    #[error("it reached for memory that it was not given")]
    Trespass,
    #[error(transparent)]
    Nonsense(Fault),
    #[error(transparent)]
    Card(#[from] NicError),
    #[error(transparent)]
    Iommu(#[from] ringfence_iommu::Error),
    #[error(transparent)]
    Unconfinable(#[from] pci::ConfineError),
    #[error("transmit hang: it has link and frames to send, and sends none")]
    TransmitHang,
    #[error("it lost link with frames still queued")]
    FramesStranded,
    #[error("link has not come; check the cable and the far end")]
    NoLinkYet,
}

impl Trouble {
    /// Whether the card has done wrong, as opposed to its cable.
    pub(crate) fn is_the_cards_fault(&self) -> bool {
        !matches!(self, Self::FramesStranded | Self::NoLinkYet)
    }

    /// Whether the card may be hostile.
    pub(crate) fn is_suspect(&self) -> bool {
        matches!(self, Self::Trespass | Self::Nonsense(_) | Self::Unconfinable(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Starting,
    Running,
    Resetting,
    Quarantined,
}

pub(crate) struct Port {
    pub(crate) function: Function,
    pub(crate) domain: Domain,
    /// The routes round the IOMMU that were open when it last started.
    pub(crate) weaknesses: Vec<Weakness>,
    /// The address, and the name if it has one.
    pub(crate) label: String,
    pub(crate) inlets: Vec<Remote>,
    pub(crate) outlets: Vec<Remote>,
    pub(crate) state: State,
    pub(crate) has_run: bool,
    /// Its domain lets it reach its pools.
    pub(crate) attached: bool,
    /// It belongs to a wire whose links follow each other.
    pub(crate) follows: bool,
    /// What its supervisor has yet to act on.
    pub(crate) trouble: Option<Trouble>,
    /// Its wire wants its link down.
    pub(crate) dark: bool,
    pub(crate) card: CardCounters,
    /// All that the status shows and no other field holds.
    pub(crate) status: PortStatus,
}

impl Port {
    pub(crate) fn new(
        function: Function,
        domain: Domain,
        label: String,
        status: PortStatus,
    ) -> Self {
        Self {
            function,
            domain,
            weaknesses: Vec::new(),
            label,
            inlets: Vec::new(),
            outlets: Vec::new(),
            state: State::Starting,
            has_run: false,
            attached: false,
            follows: false,
            trouble: None,
            dark: false,
            card: CardCounters::default(),
            status,
        }
    }

    pub(crate) fn is_up(&self) -> bool {
        self.state == State::Running && self.status.link.up
    }

    /// Whether its first start has ended, either way.
    pub(crate) fn has_been_tried(&self) -> bool {
        self.has_run || self.state != State::Starting || self.status.resets > 0
    }

    pub(crate) fn queues(&mut self) -> impl Iterator<Item = &mut Remote> {
        self.inlets.iter_mut().chain(&mut self.outlets)
    }

    pub(crate) fn all_queues_are(&mut self, phase: Phase) -> bool {
        self.queues().all(|queue| queue.report().phase == phase)
    }

    /// How long its slowest transmit queue has been stuck.
    pub(crate) fn stalled_for(&mut self) -> Duration {
        self.outlets.iter_mut().map(|outlet| outlet.report().stalled_for).max().unwrap_or_default()
    }

    /// Cuts the port off if one of its queues has caught it in nonsense.
    pub(crate) fn check_queues(&mut self) {
        if self.state != State::Running {
            return;
        }
        let fault = self.queues().find_map(|queue| queue.report().fault.clone());
        match fault {
            Some(Fault::Queue(QueueFault::BadHead(u32::MAX))) => {
                self.quarantine(NicError::Vanished.into());
            }
            Some(fault) => self.quarantine(Trouble::Nonsense(fault)),
            None => {}
        }
    }

    /// Counts a DMA fault, and cuts the port off unless it already is.
    pub(crate) fn blame_for_fault(&mut self) {
        self.status.faults += 1;
        if self.attached {
            self.quarantine(Trouble::Trespass);
        }
    }

    /// Does not wait for the supervisor, which may be in the middle of link set-up.
    fn quarantine(&mut self, trouble: Trouble) {
        self.cut_off();
        self.state = State::Quarantined;
        self.trouble.get_or_insert(trouble);
    }

    /// A card or bridge that lost power has forgotten its access controls.
    pub(crate) fn confine_again(&mut self) -> Result<(), Trouble> {
        if self.domain.confines() {
            let open = self.function.confine()?;
            let new = open.iter().filter(|weakness| !self.weaknesses.contains(weakness));
            new.for_each(|weakness| log::warn!("isolation: port {}: {weakness}", self.label));
            self.weaknesses = open;
        }
        Ok(())
    }

    pub(crate) fn cut_off(&mut self) {
        self.attached = false;
        self.function.disable_bus_master();
        if let Err(error) = self.domain.detach(self.function.address()) {
            // The card could still reach its pools, and a hostile one ignores its bus master bit.
            panic!("port {} cannot be cut off: {error}", self.label);
        }
    }

    pub(crate) fn status(&mut self) -> PortStatus {
        let (received, sent) = (total(&mut self.inlets), total(&mut self.outlets));
        let mut drops: Vec<_> = DropReason::ALL
            .map(|reason| (reason.name(), received.dropped(reason) + sent.dropped(reason)))
            .into();
        for (name, frames) in self.card.drops() {
            match drops.iter_mut().find(|(known, _)| *known == name) {
                Some((_, total)) => *total += frames,
                None => drops.push((name, frames)),
            }
        }
        PortStatus {
            state: match self.state {
                State::Starting => "starting",
                State::Running if self.dark => "following",
                State::Running => "running",
                State::Resetting => "resetting",
                State::Quarantined => "quarantined",
            },
            link: if self.is_up() { self.status.link } else { LinkStatus::default() },
            rx_frames: received.traffic.frames,
            rx_bytes: received.traffic.bytes,
            tx_frames: sent.traffic.frames,
            tx_bytes: sent.traffic.bytes,
            drops,
            errors: self.card.errors().collect(),
            pause_rx: self.card.pause_rx(),
            pause_tx: self.card.pause_tx(),
            ..self.status.clone()
        }
    }
}

fn total(queues: &mut [Remote]) -> Tally {
    let mut total = Tally::default();
    queues.iter_mut().for_each(|queue| total += queue.report().tally);
    total
}
