//! The functions of release 0.1 that take its cases.

use anyhow::Result;
use ringfence_bench_loops::{Case, Sample, Scenario};

use crate::loops::side_by_side;
use crate::meter::{Count, Meter};
use crate::report::Table;

fn scenarios(cases: &[Case]) -> Vec<Scenario> {
    cases.iter().copied().map(Scenario::from).collect()
}

/// [`side_by_side`].
pub fn compare(cases: &[Case]) -> Result<Table> {
    side_by_side(&scenarios(cases))
}

impl Meter {
    /// [`Self::time_each`].
    pub fn time(&self, cases: &[Case], rounds: usize) -> Result<Vec<Sample>> {
        self.time_each(&scenarios(cases), rounds)
    }

    /// [`Self::count_each`].
    pub fn count(&self, cases: &[Case], rounds: usize) -> Result<Vec<Count>> {
        self.count_each(&scenarios(cases), rounds)
    }
}
