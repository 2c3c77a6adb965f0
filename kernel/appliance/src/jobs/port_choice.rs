//! Which port does which job: the plans, matched to the ports that were found.

use super::job::{Plan, Ports, Role};
use super::member::{Flaw, Member, STAND_IN_SEGMENT};
use crate::port::{Candidate, Rank};
use crate::problem::Problem;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Write;
use ringfence_config::PortId;
use ringfence_types::PciAddress;
use ringfence_types::few::sort_few;

impl Plan {
    pub(crate) fn named_ports(&self) -> &[PortId] {
        match &self.ports {
            Ports::Named(ids) => ids,
            Ports::ObviousPair => &[],
        }
    }
}

/// The candidates that the plans may come to use. The rest are never touched, since a BMC may
/// share them. A MAC address can be that of any port whose own has not been read.
pub(crate) fn wanted_ports(plans: &[Plan], found: &[Candidate]) -> Vec<PciAddress> {
    let ids = || plans.iter().flat_map(Plan::named_ports);
    let is_wanted = |port: &&Candidate| {
        ids().any(|&id| port.is(id) || matches!((id, port.mac), (PortId::Mac(_), None)))
    };
    let (mut wanted, free): (Vec<_>, Vec<_>) = found.iter().partition(is_wanted);
    if plans.iter().any(|plan| matches!(plan.ports, Ports::ObviousPair)) {
        wanted.extend(obvious_pair(&free).into_iter().flatten());
    }
    let mut addresses: Vec<_> = wanted.iter().map(|port| port.address).collect();
    sort_few(&mut addresses, |address| *address);
    addresses
}

/// What keeps a whole box from forwarding, whichever ports work.
pub(crate) enum Mistake {
    Explained(Problem),
    /// The configuration names no ports to join, and the box will not guess.
    NoPair,
}

/// The ports of each plan, as far as they can be had. No port gets two jobs.
pub(crate) fn assign_ports(
    plans: &[Plan],
    found: &[Candidate],
) -> (Vec<Vec<Member>>, Option<Mistake>) {
    let mut free: Vec<_> = found.iter().collect();
    let (mut mistake, mut missing) = (None, 0);
    let mut claim = |id| {
        let flaw = match find_port(id, found) {
            Ok(Some(port)) if free.extract_if(.., |it| it.address == port.address).count() > 0 => {
                return member(id, port);
            }
            Ok(Some(Candidate { address, .. })) => {
                let text = format!(
                    "port {address} is used twice, once by its PCI and once by its MAC address; give each port one job"
                );
                mistake.get_or_insert(Mistake::Explained(Problem(text.clone())));
                Flaw::Refused(text)
            }
            Ok(None) => Flaw::Absent,
            Err(Problem(text)) => Flaw::Refused(text),
        };
        missing += 1;
        let address = match id {
            PortId::Pci(address) => address,
            PortId::Mac(_) => PciAddress::from_requester_id(STAND_IN_SEGMENT, missing),
        };
        Member { id, address, port: None, flaw: Some(flaw), works: false }
    };
    let mut assigned: Vec<Vec<_>> =
        plans.iter().map(|plan| plan.named_ports().iter().map(|&id| claim(id)).collect()).collect();
    // Of two ports that claim one address, either may be the one that was meant.
    free.retain(|port| !plans.iter().flat_map(Plan::named_ports).any(|id| port.is(*id)));
    // Two missing ports may be a card that has moved, and must not be taken for the pair.
    let pair = obvious_pair(&free).filter(|_| missing < 2 || free.len() == 2);
    for (plan, members) in plans.iter().zip(&mut assigned) {
        match (&plan.ports, pair) {
            (Ports::Named(_), _) => {}
            (Ports::ObviousPair, None) if plan.role == Role::SelfTest => {
                mistake.get_or_insert(Mistake::Explained(ask_for_a_loop(found)));
            }
            (Ports::ObviousPair, None) => drop(mistake.get_or_insert(Mistake::NoPair)),
            (Ports::ObviousPair, Some(pair)) => {
                members.extend(pair.map(|port| member(PortId::Pci(port.address), port)));
            }
        }
    }
    (assigned, mistake)
}

fn member(id: PortId, port: &Candidate) -> Member {
    Member { id, address: port.address, port: Some(port.clone()), flaw: None, works: false }
}

/// The port that `id` names, if there is one. A MAC address is only a card's own word, so two that
/// claim the same are refused: one could take the other's job with it.
pub(super) fn find_port(id: PortId, found: &[Candidate]) -> Result<Option<&Candidate>, Problem> {
    let mut claimants = found.iter().filter(|port| port.is(id));
    match (claimants.next(), claimants.next()) {
        (Some(first), Some(second)) => Err(Problem(format!(
            "ports {} and {} both claim to be {id}; name ports by PCI address",
            first.address, second.address
        ))),
        (only, _) => Ok(only),
    }
}

/// The only two ports of the best rank among `free`. If no port has 10 Gbit/s, the best rank that has
/// just two.
fn obvious_pair<'a>(free: &[&'a Candidate]) -> Option<[&'a Candidate; 2]> {
    let pair = |rank| {
        free.iter().copied().filter(|port| port.rank() == rank).collect::<Vec<_>>().try_into().ok()
    };
    match free.iter().map(|port| port.rank()).min()? {
        best @ (Rank::TenGigabitCard | Rank::TenGigabitOnChip) => pair(best),
        _ => [Rank::Other, Rank::GigabitOnChip, Rank::VirtualFunction].into_iter().find_map(pair),
    }
}

pub(crate) fn list_ports(found: &[Candidate]) -> String {
    if found.is_empty() {
        return "No supported port was found: the box drives ixgbe, igb and virtio-net.".into();
    }
    let mut text = String::from("Ports found:");
    for Candidate { address, mac, model, .. } in found {
        let mac = mac.map(|mac| format!("  {mac}")).unwrap_or_default();
        let _ = write!(text, "\n  {address}  {model}{mac}");
    }
    text
}

fn ask_for_a_loop(found: &[Candidate]) -> Problem {
    Problem(format!(
        "no two ports are the obvious pair for the self-test; name the looped ones, as in \
         selftest=01:00.0,01:00.1, or one that has a loop plug.\n{}",
        list_ports(found)
    ))
}
