//! Every kind of work at 60 bytes and batch 32, with warm caches and cold, beside its peer.

use anyhow::Result;
use ringfence_bench_loops::Benchmark::{self, *};
use ringfence_bench_loops::Scenario;
use serde_json::Value;

use crate::figures::Figures;
use crate::plot::{self, Bars, figure};
use crate::report::Bound::AtLeast;
use crate::report::{Report, Table, Target};

/// They take turns in this order, so a look-up is next to its peer.
const MODES: [(Benchmark, &str); 27] = [
    (Dpdk, "DPDK, vector routines"),
    (DpdkRecycle, "the same, recycling buffers"),
    (Wire, "`isolated`, `shared`, `off`"),
    (WireBaseline, "the same without AVX2"),
    (WireThreads, "two threads, a wire each"),
    (Shadow, "`shadow`"),
    (ShadowBaseline, "the same without AVX2"),
    (BareCopy, "`memcpy` alone, with no descriptors"),
    (Mapped, "`strict`, `deferred`, less the IOMMU's part"),
    (Bridge, "bridge, 10,000 stations"),
    (BridgeBaseline, "the same without AVX2"),
    (BridgeRenewing, "the same, every sender due to be renewed"),
    (BridgeFull, "bridge, 65,536 stations"),
    (BridgeFlooded, "bridge, full, every source new"),
    (FilterOne, "filter, 1 rule"),
    (FilterFull, "filter, 4,096 rules"),
    (FilterHostile, "filter, 4,096 rules that nearly match, IPv6 options"),
    (FilterThousand, "filter, 1,000 rules"),
    (DpdkAcl, "the same in `rte_acl`"),
    (FilterDropping, "filter, 1,000 rules, a quarter drop"),
    (DpdkAclDropping, "the same in `rte_acl`"),
    (Firewall, "filter, a site's firewall"),
    (DpdkAclFirewall, "the same in `rte_acl`"),
    (Set, "filter, a routing table as a set"),
    (DpdkFib, "the same in `rte_fib`"),
    (Tracked, "filter, a million connections"),
    (DpdkHash, "the same in `rte_hash`"),
];

/// The faster of the two counts.
const FORWARDING: &[Benchmark] = &[Dpdk, DpdkRecycle];
/// Each case with its peers, and the least speed over theirs that is wanted, warm and cold.
const RIVALS: [(Benchmark, &[Benchmark], [f64; 2]); 9] = [
    (Wire, FORWARDING, [10.0, 6.0]),
    (Shadow, FORWARDING, [3.0, 1.5]),
    (Bridge, FORWARDING, [1.2, 1.0]),
    (FilterOne, FORWARDING, [1.0, 0.8]),
    (FilterThousand, &[DpdkAcl], [2.0, 2.0]),
    (FilterDropping, &[DpdkAclDropping], [1.0, 1.0]),
    (Firewall, &[DpdkAclFirewall], [1.0, 1.0]),
    (Set, &[DpdkFib], [1.5, 1.2]),
    (Tracked, &[DpdkHash], [1.0, 1.0]),
];

pub fn cases() -> [Scenario; MODES.len()] {
    MODES.map(|(subject, _)| subject.into())
}

pub fn describe(figures: &Figures, report: &mut Report) -> Result<()> {
    beside_peers(figures, report);
    let headings = ["60 bytes, batch 32", "Name", "ns", "ns, cold", "Instructions", "Heap, KiB"];
    let (mut table, mut bars) = (Table::new(headings), Vec::new());
    for (subject, description) in MODES {
        report.record(subject, figures.json(subject.into()));
        let Some(sample) = figures.warm.get(&subject.into()) else { continue };
        let heap = (!subject.is_dpdk()).then(|| sample.heap_bytes.div_ceil(1024).to_string());
        table.row([
            description.into(),
            subject.to_string(),
            figure(figures.ns(subject)),
            figure(figures.cold_ns(subject)),
            figures.instructions(subject).map(figure).unwrap_or_default(),
            heap.unwrap_or_default(),
        ]);
        bars.push((subject.to_string(), figures.ns(subject)));
    }
    let cold = cases().map(|case| (case.subject.to_string(), figures.cold_json(case)));
    report.record("cold", Value::from_iter(cold));
    report.paragraph(table);
    let methods =
        figures.methods.iter().map(|(case, method)| format!("`{}` {method}", case.subject));
    report
        .paragraph(format_args!("DPDK's fastest methods: {}.", Vec::from_iter(methods).join("; ")));
    for (case, reason) in &figures.skipped {
        report.paragraph(format_args!("`{}` was skipped: {reason}.", case.subject));
    }
    let svg = plot::bars(&[Bars { title: "Nanoseconds a frame: 60 bytes, batch 32", bars }])?;
    report.plot("modes", "Time a frame in each mode", svg);
    Ok(())
}

fn beside_peers(figures: &Figures, report: &mut Report) {
    let mut table = Table::new(["Case", "Peer", "Speed over the peer's", "The same, cold"]);
    let ran = |subject: &Benchmark| figures.warm.contains_key(&(*subject).into());
    for (subject, peers, wanted) in RIVALS {
        if !ran(&subject) || !peers.iter().all(ran) {
            continue;
        }
        let lead = |ns: fn(&Figures, Benchmark) -> f64| {
            peers.iter().map(|peer| ns(figures, *peer)).fold(f64::MAX, f64::min)
                / ns(figures, subject)
        };
        let [warm, cold] = [lead(Figures::ns), lead(Figures::cold_ns)];
        let names: Vec<_> = peers.iter().map(Benchmark::to_string).collect();
        let peer =
            if names.len() > 1 { "the faster of " } else { "" }.to_owned() + &names.join(" and ");
        report.judge(&[
            Target::new(format!("{subject}: speed over {peer}"), AtLeast(wanted[0]), warm),
            Target::new(format!("{subject}: the same, cold"), AtLeast(wanted[1]), cold),
        ]);
        table.row([subject.to_string(), peer, figure(warm), figure(cold)]);
    }
    report.paragraph(table);
}
