//! Reads from the drive, through a buffer that it can only write.

use ringfence_base::{Clock, DeviceWrites, Iova, Pool, yield_now};
use ringfence_drivers::nvme::{Data, Extents, Io, NvmeError, Status, Ticket};
use ringfence_recording::LONGEST_RECORD;

/// It serves one read at a time.
#[derive(Clone)]
pub struct Reader {
    pool: Pool<DeviceWrites>,
    address: Iova,
}

impl Reader {
    /// The size of its pool, and of the longest read.
    pub const BYTES: usize = LONGEST_RECORD;

    /// The drive sees `pool` at `address`.
    pub fn new(pool: Pool<DeviceWrites>, address: Iova) -> Self {
        Self { pool, address }
    }

    /// A blocked read reports success and leaves memory as it was. That might be the label of the
    /// drive that was here before, so the buffer is cleared first.
    pub(crate) fn start(&self, io: &mut Io, extents: Extents) -> Ticket {
        self.pool.view().clear(0..extents.bytes());
        io.read(extents, Data::at(self.address, extents.bytes()))
    }

    /// Copies what was read to private memory.
    pub(crate) fn copy(&self, into: &mut [u8]) {
        self.pool.view().read_bytes(0, into);
    }

    /// Reads into the start of `into`, and gives that part.
    pub(crate) async fn read<'a>(
        &self,
        (io, clock): (&mut Io, &Clock),
        extents: Extents,
        into: &'a mut [u8],
    ) -> Result<Result<&'a [u8], Status>, NvmeError> {
        let (ticket, into) = (self.start(io, extents), &mut into[..extents.bytes()]);
        loop {
            io.poll(clock.now())?;
            if let Some(outcome) = io.take(ticket) {
                self.copy(into);
                return Ok(outcome.map(|()| &*into));
            }
            yield_now().await;
        }
    }
}
