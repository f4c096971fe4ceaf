//! The kernels' sources, and the constants that they share with the host.

use halogrid_linalg::aggregation::{LOOSENED, MIN_DIAGONAL, NONE, STRENGTH, WHOLE};
use halogrid_linalg::backend::Real;
use halogrid_linalg::factor::ops::{KEEP, OVERFLOWED, REPLACED, TIE_BITS, TINY_PIVOT};
use halogrid_linalg::nodes::DEPENDENT;
use halogrid_linalg::stencil::{ROW_SUM_TOLERANCE, Units};
use halogrid_linalg::survey::{KINDS, kind};
use halogrid_linalg::{cellwise, fluxes};

/// The threads in a group, unless a launch says otherwise.
pub(crate) const GROUP_SIZE: usize = 256;
/// The threads in a slice of a packed matrix, and the most in a team.
pub(crate) const SLICE: usize = 32;
/// The points that one thread takes in a stencil's product.
pub(crate) const COLUMN_DEPTH: usize = 4;
/// The most bytes that a thread loads at once.
pub(crate) const WIDEST_LOAD: usize = 16;
/// The count of a product's row that did not fit its hash table.
pub(crate) const TOO_LONG: u32 = u32::MAX;

/// What a pass of a sparse product does with each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    /// Counts its columns.
    Count,
    /// Finds its columns and values.
    Sum,
    /// Finds the values of known columns.
    Refill,
}

const FLUX_TABLES: [(&str, &dyn ToString); 7] = [
    ("NONE", &"(~0u)"),
    ("MAX_SIDES", &fluxes::MAX_SIDES),
    ("MAX_SHARES", &fluxes::MAX_SHARES),
    ("INWARD", &fluxes::INWARD),
    ("HOME", &fluxes::HOME),
    ("OUTER", &fluxes::OUTER),
    ("TRIANGLE", &fluxes::TRIANGLE),
];

/// The statements of a user's function, which are too long for a profile.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Body(pub(crate) &'static str);

