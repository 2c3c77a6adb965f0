//! QEMU's NVMe drive.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde_json::json;

use crate::monitor::Monitor;

/// A drive whose one namespace is a file, which the machine may write to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Nvme {
    pub(crate) file: PathBuf,
    namespace: u32,
    block_size: u32,
    properties: String,
}

impl Nvme {
    /// Namespace 1, with blocks of 512 bytes.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        let (file, properties) = (file.into(), String::new());
        Self { file, namespace: 1, block_size: 512, properties }
    }

    /// Gives the namespace this id. Those below it are inactive.
    pub fn namespace(self, namespace: u32) -> Self {
        Self { namespace, ..self }
    }

    /// Sets the bytes of a block.
    pub fn block_size(self, block_size: u32) -> Self {
        Self { block_size, ..self }
    }

    /// Sets properties of QEMU's `nvme`, such as `mdts=3,mqes=63,max_ioqpairs=1`.
    pub fn properties(self, properties: &str) -> Self {
        Self { properties: format!(",{properties}"), ..self }
    }

    /// QEMU's options for it in the slot with this number. `file` is its path, quoted.
    pub(crate) fn options(&self, slot: u8, file: &str) -> [(&'static str, String); 3] {
        let Self { namespace, block_size: size, properties, .. } = self;
        // As a property of the file driver, a name with a colon is not taken for a protocol's.
        let drive = format!("if=none,id=disk{slot},format=raw");
        let blocks = format!("logical_block_size={size},physical_block_size={size}");
        [
            ("-drive", format!("{drive},file.filename={file}")),
            ("-device", format!("nvme,id=nvme{slot},bus=slot{slot},serial=lab{slot}{properties}")),
            (
                "-device",
                format!("nvme-ns,bus=nvme{slot},drive=disk{slot},nsid={namespace},{blocks}"),
            ),
        ]
    }
}

/// Turns off the power of the slot behind the root port that is this `device` of bus 0.
///
/// QEMU's `device_del` only asks the guest to do that. The monitor reaches configuration space
/// through the I/O ports, which the box does not use on this machine.
pub(crate) fn power_off(monitor: &mut Monitor, device: u8) -> Result<()> {
    const CAPABILITIES: u32 = 0x34;
    const EXPRESS: u32 = 0x10;
    const SLOT_CONTROL: u32 = 0x18;
    const POWER_OFF: u32 = 0x5c0;
    const MOST_CAPABILITIES: usize = 48;
    let mut access = |register: u32, command: &str| {
        let select = format!("o /w 0xcf8 {:#x}", 1 << 31 | u32::from(device) << 11 | register);
        let mut ask =
            |line| monitor.execute("human-monitor-command", json!({ "command-line": line }));
        ask(select.as_str()).and_then(|_| ask(command))
    };
    let mut place = CAPABILITIES;
    for _ in 0..MOST_CAPABILITIES {
        let answer = access(place, "i /w 0xcfc")?;
        let digits = answer.as_str().and_then(|text| text.trim().rsplit("0x").next());
        let word = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok());
        let word = word.with_context(|| format!("QEMU's monitor answered {answer}"))?;
        place = match place {
            CAPABILITIES => word & 0xfc,
            _ if word & 0xff == EXPRESS => {
                return access(place + SLOT_CONTROL, &format!("o /h 0xcfc {POWER_OFF:#x}"))
                    .map(drop);
            }
            _ => word >> 8 & 0xfc,
        };
    }
    bail!("the root port has no slot")
}
