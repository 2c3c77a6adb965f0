//! What the measuring program answers to `transfers`: a line for each length and each way to lend.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, bail};

/// How a device is let read a private buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lending {
    /// All of it is copied to a shadow buffer.
    Copy,
    /// Its head and tail are, and the whole pages between are mapped.
    Hybrid,
    /// Every page that it touches is mapped.
    Map,
}

impl Lending {
    /// In the order of the answers.
    pub const ALL: [Self; 3] = [Self::Copy, Self::Hybrid, Self::Map];
}

/// What it costs to lend one transfer and take it back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    /// With warm caches and with cold, on a unit that invalidates in no time.
    pub ns: [f64; 2],
    /// IOTLB invalidations.
    pub invalidations: u64,
    /// The bytes that the device reads from a shadow buffer.
    pub copied: usize,
    /// The bytes beside the transfer that it could read too.
    pub exposed: usize,
}

impl fmt::Display for Transfer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ns: [warm, cold], invalidations, copied, exposed } = self;
        write!(out, "{warm} {cold} {invalidations} {copied} {exposed}")
    }
}

impl FromStr for Transfer {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let [warm, cold, invalidations, copied, exposed] = line.split(' ').collect::<Vec<_>>()[..]
        else {
            bail!("not a transfer: {line}");
        };
        Ok(Self {
            ns: [warm.parse()?, cold.parse()?],
            invalidations: invalidations.parse()?,
            copied: copied.parse()?,
            exposed: exposed.parse()?,
        })
    }
}
