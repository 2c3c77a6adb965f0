//! Which vector instructions the packet path may use.

use core::arch::x86_64::*;

/// The vector instructions chosen at boot. Holding one that has AVX2 proves that the CPU does, and
/// also BMI1, BMI2 and POPCNT, which no CPU with AVX2 lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd {
    avx2: bool,
}

impl Simd {
    /// Only what every x86-64 CPU has.
    pub const BASELINE: Self = Self { avx2: false };

    /// AVX2 if the CPU has it and its register state is enabled.
    pub fn detect() -> Self {
        // Miri has no CPUID, and interprets whatever the build was told that the CPU has.
        if cfg!(miri) {
            return Self { avx2: cfg!(all(target_feature = "avx2", target_feature = "bmi2")) };
        }
        const OSXSAVE_AND_AVX: u32 = 0b11 << 27;
        const SSE_AND_AVX_STATE: u64 = 0b110;
        const POPCNT: u32 = 1 << 23;
        const BMI1_AVX2_BMI2: u32 = 1 << 3 | 1 << 5 | 1 << 8;
        let avx2 = __cpuid(0).eax >= 7
            && __cpuid(1).ecx & (OSXSAVE_AND_AVX | POPCNT) == OSXSAVE_AND_AVX | POPCNT
            // SAFETY: OSXSAVE says that XGETBV is enabled.
            && unsafe { _xgetbv(0) } & SSE_AND_AVX_STATE == SSE_AND_AVX_STATE
            && __cpuid_count(7, 0).ebx & BMI1_AVX2_BMI2 == BMI1_AVX2_BMI2;
        Self { avx2 }
    }

    /// Runs `work`, compiled for AVX2 if that is in use, so that vector routines become part of it
    /// instead of being called. Mark the closure `#[inline(always)]`.
    #[inline(always)]
    pub fn run<T, R>(self, state: &mut T, work: impl FnOnce(&mut T) -> R) -> R {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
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
    /// One volatile load, which the compiler can neither repeat nor assume to hold still.
    ///
    /// # Safety
    /// `from` leads to a `Self`'s worth of readable bytes.
    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        // SAFETY: the caller's promise is the one needed, since the wrapper needs no alignment.
        unsafe { from.cast::<Unaligned<Self>>().read_volatile().0 }
    }

    /// A plain store, because a volatile one that is not aligned goes by way of the stack.
    ///
    /// # Safety
    /// `into` leads to a `Self`'s worth of writable bytes, which no other thread is using.
    #[inline(always)]
    unsafe fn store(self, into: *mut u8) {
        // SAFETY: the caller's promise is the one needed.
        unsafe { into.cast::<Self>().write_unaligned(self) }
    }
}

/// Stores 128 bytes at any alignment, in memory that other threads may be using too. Assembly means
/// what the hardware does, so unlike [`Chunk::store`] it cannot be a data race.
///
/// # Safety
/// At `offset` from `base` lie 128 writable bytes to which there is no reference, and the CPU has
/// AVX2.
#[inline]
#[target_feature(enable = "avx2")]
pub unsafe fn store_shared(base: *mut u8, offset: usize, vectors: [__m256i; 4]) {
    // SAFETY: the caller's promise is the one needed. Miri runs no assembly.
    unsafe {
        #[cfg(miri)]
        base.wrapping_add(offset).cast::<Unaligned<_>>().write_volatile(Unaligned(vectors));
        #[cfg(not(miri))]
        core::arch::asm!(
            "vmovdqu [{base} + {offset}], {0}",
            "vmovdqu [{base} + {offset} + 32], {1}",
            "vmovdqu [{base} + {offset} + 64], {2}",
            "vmovdqu [{base} + {offset} + 96], {3}",
            in(ymm_reg) vectors[0],
            in(ymm_reg) vectors[1],
            in(ymm_reg) vectors[2],
            in(ymm_reg) vectors[3],
            base = in(reg) base,
            offset = in(reg) offset,
            options(nostack, preserves_flags),
        );
    }
}

/// Volatile accesses have no unaligned form, so they are made on a type that has no alignment.
#[repr(C, packed)]
struct Unaligned<T>(T);

impl Chunk for u8 {}
impl Chunk for u32 {}
impl Chunk for __m128i {}
impl Chunk for __m256i {}
