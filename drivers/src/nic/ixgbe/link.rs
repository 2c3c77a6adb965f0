//! Watching a link, and deciding when and how to set it up.

use super::registers as reg;
use super::{Chip, Ixgbe, Medium};
use crate::nic::intel::MILLISECOND;
use crate::nic::link::{FULL_PATIENCE, Retry, SERIAL_PATIENCE};
use crate::nic::module::{Kind, Speeds};
use crate::nic::{Link, Module, NicError};
use core::time::Duration;

/// A link that comes this soon after set-up is reported by the same call.
const PROMPT_LINK: Duration = Duration::from_millis(50);
/// A module may take this long after insertion to answer.
const MODULE_START: Duration = Duration::from_millis(300);
/// How long a dual-rate module tries 1 Gbit/s, except in every few rounds, when it tries for as
/// long as it tried 10 Gbit/s.
const GIGABIT_TRY: Duration = Duration::from_secs(1);
const ROUNDS_PER_LONG_GIGABIT_TRY: u32 = 4;
/// How long a link must last on a board with crosstalk (ixgbe_check_mac_link_generic).
const CROSSTALK_FILTER: Duration = Duration::from_millis(5);

pub(super) struct LinkState {
    retry: Retry,
    transmitter_on: bool,
    /// The link is as we set it, for the module that is in the cage and the transmitter's state.
    is_set_up: bool,
    was_up: bool,
    module: Option<Module>,
    cage_seemed_full: bool,
    /// When to look into an empty cage again.
    next_search: Duration,
    /// Whether an empty cage can seem to have link, once the EEPROM has been asked.
    crosstalk: Option<bool>,
    /// A dual-rate module's round goes on at 1 Gbit/s, for so long, if 10 Gbit/s fails.
    gigabit_try: Option<Duration>,
    told_it_stays_up: bool,
}

impl LinkState {
    pub(super) fn new(medium: Medium) -> Self {
        let patience = if medium == Medium::Copper { FULL_PATIENCE } else { SERIAL_PATIENCE };
        Self {
            retry: Retry::new(patience),
            transmitter_on: true,
            is_set_up: false,
            was_up: false,
            module: None,
            cage_seemed_full: false,
            next_search: Duration::ZERO,
            crosstalk: None,
            gigabit_try: None,
            told_it_stays_up: false,
        }
    }

    /// A reset that spares the link spares its set-up too, but may relight the laser.
    pub(super) fn after_reset(&mut self, link_was_reset: bool) {
        self.retry.after_reset();
        self.is_set_up &= !link_was_reset && self.transmitter_on;
        (self.gigabit_try, self.next_search) = (None, Duration::ZERO);
    }

    fn start_over(&mut self) {
        self.retry.start_over();
        (self.is_set_up, self.gigabit_try, self.next_search) = (false, None, Duration::ZERO);
    }
}

impl Ixgbe {
    pub(in crate::nic) async fn tend_link(&mut self) -> Result<Link, NicError> {
        self.device.check_present().await?;
        if !self.device.has(reg::RXCTRL, reg::RXCTRL_RXEN)? {
            self.link.is_set_up = false;
            return Err(NicError::LostSetup);
        }
        self.gather_counters().await?;
        self.watch_cage().await?;
        let mut link = self.read_link().await?;
        if !self.link.transmitter_on && self.go_dark().await? {
            link = self.read_link().await?;
        } else if (!link.up || !self.link.is_set_up) && self.set_up_if_due(link.up).await? {
            self.device.poll(reg::LINKS, PROMPT_LINK, |links| links & reg::LINKS_UP != 0).await?;
            link = self.read_link().await?;
        }
        if link.up && self.link.is_set_up {
            self.link.retry.link_is_up(self.device.clock.now());
            self.link.gigabit_try = None;
        }
        self.link.was_up = link.up;
        Ok(link)
    }

    pub(in crate::nic) async fn set_transmitter(&mut self, on: bool) -> Result<bool, NicError> {
        if core::mem::replace(&mut self.link.transmitter_on, on) == on || !self.can_go_dark()? {
            return Ok(false);
        }
        self.link.start_over();
        if on { self.set_up_if_due(false).await } else { self.go_dark().await }.map(|_| true)
    }

    pub(in crate::nic) fn wants_reset(&self) -> bool {
        self.link.retry.wants_reset()
    }

    pub(in crate::nic) fn module(&self) -> Option<&Module> {
        self.link.module.as_ref()
    }

    /// ixgbe_check_mac_link_generic.
    pub(super) async fn read_link(&self) -> Result<Link, NicError> {
        let device = &self.device;
        // The first read may show a fall that is already over.
        device.read(reg::LINKS)?;
        let mut links = device.read(reg::LINKS)?;
        if links & reg::LINKS_UP != 0 && self.link.crosstalk == Some(true) {
            if !self.cage_seems_full()? {
                return Ok(Link::DOWN);
            }
            if !self.link.was_up {
                device.clock.sleep(CROSSTALK_FILTER).await;
                links = device.read(reg::LINKS)?;
            }
        }
        if links & reg::LINKS_UP == 0 {
            return Ok(Link::DOWN);
        }
        let non_standard = self.chip == Chip::X550 && links & reg::LINKS_NON_STD != 0;
        Ok(Link::up_at(match (links & reg::LINKS_SPEED, non_standard) {
            (reg::LINKS_SPEED_10G, false) => 10_000,
            (reg::LINKS_SPEED_10G, true) => 2_500,
            (reg::LINKS_SPEED_1G, _) => 1_000,
            (reg::LINKS_SPEED_100M, false) => 100,
            (reg::LINKS_SPEED_100M, true) => 5_000,
            _ => 0,
        }))
    }

