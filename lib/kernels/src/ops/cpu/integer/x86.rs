//! The few instructions by which x86 processors differ in an integer product.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::pack::Words;
use super::tile::{Part, Vector};

#[target_feature(enable = "avx2,fma")]
pub unsafe fn avx2<const BYTES: bool>(part: &Part) {
    // SAFETY: as for `Part::multiply`.
    unsafe { part.tiles::<[__m256i; 2], 1, BYTES>() }
}

#[target_feature(enable = "avx512f,avx512vnni")]
pub unsafe fn avx512_vnni<const BYTES: bool>(part: &Part) {
    // SAFETY: as for `Part::multiply`.
    unsafe { part.tiles::<__m512i, 4, BYTES>() }
}

// SAFETY, of every block below: the trait's callers have checked the processor, and load whole panels.

impl Vector for [__m256i; 2] {
    #[inline(always)]
    unsafe fn splat(word: i32) -> Self {
        unsafe { [_mm256_set1_epi32(word); 2] }
    }

    #[inline(always)]
    unsafe fn load(words: *const i32) -> Self {
        unsafe { [_mm256_loadu_si256(words.cast()), _mm256_loadu_si256(words.add(8).cast())] }
    }

    #[inline(always)]
    unsafe fn add_products<const BYTES: bool>(mut self, a: Self, b: Self) -> Self {
        for half in 0..2 {
            unsafe {
                let products = match BYTES {
                    // This saturates at 16 bits, which the weights' scale rules out.
                    true => _mm256_madd_epi16(_mm256_maddubs_epi16(a[half], b[half]), _mm256_set1_epi16(1)),
                    false => _mm256_madd_epi16(a[half], b[half]),
                };
                self[half] = _mm256_add_epi32(self[half], products);
            }
        }
        self
    }

    #[inline(always)]
    unsafe fn words(self) -> Words {
        unsafe { transmute(self) }
    }

    #[inline(always)]
    unsafe fn prefetch(address: *const f32) {
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }
}

impl Vector for __m512i {
    #[inline(always)]
    unsafe fn splat(word: i32) -> Self {
        unsafe { _mm512_set1_epi32(word) }
    }

    #[inline(always)]
    unsafe fn load(words: *const i32) -> Self {
        unsafe { _mm512_loadu_si512(words.cast()) }
    }

    #[inline(always)]
    unsafe fn add_products<const BYTES: bool>(self, a: Self, b: Self) -> Self {
        unsafe { if BYTES { _mm512_dpbusd_epi32(self, a, b) } else { _mm512_dpwssd_epi32(self, a, b) } }
    }

    #[inline(always)]
    unsafe fn words(self) -> Words {
        unsafe { transmute(self) }
    }

    #[inline(always)]
    unsafe fn prefetch(address: *const f32) {
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }
}
