//! The parser, through its public interface.

mod access;
mod command_line;
mod disks;
mod filter;
mod machine;
mod meaning;
mod mistakes;
mod properties;
mod rfc2544;
mod selftest;

use ringfence_config::{Config, PortId, load};
use ringfence_types::PciAddress;

const SAMPLE: &str = include_str!("format-0.1.toml");

#[track_caller]
fn accepted(file: impl AsRef<[u8]>, command_line: &str) -> Config {
    load(Some(file.as_ref()), command_line).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn refused(file: impl AsRef<[u8]>, command_line: &str) -> String {
    match load(Some(file.as_ref()), command_line) {
        Ok(_) => panic!("accepted {} with {command_line:?}", file.as_ref().escape_ascii()),
        Err(error) => error.to_string(),
    }
}

fn pci(bus: u8, device: u8, function: u8) -> PortId {
    PortId::Pci(PciAddress::new(0, bus, device, function))
}
