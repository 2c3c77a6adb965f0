//! What a filter is told and which frames it gets, as plain data that Ringfence and DPDK share.
//!
//! Each frame comes with its verdict, worked out here and by neither of them.

mod configuration;
pub mod connections;
mod firewall;
pub mod flow;
mod hostile;
pub mod routes;
mod varied;

use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use ringfence_bench_loops::Benchmark;
use ringfence_config::{Action, MAX_RULES, PortId, Rule};
use ringfence_forward::policy::bridge::CAPACITY;
use ringfence_types::MacAddress;

use self::flow::{Flow, Header};
use self::routes::Routes;
use crate::traffic::{Headers, STATIONS_PER_PORT};

/// What rules call the two ports.
pub const PORTS: [PortId; 2] = [
    PortId::Mac(MacAddress([2, 0xff, 0, 0, 0, 0])),
    PortId::Mac(MacAddress([2, 0xff, 0, 0, 0, 1])),
];
/// Varied rules all see the same frames: those that the first this many were made for.
const VARIED_FLOWS: usize = 1000;

/// Why a case cannot run here.
#[derive(Debug)]
pub struct Skip(pub &'static str);

impl fmt::Display for Skip {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0)
    }
}

/// Which frames pass.
pub enum Policy {
    /// All.
    None,
    /// The first rule that matches decides, or else the action.
    Rules(Vec<Rule>, Action),
    /// Those whose source is in none of the prefixes.
    Set(Arc<Routes>),
    /// Those of the TCP connections that were opened from port 0.
    Tracked,
}

pub struct Workload {
    pub policy: Policy,
    /// What arrives on each port.
    pub headers: [Headers; 2],
}

impl Workload {
    pub fn of(subject: Benchmark) -> Result<Self> {
        use Benchmark::*;
        let both_ways =
            |policy, headers: Headers| Self { policy, headers: [headers.clone(), headers] };
        let varied = |count| varied::rules_and_flows(count).0;
        Ok(match subject {
            FilterOne => Self::varied(varied(1), Action::Allow),
            // A frame for which no rule is found is dropped, and the card then misses it.
            FilterThousand | DpdkAcl => Self::varied(varied(1000), Action::Drop),
            FilterFull => Self::varied(varied(MAX_RULES), Action::Drop),
            FilterDropping | DpdkAclDropping => {
                let mut rules = varied(1000);
                rules.iter_mut().step_by(4).for_each(|rule| rule.action = Action::Drop);
                Self::varied(rules, Action::Drop)
            }
            FilterHostile => Self::judged(
                hostile::rules(),
                Action::Allow,
                [&hostile::flows(); 2],
                Flow::header_with_options,
            ),
            Firewall | DpdkAclFirewall => {
                let rules = firewall::rules();
                let flows = firewall::flows(&rules);
                Self::judged(rules, Action::Drop, [&flows[0], &flows[1]], Flow::header)
            }
            Set | DpdkFib => {
                let routes = Routes::shared()?;
                both_ways(Policy::Set(routes.clone()), Headers::Sources(routes))
            }
            Tracked | DpdkHash => both_ways(Policy::Tracked, Headers::Connections),
            BridgeFlooded => both_ways(Policy::None, Headers::Flood),
            BridgeFull => both_ways(Policy::None, Headers::Stations(CAPACITY as u64 / 2)),
            _ => both_ways(Policy::None, Headers::Stations(STATIONS_PER_PORT)),
        })
    }

    fn varied(rules: Vec<Rule>, default: Action) -> Self {
        let flows = varied::rules_and_flows(VARIED_FLOWS).1;
        Self::judged(rules, default, [&flows; 2], Flow::short_header)
    }

    fn judged(
        rules: Vec<Rule>,
        default: Action,
        flows: [&[Flow]; 2],
        header: fn(&Flow) -> Header,
    ) -> Self {
        let headers = [0, 1].map(|port| {
            let judge = |flow: &Flow| {
                let action = flow.first_match(port, &rules).map_or(default, |it| rules[it].action);
                header(flow).passing(action == Action::Allow)
            };
            Headers::Drawn(flows[port].iter().map(judge).collect())
        });
        Self { policy: Policy::Rules(rules, default), headers }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Frames that met only a few rules would be an easier job than the number of rules suggests.
    #[test]
    fn frames_are_decided_by_rules_throughout_each_list() {
        let (varied, flows) = varied::rules_and_flows(VARIED_FLOWS);
        let firewall = firewall::rules();
        assert!((200..500).contains(&firewall.len()), "{}", firewall.len());
        for (flows, rules) in
            [([flows.clone(), flows], varied), (firewall::flows(&firewall), firewall)]
        {
            let arrivals =
                [0, 1].into_iter().flat_map(|port| flows[port].iter().map(move |it| (port, it)));
            let deciding: BTreeSet<_> =
                arrivals.filter_map(|(port, it)| it.first_match(port, &rules)).collect();
            assert!(
                deciding.len() * 10 >= rules.len() * 8,
                "{} of {}",
                deciding.len(),
                rules.len()
            );
        }
    }

    /// With one verdict throughout, the card could not tell a filter from a wire.
    #[test]
    fn the_workloads_that_drop_have_frames_of_both_verdicts_on_each_port() {
        for subject in [Benchmark::FilterDropping, Benchmark::FilterHostile, Benchmark::Firewall] {
            for headers in Workload::of(subject).unwrap().headers {
                let Headers::Drawn(headers) = headers else { panic!("{subject} draws no frames") };
                let percent = 100 * headers.iter().filter(|it| it.passes).count() / headers.len();
                assert!((70..98).contains(&percent), "{subject}: {percent}% pass");
            }
        }
    }

    #[test]
    fn a_configuration_says_what_its_rules_say() {
        for subject in [Benchmark::FilterDropping, Benchmark::FilterHostile, Benchmark::Firewall] {
            let policy = Workload::of(subject).unwrap().policy;
            let config =
                ringfence_config::load(Some(policy.configuration().as_bytes()), "").unwrap();
            let Policy::Rules(rules, default) = policy else { panic!("{subject} has no rules") };
            assert_eq!((config.rules, config.default_action), (rules, default));
        }
    }
}
