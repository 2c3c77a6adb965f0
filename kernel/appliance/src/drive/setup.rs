//! Finds the drive that a job names, and gives it a domain and memory.

use super::nvme::Drive;
use crate::cores::BOOT_CORE;
use crate::device::{Confined, DmaMemory, Driver, supervise};
use crate::executor::Executor;
use crate::host::Host;
use crate::isolation::Isolation;
use crate::problem::Problem;
use alloc::format;
use alloc::rc::Rc;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use ringfence_base::{Iova, Platform, SendBuffer};
use ringfence_drivers::nvme::{ANSWER_BYTES, COMMAND_BYTES, Controller, is_nvme};
use ringfence_drivers::pci::Bus;
use ringfence_recorder::Reader;
use ringfence_types::{PageSize, PciAddress};

/// Why a drive cannot be used before the next boot.
pub(crate) enum Unusable {
    Absent(String),
    Refused(String),
}

impl From<Problem> for Unusable {
    fn from(Problem(why): Problem) -> Self {
        Self::Refused(why)
    }
}

/// The machine's drives, while the box is put together.
pub(crate) struct Drives<'a> {
    pub(crate) platform: &'a Platform,
    pub(crate) host: &'a Host,
    pub(crate) bus: &'a Bus,
    pub(crate) isolation: &'a Isolation,
    /// Those that jobs have taken, and their supervisors.
    pub(crate) taken: Vec<Rc<Confined>>,
    pub(crate) supervisors: Executor<'static>,
}

impl Drives<'_> {
    /// The drive at `address`, in a domain of its own with pages of up to `largest` size. Its queues
    /// lie in pages of up to `usual` size, with `spare` bytes beside them that it can read.
    pub(crate) fn open(
        &self,
        address: PciAddress,
        [usual, largest]: [PageSize; 2],
        spare: usize,
    ) -> Result<(Drive, DmaMemory, (SendBuffer, Iova)), Unusable> {
        let function = self.bus.function(address).filter(|it| is_nvme(it));
        let function = function.ok_or_else(|| Unusable::Absent(self.absence(address)))?;
        self.isolation.admit(function)?;
        let domain = self.isolation.own_domain_with(address, largest)?;
        let device = Rc::new(Confined::new("drive", None, function.clone(), domain)?);
        let of_boot_core = self.host.cores.get(BOOT_CORE).copied().flatten();
        let node = self.isolation.iommu.node_of(address).or(of_boot_core);
        let memory = DmaMemory::new(self.platform, &device, node);

        let page = usual.min(memory.domain.page_size());
        let (commands, commands_at) = memory.grant(memory.pool(COMMAND_BYTES + spare, page)?)?;
        let (answers, at) = memory.grant(memory.pool(ANSWER_BYTES + Reader::BYTES, page)?)?;
        let reader =
            Reader::new(answers.part(ANSWER_BYTES, Reader::BYTES), at.offset(ANSWER_BYTES));
        let mut rest = SendBuffer::from(commands);
        let commands = (rest.split_front(COMMAND_BYTES), commands_at);
        let (controller, io) =
            Controller::new(self.bus.endpoint(function), commands, (answers, at));
        let drive = Drive { device, controller, io, reader, clock: self.platform.clock() };
        Ok((drive, memory, (rest, commands_at.offset(COMMAND_BYTES))))
    }

    /// Has `driver` look after its `device` from the box's first step on. Even its first reset
    /// waits until then, since that may take a minute.
    pub(crate) fn supervise(&mut self, device: Rc<Confined>, mut driver: impl Driver + 'static) {
        self.taken.push(device.clone());
        let clock = self.platform.clock();
        self.supervisors.spawn(async move {
            let reset = driver.reset().await;
            supervise(device, driver, clock, reset).await;
        });
    }

    fn absence(&self, address: PciAddress) -> String {
        let drives = self.bus.functions().iter().filter(|it| is_nvme(it));
        let drives: Vec<_> = drives.map(ToString::to_string).collect();
        let remedy = match (drives.is_empty(), self.bus.vmd_controllers().next()) {
            (_, Some(_)) => {
                "Intel VMD hides the drives in its slots, so turn it off in the firmware's set-up"
                    .into()
            }
            (true, None) => "this machine has none; fit one, and restart".into(),
            (false, None) => format!("set `disk` to one of {}", drives.join(", ")),
        };
        format!("there is no NVMe drive at {address}; {remedy}")
    }
}
