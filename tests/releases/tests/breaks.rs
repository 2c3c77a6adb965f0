//! The generated program is tried on a small crate, and on changes to it that do and do not break it.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use ringfence_releases::program::{self, Names};

const RELEASED: &str = r#"
pub const LIMIT: usize = 8;
#[derive(Clone)] pub struct Port { pub speed: u32, pub name: String }
pub struct Id(pub u16);
pub struct Ring<'a, T = u8> { slots: &'a [T], /*private*/ }
impl<'a, T: Copy> Ring<'a, T> {
    pub const fn len(&self) -> usize { self.slots.len() }
    pub fn slot(&self, _at: usize, _why: &str) -> &T { &self.slots[0] }
    pub async fn drain<const N: usize>(&mut self, _each: impl FnMut(&T)) {}
}
#[derive(Clone, Copy)] pub enum Link { Down, Up }
#[non_exhaustive] pub enum Fault { Read(u64), Write { at: u64 } }
pub trait Stage: Send { fn run(&mut self, frame: &mut [u8]); fn name(&self) -> &str { "" } }
pub mod wire { pub fn start(_: super::Id) -> Option<super::Port> { None } }
"#;

static PROGRAM: LazyLock<String> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("sample.rs"), RELEASED).unwrap();
    let mut rustdoc = Command::new("rustdoc");
    rustdoc.args(["--edition=2024", "-Zunstable-options", "--output-format=json", "sample.rs"]);
    assert!(rustdoc.env("RUSTC_BOOTSTRAP", "1").current_dir(&folder).status().unwrap().success());
    let json = fs::read(folder.path().join("doc/sample.json")).unwrap();
    let listing = serde_json::from_slice(&json).unwrap();
    program::source(&program::uses(&listing, &Names::new([&listing])).unwrap())
});

/// Returns the compiler's errors, which are none if the crate compiles.
fn compile(folder: &Path, name: &str, source: &str, using: &[&str]) -> String {
    fs::write(folder.join(format!("{name}.rs")), source).unwrap();
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=lib", "--emit=metadata", "-Awarnings", "-L."]);
    rustc.args(using.iter().map(|name| format!("--extern={name}=lib{name}.rmeta")));
    let output = rustc.arg(format!("{name}.rs")).current_dir(folder).output().unwrap();
    String::from_utf8(output.stderr).unwrap()
}

/// The program's errors against a `sample` of this source, which may use a crate called `base`.
fn errors(base: &str, sample: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(compile(folder.path(), "base", base, &[]), "");
    assert_eq!(compile(folder.path(), "sample", sample, &["base"]), "", "{sample}");
    compile(folder.path(), "program", &PROGRAM, &["sample"])
}

#[track_caller]
fn changed(old: &str, new: &str) -> String {
    assert!(RELEASED.contains(old), "{old}");
    RELEASED.replace(old, new)
}

#[test]
fn each_kind_of_break_is_an_error() {
    let breaks = [
        ("pub const LIMIT", "const LIMIT", "E0603"),
        ("LIMIT: usize", "LIMIT: u32", "E0308"),
        ("pub mod wire", "pub mod cable", "E0432"),
        ("pub fn slot", "pub fn place", "E0599"),
        ("_at: usize", "_at: u16", "E0308"),
        ("_why: &str", "_why: &'static str", "E0521"),
        ("slot(&self", "slot(&mut self", "E0308"),
        ("pub const fn len", "pub fn len", "E0015"),
        ("pub fn start", "pub unsafe fn start", "E0133"),
        ("impl FnMut(&T)", "impl Fn(&T)", "E0277"),
        ("T: Copy", "T: Copy + Default", "E0599"),
        ("T = u8", "T", "E0107"),
        ("Down, Up", "Down, Up, Testing", "E0004"),
        ("Down, Up", "Up, Down", "E0080"),
        ("at: u64", "at: u64, length: u8", "E0063"),
        ("pub name: String", "pub name: String, pub mtu: u16", "E0063"),
        ("pub name: String", "pub name: Box<str>", "E0308"),
        ("pub struct Port", "#[non_exhaustive] pub struct Port", "E0639"),
        ("pub struct Id(", "impl Drop for Port { fn drop(&mut self) {} } pub struct Id(", "E0509"),
        ("pub struct Id(", "pub type Id = Number; pub struct Number(", "E0423"),
        ("#[derive(Clone)] pub struct", "pub struct", "E0277"),
        ("/*private*/", "shared: std::rc::Rc<()>", "cannot be sent"),
        ("/*private*/", "cell: std::cell::Cell<()>", "cannot be shared"),
        ("Stage: Send {", "Stage: Send { fn stop(&self);", "E0046"),
        ("Stage: Send {", "Stage: Send { fn each<T>(&self) {}", "E0038"),
        ("Stage: Send", "Stage: Send + Sync", "cannot be shared"),
        ("Stage: Send", "Stage", "cannot be sent"),
        ("&str { \"\" }", "&str;", "E0046"),
    ];
    for (old, new, expected) in breaks {
        let errors = errors("", &changed(old, new));
        assert!(errors.contains(expected), "`{old}` became `{new}`, and gave: {errors}");
    }
}

#[test]
fn what_callers_cannot_notice_is_no_error() {
    let additions = [
        ("LIMIT: usize = 8", "LIMIT: usize = 16"),
        ("Read(u64),", "Read(u64), Timeout,"),
        ("/*private*/", "head: usize"),
        ("Stage: Send {", "Stage: Send { fn stop(&self) {}"),
        ("T: Copy", "T"),
    ];
    for (old, new) in additions {
        assert_eq!(errors("", &changed(old, new)), "", "`{old}` became `{new}`");
    }
}

#[test]
fn items_may_move_to_another_crate_and_come_back_under_their_old_names() {
    let base = changed("Link", "Carrier").replace("Port", "Interface");
    let sample = "
        mod compat {
            pub use base::{Carrier as Link, Fault, Id, LIMIT, Ring, Stage, wire};
            pub type Port = base::Interface;
        }
        #[doc(hidden)] pub use compat::*;";
    assert_eq!(errors(&base, sample), "");
    assert!(errors(&base.replace("pub fn slot", "fn slot"), sample).contains("E0624"));
}
