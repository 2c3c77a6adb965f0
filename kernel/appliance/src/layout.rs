//! What each port is for: the configuration, matched to the ports that were found.

use crate::refusal::Refusal;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Write;
use ringfence_config::{self as config, Config, PortId};
use ringfence_types::{MacAddress, PciAddress};

/// A port that the box can drive.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub(crate) address: PciAddress,
    pub(crate) mac: Option<MacAddress>,
    pub(crate) model: &'static str,
    pub(crate) is_ixgbe: bool,
}

impl Candidate {
    pub(crate) fn is(&self, id: PortId) -> bool {
        id == PortId::Pci(self.address) || Some(id) == self.mac.map(PortId::Mac)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Unused,
    Wire,
    Bridge,
    Mirror,
    Management,
    Generator,
}

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Unused => "unused",
            Self::Wire => "wire",
            Self::Bridge => "bridge",
            Self::Mirror => "mirror",
            Self::Management => "management",
            Self::Generator => "generator",
        }
    }
}

pub(crate) struct Wire {
    pub(crate) ports: [usize; 2],
    pub(crate) name: Option<String>,
    pub(crate) link_follow: bool,
}

pub(crate) struct Bridge {
    pub(crate) ports: Vec<usize>,
    pub(crate) name: Option<String>,
    pub(crate) ageing: u32,
}

/// Ports are indices into the list of candidates.
#[derive(Default)]
pub(crate) struct Layout {
    pub(crate) roles: Vec<Role>,
    pub(crate) wires: Vec<Wire>,
    pub(crate) bridges: Vec<Bridge>,
    pub(crate) mirror: Option<usize>,
    pub(crate) management: Option<usize>,
    pub(crate) generator: Vec<usize>,
}

impl Layout {
    pub(crate) fn new(config: &Config, found: &[Candidate]) -> Result<Self, Refusal> {
        let filtered = config.rules.iter().filter_map(|rule| rule.port);
        for id in ports_with_jobs(config).into_iter().chain(filtered) {
            refuse_impostors(id, found)?;
        }
        let mut layout = Self { roles: alloc::vec![Role::Unused; found.len()], ..Self::default() };
        let mut claim = |id, role| claim(&mut layout.roles, found, id, role);
        for config::Wire { ports: [a, b], name, link_follow } in &config.wires {
            let ports = [claim(*a, Role::Wire)?, claim(*b, Role::Wire)?];
            layout.wires.push(Wire { ports, name: name.clone(), link_follow: *link_follow });
        }
        for config::Bridge { ports, name, ageing } in &config.bridges {
            let ports =
                ports.iter().map(|&id| claim(id, Role::Bridge)).collect::<Result<_, _>>()?;
            layout.bridges.push(Bridge { ports, name: name.clone(), ageing: *ageing });
        }
        for &id in config.generator.iter().flat_map(|generator| &generator.ports) {
            layout.generator.push(claim(id, Role::Generator)?);
        }
        layout.mirror = config.mirror.map(|mirror| claim(mirror.port, Role::Mirror)).transpose()?;
        let management =
            config.management.map(|management| claim(management.port, Role::Management));
        layout.management = management.transpose()?;
        if chooses_its_own_wire(config) {
            layout.join_the_obvious_pair(found, config.link_follow)?;
        }
        Ok(layout)
    }

    /// The management port and nothing else, if one is configured and found.
    pub(crate) fn of_management(config: &Config, found: &[Candidate]) -> Option<Self> {
        let (id, mut roles) = (config.management?.port, alloc::vec![Role::Unused; found.len()]);
        refuse_impostors(id, found).ok()?;
        let management = Some(claim(&mut roles, found, id, Role::Management).ok()?);
        Some(Self { roles, management, ..Self::default() })
    }

    fn join_the_obvious_pair(
        &mut self,
        found: &[Candidate],
        link_follow: bool,
    ) -> Result<(), Refusal> {
        let free: Vec<_> =
            (0..found.len()).filter(|&port| self.roles[port] == Role::Unused).collect();
        let Some(ports) = obvious_pair(found, &free) else {
            let free: Vec<_> = free.iter().map(|&port| found[port].address).collect();
            return Err(Refusal(ask_for_a_wire(found, &free)));
        };
        ports.iter().for_each(|&port| self.roles[port] = Role::Wire);
        self.wires.push(Wire { ports, name: None, link_follow });
        Ok(())
    }
}

/// Whether the configuration leaves it to the box which ports forward.
fn chooses_its_own_wire(config: &Config) -> bool {
    config.wires.is_empty() && config.bridges.is_empty() && config.generator.is_none()
}

/// The only two ixgbe ports among `free`, or, if there is none, the only two others.
fn obvious_pair(found: &[Candidate], free: &[usize]) -> Option<[usize; 2]> {
    let any_ixgbe = free.iter().any(|&port| found[port].is_ixgbe);
    let pair: Vec<_> =
        free.iter().copied().filter(|&port| found[port].is_ixgbe == any_ixgbe).collect();
    pair.try_into().ok()
}

fn ports_with_jobs(config: &Config) -> Vec<PortId> {
    let mut ids: Vec<PortId> = config.wires.iter().flat_map(|wire| wire.ports).collect();
    ids.extend(config.bridges.iter().flat_map(|bridge| &bridge.ports));
    ids.extend(config.generator.iter().flat_map(|generator| &generator.ports));
    ids.extend(config.mirror.map(|mirror| mirror.port));
    ids.extend(config.management.map(|management| management.port));
    ids
}

