//! The one error type. It is plain data, so that it can travel to the other ranks.

use serde::{Deserialize, Serialize};

/// What went wrong. The text names the cause, the place and the cure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file, an option or an argument is wrong.
    #[error("{0}")]
    Input(String),
    /// The solver did not reach the tolerance.
    #[error("{0}")]
    NotConverged(String),
    /// The machine failed: a device, its memory, the disk or another rank.
    #[error("{0}")]
    System(String),
}

impl Error {
    /// The exit status of a program that ends with it.
    pub(crate) fn status(&self) -> u8 {
        match self {
            Self::System(_) => 1,
            Self::Input(_) => 2,
            Self::NotConverged(_) => 3,
        }
    }
}

/// A result with Halogrid's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns an [`Error::Input`] with the formatted message unless the condition holds.
#[macro_export]
macro_rules! ensure_input {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Input(format!($($message)+)));
        }
    };
}
