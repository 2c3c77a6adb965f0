//! A configuration as TOML that means the same, with every default spelt out.

mod policy;

use core::fmt::{self, Display, Formatter, Write};

use crate::interpret::PAGE_SIZES;
use crate::machine::ON_NMI;
use crate::value::UARTS;
use crate::{Access, Config, Console, FullConfig};

impl Display for FullConfig {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.display_settings().fmt(f)?;
        let sets = &self.policy.sets;
        sets.iter().try_for_each(|set| set.display(usize::MAX).fmt(f))?;
        self.policy.rules.iter().try_for_each(|rule| rule.display(sets).fmt(f))
    }
}

impl FullConfig {
    /// All but the sets and rules. They come last, so that they can be printed one at a time.
    #[doc(hidden)]
    pub fn display_settings(&self) -> impl Display {
        fmt::from_fn(|f| {
            self.write_plain(f)?;
            self.policy.write_plain(f)?;
            self.write_tables(f)
        })
    }

    /// All that only a restart changes.
    #[doc(hidden)]
    pub fn display_fixed(&self) -> impl Display {
        fmt::from_fn(|f| self.write_plain(f).and_then(|()| self.write_tables(f)))
    }

    fn write_plain(&self, f: &mut Formatter<'_>) -> fmt::Result {
        text(f, "hostname", self.hostname.as_ref())?;
        self.base.write_plain(f)?;
        bare(f, "keep_bus_masters", self.keep_bus_masters.then_some(true))?;
        bare(f, "screen", Some(self.machine.screen))?;
        let on_nmi = ON_NMI.iter().find(|(_, panics)| *panics == self.machine.nmi_panics);
        text(f, "on_nmi", on_nmi.map(|(word, _)| word))
    }

    fn write_tables(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_ports(f)?;
        self.base.write_traffic(f)?;
        self.base.write_services(f, &self.access)?;
        self.write_generator(f)?;
        self.write_selftest(f)?;
        self.write_disks(f)
    }

    fn write_generator(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(generator) = &self.base.generator else { return Ok(()) };
        f.write_str("\n[generator]\n")?;
        list(f, "ports", &generator.ports)?;
        bare(f, "size", self.rfc2544.is_none().then_some(generator.size))?;
        bare(f, "rate", generator.rate)?;
        bare(f, "frames", generator.frames)?;
        let Some(search) = &self.rfc2544 else { return Ok(()) };
        writeln!(f, "rfc2544 = true\nsizes = {:?}", search.sizes)?;
        bare(f, "trial_ms", Some(search.trial_ms))?;
        bare(f, "search_ms", Some(search.search_ms))?;
        bare(f, "wait_ms", Some(search.wait_ms))?;
        bare(f, "resolution", Some(search.resolution_percent()))
    }

    fn write_disks(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(record) = &self.record {
            f.write_str("\n[record]\n")?;
            text(f, "disk", Some(record.disk))?;
            text(f, "frames", Some(record.frames))?;
            bare(f, "snap_length", Some(record.snap_length.unwrap_or(0)))?;
        }
        let Some(probe) = &self.iotlb_probe else { return Ok(()) };
        f.write_str("\n[iotlb_probe]\n")?;
        text(f, "disk", Some(probe.disk))
    }

    fn write_selftest(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(selftest) = &self.selftest else { return Ok(()) };
        f.write_str("\n[selftest]\n")?;
        match selftest.ports.as_slice() {
            [] => text(f, "ports", Some("auto"))?,
            ports => list(f, "ports", ports)?,
        }
        bare(f, "dma", Some(selftest.dma))?;
        bare(f, "load_ms", Some(selftest.load_ms))
    }

    fn write_ports(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (named, nodes) = (&self.base.ports, &self.machine.nodes);
        let vlans = &self.machine.vlans;
        let nodeless =
            vlans.iter().map(|(id, _)| *id).filter(|id| nodes.iter().all(|it| it.0 != *id));
        let others = nodes.iter().map(|(id, _)| *id).chain(nodeless);
        let nameless = others.filter(|id| named.iter().all(|port| port.address != *id));
        let ports = named.iter().map(|port| (port.address, Some(&port.name)));
        for (address, name) in ports.chain(nameless.map(|address| (address, None))) {
            f.write_str("\n[[port]]\n")?;
            text(f, "address", Some(address))?;
            text(f, "name", name)?;
            bare(f, "node", nodes.iter().find(|(id, _)| *id == address).map(|(_, node)| node))?;
            if let Some((_, ids)) = vlans.iter().find(|(id, _)| *id == address) {
                list(f, "vlans", ids)?;
            }
        }
        Ok(())
    }
}

