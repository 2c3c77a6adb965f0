//! A bar on a terminal, and elsewhere one plain line at the end.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::stdio;

const LAYOUT: &str = "{prefix}: {percent:>3}% [{wide_bar}] {bytes_per_sec}, {eta} left";

pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(stage: &'static str, bytes: u64) -> Self {
        let style = ProgressStyle::with_template(LAYOUT).expect("the layout is valid");
        let bar = ProgressBar::new(bytes).with_style(style.progress_chars("=> "));
        let bar = bar.with_prefix(stage).with_finish(ProgressFinish::AndClear);
        bar.tick();
        Self(bar)
    }

    pub fn show(&self, done: u64) {
        self.0.set_position(done);
    }

    pub fn finish(self) {
        self.0.finish_and_clear();
        stdio::note(format_args!("{}: 100%", self.0.prefix()));
    }
}
