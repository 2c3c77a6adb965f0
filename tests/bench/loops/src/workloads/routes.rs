//! The Internet's routing table as a set, and frames from random IPv4 sources.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use flate2::read::GzDecoder;
use ringfence_config::Prefix;

use super::Skip;
use super::flow::{Flow, Header, ROUTERS, UDP, parse_prefix};

const FILE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../../../shared/routes/routeviews-20151101.dat.gz");
/// So many that they touch nearly every line of a table of 32 MiB before the first comes again.
const SOURCES: usize = 1 << 21;
const UNICAST: std::ops::Range<u32> = 1 << 24..224 << 24;

pub struct Routes {
    /// IPv4 and IPv6, as the file lists them.
    pub prefixes: Vec<Prefix>,
    /// Each with whether it is outside the set. They are judged beforehand and read in order, so
    /// that the card's step does not evict the subject's table with one of its own.
    sources: Vec<(u32, bool)>,
}

impl Routes {
    /// Reads the file on first use.
    pub fn shared() -> Result<Arc<Self>> {
        static ROUTES: OnceLock<Arc<Routes>> = OnceLock::new();
        if let Some(routes) = ROUTES.get() {
            return Ok(routes.clone());
        }
        let routes = Arc::new(Self::read()?);
        Ok(ROUTES.get_or_init(|| routes).clone())
    }

    fn read() -> Result<Self> {
        let file = match File::open(FILE) {
            Err(it) if it.kind() == ErrorKind::NotFound => {
                bail!(Skip("../shared/routes is absent"))
            }
            file => file.context(FILE)?,
        };
        let text = io::read_to_string(GzDecoder::new(file)).context(FILE)?;
        let prefixes = text.lines().filter(|line| !line.starts_with(';')).map(|line| {
            let prefix = line.split('\t').next().and_then(parse_prefix);
            prefix.with_context(|| format!("{FILE}: no prefix starts `{line}`"))
        });
        let mut routes = Self { prefixes: prefixes.collect::<Result<_>>()?, sources: Vec::new() };
        let outermost: Vec<_> = routes.outermost_ipv4().collect();
        let mut random = Rng::with_seed(2);
        let source = |_| {
            let source = random.u32(UNICAST);
            let before = &outermost[..outermost.partition_point(|(first, _)| *first <= source)];
            (source, before.last().is_none_or(|prefix| source > last_of(*prefix)))
        };
        routes.sources = (0..SOURCES).map(source).collect();
        Ok(routes)
    }

    /// The IPv4 prefixes that lie in no other, in order. They cover what all of them cover.
    pub fn outermost_ipv4(&self) -> impl Iterator<Item = (u32, u8)> + use<> {
        let ipv4 = self.prefixes.iter().filter_map(|prefix| match prefix.address {
            IpAddr::V4(address) => Some((address.to_bits(), prefix.length)),
            IpAddr::V6(_) => None,
        });
        let mut prefixes: Vec<_> = ipv4.collect();
        prefixes.sort_unstable();
        prefixes.dedup_by(|inner, outer| inner.0 <= last_of(*outer));
        prefixes.into_iter()
    }

    pub fn header(&self, port: usize, number: u64) -> Header {
        let (source, passes) = self.sources[(number as usize + port * SOURCES / 2) % SOURCES];
        let hosts = [Ipv4Addr::from_bits(source).into(), Ipv4Addr::new(192, 0, 2, 1).into()];
        let flow = Flow { macs: ROUTERS, vlan: None, hosts, protocol: UDP, ports: [49152, 53] };
        flow.header().passing(passes)
    }
}

fn last_of((first, length): (u32, u8)) -> u32 {
    first | u32::MAX.unbounded_shr(length.into())
}