impl Config {
    fn write_plain(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let page_size = PAGE_SIZES.iter().find(|(_, size)| *size == self.page_size);
        text(f, "protection", Some(self.protection))?;
        text(f, "page_size", page_size.map(|(word, _)| word))?;
        bare(f, "iova_bits", Some(self.iova_bits))?;
        bare(f, "ring", Some(self.ring))?;
        bare(f, "buffer", Some(self.buffer))?;
        bare(f, "batch", Some(self.batch))?;
        bare(f, "cores", Some(self.cores))?;
        text(f, "rmrr", Some(self.rmrr))?;
        bare(f, "flow_control", Some(self.flow_control))?;
        bare(f, "link_follow", Some(self.link_follow))?;
        text(f, "vector", Some(self.vector))?;
        text(f, "console", Some(self.console))?;
        text(f, "on_panic", Some(self.on_panic))?;
        bare(f, "watchdog", Some(self.watchdog))
    }

    fn write_traffic(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for wire in &self.wires {
            f.write_str("\n[[wire]]\n")?;
            list(f, "ports", &wire.ports)?;
            text(f, "name", wire.name.as_ref())?;
            bare(f, "link_follow", Some(wire.link_follow))?;
        }
        for bridge in &self.bridges {
            f.write_str("\n[[bridge]]\n")?;
            list(f, "ports", &bridge.ports)?;
            text(f, "name", bridge.name.as_ref())?;
            bare(f, "ageing", Some(bridge.ageing))?;
        }
        Ok(())
    }

    fn write_services(&self, f: &mut Formatter<'_>, access: &Access) -> fmt::Result {
        if let Some(mirror) = &self.mirror {
            f.write_str("\n[mirror]\n")?;
            text(f, "port", Some(mirror.port))?;
            text(f, "frames", Some(mirror.frames))?;
        }
        if let Some(management) = &self.management {
            f.write_str("\n[management]\n")?;
            text(f, "port", Some(management.port))?;
            match management.address {
                Some(address) => text(f, "address", Some(address))?,
                None => text(f, "address", Some("dhcp"))?,
            }
            text(f, "gateway", management.gateway)?;
            text(f, "syslog", management.syslog)?;
            if !access.operators.is_empty() {
                list(f, "operators", &access.operators)?;
            }
            if access.identity.is_some() {
                f.write_str("# `identity` is set. It is a secret, and so is left out here.\n")?;
            }
        }
        Ok(())
    }
}

impl Display for Console {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Auto => f.write_str("auto"),
            Self::Off => f.write_str("off"),
            Self::Serial { io_port, baud } => match UARTS.iter().find(|(_, port)| *port == io_port)
            {
                Some((name, _)) => write!(f, "{name},{baud}"),
                None => write!(f, "uart8250,io,{io_port:#x},{baud}"),
            },
        }
    }
}

fn bare(f: &mut Formatter<'_>, key: &str, value: Option<impl Display>) -> fmt::Result {
    value.map_or(Ok(()), |value| writeln!(f, "{key} = {value}"))
}

fn text(f: &mut Formatter<'_>, key: &str, value: Option<impl Display>) -> fmt::Result {
    bare(f, key, value.as_ref().map(|value| InQuotes(value)))
}

fn list(f: &mut Formatter<'_>, key: &str, items: &[impl Display]) -> fmt::Result {
    write!(f, "{key} = [")?;
    for (index, item) in items.iter().enumerate() {
        write!(f, "{}\"{item}\"", if index == 0 { "" } else { ", " })?;
    }
    f.write_str("]\n")
}

/// A TOML basic string. No value holds a control character.
struct InQuotes<'v>(pub &'v dyn Display);

impl Display for InQuotes<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for character in alloc::format!("{}", self.0).chars() {
            if matches!(character, '"' | '\\') {
                f.write_char('\\')?;
            }
            f.write_char(character)?;
        }
        f.write_char('"')
    }
}
