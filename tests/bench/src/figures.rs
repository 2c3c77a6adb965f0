//! The times and counts of the cases of one run.

use std::collections::BTreeMap;

use anyhow::Result;
use ringfence_bench_loops::{Benchmark, Outcome, Sample, Scenario};
use serde_json::{Value, json};

use crate::loops::COUNTED_ROUNDS;
use crate::meter::Meter;
use crate::plot::{Curve, figure};

pub const TIMED_ROUNDS: usize = 2000;

#[derive(Default)]
pub struct Figures {
    pub warm: BTreeMap<Scenario, Sample>,
    cold: BTreeMap<Scenario, Sample>,
    instructions: BTreeMap<Scenario, f64>,
    /// The fastest method of each case that has a choice, or a remark on how it ran.
    pub methods: BTreeMap<Scenario, String>,
    /// Why each case that did not run could not.
    pub skipped: BTreeMap<Scenario, String>,
}

impl Figures {
    /// With warm caches only.
    pub fn measure(meter: &Meter, cases: &[Scenario]) -> Result<Self> {
        let warm = cases.iter().copied().zip(meter.time_each(cases, TIMED_ROUNDS)?).collect();
        Self { warm, ..Self::default() }.counted(meter)
    }

    /// With warm caches and with cold.
    pub fn survey(meter: &Meter, cases: &[Scenario]) -> Result<Self> {
        let mut figures = Self::default();
        for (&case, outcome) in cases.iter().zip(meter.survey(cases, TIMED_ROUNDS)?) {
            match outcome {
                Outcome::Timed { warm, cold, method } => {
                    figures.warm.insert(case, warm);
                    figures.cold.insert(case, cold);
                    figures.methods.extend((!method.is_empty()).then_some((case, method)));
                }
                Outcome::Skipped(reason) => figures.skipped.extend([(case, reason)]),
            }
        }
        figures.counted(meter)
    }

    /// Callgrind cannot run every method of DPDK's look-ups, and takes minutes to fill a large table.
    /// Nor does it see the system calls of `rte_pcapng`.
    fn counted(mut self, meter: &Meter) -> Result<Self> {
        let is_counted = |Scenario { subject, .. }: &Scenario| {
            !subject.is_dpdk_look_up()
                && !subject.has_large_table()
                && *subject != Benchmark::DpdkPcapng
        };
        let cases: Vec<_> = self.warm.keys().copied().filter(is_counted).collect();
        let counts = meter.count_each(&cases, COUNTED_ROUNDS)?;
        self.instructions = cases.into_iter().zip(counts.iter().map(|it| it.per_frame())).collect();
        Ok(self)
    }

    pub fn has_huge_pages(&self) -> bool {
        self.warm.values().all(|sample| sample.huge_pages)
    }

    pub fn ns(&self, case: impl Into<Scenario>) -> f64 {
        self.warm[&case.into()].ns_per_frame
    }

    pub fn cold_ns(&self, case: impl Into<Scenario>) -> f64 {
        self.cold[&case.into()].ns_per_frame
    }

    pub fn instructions(&self, case: impl Into<Scenario>) -> Option<f64> {
        self.instructions.get(&case.into()).copied()
    }

    pub fn cell(&self, case: Scenario) -> String {
        let count = self.instructions(case).map(|it| format!(" ({})", figure(it)));
        figure(self.ns(case)) + &count.unwrap_or_default()
    }

    pub fn json(&self, case: Scenario) -> Value {
        let Some(sample) = self.warm.get(&case) else { return self.cold_json(case) };
        let mut record = json!({
            "ns_per_frame": sample.ns_per_frame,
            "instructions_per_frame": self.instructions(case),
            "frames_verified": sample.frames,
            "heap_bytes": sample.heap_bytes,
        });
        if let Some(method) = self.methods.get(&case) {
            record["method"] = method.as_str().into();
        }
        record
    }

    pub fn cold_json(&self, case: Scenario) -> Value {
        match self.cold.get(&case) {
            Some(it) => json!({"ns_per_frame": it.ns_per_frame, "frames_verified": it.frames}),
            None => json!({"skipped": self.skipped.get(&case)}),
        }
    }

    pub fn records(&self) -> impl Iterator<Item = (String, Value)> {
        self.warm.keys().map(|case| (case.to_string(), self.json(*case)))
    }

    pub fn curves(
        &self,
        subjects: &[Benchmark],
        xs: &[u16],
        case: fn(Benchmark, u16) -> Scenario,
    ) -> Vec<Curve> {
        let curve = |subject: &Benchmark| Curve {
            name: subject.to_string(),
            points: xs.iter().map(|x| (f64::from(*x), self.ns(case(*subject, *x)))).collect(),
        };
        subjects.iter().map(curve).collect()
    }
}
