//! The whole appliance in this process, on modelled cards and in virtual time.
//!
//! It runs the shipped drivers, supervisor and loops, on one thread and the same way every time.
//! Unless it is made [`Rig::behind`] one it has no IOMMU, and runs with `protection=off`.

mod bay;
mod board;
mod checks;
mod drive;
mod heap;
mod iommu;
mod iotlb;
mod journal;
mod lone_port;
#[cfg(test)]
mod tests;
mod units;

use std::ops::DerefMut;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ringfence_appliance::{Appliance, Devices, FirmwareTable, Host, Worker};
use ringfence_base::{Clock, HostMemory, Platform, TimeSource};
use ringfence_manage::{PortStatus, Status, Subject};
use ringfence_model::{Card, CardConfig, Port};
use ringfence_stage::Stage;
use ringfence_types::PciAddress;
use spin::lock_api::MutexGuard;

use board::Board;
pub use checks::{assert_carries, assert_forwards};
pub use iommu::{Gate, Ram, Translation};
pub use iotlb::{Iotlb, IotlbCounts};
pub use lone_port::LonePort;
use units::Fitted;
pub use units::{IommuKind, Vtd};

/// How long [`Rig::wait_for`] lets a box take, in virtual time.
const PATIENCE: Duration = Duration::from_secs(120);
/// How often it looks.
const GLANCE: Duration = Duration::from_millis(20);
/// The card's counters are read ten times a second.
const COUNTER_DELAY: Duration = Duration::from_millis(300);

/// A box. Card `n` is on bus `n + 1`, and has ports `2n` and `2n + 1`.
///
/// When it is dropped it fails the test if the driver broke a rule of the model, and it prints its
/// log if the test has failed.
pub struct Rig {
    board: Arc<Board>,
    appliance: Appliance,
    workers: Vec<Worker>,
    workers_held: bool,
}

impl Rig {
    /// The time since 1970 at power-on. The box has a clock that gives its whole seconds.
    pub const TIME_OF_DAY: Duration = Duration::from_millis(1_800_000_000_400);

    /// A box with one friendly 82599, configured by the text of a `ringfence.toml`.
    pub fn new(config: &str) -> Self {
        Self::with_cards([Card::new(CardConfig::default())], config)
    }

    /// A box with these cards, and as many CPUs as `config` asks for.
    ///
    /// # Panics
    /// If `config` is not valid.
    pub fn with_cards(cards: impl IntoIterator<Item = Card>, config: &str) -> Self {
        Self::on(Board::new(cards, None), config, "protection=off", |host| host)
    }

    /// The same behind a VT-d unit, with the protection that `config` asks for.
    pub fn with_vtd(cards: impl IntoIterator<Item = Card>, config: &str) -> Self {
        Self::behind(IommuKind::Vtd, cards, config)
    }

    /// The same behind an IOMMU of either kind.
    pub fn behind(iommu: IommuKind, cards: impl IntoIterator<Item = Card>, config: &str) -> Self {
        Self::on(Board::new(cards, Some(iommu)), config, "", |host| host)
    }

    /// The same with a custom stage, called `test`, in its image.
    pub fn with_stage(
        cards: impl IntoIterator<Item = Card>,
        config: &str,
        create: fn() -> Box<dyn Stage>,
    ) -> Self {
        Self::on(Board::new(cards, Some(IommuKind::Vtd)), config, "", |host| {
            host.with_stage("test", create)
        })
    }

    /// [`Rig::with_vtd`], which calls `ready` when all but the appliance itself has been made.
    pub fn with_hook(
        cards: impl IntoIterator<Item = Card>,
        config: &str,
        ready: impl FnOnce(),
    ) -> Self {
        Self::on(Board::new(cards, Some(IommuKind::Vtd)), config, "", |host| {
            ready();
            host
        })
    }

    /// [`Rig::with_vtd`], with these `structures` in its DMAR table too.
    pub fn with_dmar(
        cards: impl IntoIterator<Item = Card>,
        structures: &[u8],
        config: &str,
    ) -> Self {
        let board = Board::new(cards, Some(IommuKind::Vtd));
        board.dmar_extra.lock().extend(structures);
        Self::on(board, config, "", |host| host)
    }

