//! Times as people type and paste them, and as nanoseconds since 1970.

use jiff::civil::{DateTime, Time};
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, ZonedDateTime};

use crate::stdio;

const FORMS: &str = "write it like 2026-03-01T14:30:00Z, \"2026-03-01 14:30\", 14:30, \"2h ago\" or \
                     @1772375400";
/// Those of Wireshark and of `date`, without their zones, and the year first with slashes.
const PASTED: [&str; 6] = [
    "%b %d, %Y %H:%M:%S%.f",
    "%a %b %d %H:%M:%S %Y",
    "%a %b %d %I:%M:%S %p %Y",
    "%a %Y-%m-%d %H:%M:%S%.f",
    "%Y/%m/%d %H:%M:%S%.f",
    "%Y-%m-%d %H:%M",
];

/// Warns of a `TZ` that names no zone, which would otherwise shift every time in silence.
pub fn check_zone() {
    if let Some(zone) = std::env::var_os("TZ").filter(|_| TimeZone::try_system().is_err()) {
        stdio::warn(format_args!(
            "TZ={zone:?} is no zone that this host knows, so times are in UTC; write it like \
             Europe/Berlin"
        ));
    }
}

/// Reads a time. One with no zone is in this host's.
pub fn moment(text: &str) -> Result<u64, String> {
    let time = read(text, &ZonedDateTime::now())?;
    // No recording has a frame before 1970, or after the year 2554.
    Ok(time.as_nanosecond().clamp(0, (u64::MAX - 1).into()) as u64)
}

fn read(text: &str, now: &ZonedDateTime) -> Result<Timestamp, String> {
    let mut words: Vec<_> = text.split_whitespace().collect();
    let text = words.join(" ");
    // Git and `ls` put a space before the offset.
    let joined = text.replace(" +", "+").replace(" -", "-");
    let exact = (joined.parse().ok())
        .or_else(|| rfc2822::parse(&text).ok().map(|it| it.timestamp()))
        .or_else(|| text.parse::<ZonedDateTime>().ok().map(|it| it.timestamp()))
        .or_else(|| since_1970(&text))
        .or_else(|| now.timestamp().checked_sub(length(text.strip_suffix(" ago")?)?).ok());
    if let Some(time) = exact {
        return Ok(time);
    }
    let is_zone = |word: &&str| {
        (3..=5).contains(&word.len()) && word.bytes().all(|it| it.is_ascii_uppercase())
            || word.eq_ignore_ascii_case("utc")
    };
    let named = words.iter().skip(1).position(is_zone).map(|at| words.remove(at + 1));
    let local = local(&words.join(" "), now).ok_or(FORMS)?;
    let is_utc = named.is_some_and(|it| it.eq_ignore_ascii_case("utc") || it == "GMT");
    let zone = if is_utc { TimeZone::UTC } else { now.time_zone().clone() };
    let both = zone.to_ambiguous_timestamp(local);
    let (earlier, later) = both.earlier().ok().zip(both.later().ok()).ok_or(FORMS)?;
    let is_meant = |time: &Timestamp| named == Some(zone.to_offset_info(*time).abbreviation());
    match named.filter(|_| !is_utc) {
        Some(name) => [earlier, later].into_iter().find(is_meant).ok_or(format!(
            "{name} is not this host's zone at that time; give an offset in its place, such as +01:00"
        )),
        None if earlier == later => Ok(earlier),
        None => Err("the clocks change at that time; add an offset, such as +01:00".into()),
    }
}

/// Seconds, as `tcpdump -tt` prints them. With no `@`, other lengths could be dates or times of day.
fn since_1970(text: &str) -> Option<Timestamp> {
    let has_ten_digits = text.split('.').next().is_some_and(|whole| whole.len() == 10);
    let seconds = text.strip_prefix('@').or(has_ten_digits.then_some(text))?;
    Timestamp::from_duration(format!("PT{seconds}S").parse().ok()?).ok()
}