impl std::fmt::Debug for Body {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

/// A file of kernels, with the choices that are compiled into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Program {
    Vector { x: &'static str, y: &'static str },
    Product { matrix: &'static str, x: &'static str, width: usize, coded: bool },
    Multiply { stage: Stage, spilled: bool },
    Stencil { links: &'static str, x: &'static str, varying: bool },
    Transfer { varying: bool },
    Pack { values: &'static str, coded: bool },
    Factor,
    Cells { sides: usize },
    Fluxes { values: &'static str, sides: usize },
    Cellwise { values: &'static str, x: &'static str, depth: usize },
    Arrays,
    Load(Body),
    Indexing,
    Sparse,
    Survey,
    Aggregation,
    Nodes,
}

impl Program {
    /// For the kernels of a load that need no function.
    pub(crate) const SHARES: Self = Self::Load(Body("return 0;"));

    pub(crate) fn vector<X: Real, Y: Real>() -> Self {
        Self::Vector { x: X::C_NAME, y: Y::C_NAME }
    }

    pub(crate) fn product<T: Real, X: Real>(width: usize, coded: bool) -> Self {
        Self::Product { matrix: T::C_NAME, x: X::C_NAME, width, coded }
    }

    pub(crate) fn stencil<T: Real, X: Real>(varying: bool) -> Self {
        Self::Stencil { links: T::C_NAME, x: X::C_NAME, varying }
    }

    pub(crate) fn fluxes<T: Real>(sides: usize) -> Self {
        Self::Fluxes { values: T::C_NAME, sides }
    }

    pub(crate) fn cellwise<T: Real, X: Real>(depth: usize) -> Self {
        Self::Cellwise { values: T::C_NAME, x: X::C_NAME, depth }
    }

    pub(crate) fn source(self) -> String {
        let (file, choices): (_, &[(_, &dyn ToString)]) = match &self {
            Self::Vector { x, y } => (include_str!("../kernels/vector.cu"), &[("X", x), ("Y", y)]),
            Self::Product { matrix, x, width, coded } => (
                include_str!("../kernels/product.cu"),
                &[("T", matrix), ("X", x), ("WIDTH", width), ("CODED", coded), ("SLICE", &SLICE)],
            ),
            Self::Multiply { stage, spilled } => (
                include_str!("../kernels/multiply.cu"),
                &[
                    ("NUMERIC", &u8::from(*stage != Stage::Count)),
                    ("KNOWN", &u8::from(*stage == Stage::Refill)),
                    ("SPILLED", &u8::from(*spilled)),
                    ("TOO_LONG", &unsigned(TOO_LONG)),
                ],
            ),
            Self::Stencil { links, x, varying } => (
                concat!(include_str!("../kernels/box.cu"), include_str!("../kernels/stencil.cu")),
                &[
                    ("T", links),
                    ("X", x),
                    ("VARYING", varying),
                    ("DEPTH", &COLUMN_DEPTH),
                    ("SCALED", &(Units::Scaled as u32)),
                    ("UNSCALING", &(Units::Unscaling as u32)),
                    ("ROW_SUM_TOLERANCE", &ROW_SUM_TOLERANCE),
                ],
            ),
            Self::Transfer { varying } => (
                concat!(include_str!("../kernels/box.cu"), include_str!("../kernels/transfer.cu")),
                &[("T", &f32::C_NAME), ("VARYING", varying), ("DEPTH", &COLUMN_DEPTH)],
            ),
            Self::Pack { values, coded } => {
                (include_str!("../kernels/pack.cu"), &[("T", values), ("CODED", coded), ("SLICE", &SLICE)])
            }
            Self::Factor => (
                include_str!("../kernels/factor.cu"),
                &[
                    ("TINY_PIVOT", &TINY_PIVOT),
                    ("KEEP", &unsigned(KEEP)),
                    ("TIE_BITS", &TIE_BITS),
                    ("REPLACED", &REPLACED),
                    ("OVERFLOWED", &OVERFLOWED),
                ],
            ),
            Self::Cells { sides } => (
                concat!(include_str!("../kernels/links.cu"), include_str!("../kernels/cells.cu")),
                &[&FLUX_TABLES[..], &[("SIDES", sides)]].concat(),
            ),
            Self::Fluxes { values, sides } => (
                concat!(include_str!("../kernels/links.cu"), include_str!("../kernels/fluxes.cu")),
                &[&FLUX_TABLES[..], &[("SIDES", sides), ("T", values)]].concat(),
            ),
            Self::Cellwise { values, x, depth } => (
                include_str!("../kernels/cellwise.cu"),
                &[
                    ("T", values),
                    ("X", x),
                    ("DEPTH", depth),
                    ("LANES", &cellwise::LANES),
                    ("NEGATED", &cellwise::NEGATED),
                    ("AWAY", &cellwise::AWAY),
                    ("ABSENT", &unsigned(cellwise::ABSENT)),
                    ("CELL", &cellwise::CELL),
                    ("DATA", &cellwise::DATA),
                    ("COLUMN_BITS", &cellwise::COLUMN_BITS),
                    ("HOMES", &(cellwise::Reach::Homes as u32)),
                    ("SQUARES", &(cellwise::Reach::Squares as u32)),
                ],
            ),
            Self::Arrays => (include_str!("../kernels/arrays.cu"), &[]),
            Self::Load(Body(body)) => (include_str!("../kernels/load.cu"), &[("BODY", body)]),
            Self::Indexing => (include_str!("../kernels/indexing.cu"), &[]),
            Self::Sparse => (include_str!("../kernels/sparse.cu"), &[]),
            Self::Nodes => (include_str!("../kernels/nodes.cu"), &[("DEPENDENT", &DEPENDENT)]),
            Self::Survey => (
                include_str!("../kernels/survey.cu"),
                &[
                    ("KINDS", &KINDS),
                    ("NONE", &unsigned(NONE)),
                    ("POSITIVE", &kind::POSITIVE),
                    ("NEGATIVE", &kind::NEGATIVE),
                    ("HOLLOW", &kind::HOLLOW),
                    ("FIXED", &kind::FIXED),
                    ("EMPTY", &kind::EMPTY),
                    ("UNTIDY", &kind::UNTIDY),
                    ("WEAK", &kind::WEAK),
                    ("BALANCED", &kind::BALANCED),
                    ("OVERDRAWN", &kind::OVERDRAWN),
                    ("LEADING", &kind::LEADING),
                    ("NOT_FINITE", &kind::NOT_FINITE),
                ],
            ),
            Self::Aggregation => (
                include_str!("../kernels/aggregation.cu"),
                &[
                    ("STRENGTH", &STRENGTH),
                    ("MIN_DIAGONAL", &MIN_DIAGONAL),
                    ("LOOSENED", &LOOSENED),
                    ("WHOLE", &WHOLE),
                    ("NONE", &unsigned(NONE)),
                ],
            ),
        };
        let defines: String =
            choices.iter().map(|(name, value)| format!("#define {name} {}\n", value.to_string())).collect();
        let prelude = include_str!("../kernels/prelude.cu");
        format!("#define GROUP_SIZE {GROUP_SIZE}\n{prelude}{defines}#line 1\n{file}")
    }

    /// Every program that an operation can ask for.
    pub(crate) fn all() -> Vec<Self> {
        let mut all = vec![
            Self::Arrays,
            Self::Factor,
            Self::Indexing,
            Self::Sparse,
            Self::Survey,
            Self::Aggregation,
            Self::Nodes,
        ];
        for stage in [Stage::Count, Stage::Sum, Stage::Refill] {
            all.extend([false, true].map(|spilled| Self::Multiply { stage, spilled }));
        }
        all.push(Self::SHARES);
        all.extend([1, 2, 4].map(Self::cellwise::<f32, f32>));
        all.extend(
            [1, 2].into_iter().flat_map(|depth| [Self::cellwise::<f64, f32>(depth), Self::cellwise::<f64, f64>(depth)]),
        );
        all.extend([false, true].map(|varying| Self::Transfer { varying }));
        for sides in 4..=fluxes::MAX_SIDES {
            all.extend([Self::Cells { sides }, Self::fluxes::<f32>(sides), Self::fluxes::<f64>(sides)]);
        }
        for (first, second) in [(false, false), (false, true), (true, false), (true, true)] {
            let [x, y] = [first, second].map(|single| if single { f32::C_NAME } else { f64::C_NAME });
            all.push(Self::Vector { x, y });
            all.push(Self::Pack { values: x, coded: second });
            all.extend([false, true].map(|varying| Self::Stencil { links: y, x, varying }));
            for coded in [false, true] {
                all.extend((1..=3).map(|width| Self::Product { matrix: y, x, width, coded }));
            }
        }
        all
    }
}

fn unsigned(value: u32) -> String {
    format!("{value}u")
}
