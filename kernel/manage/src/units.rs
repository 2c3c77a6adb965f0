//! Numbers as people read them.

use alloc::format;
use alloc::string::String;
use core::time::Duration;
use ringfence_types::Decimal;

use crate::LinkStatus;

/// A count in at most six characters: `987`, `1.25 k`, `14.8 M`.
pub(crate) fn scaled(count: u64) -> String {
    if count < 1000 {
        return format!("{count}");
    }
    let digits = count.ilog10();
    let prefix = char::from(b"kMGTPE"[digits as usize / 3 - 1]);
    let leading = count / 10u64.pow(digits - 2);
    match digits % 3 {
        0 => format!("{}.{:02} {prefix}", leading / 100, leading % 100),
        1 => format!("{}.{} {prefix}", leading / 10, leading % 10),
        _ => format!("{leading} {prefix}"),
    }
}

/// `512 B`, `1.25 kB`, `960 GB`.
pub(crate) fn bytes(count: u64) -> String {
    scaled(count) + if count < 1000 { " B" } else { "B" }
}

/// `3d 04:05:06`, without the days while there are none.
pub(crate) fn uptime(uptime: Duration) -> String {
    let seconds = uptime.as_secs();
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    match seconds / 86_400 {
        0 => clock,
        days => format!("{days}d {clock}"),
    }
}

/// `down`, `up`, `up 100M`, `up 2.5G` or `up 10G`.
pub(crate) fn link(link: LinkStatus) -> String {
    match link.mbps {
        _ if !link.up => "down".into(),
        0 => "up".into(),
        mbps @ 1..1000 => format!("up {mbps}M"),
        mbps => format!("up {}G", Decimal::milli(mbps.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_keep_three_digits() {
        let shown = [0, 999, 1000, 1059, 14_880_952, 999_999, u64::MAX].map(scaled);
        assert_eq!(shown, ["0", "999", "1.00 k", "1.05 k", "14.8 M", "999 k", "18.4 E"]);
    }

    #[test]
    fn a_speed_has_a_fraction_only_if_it_needs_one() {
        let shown = [0, 100, 1000, 2500, 10_000].map(|mbps| link(LinkStatus { up: true, mbps }));
        assert_eq!(shown, ["up", "up 100M", "up 1G", "up 2.5G", "up 10G"]);
    }

    #[test]
    fn uptime_gains_days() {
        assert_eq!(uptime(Duration::from_secs(3661)), "01:01:01");
        assert_eq!(uptime(Duration::from_secs(3 * 86_400 + 59)), "3d 00:00:59");
    }
}
