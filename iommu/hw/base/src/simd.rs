//! Which vector instructions the packet path may use.

use core::arch::asm;
use core::arch::x86_64::*;

/// The vector instructions chosen at boot. Holding one that has AVX2 proves that the CPU does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd {
    avx2: bool,
}

impl Simd {
    /// Only what every x86-64 CPU has.
    pub const BASELINE: Self = Self { avx2: false };

    /// AVX2 if the CPU has it and its register state is enabled.
    pub fn detect() -> Self {
        const OSXSAVE_AND_AVX: u32 = 0b11 << 27;
        const SSE_AND_AVX_STATE: u64 = 0b110;
        const AVX2: u32 = 1 << 5;
        let avx2 = __cpuid(0).eax >= 7
            && __cpuid(1).ecx & OSXSAVE_AND_AVX == OSXSAVE_AND_AVX
            // SAFETY: OSXSAVE says that XGETBV is enabled.
            && unsafe { _xgetbv(0) } & SSE_AND_AVX_STATE == SSE_AND_AVX_STATE
            && __cpuid_count(7, 0).ebx & AVX2 != 0;
        Self { avx2 }
    }

    /// Runs `work`, compiled for AVX2 if that is in use, so that vector routines become part of it
    /// instead of being called. Mark the closure `#[inline(always)]`.
    #[inline(always)]
    pub fn run<T, R>(self, state: &mut T, work: impl FnOnce(&mut T) -> R) -> R {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T, R>(state: &mut T, work: impl FnOnce(&mut T) -> R) -> R {
            work(state)
        }
        #[inline(never)]
        fn without<T, R>(state: &mut T, work: impl FnOnce(&mut T) -> R) -> R {
            work(state)
        }
        // SAFETY: this value proves AVX2.
        if self.avx2 { unsafe { with_avx2(state, work) } } else { without(state, work) }
    }

    /// Whether AVX2 is in use.
    #[inline]
    pub fn has_avx2(self) -> bool {
        self.avx2
    }
}

/// Eight copies of `word`.
///
/// # Safety
/// The CPU has AVX2.
#[inline]
#[target_feature(enable = "avx2")]
pub fn splat(word: u32) -> __m256i {
    _mm256_set1_epi32(word as i32)
}

/// A value for which any bits are valid, moved at any alignment.
pub trait Chunk: Copy {
    /// The same value, of which the compiler knows nothing. It therefore cannot fetch it again from
    /// where it was loaded. A volatile load would do as well, but has no unaligned form.
    ///
    /// # Safety
    /// The CPU has registers of this size.
    unsafe fn opaque(self) -> Self;

    /// # Safety
    /// As for `opaque`, and `from` is valid for reading a `Self`.
    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        // SAFETY: the caller's promise is the one needed.
        unsafe { from.cast::<Self>().read_unaligned().opaque() }
    }

    /// # Safety
    /// `into` is valid for writing a `Self`.
    #[inline(always)]
    unsafe fn store(self, into: *mut u8) {
        // SAFETY: the caller's promise is the one needed.
        unsafe { into.cast::<Self>().write_unaligned(self) }
    }
}

macro_rules! chunks {
    ($($(#[$attribute:meta])* $chunk:ty: $class:ident, $text:literal;)*) => {$(
        impl Chunk for $chunk {
            #[inline]
            $(#[$attribute])*
            unsafe fn opaque(mut self) -> Self {
                // SAFETY: the assembly is only a comment.
                unsafe { asm!($text, inout($class) self, options(pure, nomem, nostack, preserves_flags)) };
                self
            }
        }
    )*};
}

chunks! {
    u8: reg_byte, "/* {0} */";
    u32: reg, "/* {0:e} */";
    __m128i: xmm_reg, "/* {0} */";
    #[target_feature(enable = "avx")]
    __m256i: ymm_reg, "/* {0} */";
}
