//! The kernels' sources, and the constants that they share with the host.

use std::fmt::Display;

use halogrid_gpu::with_constants;

use crate::aggregation::{DROPPED_SHARE, MIN_DIAGONAL, NONE, STRENGTH, WEAKENED, WHOLE};
use crate::backend::{Element, Real};
use crate::classify::{KINDS, kind};
use crate::factor::ops::{KEEP, OVERFLOWED, REPLACED, TIE_BITS, TINY_PIVOT};
use crate::nodes::DEPENDENT;
use crate::stencil::{NO_PART, ROW_SUM_TOLERANCE, Units};

/// The threads in a slice of a packed matrix, and the most in a team.
pub const SLICE: usize = 32;
/// The points that one thread takes in a stencil's product.
pub(crate) const COLUMN_DEPTH: usize = 4;
/// A row with more entries than this is too long for a team.
pub(crate) const LONG_ROW: usize = 4096;
/// The count of a product's row that did not fit its hash table, and of one whose left factor is a long row.
pub(crate) const TOO_LONG: u32 = u32::MAX - 1;
pub(crate) const TOO_MANY_STEPS: u32 = u32::MAX;

/// What a place of a sliced matrix holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Packing {
    /// A column with the code of its value.
    Coded,
    /// The values in so many consecutive columns, and the first of those.
    Span(usize),
}

impl Packing {
    fn is_coded(self) -> bool {
        self == Self::Coded
    }

    fn span(self) -> usize {
        if let Self::Span(span) = self { span } else { 1 }
    }
}

/// The files of these names, one after another.
macro_rules! files {
    ($($name:literal),*) => {
        concat!($(include_str!(concat!("../../kernels/", $name, ".cu"))),*)
    };
}

/// A file of kernels, with the choices that are compiled into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Program {
    Vector { x: &'static str, y: &'static str },
    Product { matrix: &'static str, x: &'static str, width: usize, packing: Packing },
    Multiply { spilled: bool, is_wide: bool },
    MultiplyBlocks { height: usize, inner: usize, span: usize },
    Stencil { links: &'static str, x: &'static str, varying: bool, split: bool },
    Transfer { varying: bool, split: bool },
    Pack { values: &'static str, packing: Packing },
    Factor,
    Arrays,
    Blocks,
    Indexing,
    Sparse,
    Classify,
    Aggregation,
    Nodes,
}

impl Program {
    pub(crate) fn vector<X: Real, Y: Real>() -> Self {
        Self::Vector { x: X::C_NAME, y: Y::C_NAME }
    }

    pub(crate) fn product<T: Real, X: Real>(width: usize, packing: Packing) -> Self {
        Self::Product { matrix: T::C_NAME, x: X::C_NAME, width, packing }
    }

    pub(crate) fn stencil<T: Real, X: Real>(varying: bool, split: bool) -> Self {
        Self::Stencil { links: T::C_NAME, x: X::C_NAME, varying, split }
    }
}

