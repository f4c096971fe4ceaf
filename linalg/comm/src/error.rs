//! The one error type. It is plain data, so that it can travel to the other ranks.

use serde::{Deserialize, Serialize};

/// What went wrong. The text names the cause, the place and the cure; [`Error::cause`] is for a program to match on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file, an option or an argument is wrong.
    #[error("{0}")]
    Input(String),
    /// The solver did not reach the tolerance.
    #[error(transparent)]
    NotConverged(Failure),
    /// The machine failed: a device, its memory, the disk or another rank.
    #[error(transparent)]
    System(Failure),
}

/// A cause with its message, as which it is displayed and dereferenced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// Why it failed.
    pub cause: Cause,
    /// What was seen, where, and what to do.
    pub message: String,
}

/// Why something failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// A file, an option or an argument is wrong.
    Input,
    /// The solver has used up the iterations that it was allowed.
    IterationLimit,
    /// No method that may be used makes progress on this matrix.
    Breakdown,
    /// Round-off allows no smaller residual or error.
    Precision,
    /// The matrix is singular, and the system has no solution or the method cannot find one.
    Singular,
    /// The matrix is too large for the direct method.
    TooLarge,
    /// The host or a device is out of memory.
    Memory,
    /// A GPU, its driver or its compiler failed or is missing.
    Device,
    /// A file cannot be written.
    Storage,
    /// Another rank, or the communication with it, failed.
    Communication,
    /// The process was asked to stop.
    Interrupted,
    /// A library or Halogrid itself failed.
    Internal,
}

impl Cause {
    /// A failure of this cause.
    pub fn failure(self, message: impl Into<String>) -> Failure {
        Failure { cause: self, message: message.into() }
    }

    /// An error of this cause.
    pub fn error(self, message: impl Into<String>) -> Error {
        use Cause::*;
        match self {
            Input => Error::Input(message.into()),
            IterationLimit | Breakdown | Precision | Singular | TooLarge => Error::NotConverged(self.failure(message)),
            Memory | Device | Storage | Communication | Interrupted | Internal => Error::System(self.failure(message)),
        }
    }
}

impl std::ops::Deref for Failure {
    type Target = str;

    fn deref(&self) -> &str {
        &self.message
    }
}

impl Error {
    /// Why it failed.
    pub fn cause(&self) -> Cause {
        match self {
            Self::Input(_) => Cause::Input,
            Self::NotConverged(failure) | Self::System(failure) => failure.cause,
        }
    }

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
