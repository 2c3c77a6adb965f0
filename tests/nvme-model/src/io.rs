//! Read, Write and Flush.

use std::time::Duration;

use crate::command::status::*;
use crate::command::{Command, Extent, Job, NSID, PRPS, Work};
use crate::dma::Owned;
use crate::medium::Cached;
use crate::{Dma, Drive, Failure, Rule};

const FLUSH: u8 = 0x00;
const WRITE: u8 = 0x01;
const READ: u8 = 0x02;
const FORCE_UNIT_ACCESS: u32 = 1 << 30;
const ALL_NAMESPACES: u32 = !0;

impl Drive {
    pub(crate) fn io(&mut self, command: &Command) -> Result<Work, u16> {
        let (opcode, nsid) = (command.opcode(), command.0[1]);
        let blocks = [NSID, (4, !0), (5, !0), (10, !0), (11, !0), (12, 0xc000_ffff), (13, 0xff)];
        match opcode {
            FLUSH => command.uses_only(&[&[NSID]], &mut self.referee)?,
            WRITE | READ => command.uses_only(&[&PRPS, &blocks], &mut self.referee)?,
            _ => {
                self.referee.flag(Rule::UnknownCommand, format!("I/O opcode {opcode:#x}"));
                return Err(INVALID_OPCODE);
            }
        }
        let namespace = self.config.namespace(nsid);
        let means_all = nsid == ALL_NAMESPACES && self.config.version >= (1, 4);
        if opcode == FLUSH && (namespace.is_some() || means_all) {
            let fails = self.suffers(Failure::FlushFails);
            return if fails { Err(INTERNAL_ERROR) } else { Ok(Work::Flush { nsid }) };
        }
        let Some(namespace) = namespace else {
            self.referee.flag(Rule::BlockRange, format!("namespace {nsid:#x} is not active"));
            return Err(INVALID_NAMESPACE);
        };
        let (first, count) = (command.qword(10), u64::from(command.halves(12).0) + 1);
        if first.checked_add(count).is_none_or(|end| end > namespace.blocks) {
            let what = format!("{count} blocks at {first}, of {}", namespace.blocks);
            self.referee.flag(Rule::BlockRange, what);
            return Err(OUT_OF_RANGE);
        }
        let (apart, pointer) = (namespace.metadata > 0 && !namespace.extended, command.qword(4));
        let what = "MPTR must be set if, and only if, the format has separate metadata";
        self.referee.require(apart == (pointer != 0), Rule::Metadata, INVALID_FIELD, what)?;
        if opcode == READ && self.suffers(Failure::MediumNotReady) {
            return Err(NAMESPACE_NOT_READY);
        }
        let fails = self.failures.iter().any(|failure| match (*failure, opcode) {
            (Failure::BadWrite(bad), WRITE) | (Failure::BadRead(bad), READ) => {
                (first..first + count).contains(&bad)
            }
            other => other == (Failure::WritesFail, WRITE),
        });
        let extent = Extent {
            nsid,
            offset: first * namespace.stride(),
            len: (count * namespace.stride()) as usize,
            block: namespace.stride() as usize,
            metadata: apart.then_some((pointer, count as usize * usize::from(namespace.metadata))),
        };
        match (opcode, fails) {
            (READ, true) => Err(READ_ERROR),
            (READ, false) => Ok(Work::Read(extent)),
            (_, true) => Err(WRITE_FAULT),
            _ => Ok(Work::Write { extent, forced: command.0[12] & FORCE_UNIT_ACCESS != 0 }),
        }
    }

    /// Moves a command's data, and returns how long translation held it up.
    pub(crate) fn move_data(
        &mut self,
        job: &mut Job,
        now: Duration,
        dma: &mut dyn Dma,
    ) -> Duration {
        match job.work {
            Ok(Work::Give(ref bytes)) => {
                if !self.scatter(bytes, &job.pieces, dma) {
                    job.work = Err(TRANSFER_ERROR);
                }
            }
            Ok(Work::Read(Extent { nsid, offset, len, metadata, .. })) => {
                // A posted write gets no answer, so the drive never learns that one was blocked.
                self.scatter(&self.store.contents(nsid, offset, len), &job.pieces, dma);
                metadata.map(|(address, len)| dma.write(address, &vec![0; len]));
                self.counts.reads += 1;
            }
            Ok(Work::Write { extent, .. }) => self.gather(job, extent, now, dma),
            _ => return Duration::ZERO,
        }
        job.pieces.iter().map(|&(address, len)| dma.delay(address, len)).sum()
    }

    fn scatter(&mut self, mut bytes: &[u8], pieces: &[(u64, usize)], dma: &mut dyn Dma) -> bool {
        let before = self.counts.blocked;
        for &(address, len) in pieces {
            let piece = bytes.split_off(..len).expect("the pieces add up to the data");
            self.counts.blocked += u64::from(!dma.write(address, piece));
        }
        self.counts.blocked == before
    }

    fn gather(&mut self, job: &mut Job, extent: Extent, now: Duration, dma: &mut dyn Dma) {
        let Extent { nsid, offset, len, block, metadata } = extent;
        let mut data = Vec::with_capacity(len);
        for &(address, len) in &job.pieces {
            let mut piece = vec![0; len];
            if dma.read(address, &mut piece) {
                data.extend(&piece);
                job.owned.push(Owned(address, piece));
            } else {
                data.resize(data.len() + len, 0);
                self.counts.blocked += 1;
            }
        }
        metadata.map(|(address, len)| dma.read(address, &mut vec![0; len]));
        let destage_at = now + self.up_to(self.config.destage_within);
        let write =
            Cached { job: job.number, nsid, offset, block, data, completed: None, destage_at };
        self.store.accept(write, &mut self.rng);
        self.counts.writes += 1;
        self.counts.bytes_written += len as u64;
        match self.written.last_mut() {
            Some((id, run)) if (*id, run.end) == (nsid, offset) => run.end += len as u64,
            _ => self.written.push((nsid, offset..offset + len as u64)),
        }
    }

    /// Makes durable what a command's completion promises, and no more.
    pub(crate) fn keep_promise(&mut self, job: &Job) {
        let has_cache = self.config.volatile_cache && !self.session.cache_off;
        match job.work {
            Ok(Work::Write { forced: false, .. }) if has_cache => {
                if let Some(write) = self.store.cache.iter_mut().rfind(|it| it.job == job.number) {
                    write.completed = Some(self.counts.completions);
                }
            }
            Ok(Work::Write { .. }) => self.store.destage(|write| write.job == job.number),
            Ok(Work::Flush { nsid }) => {
                self.store.destage(|write| {
                    (nsid == write.nsid || nsid == ALL_NAMESPACES)
                        && write.completed.is_some_and(|before| before < job.completions_before)
                });
                self.counts.flushes += 1;
            }
            _ => {}
        }
    }
}
