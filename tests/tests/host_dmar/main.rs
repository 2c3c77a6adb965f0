//! DMAR tables, from real machines and made here, through `ringfence dmar` and the box's planner.

mod command;
mod damaged;
mod oddities;
mod owners;
mod survey;
mod tables;
