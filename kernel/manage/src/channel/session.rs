//! One operator's connection: a request, its answer, and then the next.

use alloc::boxed::Box;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::time::Duration;

use ringfence_channel::message::{Reply, Request, Running};
use ringfence_channel::{Error, Inbox, RECORD_BYTES};
use ringfence_config::SecretKey;
use smoltcp::socket::tcp::Socket;

use super::apply::Apply;
use super::capture::Capture;
use super::context::{Context, Who};
use super::fetch::Fetch;
use super::outbox::Outbox;
use crate::commands::{self, Answer, Origin};
use crate::report::{Observer, Report, text};

/// How long a session may go with no byte received or taken: at a prompt, in a capture whose reader
/// has paused, and in anything else.
const IDLE_LIMIT: Duration = Duration::from_secs(3600);
const CAPTURE_LIMIT: Duration = Duration::from_secs(300);
const STALL_LIMIT: Duration = Duration::from_secs(30);
/// So many slices of an answer go into one record.
const SLICES_PER_STEP: usize = 8;
/// How much of a command the log repeats.
const LOGGED_BYTES: usize = 200;

enum Activity {
    Idle,
    Answering(Answer),
    Applying(Box<Apply>),
    Capturing(Capture),
    Fetching(Fetch),
}

pub(super) struct Session {
    pub who: Who,
    inbox: Inbox,
    outbox: Outbox,
    activity: Activity,
    active_at: Duration,
    /// Whether the last step got anywhere. It may have taken long, so the next notes the time.
    has_moved: bool,
    /// Whether the log says that it reads the recording.
    has_fetched: bool,
}

impl Session {
    pub fn new(outbox: Outbox, who: Who, now: Duration) -> Self {
        let (inbox, activity) = (Inbox::default(), Activity::Idle);
        Self { who, inbox, outbox, activity, active_at: now, has_moved: false, has_fetched: false }
    }

    pub fn is_applying(&self) -> bool {
        matches!(self.activity, Activity::Applying(_))
    }

    pub fn is_capturing(&self) -> bool {
        matches!(self.activity, Activity::Capturing(_))
    }

    pub fn is_reading(&self) -> bool {
        matches!(&self.activity, Activity::Fetching(fetch) if fetch.has_turn())
    }

    /// Its claim to a place. When there are too many sessions, the one with the least goes.
    pub fn claim(&self) -> (bool, Duration) {
        (self.is_applying() || self.is_capturing(), self.active_at)
    }

    /// Takes at most one request, or else goes on with the last. False if the session is over.
    pub fn step(&mut self, socket: &mut Socket, context: &mut Context) -> bool {
        let now = context.observer.now;
        if core::mem::take(&mut self.has_moved) | (self.outbox.flush(socket) > 0) {
            self.active_at = now;
        }
        let limit = match self.activity {
            Activity::Idle if self.outbox.is_empty() => IDLE_LIMIT,
            Activity::Capturing(_) => CAPTURE_LIMIT,
            _ => STALL_LIMIT,
        };
        if !socket.may_recv() || self.outbox.is_broken || now > self.active_at + limit {
            return false;
        }
        // A caller who does not read gets no more answers, so that they cannot pile up.
        if !self.outbox.is_empty() {
            return true;
        }
        let record = self.inbox.receive(RECORD_BYTES, |room| socket.recv_slice(room).unwrap_or(0));
        let mut plain = Vec::new();
        let request = record.transpose().map(|record| self.outbox.open(&record?, &mut plain));
        let outcome = match request {
            None => self.go_on(context),
            Some(Ok(request)) => {
                self.has_moved = true;
                self.begin(request, context)
            }
            Some(Err(error @ Error::Unknown)) => Err(error.to_string()),
            Some(Err(error)) => {
                log::warn!("{}: {error}", self.who);
                return false;
            }
        };
        match outcome {
            Ok(false) => {}
            Ok(true) => self.end(Ok(()), context.observer),
            Err(why) => self.end(Err(&why), context.observer),
        }
        self.has_moved |= self.outbox.flush(socket) > 0;
        true
    }