    /// One friendly card behind a VT-d unit, and a port at 00:1e.0 whose BAR holds `bar`.
    pub fn with_root_bus_card(bar: u32, config: &str) -> Self {
        Self::with_root_bus_card_behind(IommuKind::Vtd, bar, config)
    }

    /// The same behind an IOMMU of either kind.
    pub fn with_root_bus_card_behind(iommu: IommuKind, bar: u32, config: &str) -> Self {
        let board = Board::new([Card::new(CardConfig::default())], Some(iommu));
        board.add_root_bus_card(Card::new(CardConfig::default()), bar);
        Self::on(board, config, "", |host| host)
    }

    fn on(
        board: Arc<Board>,
        config: &str,
        command_line: &str,
        host: impl FnOnce(Host) -> Host,
    ) -> Self {
        let config =
            ringfence_config::load_full(Some(config.as_bytes()), command_line, &mut |_| {
                Err("the rig has no files".into())
            });
        let config = config.unwrap_or_else(|error| panic!("bad configuration: {error}"));
        journal::begin();
        let token = Platform::unchecked(board.machine()).take_iommu_token().unwrap();
        let firmware =
            FirmwareTable::read(|name| board.iommu.as_ref()?.table(name, &board.dmar_extra.lock()));
        let devices = Devices::stop(token, &[board.ecam()], firmware, vec![board::RAM]);
        // A box with operators keeps the boot core for them, unless it is the only one.
        let has_spare = config.base.cores > 1 && !config.access.operators.is_empty();
        let cpus = vec![None; config.base.cores + usize::from(has_spare)];
        let clock = Clock::new(board.clone());
        let seconds = move || Some((Self::TIME_OF_DAY + clock.now()).as_secs());
        let host = host(Host::new(cpus, 1).with_time_of_day(seconds));
        let mut appliance = Appliance::new(devices, host, Ok(&config));
        let workers = appliance.take_workers().into_iter().map(|(_, worker)| worker).collect();
        Self { board, appliance, workers, workers_held: false }
    }

    /// Whether this thread is now doing a modelled card's or drive's work, whose memory is not the box's.
    pub fn is_in_a_card() -> bool {
        heap::CARDS_WORK.get()
    }

    /// The PCI address of a port.
    pub fn address(port: usize) -> PciAddress {
        PciAddress::new(0, (port / 2 + 1) as u8, 0, (port % 2) as u8)
    }

