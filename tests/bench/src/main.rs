//! The command behind `make bench`.

use anyhow::Result;
use clap::{Parser, Subcommand};
use ringfence_bench::report::Report;
use ringfence_bench::{boxes, card, dpdk, drive, huber, hybrid, loops, markuze, record};
use ringfence_bench_loops::Scenario;

const TUNING: &str = "\
To tune a loop, run the measuring program alone, which builds far less:
  cargo run --profile kernel -p ringfence-bench-loops -- quick CASE...    times, warm and cold
  cargo run --profile kernel -p ringfence-bench-loops -- profile CASE...  instructions, and a file for callgrind_annotate
A CASE is a name such as filter_1000, or NAME/BYTES/BATCH; an unknown name lists them all.
DPDK's cases need `make bench ARGS=shim` once.";

/// Measures Ringfence beside its peers. Writes dist/bench.json and dist/plots.
///
/// With no command it runs loops, record, card, huber and markuze.
#[derive(Parser)]
#[command(after_help = TUNING)]
struct Arguments {
    /// Also put the results into docs/performance.md
    #[arg(long, global = true)]
    docs: bool,
    #[command(subcommand)]
    experiment: Option<Experiment>,
}

#[derive(Subcommand)]
enum Experiment {
    /// The shipped loops beside DPDK's, over frame sizes, batch sizes and modes
    Loops,
    /// The flight recorder beside DPDK with rte_pcapng
    Record,
    /// Register accesses, write-backs and IOTLB entries, counted by the models
    Card,
    /// Huber's ring and buffer sizes in a simulated IOTLB, and what recording adds there
    Huber,
    /// Invalidations, copies and the open window of four modes, and then the hybrid path
    Markuze,
    /// The hybrid path alone, beside copying and mapping, by the size of a transfer
    Hybrid,
    /// The whole box beside a Linux bridge and testpmd in QEMU; takes several minutes
    Boxes,
    /// Time and count only the named cases; writes no files
    Compare {
        /// SUBJECT, or SUBJECT/SIZE/BATCH
        #[arg(default_values = ["wire/60/32", "shadow/60/32", "dpdk/60/32"])]
        cases: Vec<Scenario>,
    },
    /// Only compile DPDK's shim, with every warning an error
    Shim,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let experiments: &[fn() -> Result<Report>] = match arguments.experiment {
        None => {
            &[loops::run, record::run, card::run, huber::run, drive::run, markuze::run, hybrid::run]
        }
        Some(Experiment::Loops) => &[loops::run],
        Some(Experiment::Record) => &[record::run],
        Some(Experiment::Card) => &[card::run],
        Some(Experiment::Huber) => &[huber::run, drive::run],
        Some(Experiment::Markuze) => &[markuze::run, hybrid::run],
        Some(Experiment::Hybrid) => &[hybrid::run],
        Some(Experiment::Boxes) => &[boxes::run],
        Some(Experiment::Compare { cases }) => {
            return loops::side_by_side(&cases).map(|table| print!("{table}"));
        }
        Some(Experiment::Shim) => return dpdk::build_shim().map(drop),
    };
    for experiment in experiments {
        let report = experiment()?;
        println!("{report}");
        report.save()?;
        if arguments.docs {
            report.update_manual()?;
        }
    }
    Ok(())
}
