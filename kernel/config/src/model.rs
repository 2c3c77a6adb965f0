//! What a configuration means, once it has been read and checked.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::net::{Ipv4Addr, SocketAddrV4};

use ringfence_types::PageSize;

use crate::{
    Access, Action, IotlbProbeSettings, MachineSettings, MirrorFrames, OnPanic, Policy, PortId,
    Protection, RecordSettings, Rfc2544Settings, Rmrr, Rule, SelfTestSettings, Vector,
};

/// Every setting of the box. The default is what an empty file means.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FullConfig {
    /// All but the filter. Its `rules` and `default_action` are not used.
    pub base: Config,
    /// The filter.
    pub policy: Policy,
    /// What the box calls itself.
    pub hostname: Option<String>,
    /// The keys of its operators, and its own.
    pub access: Access,
    /// Whether devices that are not ports keep the bus mastering that firmware gave them.
    pub keep_bus_masters: bool,
    /// The screen, NMIs, and the NUMA nodes of ports.
    pub machine: MachineSettings,
    /// The self-test, if the box runs that and forwards nothing.
    pub selftest: Option<SelfTestSettings>,
    /// The flight recorder.
    pub record: Option<RecordSettings>,
    /// The IOTLB probe, if the box runs that and forwards nothing.
    pub iotlb_probe: Option<IotlbProbeSettings>,
    /// The search that the generator makes, if it sends no plain stream.
    pub rfc2544: Option<Rfc2544Settings>,
}

impl FullConfig {
    /// Whether wires must look at or copy their frames, for a filter or a mirror.
    pub fn inspects_frames(&self) -> bool {
        self.policy.filters() || self.base.mirror.is_some()
    }
}

/// The settings that release 0.1 has. The rest are in [`FullConfig`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// How far the IOMMU confines the cards.
    pub protection: Protection,
    /// The largest IOMMU page to map with.
    pub page_size: PageSize,
    /// The width of device addresses: 32, 39 or 48.
    pub iova_bits: u8,
    /// Descriptors in a ring: a power of two from 64 to 4096.
    pub ring: usize,
    /// Bytes in a frame buffer: a power of two from 256 to 16384.
    pub buffer: usize,
    /// Frames handled in one step: 1 to 64.
    pub batch: usize,
    /// CPU cores that forward.
    pub cores: usize,
    /// What to do about a port for which firmware reserves memory.
    pub rmrr: Rmrr,
    /// Whether ports send and obey pause frames.
    pub flow_control: bool,
    /// Whether a wire's links follow each other, unless the wire says otherwise.
    pub link_follow: bool,
    /// Whether the packet path may use vector instructions.
    pub vector: Vector,
    /// The serial console.
    pub console: Console,
    /// What follows the report of a panic.
    pub on_panic: OnPanic,
    /// Seconds without progress before the hardware restarts the box; zero is off.
    pub watchdog: u32,
    /// The verdict on a frame that matches no rule.
    pub default_action: Action,
    /// The ports that have names.
    pub ports: Vec<NamedPort>,
    /// Pairs of ports joined as if by a cable.
    pub wires: Vec<Wire>,
    /// Learning bridges.
    pub bridges: Vec<Bridge>,
    /// The filter, in order.
    pub rules: Vec<Rule>,
    /// The port that gets copies of frames.
    pub mirror: Option<Mirror>,
    /// The port for metrics and syslog.
    pub management: Option<Management>,
    /// The traffic generator.
    pub generator: Option<Generator>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            protection: Protection::default(),
            page_size: PageSize::default(),
            iova_bits: 32,
            ring: 512,
            buffer: 2048,
            batch: 32,
            cores: 1,
            rmrr: Rmrr::default(),
            flow_control: false,
            link_follow: true,
            vector: Vector::default(),
            console: Console::default(),
            on_panic: OnPanic::default(),
            watchdog: 30,
            default_action: Action::default(),
            ports: Vec::new(),
            wires: Vec::new(),
            bridges: Vec::new(),
            rules: Vec::new(),
            mirror: None,
            management: None,
            generator: None,
        }
    }
}

impl Config {
    /// Whether wires must look at or copy their frames, for a filter or a mirror.
    pub fn inspects_frames(&self) -> bool {
        !self.rules.is_empty() || self.default_action == Action::Drop || self.mirror.is_some()
    }
}

/// Which UART is the serial console. The screen is always used as well.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Console {
    /// The one in ACPI's SPCR table, or else the first.
    #[default]
    Auto,
    /// None.
    Off,
    /// The 16550 at an I/O port.
    Serial {
        /// Its first I/O port, such as 0x3f8 for `ttyS0`.
        io_port: u16,
        /// Bits a second; a divisor of 115,200.
        baud: u32,
    },
}

/// One `[[port]]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedPort {
    /// The port.
    pub address: PortId,
    /// What to call it. Any text without control characters.
    pub name: String,
}

/// One `[[wire]]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wire {
    /// Its two ends.
    pub ports: [PortId; 2],
    /// What to call it.
    pub name: Option<String>,
    /// Whether each link follows the other; the plain key of the same name is already applied.
    pub link_follow: bool,
}

/// One `[[bridge]]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bridge {
    /// Its members, at least two.
    pub ports: Vec<PortId>,
    /// What to call it.
    pub name: Option<String>,
    /// Seconds after which a silent address is forgotten.
    pub ageing: u32,
}

/// The `[mirror]` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mirror {
    /// Where the copies go.
    pub port: PortId,
    /// Which frames are copied.
    pub frames: MirrorFrames,
}

/// The `[management]` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Management {
    /// The port.
    pub port: PortId,
    /// Its address, or none to ask DHCP.
    pub address: Option<StaticAddress>,
    /// The router, beside a static address.
    pub gateway: Option<Ipv4Addr>,
    /// The server that is sent events, over UDP.
    pub syslog: Option<SocketAddrV4>,
}

/// A host's address with the length of its subnet's prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StaticAddress {
    /// The host's address.
    pub address: Ipv4Addr,
    /// The prefix length, at most 32.
    pub length: u8,
}

impl fmt::Display for StaticAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.address, self.length)
    }
}

/// The `[generator]` table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generator {
    /// One or two ports: the first sends, and the last measures what comes back.
    pub ports: Vec<PortId>,
    /// Bytes in a frame, without its checksum: 60 to 9724.
    pub size: usize,
    /// Frames a second, or none for as many as the port takes.
    pub rate: Option<u64>,
    /// How many frames to send, or none to go on for ever.
    pub frames: Option<u64>,
}
