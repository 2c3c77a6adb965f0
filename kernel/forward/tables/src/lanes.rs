//! Eight 32-bit words at a time, in one AVX2 register or two of SSE2, behind a safe type.
//!
//! Nothing here gathers: since the microcode against Downfall, eight plain loads are faster.

use core::arch::x86_64::*;
use core::mem::transmute;
use core::ops::{Add, BitAnd, BitOr, BitXor, Shl, Shr, Sub};

use ringfence_base::Simd;

/// How many words a vector has.
pub const LANES: usize = 8;
const SIGN: u32 = 1 << 31;

/// Proof that the CPU has the instructions, and the only source of vectors.
#[derive(Clone, Copy)]
pub struct Lanes<const AVX2: bool>(());

impl Lanes<false> {
    /// What every x86-64 CPU has.
    pub const SSE2: Self = Self(());
}

impl Lanes<true> {
    /// If `simd` allows it.
    #[inline(always)]
    pub fn avx2(simd: Simd) -> Option<Self> {
        simd.has_avx2().then_some(Self(()))
    }
}

impl<const AVX2: bool> Lanes<AVX2> {
    /// Runs `work` as a function of its own, compiled for these instructions. Vectors are slow
    /// outside one. Mark the closure `#[inline(always)]`.
    #[inline(always)]
    pub fn run<T, R>(self, state: &mut T, work: impl FnOnce(&mut T) -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn with_avx2<T, R>(state: &mut T, work: impl FnOnce(&mut T) -> R) -> R {
            work(state)
        }
        #[inline(never)]
        fn without<T, R>(state: &mut T, work: impl FnOnce(&mut T) -> R) -> R {
            work(state)
        }
        // SAFETY: this value came from a `Simd` that has AVX2, which proves all four features.
        if AVX2 { unsafe { with_avx2(state, work) } } else { without(state, work) }
    }

    /// The vector of these words.
    #[inline(always)]
    pub fn load(self, words: [u32; LANES]) -> U32x8<AVX2> {
        // SAFETY: any bits are a valid vector.
        U32x8(unsafe { transmute::<[u32; LANES], __m256i>(words) })
    }

    /// Eight copies of `word`.
    #[inline(always)]
    pub fn splat(self, word: u32) -> U32x8<AVX2> {
        // SAFETY: this value proves the instructions.
        unsafe {
            if AVX2 {
                U32x8(_mm256_set1_epi32(word as i32))
            } else {
                U32x8::join([_mm_set1_epi32(word as i32); 2])
            }
        }
    }

    /// The vector of these shorter words.
    #[inline(always)]
    pub fn widen(self, words: [u16; LANES]) -> U32x8<AVX2> {
        // SAFETY: any bits are a valid vector, and this value proves the instructions.
        unsafe {
            let (words, zero) = (transmute::<[u16; LANES], __m128i>(words), _mm_setzero_si128());
            if AVX2 {
                U32x8(_mm256_cvtepu16_epi32(words))
            } else {
                U32x8::join([_mm_unpacklo_epi16(words, zero), _mm_unpackhi_epi16(words, zero)])
            }
        }
    }

    /// Turns eight rows of four little-endian words into four columns of eight.
    #[inline(always)]
    pub(crate) fn transpose(self, rows: [__m128i; LANES]) -> [U32x8<AVX2>; 4] {
        let [a, b] = [U32x8::join([rows[0], rows[4]]), U32x8::join([rows[1], rows[5]])];
        let [c, d] = [U32x8::join([rows[2], rows[6]]), U32x8::join([rows[3], rows[7]])];
        let (ab, cd) = ([a.low_words(b), a.high_words(b)], [c.low_words(d), c.high_words(d)]);
        [
            ab[0].low_pairs(cd[0]),
            ab[0].high_pairs(cd[0]),
            ab[1].low_pairs(cd[1]),
            ab[1].high_pairs(cd[1]),
        ]
    }
}

/// Eight words. A comparison gives a mask: all ones in the lanes where it holds, and zero elsewhere.
#[derive(Clone, Copy)]
pub struct U32x8<const AVX2: bool>(__m256i);