/// A MAC address is only a card's own word, so one card could claim another's job with it.
fn refuse_impostors(id: PortId, found: &[Candidate]) -> Result<(), Refusal> {
    let mut claimants = found.iter().filter(|port| port.is(id)).map(|port| port.address);
    if let (Some(first), Some(second)) = (claimants.next(), claimants.next()) {
        return Err(Refusal(format!(
            "ports {first} and {second} both claim to be {id}; name ports by PCI address"
        )));
    }
    Ok(())
}

/// Which candidates the box may come to use. The rest are never touched, since a BMC may share
/// them. A MAC address can be any port's until all have been read.
pub(crate) fn wanted(config: &Config, found: &[Candidate]) -> Vec<bool> {
    let ids = ports_with_jobs(config);
    let by_mac = ids.iter().any(|id| matches!(id, PortId::Mac(_)));
    let mut wanted: Vec<_> =
        found.iter().map(|port| by_mac || ids.iter().any(|&id| port.is(id))).collect();
    if chooses_its_own_wire(config) {
        let free: Vec<_> = (0..found.len()).filter(|&port| !wanted[port]).collect();
        obvious_pair(found, &free).into_iter().flatten().for_each(|port| wanted[port] = true);
    }
    wanted
}

fn claim(
    roles: &mut [Role],
    found: &[Candidate],
    id: PortId,
    role: Role,
) -> Result<usize, Refusal> {
    let Some(port) = found.iter().position(|port| port.is(id)) else {
        let (role, list) = (role.name(), list(found));
        return Err(Refusal(format!(
            "the {role} port {id} is not a port that this box can drive; correct the configuration.\n{list}"
        )));
    };
    if roles[port] != Role::Unused {
        let address = found[port].address;
        return Err(Refusal(format!(
            "port {address} is used twice, once by its PCI and once by its MAC address; give each port one job"
        )));
    }
    roles[port] = role;
    Ok(port)
}

fn list(found: &[Candidate]) -> String {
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

fn ask_for_a_wire(found: &[Candidate], free: &[PciAddress]) -> String {
    let list = list(found);
    match free {
        [a, b, ..] => format!(
            "no wire is configured, and no two ports are the obvious pair.\n{list}\n\
             Put the two to join in ringfence.toml:\n[[wire]]\nports = [\"{a}\", \"{b}\"]\n\
             or on the command line: wire={a},{b}"
        ),
        _ => format!("a wire needs two free ports; add a card.\n{list}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ports at 01:00.0 and up; `x` is an ixgbe.
    fn ports(kinds: &str) -> Vec<Candidate> {
        let port = |(index, kind)| Candidate {
            address: PciAddress::new(0, 1, 0, index),
            mac: Some(MacAddress([2, 0, 0, 0, 0, index])),
            model: "card",
            is_ixgbe: kind == 'x',
        };
        (0..).zip(kinds.chars()).map(port).collect()
    }

    fn wire(kinds: &str, command_line: &str) -> Result<[usize; 2], String> {
        let config = config::load(None, command_line).unwrap();
        Layout::new(&config, &ports(kinds)).map(|layout| layout.wires[0].ports).map_err(|why| why.0)
    }

    #[test]
    fn the_obvious_pair_is_joined() {
        assert_eq!(wire("oxox", ""), Ok([1, 3]));
        assert_eq!(wire("oo", ""), Ok([0, 1]));
        assert_eq!(wire("ooo", "management.port=01:00.1"), Ok([0, 2]));
    }

    #[test]
    fn any_other_machine_gets_a_configuration_to_paste() {
        for kinds in ["xxx", "xoo", "ooo"] {
            let refusal = wire(kinds, "").unwrap_err();
            let pasted: Vec<_> =
                refusal.lines().skip_while(|line| *line != "[[wire]]").take(2).collect();
            assert_eq!(
                config::load(Some(pasted.join("\n").as_bytes()), "").unwrap().wires.len(),
                1
            );
        }
        assert!(wire("", "").unwrap_err().contains("No supported port"));
    }

    #[test]
    fn ports_are_matched_by_either_address_but_only_once() {
        assert_eq!(wire("xxx", "wire=02:00:00:00:00:02,01:00.0"), Ok([2, 0]));
        assert!(wire("xx", "wire=02:00:00:00:00:01,01:00.1").unwrap_err().contains("used twice"));
        assert!(wire("xx", "wire=01:00.0,05:00.0").unwrap_err().contains("05:00.0 is not a port"));
    }

    #[test]
    fn a_card_cannot_take_a_job_by_copying_an_address() {
        let mut found = ports("xxx");
        found[0].mac = found[2].mac;
        let config = config::load(None, "wire=02:00:00:00:00:02,01:00.1").unwrap();
        let Err(Refusal(refusal)) = Layout::new(&config, &found) else { panic!("it was accepted") };
        assert!(refusal.contains("01:00.0 and 01:00.2 both claim"), "{refusal}");
    }

    #[test]
    fn ports_that_nothing_asks_for_are_left_alone() {
        let wanted =
            |command_line| wanted(&config::load(None, command_line).unwrap(), &ports("oxxo"));
        assert_eq!(wanted(""), [false, true, true, false]);
        assert_eq!(wanted("wire=01:00.0,01:00.1"), [true, true, false, false]);
        assert_eq!(wanted("wire=01:00.0,02:00:00:00:00:01"), [true; 4]);
    }
}