    /// The far end of a port's cable, and the model's controls. Drop it before the box runs on.
    pub fn port(&self, port: usize) -> impl DerefMut<Target = Port> + use<'_> {
        MutexGuard::map(self.board.card(port / 2), |card| card.port(port % 2))
    }

    /// A card. Drop it before the box runs on.
    pub fn card(&self, card: usize) -> impl DerefMut<Target = Card> + use<'_> {
        self.board.card(card)
    }

    /// The configuration space of the root port above a card, or above the drive, which counts as
    /// the card after the last. Drop it before the box runs on.
    pub fn root_port(&self, card: usize) -> impl DerefMut<Target = [u8; 4096]> + use<'_> {
        self.board.root_port(card)
    }

    /// The VT-d unit of a box that has one.
    #[track_caller]
    pub fn vtd(&self) -> &Vtd {
        let Some(Fitted::Vtd(unit)) = &self.board.iommu else { panic!("the box has no VT-d unit") };
        unit
    }

    /// The IOMMU of a box that has one.
    #[track_caller]
    pub fn iommu(&self) -> &Gate {
        self.board.iommu.as_ref().expect("the box has no IOMMU").gate()
    }

    /// The machine's memory, by physical address.
    pub fn memory(&self) -> &HostMemory {
        &self.board.memory
    }

    /// The virtual time since power-on.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.board.nanoseconds())
    }

    /// Gives every core and card one turn. Time moves by microseconds while anything happens, and
    /// by milliseconds while nothing does.
    pub fn step(&mut self) {
        // Each step of the appliance serves one port's supervisor.
        for _ in 0..self.board.ports().max(1) {
            self.appliance.step();
        }
        for worker in self.workers.iter_mut().filter(|_| !self.workers_held) {
            worker.step();
        }
        self.board.tick();
    }

    /// Lets the cards run on for `duration` while no core does, as in a system management interrupt.
    pub fn stall(&mut self, duration: Duration) {
        let end = self.now() + duration;
        while self.now() < end {
            self.board.note_activity();
            self.board.tick();
        }
        self.board.note_activity();
    }

    /// Stops every core but the boot core, or lets them run on.
    pub fn hold_other_cores(&mut self, held: bool) {
        self.workers_held = held;
    }

    /// Runs for so much virtual time.
    pub fn run_for(&mut self, duration: Duration) {
        let end = self.now() + duration;
        while self.now() < end {
            self.step();
        }
    }

    /// Runs until `done` holds, for at most `patience`, and says whether it did.
    pub fn run_until(
        &mut self,
        patience: Duration,
        mut done: impl FnMut(&mut Self) -> bool,
    ) -> bool {
        let end = self.now() + patience;
        while !done(self) {
            if self.now() >= end {
                return false;
            }
            self.run_for(GLANCE);
        }
        true
    }

    /// Runs until `done` holds, which it must within two virtual minutes.
    #[track_caller]
    pub fn wait_for(&mut self, what: &str, done: impl FnMut(&mut Self) -> bool) {
        assert!(self.run_until(PATIENCE, done), "never: {what}\n{:#?}", self.status());
    }

    /// Runs until every port in use has link.
    #[track_caller]
    pub fn wait_until_forwarding(&mut self) {
        self.wait_for("forwarding", Self::is_forwarding);
    }

    /// Whether the box has a job, and every port in use has link.
    pub fn is_forwarding(&mut self) -> bool {
        let status = self.status();
        let mut in_use = status.ports.iter().filter(|port| port.role != "unused");
        status.problem.is_none() && in_use.all(|port| port.link.up && port.state == "running")
    }

    /// Sends `frames` into port `from` without loss, lets the box fall idle and its counters catch
    /// up, and returns all that left port `to`.
    #[track_caller]
    pub fn carry(&mut self, from: usize, to: usize, frames: &[Vec<u8>]) -> Vec<Vec<u8>> {
        frames.iter().for_each(|frame| self.port(from).send(frame.clone()));
        self.wait_for("the port taking every frame", |rig| rig.port(from).backlog() == 0);
        self.settle();
        self.take_frames(to)
    }

    /// Runs until counters have caught up with all that has happened.
    pub fn settle(&mut self) {
        self.run_for(COUNTER_DELAY);
    }

    /// All that has left a port since this was last called.
    pub fn take_frames(&self, port: usize) -> Vec<Vec<u8>> {
        let mut port = self.port(port);
        std::iter::from_fn(|| port.receive()).collect()
    }

    /// The box's status.
    pub fn status(&mut self) -> Status {
        self.appliance.status()
    }

    /// One port's status.
    pub fn port_status(&mut self, port: usize) -> PortStatus {
        let found = self.status().ports.into_iter().find(|it| it.address == Self::address(port));
        found.expect("the box lists the port")
    }

    /// A port's drops for one reason.
    #[track_caller]
    pub fn drops(&mut self, port: usize, reason: &str) -> u64 {
        let found = self.port_status(port).drops.into_iter().find(|(name, _)| *name == reason);
        found.unwrap_or_else(|| panic!("no drop is called {reason}")).1
    }

    /// What this thread's latest box has logged, a line each.
    pub fn log(&self) -> String {
        journal::text()
    }

    /// Forgets the log so far.
    pub fn clear_log(&self) {
        journal::begin();
    }

    /// The appliance itself.
    pub fn appliance(&mut self) -> &mut Appliance {
        &mut self.appliance
    }

    /// The bytes of physical memory that the box has taken.
    pub fn dma_bytes(&self) -> usize {
        self.board.allocated()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let cards = 0..self.board.ports() / 2;
        let of_cards = cards.flat_map(|card| self.card(card).violations());
        let mut broken: Vec<_> = of_cards.map(|it| it.to_string()).collect();
        broken.extend(self.board.drive_violations().iter().map(ToString::to_string));
        if thread::panicking() || !broken.is_empty() {
            eprintln!("--- log, to {:?}\n{}--- rules broken\n{broken:#?}", self.now(), self.log());
        }
        assert!(thread::panicking() || broken.is_empty(), "the driver broke the model's rules");
    }
}
