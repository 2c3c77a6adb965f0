//! Device registers: real ones, or a model's.

use alloc::sync::Arc;
use core::ptr::NonNull;
use core::sync::atomic::{Ordering, compiler_fence};

/// A model of a register block. `width` is 1, 2, 4 or 8 bytes.
pub trait Registers: Send + Sync {
    /// Answers a read.
    fn read(&self, offset: usize, width: usize) -> u64;
    /// Takes a write.
    fn write(&self, offset: usize, width: usize, value: u64);
}

#[derive(Clone)]
enum Backing {
    Mapped { start: NonNull<u8>, _memory: Option<Arc<dyn Send + Sync>> },
    Emulated { model: Arc<dyn Registers>, start: usize },
}

/// A block of registers. A clone reaches the same ones.
///
/// Accessors panic on an offset that is out of range or misaligned: check offsets that a device
/// supplied with [`Mmio::window`] first. A write is ordered after all earlier writes to memory.
#[derive(Clone)]
pub struct Mmio {
    backing: Backing,
    len: usize,
}

// SAFETY: registers are reached only by single volatile accesses, which any core may make.
unsafe impl Send for Mmio {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mmio {}

impl Mmio {
    /// Real registers.
    ///
    /// # Safety
    /// `start` maps `len` bytes of device registers, uncached, for ever.
    pub unsafe fn mapped(start: NonNull<u8>, len: usize) -> Self {
        Self { backing: Backing::Mapped { start, _memory: None }, len }
    }

    /// A model's registers.
    pub fn emulated(model: Arc<dyn Registers>, len: usize) -> Self {
        Self { backing: Backing::Emulated { model, start: 0 }, len }
    }

    /// Plain memory in place of registers, which takes the same code path as real ones.
    #[cfg(feature = "unchecked")]
    pub fn in_memory(pages: crate::Pages) -> Self {
        let len = pages.size();
        let start = pages.range(0, len);
        Self { backing: Backing::Mapped { start, _memory: Some(Arc::new(pages)) }, len }
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.len
    }

    /// The `len` bytes at `offset`, if they lie within this block.
    pub fn window(&self, offset: usize, len: usize) -> Option<Self> {
        if offset.checked_add(len)? > self.len {
            return None;
        }
        let mut backing = self.backing.clone();
        match &mut backing {
            Backing::Mapped { start, .. } => {
                *start = NonNull::new(start.as_ptr().wrapping_add(offset))?;
            }
            Backing::Emulated { start, .. } => *start += offset,
        }
        Some(Self { backing, len })
    }

    /// The 32-bit register at `offset`, checked now so that using it cannot panic.
    pub fn register(&self, offset: usize) -> Register {
        self.check::<u32>(offset);
        Register(self.window(offset, size_of::<u32>()).expect("the range was checked"))
    }

    #[inline]
    fn check<T>(&self, offset: usize) {
        let start = match &self.backing {
            Backing::Mapped { start, .. } => start.addr().get(),
            Backing::Emulated { start, .. } => *start,
        };
        let inside = offset < self.len && size_of::<T>() <= self.len - offset;
        assert!(
            inside && (start + offset).is_multiple_of(size_of::<T>()),
            "no register {offset:#x}"
        );
    }
}

macro_rules! register_access {
    ($($word:ty: $read:ident, $write:ident;)*) => {
        impl Mmio {$(
            /// Reads one register.
            #[inline]
            pub fn $read(&self, offset: usize) -> $word {
                self.check::<$word>(offset);
                match &self.backing {
                    Backing::Mapped { start, .. } => {
                        // SAFETY: range and alignment were just checked.
                        unsafe { start.as_ptr().wrapping_add(offset).cast::<$word>().read_volatile() }
                    }
                    Backing::Emulated { model, start } => {
                        model.read(start + offset, size_of::<$word>()) as $word
                    }
                }
            }

            /// Writes one register.
            #[inline]
            pub fn $write(&self, offset: usize, value: $word) {
                self.check::<$word>(offset);
                compiler_fence(Ordering::Release);
                match &self.backing {
                    Backing::Mapped { start, .. } => {
                        // SAFETY: range and alignment were just checked.
                        unsafe { start.as_ptr().wrapping_add(offset).cast::<$word>().write_volatile(value) }
                    }
                    Backing::Emulated { model, start } => {
                        model.write(start + offset, size_of::<$word>(), value.into());
                    }
                }
            }
        )*}
    };
}

register_access! {
    u8: read8, write8;
    u16: read16, write16;
    u32: read32, write32;
    u64: read64, write64;
}

/// One 32-bit register, such as a ring's tail.
#[derive(Clone)]
pub struct Register(Mmio);

impl Register {
    /// Reads it.
    pub fn read(&self) -> u32 {
        self.0.read32(0)
    }

    /// Writes it, after all earlier writes to memory. x86 keeps stores in order, so only the
    /// compiler needs a fence.
    #[inline]
    pub fn write(&self, value: u32) {
        compiler_fence(Ordering::Release);
        match &self.0.backing {
            // SAFETY: `Mmio::register` checked range and alignment.
            Backing::Mapped { start, .. } => unsafe { start.cast::<u32>().write_volatile(value) },
            Backing::Emulated { .. } => self.write_to_model(value),
        }
    }

    #[cold]
    #[inline(never)]
    fn write_to_model(&self, value: u32) {
        self.0.write32(0, value);
    }
}
