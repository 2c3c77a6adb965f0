//! The generator's keys for RFC 2544.

use alloc::format;
use alloc::vec::Vec;

use crate::document::{Entry, Table};
use crate::error::Error;
use crate::{Generator, Rfc2544Settings};

const KEYS: [&str; 5] = ["sizes", "trial_ms", "search_ms", "wait_ms", "resolution"];
/// Those of the RFC's section 9.1.
const SIZES: [usize; 7] = [64, 128, 256, 512, 1024, 1280, 1518];
const MAX_SIZES: usize = 16;
const TRIAL_MS: u32 = 60_000;
const SEARCH_MS: u32 = 2000;
const WAIT_MS: u32 = 2000;
const MAX_TRIAL_MS: u64 = 3_600_000;
const MAX_WAIT_MS: u64 = 60_000;
const RESOLUTION: u32 = 50;
/// With smaller buffers, a port takes only frames that fit one.
const SMALLEST_CHAINED_BUFFER: usize = 1024;
const CRC: u64 = Rfc2544Settings::CRC_LEN as u64;

/// `None` unless the table asks for the search. Otherwise `generator` gets the longest size.
pub(super) fn read(
    table: &Table,
    generator: &mut Generator,
    buffer: usize,
) -> Result<Option<Rfc2544Settings>, Error> {
    let refuse = |key: &str, why: &str| {
        table.get(key).map_or(Ok(()), |it| Err(it.place.error(format_args!("`{key}` {why}"))))
    };
    match table.read("rfc2544", Entry::flag)? {
        Some(true) => {}
        // The command line may switch off the search of a file that has its keys.
        Some(false) => return Ok(None),
        None => {
            KEYS.iter().try_for_each(|key| refuse(key, "needs `rfc2544 = true`"))?;
            return Ok(None);
        }
    }
    refuse("size", "does not go with `rfc2544`; use `sizes`, which count the 4 bytes of CRC")?;
    refuse("frames", "does not go with `rfc2544`; `trial_ms` sets the length of a trial")?;
    if generator.ports.len() != 2 {
        refuse("ports", "must name two for `rfc2544`: one sends, and one counts what comes back")?;
    }
    let sizes = table.read("sizes", sizes)?.unwrap_or_else(|| SIZES.into());
    generator.size = sizes.iter().fold(0, |most, size| most.max(size - CRC as usize));
    let longest = generator.size + CRC as usize;
    if buffer < SMALLEST_CHAINED_BUFFER && longest > buffer {
        let advice = "raise `buffer`, or give smaller `sizes`";
        refuse(
            "rfc2544",
            &format!("sends {longest} bytes, which its own port would drop as oversize; {advice}"),
        )?;
    }
    let trial_ms = table.read("trial_ms", |it| it.number(1..=MAX_TRIAL_MS))?.unwrap_or(TRIAL_MS);
    let search_ms = table.read("search_ms", |entry| match entry.number(1..=MAX_TRIAL_MS)? {
        ms if ms > trial_ms => Err(entry.invalid(format_args!("`trial_ms` is only {trial_ms}"))),
        ms => Ok(ms),
    })?;
    Ok(Some(Rfc2544Settings {
        sizes,
        trial_ms,
        search_ms: search_ms.unwrap_or(SEARCH_MS.min(trial_ms)),
        wait_ms: table.read("wait_ms", |it| it.number(1..=MAX_WAIT_MS))?.unwrap_or(WAIT_MS),
        resolution: table.read("resolution", resolution)?.unwrap_or(RESOLUTION),
    }))
}

fn sizes(entry: &Entry) -> Result<Vec<usize>, Error> {
    let (items, mut sizes) = (entry.items(), Vec::new());
    if !(1..=MAX_SIZES).contains(&items.len()) {
        let count = items.len();
        return Err(entry.place.error(format_args!("`sizes` takes 1 to {MAX_SIZES}, not {count}")));
    }
    let (least, most) = (super::MIN_FRAME + CRC, super::MAX_FRAME + CRC);
    for item in items {
        let size = entry.with_text(item).number(least..=most).map_err(|_| {
            entry.invalid_item(item, &format_args!("use {least} to {most} bytes, with the CRC"))
        })?;
        if sizes.contains(&size) {
            return Err(entry.invalid_item(item, &"it is listed twice"));
        }
        sizes.push(size);
    }
    Ok(sizes)
}

/// From `0.5` or `0.5%` to hundredths of a percent.
fn resolution(entry: &Entry) -> Result<u32, Error> {
    let text = entry.text().trim_end_matches(['%', ' ']);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let hundredths = format!("{whole}{fraction:0<2}").parse().ok().filter(|_| fraction.len() <= 2);
    let advice = "use a percentage from 0.01 to 50, with at most two decimals";
    hundredths.filter(|it| (1..=5000).contains(it)).ok_or_else(|| entry.invalid(advice))
}