/// A vector, or one word that stands for eight copies.
pub trait Operand<const AVX2: bool> {
    /// The vector.
    fn vector(self, lanes: Lanes<AVX2>) -> U32x8<AVX2>;
}

impl<const AVX2: bool> Operand<AVX2> for U32x8<AVX2> {
    #[inline(always)]
    fn vector(self, _: Lanes<AVX2>) -> Self {
        self
    }
}

impl<const AVX2: bool> Operand<AVX2> for u32 {
    #[inline(always)]
    fn vector(self, lanes: Lanes<AVX2>) -> U32x8<AVX2> {
        lanes.splat(self)
    }
}

/// Applies an instruction that treats both halves of a vector alike.
macro_rules! lanewise {
    ($wide:ident, $narrow:ident, $left:expr, $right:expr) => {{
        let (left, right): (Self, Self) = ($left, $right.vector(Lanes(())));
        let ([a, b], [c, d]) = (left.halves(), right.halves());
        // SAFETY: a vector exists only where a `Lanes` proved its instructions.
        unsafe {
            if AVX2 {
                Self($wide(left.0, right.0))
            } else {
                Self::join([$narrow(a, c), $narrow(b, d)])
            }
        }
    }};
}

macro_rules! methods {
    ($($(#[$doc:meta])* $visibility:vis $name:ident: $wide:ident, $narrow:ident;)+) => {$(
        $(#[$doc])*
        #[inline(always)]
        $visibility fn $name(self, other: impl Operand<AVX2>) -> Self {
            lanewise!($wide, $narrow, self, other)
        }
    )+};
}

macro_rules! operators {
    ($($operator:ident $name:ident: $wide:ident, $narrow:ident;)+) => {$(
        impl<const AVX2: bool, T: Operand<AVX2>> $operator<T> for U32x8<AVX2> {
            type Output = Self;

            #[inline(always)]
            fn $name(self, other: T) -> Self {
                lanewise!($wide, $narrow, self, other)
            }
        }
    )+};
}

macro_rules! shifts {
    ($($operator:ident $name:ident: $wide:ident, $narrow:ident;)+) => {$(
        impl<const AVX2: bool> $operator<u32> for U32x8<AVX2> {
            type Output = Self;

            #[inline(always)]
            fn $name(self, bits: u32) -> Self {
                let [low, high] = self.halves();
                // SAFETY: a vector exists only where a `Lanes` proved its instructions.
                unsafe {
                    let bits = _mm_cvtsi32_si128(bits as i32);
                    if AVX2 {
                        Self($wide(self.0, bits))
                    } else {
                        Self::join([$narrow(low, bits), $narrow(high, bits)])
                    }
                }
            }
        }
    )+};
}

operators! {
    BitAnd bitand: _mm256_and_si256, _mm_and_si128;
    BitOr bitor: _mm256_or_si256, _mm_or_si128;
    BitXor bitxor: _mm256_xor_si256, _mm_xor_si128;
    Add add: _mm256_add_epi32, _mm_add_epi32;
    Sub sub: _mm256_sub_epi32, _mm_sub_epi32;
}

shifts! {
    Shl shl: _mm256_sll_epi32, _mm_sll_epi32;
    Shr shr: _mm256_srl_epi32, _mm_srl_epi32;
}

impl<const AVX2: bool> U32x8<AVX2> {
    methods! {
        /// The mask of equal lanes.
        pub equals: _mm256_cmpeq_epi32, _mm_cmpeq_epi32;
        /// The mask of lanes that are greater as signed numbers.
        pub exceeds: _mm256_cmpgt_epi32, _mm_cmpgt_epi32;
        low_words: _mm256_unpacklo_epi32, _mm_unpacklo_epi32;
        high_words: _mm256_unpackhi_epi32, _mm_unpackhi_epi32;
        low_pairs: _mm256_unpacklo_epi64, _mm_unpacklo_epi64;
        high_pairs: _mm256_unpackhi_epi64, _mm_unpackhi_epi64;
    }

    /// The mask of lanes that are greater as unsigned numbers.
    #[inline(always)]
    pub fn is_above(self, other: impl Operand<AVX2>) -> Self {
        (self ^ SIGN).exceeds(other.vector(Lanes(())) ^ SIGN)
    }

    /// Its bits that `other` lacks.
    #[inline(always)]
    pub fn without(self, other: Self) -> Self {
        lanewise!(_mm256_andnot_si256, _mm_andnot_si128, other, self)
    }

    /// For a mask, `chosen` in its lanes and `other` in the rest.
    #[inline(always)]
    pub fn select(self, chosen: impl Operand<AVX2>, other: impl Operand<AVX2>) -> Self {
        (self & chosen) | other.vector(Lanes(())).without(self)
    }

    /// The lesser of each pair, as unsigned numbers.
    #[inline(always)]
    pub fn min(self, other: impl Operand<AVX2>) -> Self {
        let other = other.vector(Lanes(()));
        if AVX2 {
            // SAFETY: a vector exists only where a `Lanes` proved its instructions.
            Self(unsafe { _mm256_min_epu32(self.0, other.0) })
        } else {
            self.is_above(other).select(other, self)
        }
    }

    /// Each word with its bytes in the other order.
    #[inline(always)]
    pub fn swap_bytes(self) -> Self {
        if AVX2 {
            let [a, b, c, d] = [0x0001_0203, 0x0405_0607, 0x0809_0a0b, 0x0c0d_0e0f];
            let order = Lanes::<AVX2>(()).load([a, b, c, d, a, b, c, d]);
            // SAFETY: a vector exists only where a `Lanes` proved its instructions.
            Self(unsafe { _mm256_shuffle_epi8(self.0, order.0) })
        } else {
            let swapped = ((self & 0x00ff_00ff) << 8) | ((self >> 8) & 0x00ff_00ff);
            (swapped << 16) | (swapped >> 16)
        }
    }

    /// The index of each word's lowest bit, for words from 1 to `i32::MAX`.
    #[inline(always)]
    pub fn trailing_zeros(self) -> Self {
        // The lowest bit alone is a power of two, whose exponent as a float is the answer.
        let lowest = self.without(self - 1);
        let [low, high] = lowest.halves();
        // SAFETY: a vector exists only where a `Lanes` proved its instructions.
        let float = unsafe {
            if AVX2 {
                Self(_mm256_castps_si256(_mm256_cvtepi32_ps(lowest.0)))
            } else {
                let low = _mm_castps_si128(_mm_cvtepi32_ps(low));
                Self::join([low, _mm_castps_si128(_mm_cvtepi32_ps(high))])
            }
        };
        (float >> (f32::MANTISSA_DIGITS - 1)) - (f32::MAX_EXP as u32 - 1)
    }

    /// The top bit of each lane, the first lane's lowest.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        let [low, high] = self.halves();
        // SAFETY: a vector exists only where a `Lanes` proved its instructions.
        let bits = unsafe {
            if AVX2 {
                _mm256_movemask_ps(_mm256_castsi256_ps(self.0))
            } else {
                _mm_movemask_ps(_mm_castsi128_ps(low))
                    | _mm_movemask_ps(_mm_castsi128_ps(high)) << 4
            }
        };
        u64::from(bits as u32)
    }

    /// The words.
    #[inline(always)]
    pub fn words(self) -> [u32; LANES] {
        // SAFETY: any bits are valid words.
        unsafe { transmute::<__m256i, [u32; LANES]>(self.0) }
    }

    #[inline(always)]
    fn halves(self) -> [__m128i; 2] {
        // SAFETY: any bits are valid vectors.
        unsafe { transmute::<__m256i, [__m128i; 2]>(self.0) }
    }

    #[inline(always)]
    fn join([low, high]: [__m128i; 2]) -> Self {
        // SAFETY: any bits are a valid vector, and every caller has a `Lanes` or a vector.
        Self(unsafe {
            if AVX2 {
                _mm256_set_m128i(high, low)
            } else {
                transmute::<[__m128i; 2], __m256i>([low, high])
            }
        })
    }
}
