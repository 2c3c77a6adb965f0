//! The generator's keys for RFC 2544.

use crate::refused;
use crate::selftest::full;

const SEARCH: &str = "[generator]\nports = ['01:00.0', '01:00.1']\nrfc2544 = true\n";

#[test]
fn the_defaults_are_the_rfcs_and_each_key_is_printed_as_it_was_meant() {
    let standard = vec![64, 128, 256, 512, 1024, 1280, 1518];
    for (keys, command_line, sizes, figures) in [
        ("", "", standard.clone(), [60_000, 2000, 2000, 50]),
        ("trial_ms = 500\nresolution = 2", "", standard, [500, 500, 2000, 200]),
        ("sizes = [9728, 64]\nresolution = 0.01", "", vec![9728, 64], [60_000, 2000, 2000, 1]),
        (
            "search_ms = 7\nwait_ms = 9\nrate = 5",
            "generator.sizes=70,80 generator.resolution=1.5%",
            vec![70, 80],
            [60_000, 7, 9, 150],
        ),
    ] {
        let config = full(&format!("{SEARCH}{keys}"), command_line);
        let it = config.rfc2544.as_ref().unwrap();
        assert_eq!([it.trial_ms, it.search_ms, it.wait_ms, it.resolution], figures);
        assert_eq!(it.sizes, sizes);
        // A virtual function asks its host for frames of this size.
        assert_eq!(config.base.generator.as_ref().unwrap().size + 4, *sizes.iter().max().unwrap());
        assert_eq!(full(&config.to_string(), ""), config);
    }
    let plain = full(&format!("{SEARCH}sizes = 128"), "generator.rfc2544=off");
    assert_eq!(plain, full("", "generator=1:0.0,1:0.1"));
}

#[test]
fn a_buffer_that_would_make_its_own_frames_oversize_is_refused() {
    for words in ["buffer=512", "buffer=256 generator.sizes=64,257"] {
        let message = refused(SEARCH, words);
        assert!(message.contains("oversize") && message.contains("raise `buffer`"), "{message}");
    }
    for words in
        ["buffer=1024", "buffer=256 generator.sizes=256", "buffer=256 generator.rfc2544=off"]
    {
        assert!(full(SEARCH, words).base.generator.is_some());
    }
}

#[test]
fn mistakes_are_named() {
    let many = (64..81).map(|size| size.to_string()).collect::<Vec<_>>().join(",");
    for (word, words) in [
        ("size=60", "use `sizes`"),
        ("frames=5", "`trial_ms` sets"),
        ("ports=1:0.0", "must name two"),
        ("sizes=60", "64 to 9728 bytes, with the CRC"),
        ("sizes=9729", "64 to 9728 bytes, with the CRC"),
        ("sizes=64,64", "listed twice"),
        (&format!("sizes={many}"), "1 to 16, not 17"),
        ("search_ms=60001", "`trial_ms` is only 60000"),
        ("trial_ms=0", "from 1 to 3600000"),
        ("resolution=0", "from 0.01 to 50"),
        ("resolution=0.125", "two decimals"),
        ("resolution=51", "from 0.01 to 50"),
    ] {
        let message = refused(SEARCH, &format!("generator.{word}"));
        assert!(message.contains(words), "{message}");
    }
    assert!(refused("", "generator=1:0.0 generator.sizes=64").contains("needs `rfc2544 = true`"));
}
