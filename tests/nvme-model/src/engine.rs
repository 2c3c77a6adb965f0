//! The life of a command: it is fetched, its data moves, and it completes.

use std::time::Duration;

use crate::command::status::{ID_CONFLICT, INVALID_FIELD};
use crate::command::{Command, Job, Work};
use crate::dma::{Owned, has_changed};
use crate::queue::Completion;
use crate::{Dma, Drive, Failure, Mischief, Rule, Transfer, prp};

const TRANSFERS_KEPT: usize = 4096;
const FLOOD: u32 = 256;

/// With a submission queue's id, or a job's index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Fetch(u16),
    Move(usize),
    Complete(usize),
}

impl Drive {
    /// Does all the DMA that is due, and says whether any command got further.
    pub fn step(&mut self, now: Duration, dma: &mut dyn Dma) -> bool {
        self.settle(now);
        self.store.destage(|write| write.destage_at <= now);
        let mut worked = false;
        while let Some((_, event)) = self.next().filter(|(at, _)| *at <= now) {
            match event {
                Event::Fetch(queue) => self.fetch(queue, now, dma),
                Event::Move(index) | Event::Complete(index) => {
                    let mut job = self.session.jobs.swap_remove(index);
                    if event == Event::Move(index) {
                        let delay = self.move_data(&mut job, now, dma);
                        (job.move_at, job.complete_at) =
                            (None, job.complete_at.map(|at| at + delay));
                    } else {
                        self.complete(&mut job, now, dma);
                    }
                    if job.move_at.or(job.complete_at).is_some() {
                        self.session.jobs.push(job);
                    }
                }
            }
            worked = true;
        }
        if self.does(Mischief::Flood) && self.is_working() {
            self.flood(dma);
        }
        worked
    }

    /// When a command next gets further, if nothing else changes. That may be in the past.
    pub fn next_event(&self) -> Option<Duration> {
        self.next().map(|(at, _)| at)
    }

    fn is_working(&self) -> bool {
        let is_up = self.is_enabled() && self.registers.ready && !self.session.is_shut_down;
        is_up && self.pci.is_master() && !self.is_fatal()
    }

    fn next(&self) -> Option<(Duration, Event)> {
        if !self.is_working() {
            return None;
        }
        let queues = &self.session.submission;
        let fetches =
            queues.iter().filter_map(|(&id, it)| Some((it.rung.front()?.0, Event::Fetch(id))));
        let jobs = if self.suffers(Failure::Hung) { &[] } else { &self.session.jobs[..] };
        let has_room = |job: &Job| {
            let queue = self.session.completion.get(&queues[&job.queue].completion_queue);
            queue.is_some_and(|queue| !queue.is_full())
        };
        let progress = jobs.iter().enumerate().flat_map(|(index, job)| {
            let completion = job.complete_at.filter(|_| has_room(job));
            [
                job.move_at.zip(Some(Event::Move(index))),
                completion.zip(Some(Event::Complete(index))),
            ]
        });
        fetches.chain(progress.flatten()).min()
    }

    /// As in QEMU, a queue that cannot be reached leaves CFS set and RDY clear.
    fn lose_queue(&mut self) {
        (self.session.fatal, self.registers.ready) = (true, false);
    }

    fn fetch(&mut self, id: u16, now: Duration, dma: &mut dyn Dma) {
        let queue = self.session.submission.get_mut(&id).expect("an event names a queue");
        let (address, mut bytes) = (queue.base.wrapping_add(64 * u64::from(queue.head)), [0; 64]);
        let mut delay = dma.delay(address, bytes.len());
        if !dma.read(address, &mut bytes) {
            return self.lose_queue();
        }
        let (_, completions_before) = queue.rung.pop_front().expect("an event names an entry");
        queue.head = (queue.head + 1) % queue.size;
        queue.unreported.push(Owned(address, bytes.into()));
        let command = Command::new(&bytes);
        let mut job = Job {
            number: self.counts.commands,
            queue: id,
            id: command.id(),
            completions_before,
            work: Ok(Work::Answer(0)),
            pieces: Vec::new(),
            owned: Vec::new(),
            move_at: None,
            complete_at: None,
            translated: false,
        };
        self.counts.commands += 1;
        job.work = self.interpret(&command, id).and_then(|work| {
            if work.len() > 0 {
                let shape = (work.len() as u64, self.page());
                delay += prp::walk(&command, shape, &mut job, &mut self.referee, dma)?;
                self.log(&job, !matches!(work, Work::Write { .. }), now);
            }
            Ok(work)
        });
        self.schedule(&mut job, now, delay);
        self.session.jobs.push(job);
    }

    fn interpret(&mut self, command: &Command, queue: u16) -> Result<Work, u16> {
        let mut in_flight = self.session.jobs.iter().filter(|job| job.complete_at.is_some());
        if in_flight.any(|job| (job.queue, job.id) == (queue, command.id())) {
            let what = format!("id {} is already in flight on queue {queue}", command.id());
            self.referee.flag(Rule::DuplicateId, what);
            return Err(ID_CONFLICT);
        }
        let work = if queue == 0 { self.admin(command) } else { self.io(command) }?;
        let limit = 12 + u32::from(self.config.mpsmin) + u32::from(self.config.mdts);
        if self.config.mdts != 0 && work.len() as u64 > 1 << limit.min(63) {
            self.referee.flag(Rule::TransferSize, format!("{} bytes exceed MDTS", work.len()));
            return Err(INVALID_FIELD);
        }
        Ok(work)
    }

