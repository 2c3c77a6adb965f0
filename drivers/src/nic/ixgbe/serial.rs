//! The 82599's own serial link: its analog tuning, mode and laser.

use super::registers as reg;
use super::{Ixgbe, Medium};
use crate::nic::NicError;
use crate::nic::intel::{MICROSECOND, MILLISECOND};
use crate::nic::module::{Kind, Speeds};
use core::time::Duration;

/// ixgbe_setup_mac_link_multispeed_fiber.
const RATE_CHANGE: Duration = Duration::from_millis(40);
/// ixgbe_reset_pipeline_82599.
const PIPELINE_TIMEOUT: Duration = Duration::from_millis(80);

impl Ixgbe {
    /// Tunes the analog front end for a module (ixgbe_setup_sfp_modules_82599).
    pub(super) async fn tune_for(&self, kind: Kind) -> Result<(), NicError> {
        let device = &self.device;
        let Some(sequence) = self.init_sequence(kind.passive).await? else {
            log::warn!(
                "port {}: the card's EEPROM has no settings for this kind of module, so the link \
                 may be poor; update the EEPROM or try another kind",
                device.pci.address()
            );
            return Ok(());
        };
        let apply = async {
            for word in sequence {
                device.write(reg::CORECTL, word.into());
                // Intel's drivers leave the time of an EEPROM read between words.
                device.settle(20 * MICROSECOND).await?;
            }
            Ok(())
        };
        self.semaphores.with_shared(device, reg::SYNC_MAC_CSR, apply).await
    }

    /// Starts a module's link at 10 Gbit/s if `fast`, else at 1 Gbit/s.
    pub(super) async fn start_module(&self, kind: Kind, fast: bool) -> Result<(), NicError> {
        let device = &self.device;
        let dual_rate = kind.speeds == Speeds::Both;
        if dual_rate {
            let rate = if fast { reg::ESDP_RATE_10G } else { 0 };
            let esdp = device.read(reg::ESDP)?;
            let wanted = esdp & !reg::ESDP_RATE_10G | reg::ESDP_SDP5_DIR | rate;
            if wanted != esdp {
                device.write(reg::ESDP, wanted);
                device.settle(RATE_CHANGE).await?;
            }
        }
        let pause = if self.flow_control { reg::PCS1GANA_SYM_PAUSE } else { 0 };
        device.update(reg::PCS1GANA, reg::PCS1GANA_SYM_PAUSE | reg::PCS1GANA_ASM_PAUSE, pause)?;
        let mode = if fast { reg::AUTOC_LMS_10G_SERIAL } else { reg::AUTOC_LMS_1G_AN };
        self.restart_link(reg::AUTOC_LMS, mode).await?;
        // A blink tells a dual-rate partner to look for our speed again.
        if dual_rate && self.may_go_dark()? {
            self.set_laser(false)?;
            device.settle(100 * MICROSECOND).await?;
        }
        self.set_laser(true)
    }

    /// Starts a link in the mode that the EEPROM chose.
    pub(super) async fn start_fixed_link(&self) -> Result<(), NicError> {
        let pause = if self.flow_control { reg::AUTOC_SYM_PAUSE } else { 0 };
        self.restart_link(reg::AUTOC_SYM_PAUSE | reg::AUTOC_ASM_PAUSE, pause).await
    }

    /// A cable has no laser, and a QSFP's is shared. There the link is disabled as Intel does it for
    /// D3 (ixgbe_stop_mac_link_on_d3_82599). In case that only halts negotiation, which these links
    /// do without, the port also changes to the four-lane code, which its partner cannot lock on to.
    pub(super) async fn darken_cage(&self, kind: Option<Kind>) -> Result<(), NicError> {
        self.set_laser(false)?;
        if self.chip.medium() == Medium::Qsfp || kind.is_none_or(|kind| kind.cable) {
            self.restart_link(reg::AUTOC_LMS, reg::AUTOC_LMS_10G_PARALLEL).await?;
            let disable = async { self.device.update(reg::AUTOC2, 0, reg::AUTOC2_LINK_DISABLE_D3) };
            self.semaphores.with_shared(&self.device, reg::SYNC_MAC_CSR, disable).await?;
        }
        Ok(())
    }

    /// Undoes [`Ixgbe::darken_cage`] and nothing more.
    pub(super) async fn relight_cage(&self) -> Result<(), NicError> {
        if self.device.read(reg::AUTOC)? & reg::AUTOC_LMS == reg::AUTOC_LMS_10G_PARALLEL {
            self.restart_link(reg::AUTOC_LMS, reg::AUTOC_LMS_10G_SERIAL).await?;
        }
        self.set_laser(true)
    }

    fn set_laser(&self, on: bool) -> Result<(), NicError> {
        let device = &self.device;
        if self.chip.medium() == Medium::Sfp && device.has(reg::ESDP, reg::ESDP_LASER_OFF)? == on {
            device.switch(reg::ESDP, reg::ESDP_LASER_OFF, !on)?;
        }
        Ok(())
    }

    /// Changes AUTOC and restarts the link, unless firmware forbids it. Only some firmware needs
    /// the semaphore, but holding it is always right (prot_autoc_write_82599).
    pub(super) async fn restart_link(&self, clear: u32, set: u32) -> Result<(), NicError> {
        if self.is_vetoed()? {
            return Ok(());
        }
        let device = &self.device;
        let restart = async {
            if device.has(reg::AUTOC2, reg::AUTOC2_LINK_DISABLE)? {
                device.update(reg::AUTOC2, reg::AUTOC2_LINK_DISABLE, 0)?;
            }
            // A moment in the other kind of mode flushes the pipeline. If the state machine does
            // not stir, the link stays down and the next round tries again.
            let autoc = device.read(reg::AUTOC)? & !clear | set | reg::AUTOC_RESTART_AN;
            device.write(reg::AUTOC, autoc ^ reg::AUTOC_LMS_BACKPLANE_AN);
            device.settle(4 * MILLISECOND).await?;
            device
                .poll(reg::ANLP1, PIPELINE_TIMEOUT, |anlp1| anlp1 & reg::ANLP1_STATE != 0)
                .await?;
            device.write(reg::AUTOC, autoc);
            Ok(())
        };
        self.semaphores.with_shared(device, reg::SYNC_MAC_CSR, restart).await
    }
}
