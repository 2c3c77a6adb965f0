//! The shipped VT-d driver against the strict software unit.

mod bench;
mod bring_up;
mod failures;
mod faults;
mod handover;
mod layout;
mod mapping;
mod mutation;
mod real_tables;
mod reserved;
mod scopes;
mod space;
mod units;
