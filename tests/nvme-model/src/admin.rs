//! The admin commands.

use crate::command::status::*;
use crate::command::{Command, NSID, PRPS, Work};
use crate::queue::{CompletionQueue, SubmissionQueue};
use crate::{Drive, Rule};

const DELETE_SQ: u8 = 0x00;
const CREATE_SQ: u8 = 0x01;
const GET_LOG_PAGE: u8 = 0x02;
const DELETE_CQ: u8 = 0x04;
const CREATE_CQ: u8 = 0x05;
const IDENTIFY: u8 = 0x06;
const ABORT: u8 = 0x08;
const SET_FEATURES: u8 = 0x09;
const GET_FEATURES: u8 = 0x0a;

const WRITE_CACHE: u32 = 0x06;
const NUMBER_OF_QUEUES: u32 = 0x07;
const MEDIUM_PRIORITY: u16 = 2;

impl Drive {
    pub(crate) fn admin(&mut self, command: &Command) -> Result<Work, u16> {
        let fields: &[&[_]] = match command.opcode() {
            DELETE_SQ | DELETE_CQ => &[&[(10, 0xffff)]],
            CREATE_SQ => &[&PRPS[..2], &[(10, !0), (11, 0xffff_0007)]],
            CREATE_CQ => &[&PRPS[..2], &[(10, !0), (11, 0xffff_0003)]],
            GET_LOG_PAGE => &[&PRPS, &[NSID, (10, 0x0fff_80ff)]],
            IDENTIFY => &[&PRPS, &[NSID, (10, 0xff)]],
            ABORT => &[&[(10, !0)]],
            SET_FEATURES | GET_FEATURES => &[&[(10, 0xff), (11, !0)]],
            opcode => {
                self.referee.flag(Rule::UnknownCommand, format!("admin opcode {opcode:#x}"));
                return Err(INVALID_OPCODE);
            }
        };
        command.uses_only(fields, &mut self.referee)?;
        match command.opcode() {
            DELETE_SQ | DELETE_CQ => self.delete_queue(command),
            CREATE_SQ | CREATE_CQ => self.create_queue(command),
            GET_LOG_PAGE => self.log_page(command.halves(10)).map(Work::Give),
            IDENTIFY => self.identify(command.0[10], command.0[1]).map(Work::Give),
            ABORT => Ok(Work::Answer((!self.abort(command.halves(10))).into())),
            _ => self.feature(command).map(Work::Answer),
        }
    }

    fn create_queue(&mut self, command: &Command) -> Result<Work, u16> {
        let ((id, last), (flags, partner)) = (command.halves(10), command.halves(11));
        let (base, size, page) = (command.qword(6), u32::from(last) + 1, self.page());
        let Self { session, referee, config, .. } = self;
        referee.check_width(base);
        let mut require = |holds, rule, status, what: &str| {
            referee.require(holds, rule, status, &format!("queue {id} of {size} entries: {what}"))
        };
        let is_taken = match command.opcode() {
            CREATE_CQ => session.completion.contains_key(&id),
            _ => session.submission.contains_key(&id),
        };
        let (is_free, fits) =
            (!is_taken && id <= config.io_queues, (1..=config.mqes).contains(&last));
        let is_placed = flags & 1 != 0 && base.is_multiple_of(page);
        require(session.queues_granted, Rule::QueueOrder, SEQUENCE_ERROR, "before Set Features")?;
        require(is_free, Rule::QueueOrder, INVALID_QUEUE_ID, "its id is taken or not granted")?;
        require(fits, Rule::QueueGeometry, INVALID_QUEUE_SIZE, "not within MQES")?;
        require(is_placed, Rule::QueueGeometry, INVALID_FIELD, "not contiguous and aligned")?;
        if command.opcode() == CREATE_CQ {
            require(flags & 0b10 == 0, Rule::Interrupts, INVALID_FIELD, "interrupts are on")?;
            return Ok(Work::CreateCompletionQueue(id, CompletionQueue::new(base, size)));
        }
        let has_partner = partner != 0 && session.completion.contains_key(&partner);
        require(has_partner, Rule::QueueOrder, INVALID_COMPLETION_QUEUE, "no completion queue")?;
        require(
            flags >> 1 == MEDIUM_PRIORITY,
            Rule::Priority,
            INVALID_FIELD,
            "not of medium priority",
        )?;
        Ok(Work::CreateSubmissionQueue(id, SubmissionQueue::new(base, size, partner)))
    }

    fn delete_queue(&mut self, command: &Command) -> Result<Work, u16> {
        let (id, Self { session, referee, .. }) = (command.halves(10).0, self);
        let (exists, work) = match command.opcode() {
            DELETE_CQ => (session.completion.contains_key(&id), Work::DeleteCompletionQueue(id)),
            _ => (session.submission.contains_key(&id), Work::DeleteSubmissionQueue(id)),
        };
        let is_used = command.opcode() == DELETE_CQ
            && session.submission.values().any(|queue| queue.completion_queue == id);
        referee.require(
            exists && id != 0,
            Rule::QueueOrder,
            INVALID_QUEUE_ID,
            "deletion of no I/O queue",
        )?;
        referee.require(
            !is_used,
            Rule::QueueOrder,
            INVALID_DELETION,
            "deletion of a completion queue in use",
        )?;
        Ok(work)
    }

    fn feature(&mut self, command: &Command) -> Result<u32, u16> {
        let (sets, value) = (command.opcode() == SET_FEATURES, command.0[11]);
        let Self { session, referee, config, .. } = self;
        match command.0[10] {
            NUMBER_OF_QUEUES => {
                if sets {
                    let is_sane = value & 0xffff != 0xffff && value >> 16 != 0xffff;
                    let is_first = session.completion.len() == 1;
                    referee.require(
                        is_sane,
                        Rule::Reserved,
                        INVALID_FIELD,
                        "65,536 queues asked for",
                    )?;
                    referee.require(
                        is_first,
                        Rule::QueueOrder,
                        SEQUENCE_ERROR,
                        "Set Features after a queue",
                    )?;
                    session.queues_granted = true;
                }
                Ok(u32::from(config.io_queues - 1) * 0x1_0001)
            }
            WRITE_CACHE if config.volatile_cache && sets => {
                session.cache_off = value & 1 == 0;
                Ok(0)
            }
            WRITE_CACHE if config.volatile_cache => Ok((!session.cache_off).into()),
            _ => Err(INVALID_FIELD),
        }
    }

    /// Only a command whose data has yet to move can be aborted.
    fn abort(&mut self, (queue, id): (u16, u16)) -> bool {
        let mut waiting = self.session.jobs.iter_mut().filter(|job| job.move_at.is_some());
        let job = waiting.find(|job| (job.queue, job.id) == (queue, id));
        job.map(|job| job.work = Err(ABORTED)).is_some()
    }

    fn log_page(&self, (page, dwords): (u16, u16)) -> Result<Vec<u8>, u16> {
        let mut log = vec![0; 512];
        match page & 0xff {
            // The error log is empty, and the firmware's slots are blank.
            1 | 3 => {}
            2 => {
                // It is at 310 K, and has all its spare blocks.
                log[1..5].copy_from_slice(&[0x36, 0x01, 100, 10]);
                let units = self.counts.bytes_written.div_ceil(512_000);
                for (at, count) in [(48, units), (64, self.counts.reads), (80, self.counts.writes)]
                {
                    log[at..at + 8].copy_from_slice(&count.to_le_bytes());
                }
            }
            _ => return Err(INVALID_LOG_PAGE),
        }
        log.resize(4 * (usize::from(dwords) + 1), 0);
        Ok(log)
    }
}