// SAFETY: each launch is in this folder, and the tests run it against the body on the host.
#[allow(unsafe_code)]
unsafe impl halogrid_gpu::Program for Program {
    fn source(&self) -> String {
        let (file, choices): (_, &[(_, &dyn Display)]) = match self {
            Self::Vector { x, y } => (files!("vector"), &[("X", x), ("Y", y)]),
            Self::Product { matrix, x, width, packing } => (
                files!("slices", "product"),
                &[
                    ("T", matrix),
                    ("X", x),
                    ("WIDTH", width),
                    ("CODED", &packing.is_coded()),
                    ("SPAN", &packing.span()),
                    ("SLICE", &SLICE),
                ],
            ),
            Self::Multiply { spilled, is_wide } => (
                files!("multiply"),
                &[
                    ("WIDE", is_wide),
                    ("SPILLED", &u8::from(*spilled)),
                    ("TOO_LONG", &unsigned(TOO_LONG)),
                    ("TOO_MANY_STEPS", &unsigned(TOO_MANY_STEPS)),
                ],
            ),
            Self::MultiplyBlocks { height, inner, span } => {
                (files!("rows", "multiply_blocks"), &[("HEIGHT", height), ("INNER", inner), ("SPAN", span)])
            }
            Self::Blocks => (files!("rows", "blocks"), &[]),
            Self::Stencil { links, x, varying, split } => (
                files!("box", "stencil"),
                &[
                    ("T", links),
                    ("X", x),
                    ("VARYING", varying),
                    ("SPLIT", split),
                    ("NO_PART", &unsigned(NO_PART)),
                    ("DEPTH", &COLUMN_DEPTH),
                    ("SCALED", &(Units::Scaled as u32)),
                    ("UNSCALING", &(Units::Unscaling as u32)),
                    ("ROW_SUM_TOLERANCE", &ROW_SUM_TOLERANCE),
                ],
            ),
            Self::Transfer { varying, split } => (
                files!("box", "transfer"),
                &[
                    ("T", &f32::C_NAME),
                    ("X", &f32::C_NAME),
                    ("VARYING", varying),
                    ("SPLIT", split),
                    ("NO_PART", &unsigned(NO_PART)),
                    ("DEPTH", &COLUMN_DEPTH),
                ],
            ),
            Self::Pack { values, packing } => (
                files!("rows", "slices", "pack"),
                &[("T", values), ("CODED", &packing.is_coded()), ("SPAN", &packing.span()), ("SLICE", &SLICE)],
            ),
            Self::Factor => (
                files!("factor"),
                &[
                    ("TINY_PIVOT", &TINY_PIVOT),
                    ("KEEP", &unsigned(KEEP)),
                    ("TIE_BITS", &TIE_BITS),
                    ("REPLACED", &REPLACED),
                    ("OVERFLOWED", &OVERFLOWED),
                ],
            ),
            Self::Arrays => (files!("rows", "arrays"), &[]),
            Self::Indexing => (files!("indexing"), &[]),
            Self::Sparse => (files!("rows", "sparse"), &[]),
            Self::Nodes => (files!("rows", "nodes"), &[("DEPENDENT", &DEPENDENT)]),
            Self::Classify => (
                files!("rows", "classify"),
                &[
                    ("KINDS", &KINDS),
                    ("NONE", &unsigned(NONE)),
                    ("POSITIVE", &kind::POSITIVE),
                    ("NEGATIVE", &kind::NEGATIVE),
                    ("ZERO_DIAGONAL", &kind::ZERO_DIAGONAL),
                    ("FIXED", &kind::FIXED),
                    ("EMPTY", &kind::EMPTY),
                    ("PENALTY", &kind::PENALTY),
                    ("WEAK", &kind::WEAK),
                    ("BALANCED", &kind::BALANCED),
                    ("NEGATIVE_SUM", &kind::NEGATIVE_SUM),
                    ("LEADING", &kind::LEADING),
                    ("NOT_FINITE", &kind::NOT_FINITE),
                ],
            ),
            Self::Aggregation => (
                files!("rows", "aggregation"),
                &[
                    ("STRENGTH", &STRENGTH),
                    ("MIN_DIAGONAL", &MIN_DIAGONAL),
                    ("WEAKENED", &WEAKENED),
                    ("WHOLE", &WHOLE),
                    ("DROPPED_SHARE", &DROPPED_SHARE),
                    ("NONE", &unsigned(NONE)),
                ],
            ),
        };
        with_constants(file, &[&[("LONG_ROW", &LONG_ROW as &dyn Display)], choices].concat())
    }
}

impl Program {
    /// Every program that an operation can ask for, with one size of blocks.
    fn all() -> Vec<Self> {
        let mut all = vec![
            Self::Arrays,
            Self::Blocks,
            Self::MultiplyBlocks { height: 6, inner: 3, span: 3 },
            Self::Factor,
            Self::Indexing,
            Self::Sparse,
            Self::Classify,
            Self::Aggregation,
            Self::Nodes,
            Self::Pack { values: f32::C_NAME, packing: Packing::Span(3) },
            Self::product::<f32, f32>(1, Packing::Span(3)),
        ];
        for (first, second) in [(false, false), (false, true), (true, false), (true, true)] {
            let [x, y] = [first, second].map(|single| if single { f32::C_NAME } else { f64::C_NAME });
            all.push(Self::Vector { x, y });
            all.push(Self::Multiply { spilled: second, is_wide: first });
            all.push(Self::Pack { values: x, packing: if second { Packing::Coded } else { Packing::Span(1) } });
            all.push(Self::Transfer { varying: first, split: second });
            for split in [false, true] {
                all.extend([false, true].map(|varying| Self::Stencil { links: y, x, varying, split }));
            }
            for packing in [Packing::Coded, Packing::Span(1)] {
                all.extend((1..=3).map(|width| Self::Product { matrix: y, x, width, packing }));
            }
        }
        all
    }
}

/// The sources of all kernels of this crate, in all their variants.
pub fn kernel_sources() -> Vec<String> {
    Program::all().iter().map(halogrid_gpu::Program::source).collect()
}

fn unsigned(value: u32) -> String {
    format!("{value}u")
}
