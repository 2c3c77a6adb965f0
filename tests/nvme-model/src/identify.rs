//! What the drive says of itself, truly or not.

use crate::command::status::{INVALID_FIELD, INVALID_NAMESPACE};
use crate::{Drive, Mischief, Namespace, Rule};

const SIZE: usize = 4096;
const HOSTILE_TEXT: &[u8] = b"\x1b[2J\n\"<b>\\\0\xff\r\x07{}";

fn put(data: &mut [u8], at: usize, bytes: &[u8]) {
    data[at..at + bytes.len()].copy_from_slice(bytes);
}

impl Drive {
    pub(crate) fn identify(&mut self, cns: u32, nsid: u32) -> Result<Vec<u8>, u16> {
        let mut data = vec![0; SIZE];
        match cns {
            0 if nsid == 0 || nsid > self.namespace_count() => return Err(INVALID_NAMESPACE),
            // An inactive namespace is all zeros.
            0 => self.config.namespace(nsid).iter().for_each(|it| self.describe(it, &mut data)),
            1 => {
                let what = "Identify Controller names a namespace";
                self.referee.require(nsid == 0, Rule::Reserved, INVALID_FIELD, what)?;
                self.describe_controller(&mut data);
            }
            2 if self.config.version > (1, 0) => {
                let ids = self.list(nsid).into_iter().flat_map(u32::to_le_bytes);
                data.iter_mut().zip(ids).for_each(|(slot, byte)| *slot = byte);
            }
            _ => return Err(INVALID_FIELD),
        }
        Ok(data)
    }

    fn namespace_count(&self) -> u32 {
        let highest = self.config.namespaces.iter().map(|it| it.id).max().unwrap_or(1);
        let lie =
            |it: &_| if let Mischief::NamespaceCount(count) = *it { Some(count) } else { None };
        self.mischief.iter().rev().find_map(lie).unwrap_or(highest)
    }

    fn list(&self, after: u32) -> Vec<u32> {
        if self.does(Mischief::FullList) {
            return (1..=1024).collect();
        }
        let mut ids: Vec<_> = self.config.namespaces.iter().map(|it| it.id).collect();
        ids.retain(|&id| id > after);
        ids.sort_unstable();
        if self.does(Mischief::UnsortedList) {
            ids.extend([900, 900, u32::MAX]);
            ids.reverse();
        }
        ids
    }

    fn describe_controller(&self, data: &mut [u8]) {
        let config = &self.config;
        put(data, 0, [config.ids.0.to_le_bytes(); 2].as_flattened());
        for (at, len, text) in [(4, 20, &*config.serial), (24, 40, &config.model), (64, 8, "1.0")] {
            let lies = self.does(Mischief::ControlCharacters);
            let text = if lies { HOSTILE_TEXT } else { text.as_bytes() };
            data[at..at + len].fill(b' ');
            put(data, at, &text[..text.len().min(len)]);
        }
        let lie = |it: &_| if let Mischief::Mdts(mdts) = *it { Some(mdts) } else { None };
        data[77] = self.mischief.iter().rev().find_map(lie).unwrap_or(config.mdts);
        if config.version >= (1, 2) {
            put(data, 80, &self.version().to_le_bytes());
            put(data, 88, &(2 * config.shutdown_time.as_micros() as u32).to_le_bytes());
        }
        put(data, 512, &[0x66, 0x44]);
        put(data, 516, &self.namespace_count().to_le_bytes());
        // From 1.4, two more bits say that a Flush may name all namespaces.
        data[525] = u8::from(config.volatile_cache) | if config.version >= (1, 4) { 6 } else { 0 };
    }

    fn describe(&self, namespace: &Namespace, data: &mut [u8]) {
        let (mut blocks, mut shift) = (namespace.blocks, namespace.block_size.ilog2() as u8);
        let mut flbas = namespace.format | u8::from(namespace.extended) << 4;
        for lie in &self.mischief {
            match *lie {
                Mischief::NamespaceSize(value) => blocks = value,
                Mischief::BlockShift(value) => shift = value,
                Mischief::Format(value) => flbas = value,
                _ => {}
            }
        }
        put(data, 0, [blocks.to_le_bytes(); 3].as_flattened());
        let capabilities = u8::from(namespace.metadata > 0) << u8::from(!namespace.extended);
        put(data, 25, &[namespace.format, flbas, capabilities]);
        let (formats, used) = (&mut data[128..], usize::from(namespace.format));
        (0..used).for_each(|other| formats[4 * other + 2] = if shift == 9 { 12 } else { 9 });
        put(formats, 4 * used, &namespace.metadata.to_le_bytes());
        formats[4 * used + 2] = shift;
    }
}