    /// This and [`Self::go_on`] say whether the activity is complete.
    fn begin(&mut self, request: Request, context: &mut Context) -> Result<bool, String> {
        let outbox = &mut self.outbox;
        self.activity = match (&mut self.activity, request) {
            (Activity::Idle, Request::Command(line)) => {
                let start = &line[..line.floor_char_boundary(LOGGED_BYTES)];
                log::info!("{}: `{}`", self.who, SecretKey::redact(start));
                let (mut text, line) = (String::new(), (line, Origin::Channel));
                let answer = commands::run(line, context.observer, context.journal, &mut text)?;
                outbox.text(&text);
                let Some(answer) = answer else { return Ok(true) };
                Activity::Answering(answer)
            }
            (Activity::Idle, Request::Describe) => Activity::Answering(describe(context, outbox)?),
            (Activity::Idle, Request::Propose(proposal)) => {
                let apply = Apply::begin(proposal, context, outbox);
                Activity::Applying(
                    apply.inspect_err(|why| Apply::log_refusal(self.who, why))?.into(),
                )
            }
            (Activity::Idle, Request::Capture(wanted)) => {
                Activity::Capturing(Capture::begin(&wanted, context)?)
            }
            (Activity::Idle, Request::Read { offset, len }) => {
                let fetch = Fetch::begin(offset, len as usize, context.observer.now)?;
                if !core::mem::replace(&mut self.has_fetched, true) {
                    log::info!("{}: fetches the recording", self.who);
                }
                Activity::Fetching(fetch)
            }
            (Activity::Applying(apply), Request::Data(bytes)) => {
                return apply.receive(bytes, context).map(|()| false);
            }
            (Activity::Applying(apply), Request::Commit { undo_after }) => {
                return apply.commit(undo_after, context.observer.now).map(|()| false);
            }
            (Activity::Capturing(capture), Request::Stop) => return capture.stop(context),
            // Each was on its way when the box ended what it belongs to.
            (Activity::Idle, Request::Stop | Request::Data(_)) => return Ok(false),
            _ => return Err("that request does not follow from the last".into()),
        };
        Ok(false)
    }

    fn go_on(&mut self, context: &mut Context) -> Result<bool, String> {
        match &mut self.activity {
            Activity::Idle => Ok(false),
            Activity::Applying(apply) => apply.step(context, &mut self.outbox),
            Activity::Capturing(capture) => capture.step(context, &mut self.outbox),
            Activity::Fetching(fetch) => {
                // It has deadlines of its own, which give the operator a cause.
                self.has_moved = true;
                fetch.step(context, &mut self.outbox)
            }
            Activity::Answering(answer) => {
                let mut text = String::new();
                let has_more = (0..SLICES_PER_STEP)
                    .all(|_| answer.write_slice(context.observer, context.journal, &mut text));
                self.outbox.text(&text);
                // The search through a large table may find nothing for long, and is no stall.
                self.has_moved = true;
                Ok(!has_more)
            }
        }
    }

    fn end(&mut self, outcome: Result<(), &str>, observer: &mut Observer) {
        match (core::mem::replace(&mut self.activity, Activity::Idle), outcome) {
            (Activity::Applying(_), Err(why)) => Apply::log_refusal(self.who, why),
            (Activity::Capturing(capture), _) => capture.close(self.who, observer),
            _ => {}
        }
        self.outbox.end(outcome);
    }

    /// Lets go of all that it holds.
    pub fn close(self, observer: &mut Observer) {
        match self.activity {
            Activity::Applying(apply) => apply.abandon(self.who),
            Activity::Capturing(capture) => capture.close(self.who, observer),
            _ => {}
        }
    }
}

/// Sends the hashes of what runs, and starts on its outline.
fn describe(context: &mut Context, outbox: &mut Outbox) -> Result<Answer, String> {
    let (snapshot, now) = (context.observer.snapshot(), context.observer.now);
    let policies = context.observer.state.policies.as_ref().ok_or("the box has no policy")?;
    let (status, current) = (policies.status(now), &policies.current);
    let sets = current.fingerprint.sets.iter().zip(&current.config.policy.sets);
    outbox.send(&Reply::Running(Running {
        command_line: context.command_line,
        digest: status.hash.0,
        boot_digest: status.boot_hash.0,
        sets: sets.map(|(digest, set)| (digest.0, set.addresses.listed() as u64)).collect(),
        undo_in: status.undo_in,
    }));
    Ok(Answer::Report(Report::new(snapshot, text::outline).into()))
}