fn local(text: &str, now: &ZonedDateTime) -> Option<DateTime> {
    let pasted = |form: &&str| strtime::parse(form, text).ok()?.to_datetime().ok();
    let today = || {
        let typed = text.parse().ok().or_else(|| Time::strptime("%H:%M", text).ok());
        Some(now.date().to_datetime(typed.filter(|_| !text.contains(['+', '-']))?))
    };
    // Syslog gives no year, and means the last such day.
    let logged = || {
        let in_year = |year| DateTime::strptime("%Y %b %d %H:%M:%S%.f", format!("{year} {text}"));
        let years = [now.year(), now.year() - 1].into_iter();
        years.filter_map(|year| in_year(year).ok()).find(|time| time.date() <= now.date())
    };
    let dated = text.parse().ok().or_else(|| PASTED.iter().find_map(pasted)).or_else(logged);
    dated.or_else(|| text.contains(':').then(today)?)
}

fn length(text: &str) -> Option<SignedDuration> {
    let span: Span = text.trim().parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok().filter(SignedDuration::is_positive)
}

/// Reads a length of time, as nanoseconds.
pub fn nanoseconds(text: &str) -> Result<u64, &'static str> {
    let length = length(text).ok_or("write it like 30s, 15m, 1h30m or 2d")?;
    Ok(length.as_nanos().try_into().unwrap_or(u64::MAX))
}

/// In this host's zone, and in a form that [`moment`] reads.
pub fn text(nanoseconds: u64) -> String {
    let time = Timestamp::from_nanosecond(nanoseconds.into()).expect("it is before the year 9999");
    time.display_with_offset(TimeZone::system().to_offset(time)).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_berlin(text: &str) -> Result<String, String> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now = ZonedDateTime::new("2026-03-01T15:30:00Z".parse().unwrap(), zone);
        read(text, &now).map(|time| time.to_string())
    }

    #[test]
    fn one_moment_is_read_in_many_spellings() {
        for text in [
            "2026-03-01T08:30:00Z",
            "2026-03-01t08:30:00z",
            "2026-03-01T09:30:00.000+01:00",
            "2026-03-01 03:30:00 -0500",
            " 2026-03-01\u{a0} 09:30 ",
            "2026-3-1 9:30",
            "2026-03-01 08:30:00 UTC",
            "2026/03/01 09:30:00",
            "20260301T083000Z",
            "Sun, 01 Mar 2026 08:30:00 GMT",
            "Sun Mar  1 09:30:00 CET 2026",
            "Sun Mar  1 08:30:00 AM UTC 2026",
            "Sun 2026-03-01 09:30:00 CET",
            "Mar  1, 2026 09:30:00.000000000 CET",
            "Mar  1 09:30:00",
            "09:30:00.000000",
            "9:30",
            "08:30 utc",
            "7h ago",
            "@1772353800",
            "1772353800.000000",
        ] {
            assert_eq!(in_berlin(text).as_deref(), Ok("2026-03-01T08:30:00Z"), "{text}");
        }
        assert_eq!(in_berlin("2026-03-01").unwrap(), "2026-02-28T23:00:00Z");
        assert_eq!(in_berlin("Dec 31 23:59:00").unwrap(), "2025-12-31T22:59:00Z");
        assert_eq!(in_berlin("@12.5").unwrap(), "1970-01-01T00:00:12.5Z");
        assert_eq!(in_berlin("2026-10-25 02:30 CET").unwrap(), "2026-10-25T01:30:00Z");
    }

    #[test]
    fn what_could_mean_two_moments_is_refused() {
        for (text, words) in [
            ("01/02/2026 10:00", "write it like"),
            ("1430", "write it like"),
            ("1772353800000", "write it like"),
            ("09:30+05:00", "write it like"),
            ("2026-02-30", "write it like"),
            ("", "write it like"),
            ("2026-10-25 02:30", "the clocks change"),
            ("2026-03-29 02:30", "the clocks change"),
            ("2026-03-01 09:30 IST", "IST is not this host's zone"),
        ] {
            assert!(in_berlin(text).is_err_and(|why| why.contains(words)), "{text}");
        }
        assert_eq!(["90 min", "1h30m", "1.5h"].map(nanoseconds), [Ok(5_400_000_000_000); 3]);
        assert!(["5", "-1h", "0s", "1 month"].iter().all(|text| nanoseconds(text).is_err()));
    }
}
