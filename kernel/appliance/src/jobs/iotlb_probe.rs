//! The IOTLB probe, which runs once in place of forwarding, since frames would take entries too.

use super::builder::Builder;
use super::job::{Job, Plan, Ports, Role};
use crate::device::Confined;
use crate::drive::{ProbeDriver, Unusable};
use crate::problem::Problem;
use alloc::rc::Rc;
use alloc::vec::Vec;
use core::cell::RefCell;
use ringfence_manage::{IotlbProbe, Status};
use ringfence_types::{PageSize, PciAddress};

pub(super) fn plan(disk: PciAddress) -> Plan {
    Plan::new(Role::Stage, Ports::Named(Vec::new()), move |_, builder| {
        let findings = Rc::new(RefCell::new(IotlbProbe { disk, ..IotlbProbe::default() }));
        let device = open(builder, disk, findings.clone())
            .map_err(|(Unusable::Absent(why) | Unusable::Refused(why))| Problem(why))?;
        Ok(ProbeJob { device, findings })
    })
}

fn open(
    builder: &mut Builder<'_>,
    disk: PciAddress,
    findings: Rc<RefCell<IotlbProbe>>,
) -> Result<Rc<Confined>, Unusable> {
    let (drive, memory, _) = builder.drives.open(disk, [PageSize::Size4K, PageSize::Size1G], 0)?;
    let device = drive.device.clone();
    builder.drives.supervise(device.clone(), ProbeDriver { drive, memory, findings, block: 0 });
    Ok(device)
}

pub(crate) struct ProbeJob {
    device: Rc<Confined>,
    findings: Rc<RefCell<IotlbProbe>>,
}

impl ProbeJob {
    pub(crate) fn findings(&self) -> IotlbProbe {
        let mut findings = self.findings.borrow().clone();
        findings.problem =
            findings.problem.or(self.device.failure().filter(|_| !findings.finished));
        findings
    }
}

impl Job for ProbeJob {
    fn announce(&self) {
        log::warn!("not forwarding: this boot is for the IOTLB probe, with {}", self.device);
    }

    fn report(&mut self, status: &mut Status, _: bool) {
        let text = "this boot is for the IOTLB probe. To forward, boot without `iotlb_probe`.";
        status.problem.get_or_insert_with(|| text.into());
    }
}
