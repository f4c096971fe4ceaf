//! Indices of any usual integer type, read where they are.

use std::ops::Range;

use rayon::prelude::*;

use crate::cpu::CHUNK;

/// `i32`, `u32`, `i64`, `u64`, `isize` or `usize`.
pub trait Index: Wrap {}

/// Public in a private module, so that only this crate can name or implement it.
#[allow(unreachable_pub, missing_docs)]
pub trait Wrap: Sized {
    fn wrap(indices: &[Self]) -> Indices<'_>;
}

macro_rules! index_types {
    ($($variant:ident($type:ty)),*) => {
        #[derive(Clone, Copy)]
        #[allow(unreachable_pub, missing_docs)]
        pub enum Indices<'a> {
            $($variant(&'a [$type])),*
        }

        impl Indices<'_> {
            pub(super) fn len(&self) -> usize {
                match self {
                    $(Self::$variant(indices) => indices.len()),*
                }
            }

            /// Whether all of these places hold an index in the `range`.
            pub(super) fn are_within(&self, places: Range<usize>, range: &Range<u64>) -> bool {
                match self {
                    $(Self::$variant(indices) => {
                        indices[places].iter().fold(true, |all, &index| all & range.contains(&(index as i64 as u64)))
                    })*
                }
            }

            /// How many of these ascending indices are below `bound`.
            pub(super) fn count_below(&self, bound: i64) -> usize {
                match self {
                    $(Self::$variant(indices) => indices.partition_point(|&index| (index as i64) < bound)),*
                }
            }

            /// Maps each index in parallel.
            pub(super) fn mapped(&self, map: impl Fn(u64) -> u32 + Sync) -> Vec<u32> {
                match self {
                    $(Self::$variant(indices) => {
                        indices.par_iter().with_min_len(CHUNK).map(|&index| map(index as u64)).collect()
                    })*
                }
            }

            /// An unsigned index of 2⁶³ or more comes out negative, as it most likely was.
            #[inline]
            pub(super) fn get(&self, at: usize) -> i64 {
                match self {
                    $(Self::$variant(indices) => indices[at] as i64),*
                }
            }
        }

        $(
            impl Index for $type {}
            impl Wrap for $type {
                fn wrap(indices: &[Self]) -> Indices<'_> {
                    Indices::$variant(indices)
                }
            }
        )*
    };
}

index_types!(I32(i32), U32(u32), I64(i64), U64(u64), Isize(isize), Usize(usize));
