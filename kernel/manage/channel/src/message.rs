//! What the two ends say, in `postcard`'s encoding.
//!
//! A command must go on working with later boxes, and a box with later commands. The encoding goes
//! by position, so variants are only ever added at the end, and nothing else here changes.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

/// The most text or data in one message, which leaves a record room for the rest.
pub const CHUNK_BYTES: usize = 16_000;
/// A read of the recorder's drive starts and ends at a multiple of this.
pub const READ_UNIT: usize = 4096;
/// The longest such read.
pub const LONGEST_READ: usize = 256 << 10;

/// From the command. The box answers each with any number of replies, the last of which is
/// [`Reply::Done`] or [`Reply::Failed`]. It also says one of those two after the handshake.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Request<'m> {
    /// A line for the console. The answer is text.
    Command(&'m str),
    /// Asks what runs. The answer is [`Reply::Running`], and then the configuration's outline.
    Describe,
    /// Offers a policy. Once the box has said that it has room, its bytes follow as data.
    Propose(Proposal),
    /// The next part of a policy. Only the last is answered, once the box has compiled it all.
    Data(&'m [u8]),
    /// Puts the compiled policy in force. Until then nothing has changed.
    Commit {
        /// Undo it unless it is confirmed within so many seconds.
        undo_after: Option<u32>,
    },
    /// Starts a capture. The answer is each interface, [`Reply::Capturing`], and then frames.
    Capture(Wanted<'m>),
    /// Ends a capture.
    Stop,
    /// Reads the recorder's drive. The answer is [`Reply::Bytes`], as many as it takes.
    Read {
        /// From the drive's start.
        offset: u64,
        /// How many bytes.
        len: u32,
    },
}

/// A policy that is about to be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    /// Its length.
    pub bytes: u64,
    /// Its hash, by which the box checks that it has read what was meant.
    pub digest: [u8; 32],
    /// The hash of the policy that the operator was shown it replacing.
    pub replaces: [u8; 32],
    /// Start it with no tracked connection.
    pub forget_connections: bool,
}

/// What to capture.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted<'m> {
    /// Only frames that are dropped.
    pub dropped_only: bool,
    /// The ports on which they arrive, by name or address. None means all.
    #[serde(borrow)]
    pub ports: Vec<&'m str>,
    /// The most bytes of each.
    pub snap_len: u32,
    /// How many, unless it is to go on until it is stopped.
    pub count: Option<u64>,
}

/// From the box.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reply<'m> {
    /// The request was carried out.
    Done,
    /// It was not, for this cause.
    Failed(&'m str),
    /// The next part of an answer.
    Text(&'m str),
    /// Something that the operator should know besides.
    Warning(&'m str),
    /// What a description holds besides its text.
    Running(Running<'m>),
    /// A port that is captured. Frames name it by its place among these.
    Interface {
        /// Its configured name, or else its address.
        name: &'m str,
        /// Its address and model.
        description: &'m str,
    },
    /// Every frame from now on is seen.
    Capturing {
        /// The box's clock, by which frames are stamped.
        uptime_ns: u64,
    },
    /// Frames in order of time. It comes at least once a second, if need be empty.
    Frames(Vec<Frame<'m>>),
    /// How many frames of each interface were missed after its last one.
    Missed(Vec<u64>),
    /// The next part of what was read.
    Bytes(&'m [u8]),
}

/// The policy in force.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Running<'m> {
    /// The command line with which the box was booted.
    pub command_line: &'m str,
    /// The policy's hash.
    pub digest: [u8; 32],
    /// That of the policy with which the box was booted.
    pub boot_digest: [u8; 32],
    /// Each set's hash, and how many prefixes it listed.
    pub sets: Vec<([u8; 32], u64)>,
    /// The seconds until the policy is undone, unless it is confirmed.
    pub undo_in: Option<u32>,
}

/// A captured frame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame<'m> {
    /// Where it arrived.
    pub interface: u32,
    /// When, by the box's clock.
    pub uptime_ns: u64,
    /// Its whole length.
    pub len: u32,
    /// How many frames of its interface were missed just before it.
    pub missed: u64,
    /// Its start.
    pub bytes: &'m [u8],
    /// Why it was dropped, or nothing if it was not.
    pub comment: &'m str,
}
