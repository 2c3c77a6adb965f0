//! A drive as the IOTLB probe uses it.

use super::nvme::{CHECK_INTERVAL, Drive, unless_cut_off};
use crate::device::{DmaMemory, Driver, Trouble};
use crate::problem::Problem;
use alloc::format;
use alloc::rc::Rc;
use alloc::string::ToString;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::convert::Infallible;
use ringfence_base::{DeviceReads, DmaPermit, Iova, Mapper};
use ringfence_manage::{IotlbKnee, IotlbProbe, IotlbSweep};
use ringfence_recorder::{Prober, Refusal};
use ringfence_types::PageSize;

/// The most pages of each size. A knee shows up to a quarter of these.
const SWEEPS: [(PageSize, usize); 3] =
    [(PageSize::Size4K, 2048), (PageSize::Size2M, 1024), (PageSize::Size1G, 256)];
const FEWEST_PAGES: usize = 16;

pub(crate) struct ProbeDriver {
    pub(crate) drive: Drive,
    pub(crate) memory: DmaMemory,
    pub(crate) findings: Rc<RefCell<IotlbProbe>>,
    /// The bytes of one of the drive's blocks, once it has started.
    pub(crate) block: usize,
}

impl ProbeDriver {
    /// One page of zeros, at as many addresses as fit. An IOTLB knows a page by its address.
    fn map_pages(&self, size: PageSize, most: usize) -> Result<Vec<Iova>, Problem> {
        if self.memory.domain.page_size() < size {
            return Err(Problem("the IOMMU has no such pages".into()));
        }
        let page = self.memory.pool::<DeviceReads>(1, size);
        let page = page.or(Err(Problem("no such page is free; add memory".into())))?;
        Ok((0..most).map_while(|_| page.grant(&self.memory.domain).ok()).collect())
    }

    async fn sweep(&mut self, page_size: PageSize, most: usize) -> Result<IotlbSweep, Trouble> {
        let mut sweep = IotlbSweep { page_size, ..IotlbSweep::default() };
        let pages = self.map_pages(page_size, most);
        let pages = pages.map_err(|Problem(why)| sweep.skipped = Some(why)).unwrap_or_default();
        let mut outcome = Ok(());
        if pages.len() >= FEWEST_PAGES {
            let Drive { device, io, clock, .. } = &mut self.drive;
            let mut prober = Prober { io, block: self.block, clock };
            outcome = unless_cut_off(device, prober.sweep(&pages)).await.map(|curve| {
                sweep.knee = curve.knee.map(|(entries, miss_ns)| IotlbKnee { entries, miss_ns });
                sweep.times = curve.times;
            });
        } else {
            let why = || format!("the drive's addresses hold {}; set iova_bits=48", pages.len());
            sweep.skipped.get_or_insert_with(why);
        }
        for page in pages {
            self.memory.domain.unmap(page, page_size.bytes()).map_err(Trouble::failed)?;
        }
        outcome.map(|()| sweep)
    }

    async fn probe(&mut self) -> Result<(), Trouble> {
        for (page_size, most) in SWEEPS {
            let sweep = self.sweep(page_size, most).await?;
            for (pages, time) in &sweep.times {
                log::info!("iotlb_probe: {pages:4} of {page_size}: {time} ns");
            }
            log::info!("iotlb_probe: {sweep}");
            self.findings.borrow_mut().sweeps.push(sweep);
        }
        Ok(())
    }

    fn finish(&self, problem: Option<&dyn ToString>) {
        let findings = &mut *self.findings.borrow_mut();
        (findings.finished, findings.problem) = (true, problem.map(ToString::to_string));
        match &findings.problem {
            None => log::info!("iotlb_probe: finished"),
            Some(problem) => log::error!("iotlb_probe: not finished: {problem}"),
        }
    }
}

impl Driver for ProbeDriver {
    async fn start(&mut self, permit: &DmaPermit) -> Result<(), Trouble> {
        match self.drive.start(permit).await? {
            Ok((namespace, _)) => self.block = namespace.block,
            Err(Refusal(why)) => {
                self.finish(Some(&format!("{} is left as it is: {why}", self.drive.name())));
            }
        }
        Ok(())
    }

    async fn watch(&mut self) -> Result<Infallible, Trouble> {
        if !self.findings.borrow().finished {
            let outcome = self.probe().await;
            self.finish(outcome.as_ref().err().map(|trouble| trouble as _));
            outcome?;
        }
        // Nothing more is asked of the drive, and the machine may be switched off at any moment.
        self.drive.controller.shut_down().await.map_err(Trouble::failed)?;
        loop {
            self.drive.device.check()?;
            self.drive.clock.sleep(CHECK_INTERVAL).await;
        }
    }

    async fn stop(&mut self) {
        self.drive.controller.stop().await;
    }

    async fn drain(&mut self) {}

    async fn reset(&mut self) -> Result<(), Trouble> {
        self.drive.reset().await
    }
}