    /// Whether the link is ours alone to drop.
    pub(super) fn may_go_dark(&self) -> Result<bool, NicError> {
        Ok(!self.is_vetoed()? && !self.is_managed()?)
    }

    /// Like [`Ixgbe::may_go_dark`], and says once why not.
    fn can_go_dark(&mut self) -> Result<bool, NicError> {
        let reason = match self.chip {
            Chip::I82599(Medium::Copper | Medium::Fixed) => "it has no transmitter to turn off",
            _ if !self.may_go_dark()? => "management firmware shares it",
            _ => return Ok(true),
        };
        if !core::mem::replace(&mut self.link.told_it_stays_up, true) {
            let port = self.device.pci.address();
            log::warn!("port {port}: its link cannot follow its peer's down, as {reason}");
        }
        Ok(false)
    }

    /// Says whether the transmitter is now off.
    async fn go_dark(&mut self) -> Result<bool, NicError> {
        if !self.can_go_dark()? {
            return Ok(false);
        }
        if !self.link.is_set_up {
            if self.has_cage() {
                self.darken_cage(self.module().map(|module| module.kind)).await?;
            } else {
                self.power_down_copper().await?;
            }
            self.link.is_set_up = true;
        }
        Ok(true)
    }

    fn has_cage(&self) -> bool {
        matches!(self.chip.medium(), Medium::Sfp | Medium::Qsfp)
    }

    /// A module that comes or goes starts everything afresh.
    async fn watch_cage(&mut self) -> Result<(), NicError> {
        if self.chip.medium() != Medium::Sfp {
            return Ok(());
        }
        if self.link.crosstalk.is_none() {
            self.link.crosstalk = Some(self.has_crosstalk().await?);
        }
        let full = self.cage_seems_full()?;
        if core::mem::replace(&mut self.link.cage_seemed_full, full) != full {
            self.link.module = None;
            self.link.start_over();
        }
        Ok(())
    }

    /// Says whether it did anything to the link.
    async fn set_up_if_due(&mut self, is_up: bool) -> Result<bool, NicError> {
        let now = self.device.clock.now();
        if let (Some(patience), Some(module)) = (self.link.gigabit_try, self.module()) {
            let kind = module.kind;
            if !self.link.retry.has_expired(now) {
                return Ok(false);
            }
            self.link.gigabit_try = None;
            self.start_module(kind, false).await?;
            self.link.retry.extend(self.device.clock.now() + patience);
            return Ok(true);
        }
        if now < self.link.next_search || !self.link.retry.is_due(now) {
            return Ok(false);
        }
        let mut kind = None;
        match self.chip.medium() {
            Medium::Copper => self.start_copper(is_up).await?,
            Medium::Fixed if is_up && !self.flow_control => {}
            Medium::Fixed => self.start_fixed_link().await?,
            Medium::Sfp | Medium::Qsfp => {
                kind = self.start_cage().await?;
                if kind.is_none() {
                    return Ok(false);
                }
            }
        }
        self.link.is_set_up = true;
        self.begin_round(kind);
        Ok(true)
    }

    fn begin_round(&mut self, kind: Option<Kind>) {
        let retry = &mut self.link.retry;
        let patience = retry.begin_round(self.device.clock.now());
        if kind.is_some_and(|kind| kind.speeds == Speeds::Both) {
            let long = retry.rounds().is_multiple_of(ROUNDS_PER_LONG_GIGABIT_TRY);
            self.link.gigabit_try = Some(if long { patience } else { GIGABIT_TRY });
        }
    }

    /// Looks into the cage, and starts the link of whatever is there.
    async fn start_cage(&mut self) -> Result<Option<Kind>, NicError> {
        let module = self.identify_module().await?;
        if self.link.module.is_some() && module != self.link.module {
            self.link.start_over();
        }
        self.link.module = module;
        let Some(kind) = self.module().map(|module| module.kind) else {
            // A module that cannot be read may still work on the EEPROM's defaults.
            self.relight_cage().await?;
            let pause = if self.link.cage_seemed_full { MODULE_START } else { SERIAL_PATIENCE };
            self.link.next_search = self.device.clock.now() + pause;
            return Ok(None);
        };
        self.tune_for(kind).await?;
        // Firmware gets a turn at the semaphore (ixgbe_setup_sfp_modules_82599).
        self.device.clock.sleep(10 * MILLISECOND).await;
        self.start_module(kind, kind.speeds != Speeds::Gigabit).await?;
        Ok(Some(kind))
    }
}
