//! A plain reader of a modelled drive's recording, which takes it all into memory.

use ringfence_nvme_model::Drive;
use ringfence_recording::{BLOCK, Checkpoint, FRONT_BYTES, Header, Payload, Verdict};
use ringfence_tests::frames;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recorded {
    /// In nanoseconds since 1970.
    pub time: u64,
    pub port: String,
    pub len: usize,
    pub verdict: Verdict,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Log {
    /// In the order of the log.
    pub frames: Vec<Recorded>,
    pub headers: Vec<Header>,
    /// The frames that the recording counts and does not hold, overwritten ones too.
    pub absent: u64,
    /// The bytes after the first record that are none.
    pub damaged: u64,
}

impl Log {
    /// What would outlast a power cut that kept nothing of the cache.
    pub fn on(drive: &Drive) -> Self {
        let namespace = drive.config().namespaces[0].id;
        Self::read(&|offset, len| drive.medium(namespace, offset, len))
    }

    pub fn read(medium: &dyn Fn(u64, usize) -> Vec<u8>) -> Self {
        let mut end = Checkpoint::of_prepared(&medium(0, FRONT_BYTES)).unwrap();
        let label = end.label;
        let read = |position: u64, len: usize| {
            let (offset, to_end) = label.locate(position);
            let first = len.min(to_end as usize);
            [medium(offset, first), medium(label.locate(0).0, len - first)].concat()
        };
        let record = |header: &Header| {
            header.payload(&read(header.position, header.bytes())).map(<[u8]>::to_vec)
        };
        while let Some(header) =
            end.next_header(&read(end.head, BLOCK)).filter(|it| record(it).is_some())
        {
            end.follow(&header);
        }

        let (mut log, mut position) = (Self::default(), end.oldest);
        while position < end.head {
            let header =
                Header::read(&read(position, BLOCK), label.id).filter(|it| it.position == position);
            let Some((header, payload)) = header.and_then(|it| Some((it, record(&it)?))) else {
                log.damaged += if log.headers.is_empty() { 0 } else { BLOCK as u64 };
                position += BLOCK as u64;
                continue;
            };
            let Payload { ports, frames } = Payload::read(&payload).unwrap();
            assert_eq!(frames.len(), header.frames as usize);
            log.frames.extend(frames.iter().map(|frame| Recorded {
                time: header.epoch + frame.time,
                port: format!("{}{}", ports[frame.port].address, ports[frame.port].name),
                len: frame.len,
                verdict: frame.verdict,
                bytes: frame.bytes.into(),
            }));
            log.headers.push(header);
            position = header.end();
        }
        log.absent = end.next_frame - log.frames.len() as u64;
        log.check_headers();
        log
    }

    /// What every recording promises to a reader.
    fn check_headers(&self) {
        for (index, header) in self.headers.iter().enumerate().skip(1) {
            let before = &self.headers[index - 1];
            assert!(before.session <= header.session && before.run <= header.run);
            assert!(before.first_frame + u64::from(before.frames) <= header.first_frame);
            let of_run = self.headers[..index].iter().rev().take_while(|it| it.run == header.run);
            assert!(of_run.take(64).all(|earlier| earlier.horizon <= header.first_time));
        }
    }

    pub fn bytes(&self) -> Vec<Vec<u8>> {
        self.frames.iter().map(|frame| frame.bytes.clone()).collect()
    }

    pub fn numbers(&self) -> Vec<u64> {
        self.frames.iter().map(|frame| frames::number_of(&frame.bytes)).collect()
    }
}
