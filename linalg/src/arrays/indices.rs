//! Indices of any usual integer type, read where they are.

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
