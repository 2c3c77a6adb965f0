//! Assertions about what the IOMMU says.

/// Asserts that `outcome` is an error whose message holds each of `words`.
#[track_caller]
pub fn assert_refused<T>(outcome: Result<T, impl ToString>, words: &[&str]) {
    let message = outcome.err().unwrap_or_else(|| panic!("not refused for {words:?}")).to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} are not all in: {message}");
}

/// Asserts that one of `lines` holds each of `words`.
#[track_caller]
pub fn assert_says(lines: &[String], words: &[&str]) {
    let says = |line: &String| words.iter().all(|word| line.contains(word));
    assert!(lines.iter().any(says), "no line holds {words:?}: {lines:#?}");
}