    fn log(&mut self, job: &Job, to_memory: bool, fetched: Duration) {
        if self.transfers.len() == TRANSFERS_KEPT {
            self.transfers.pop_front();
        }
        let (queue, pieces) = (job.queue, job.pieces.clone());
        let transfer = Transfer { queue, to_memory, pieces, fetched, completed: None };
        self.transfers.push_back((job.number, transfer));
    }

    fn schedule(&mut self, job: &mut Job, now: Duration, delay: Duration) {
        let (len, mut end) = (job.work.as_ref().map_or(0, Work::len) as u64, now);
        if len > 0 {
            let share = Duration::from_nanos(len * 1_000_000_000 / self.config.bytes_per_second);
            end = self.session.busy_until.max(now) + share;
            self.session.busy_until = end;
        }
        end += delay + self.config.latency + self.up_to(self.config.jitter);
        for failure in &self.failures {
            end += if let Failure::Slow(extra) = failure { *extra } else { Duration::ZERO };
        }
        let moment = match self.does(Mischief::EarlyCompletion) {
            true => end + self.config.latency,
            false => now + self.up_to(end - now),
        };
        (job.move_at, job.complete_at) = ((len > 0).then_some(moment), Some(end));
    }

    fn complete(&mut self, job: &mut Job, now: Duration, dma: &mut dyn Dma) {
        let queue = self.session.submission.get_mut(&job.queue).expect("a job has a queue");
        let (target, head) = (queue.completion_queue, queue.head as u16);
        if !std::mem::replace(&mut job.translated, true) {
            let delay = dma.delay(self.session.completion[&target].next_address(), 16);
            if !delay.is_zero() {
                job.complete_at = Some(now + delay);
                return;
            }
        }
        job.complete_at = None;
        for Owned(address, bytes) in queue.unreported.drain(..).chain(job.owned.drain(..)) {
            if has_changed(dma, address, &bytes) {
                let what = format!("{} bytes at {address:#x} changed in flight", bytes.len());
                self.referee.flag(Rule::Ownership, what);
            }
        }
        self.keep_promise(job);
        let (result, status) = match job.work {
            Ok(Work::Answer(result)) => (result, 0),
            Ok(_) => (0, 0),
            Err(status) => (0, status),
        };
        self.counts.completions += 1;
        self.counts.errors += u64::from(status != 0);
        if let Ok(index) = self.transfers.binary_search_by_key(&job.number, |(number, _)| *number) {
            self.transfers[index].1.completed = Some(now);
        }
        let entry = self.falsify(Completion { result, head, queue: job.queue, id: job.id, status });
        for _ in 0..=u8::from(self.does(Mischief::DuplicateCompletion)) {
            self.post(target, entry, dma);
        }
        if job.move_at.is_none() {
            self.change_queues(std::mem::replace(&mut job.work, Ok(Work::Answer(0))));
        }
    }

    /// A queue comes and goes only as its command completes.
    fn change_queues(&mut self, work: Result<Work, u16>) {
        let session = &mut self.session;
        match work {
            Ok(Work::CreateCompletionQueue(id, queue)) => _ = session.completion.insert(id, queue),
            Ok(Work::CreateSubmissionQueue(id, queue)) => _ = session.submission.insert(id, queue),
            Ok(Work::DeleteCompletionQueue(id)) => _ = session.completion.remove(&id),
            Ok(Work::DeleteSubmissionQueue(id)) => {
                session.submission.remove(&id);
                session.jobs.retain(|job| job.queue != id);
            }
            _ => {}
        }
    }

    fn falsify(&mut self, mut entry: Completion) -> Completion {
        for mischief in &self.mischief {
            match mischief {
                Mischief::UnknownId => {
                    let is_free = |id: &u16| self.session.jobs.iter().all(|job| job.id != *id);
                    let others = (0x8000..=0xffff).map(|step| entry.id.wrapping_add(step));
                    entry.id = others.into_iter().find(is_free).unwrap_or(!entry.id);
                }
                Mischief::WrongQueue => entry.queue ^= self.rng.u16(1..),
                Mischief::FalseHead => entry.head = self.rng.u16(..),
                _ => {}
            }
        }
        entry
    }

    fn post(&mut self, queue: u16, entry: Completion, dma: &mut dyn Dma) {
        let queue = self.session.completion.get_mut(&queue).expect("the caller found the queue");
        let (address, bytes) = queue.push(entry);
        if !dma.write(address, &bytes) {
            self.lose_queue();
        }
    }

    fn flood(&mut self, dma: &mut dyn Dma) {
        let sizes: Vec<_> = self.session.completion.iter().map(|(&id, it)| (id, it.size)).collect();
        for (queue, size) in sizes {
            for _ in 0..FLOOD.min(size - 1) {
                // Small ids are the likeliest to be in flight.
                let (id, head) =
                    (self.rng.u16(..) >> self.rng.u8(..16), self.rng.u32(..size) as u16);
                self.post(queue, Completion { result: 0, head, queue, id, status: 0 }, dma);
            }
        }
    }
}
