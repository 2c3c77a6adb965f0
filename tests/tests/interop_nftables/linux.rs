//! Debian's Linux with nftables between two ports.

use ringfence_lab::guest::{self, Guest};
use ringfence_lab::setup::Tree;
use ringfence_lab::{Lab, Nic};
use ringfence_tests::{boot, frames};

use crate::{Step, Trial};

const NFTABLES: Tree =
    Tree { name: "nftables", packages: &["nftables", "ethtool"], dependencies: true };
const MODULES: [&str; 8] = [
    "crc32c_generic",
    "virtio_net",
    "bridge",
    "nf_tables",
    "nft_ct",
    "nft_meta_bridge",
    "nft_fwd_netdev",
    "nf_conntrack_bridge",
];
/// A frame that every ruleset lets through. It follows each step, so a drop needs no waiting.
const MARKER: [u8; 14] = [2, 0, 0, 0, 9, 2, 2, 0, 0, 0, 9, 1, 0x88, 0xb6];
const STEPS_AT_ONCE: usize = 32;

/// The text of a file for `nft -f`.
pub struct Ruleset(String);

impl Ruleset {
    /// A wire. Unlike Linux's bridge, it also carries the frames that are meant for one link.
    ///
    /// At this hook Linux misreads a long IPv6 frame whose header the driver has left in a page.
    /// The first chain rewrites that header's last byte with itself, which brings it within reach.
    pub fn on_wire(sets: &str, rules: &str, policy: &str) -> Self {
        let hook = "type filter hook ingress devices = { eth0, eth1 } priority";
        Self(format!(
            "flush ruleset
            table netdev wire {{
                {sets}
                chain first {{
                    {hook} -1
                    meta protocol ip6 @nh,312,8 set @nh,312,8
                }}
                chain rules {{
                    {hook} 0; policy {policy}
                    meta protocol 0x88b6 accept
                    {rules}
                }}
                chain onward {{
                    {hook} 1
                    iif eth0 fwd to eth1
                    iif eth1 fwd to eth0
                }}
            }}\n"
        ))
    }

    /// A bridge, since Linux tracks no connections on a wire. It drops what no rule accepts.
    pub fn on_bridge(rules: &str) -> Self {
        Self(format!(
            "flush ruleset
            table bridge firewall {{
                chain rules {{
                    type filter hook forward priority 0; policy drop
                    meta protocol 0x88b6 accept
                    {rules}
                }}
            }}\n"
        ))
    }
}

/// For each trial, how many frames leave for each step. Connections outlast their trial.
pub fn crossings(trials: &[Trial]) -> Vec<Vec<usize>> {
    let guest = Guest::new().and_then(|guest| {
        guest.program(&NFTABLES, "usr/sbin/nft")?.program(&NFTABLES, "usr/sbin/ethtool")
    });
    let mut guest = MODULES.into_iter().try_fold(guest.unwrap(), Guest::module).unwrap();
    for (number, trial) in trials.iter().enumerate() {
        guest = guest.file(&format!("rules/{number}"), trial.nftables.0.as_bytes());
    }
    // Tracking needs IPv6's code, but the guest must send nothing of its own.
    let machine = guest.machine().unwrap().command_line("ipv6.disable=0 ipv6.disable_ipv6=1");
    let lab = boot(machine.without_iommu().pair(Nic::VirtioBypass));
    let run = |line: &str| guest::run(&lab, line).unwrap();
    // The default, fq_codel, drops frames that a slow CPU has kept waiting.
    run("echo pfifo > /proc/sys/net/core/default_qdisc");
    run("brctl addbr br0 && cd /sys/class/net/br0 && echo 0 > bridge/ageing_time && \
         echo 0 > bridge/multicast_snooping");
    // Receive offload would hold TCP segments back, and let markers overtake them.
    run("ethtool -K eth0 gro off && ethtool -K eth1 gro off");
    run("for port in eth0 eth1; do ip link set $port mtu 9000 up; brctl addif br0 $port; done");
    run("ip link set br0 up; until [ $(cat brif/*/state | grep -c 3) = 2 ]; do sleep 0.1; done");
    let try_out = |(number, trial): (usize, &Trial)| {
        run(&format!("nft -f /rules/{number}"));
        let one_way = trial.steps.chunk_by(|step, next| step.port == next.port);
        one_way
            .flat_map(|steps| steps.chunks(STEPS_AT_ONCE))
            .flat_map(|it| cross(&lab, it))
            .collect()
    };
    trials.iter().enumerate().map(try_out).collect()
}

/// The `steps` all enter one port, and the guest's one CPU keeps their order.
fn cross(lab: &Lab, steps: &[Step]) -> Vec<usize> {
    let (near, far) = (lab.port(steps[0].port), lab.port(1 - steps[0].port));
    let marker = frames::with_header(&MARKER, 0, 60);
    let sent = steps.iter().flat_map(|step| step.frames.iter().chain([&marker]));
    sent.for_each(|frame| near.send(frame).unwrap());
    let arrivals = || std::iter::repeat_with(|| far.expect().unwrap());
    steps.iter().map(|_| arrivals().take_while(|frame| *frame != marker).count()).collect()
}
