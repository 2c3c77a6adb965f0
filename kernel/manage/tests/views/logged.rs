//! What the box has logged on this thread.

use std::cell::RefCell;

use log::{LevelFilter, Log, Metadata, Record};

thread_local! {
    static LINES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

struct Logger;

impl Log for Logger {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        LINES.with_borrow_mut(|lines| lines.push(record.args().to_string()));
    }

    fn flush(&self) {}
}

/// The lines since the last call. None are kept before the first.
pub fn take() -> Vec<String> {
    let _ = log::set_logger(&Logger);
    log::set_max_level(LevelFilter::Info);
    LINES.take()
}
