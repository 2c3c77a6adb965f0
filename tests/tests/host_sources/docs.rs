//! The manual's links.

use std::fs;
use std::path::{Path, PathBuf};

use crate::project;

fn pages() -> impl Iterator<Item = PathBuf> {
    let files = fs::read_dir(project().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "md"))
}

/// The targets of a page's links, but for those to other sites.
fn links(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let targets = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
    targets.filter(|target| !target.contains("://")).map(String::from).collect()
}

/// What GitHub makes of a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|&it| it.is_alphanumeric() || it == '-' || it == '_').collect()
}

fn is_alive(page: &Path, link: &str) -> bool {
    let (file, heading) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.into() } else { page.with_file_name(file) };
    let has_heading =
        |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
    target.exists() && (heading.is_empty() || fs::read_to_string(target).is_ok_and(has_heading))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let mut dead = Vec::new();
    for page in pages().chain([project().join("README.md")]) {
        let broken = links(&page).into_iter().filter(|link| !is_alive(&page, link));
        dead.extend(broken.map(|link| format!("{}: {link}", page.file_name().unwrap().display())));
    }
    assert!(dead.is_empty(), "{dead:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let linked = links(&project().join("README.md"));
    for page in pages() {
        let name = format!("docs/{}", page.file_name().unwrap().display());
        assert!(linked.contains(&name), "the README's table lacks {name}");
    }
}
