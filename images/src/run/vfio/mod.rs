//! Gets the host's ports ready for QEMU.

mod binding;
mod host;
#[cfg(test)]
mod tests;

use std::fs::File;

use anyhow::{Result, bail};
use ringfence_config::PortId;
use ringfence_types::PciAddress;

use super::machine::Settings;
pub use binding::Binding;
use host::Host;

/// Checks the host, and with `bind` takes the ports from their drivers until the result is dropped.
pub fn claim(ports: [PciAddress; 2], bind: bool, settings: &Settings) -> Result<Vec<Binding>> {
    let host = Host::this()?;
    let names = ports.map(sysfs_name);
    let problems = host.problems(
        &names,
        bind,
        settings.config.meaning.base.protection.mode().translates,
        settings.memory_mib,
    );
    if !problems.is_empty() {
        bail!("this host cannot pass the ports through yet:\n\n{}", problems.join("\n\n"));
    }
    // Fetched while the host still has its ports.
    ringfence_lab::Qemu::find(false)?;
    let unbound = names.iter().filter(|name| !host.is_bound(name));
    unbound.map(|name| Binding::take(&host.device(name))).collect()
}

/// Reads a PCI address in any spelling that a configuration may use.
pub fn parse_address(text: &str) -> Result<PciAddress, String> {
    let config = ringfence_config::load(None, &format!("management.port={text}")).ok();
    match config.and_then(|config| config.management).map(|management| management.port) {
        Some(PortId::Pci(address)) => Ok(address),
        _ => Err(format!("`{text}` is not a PCI address such as 03:00.0; `lspci -D` lists them")),
    }
}

/// The address as Linux spells it.
pub fn sysfs_name(PciAddress { segment, bus, device, function }: PciAddress) -> String {
    format!("{segment:04x}:{bus:02x}:{device:02x}.{function}")
}

/// Whether this user may run the box on the host's own CPU.
pub fn has_kvm() -> bool {
    File::options().read(true).write(true).open("/dev/kvm").is_ok()
}
