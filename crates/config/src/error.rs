//! Why a configuration is refused. No error holds a secret.

use std::fmt::Display;

/// A reason not to start, written for the operator.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct Error {
    place: String,
    problem: String,
}

impl Error {
    pub(crate) fn new(place: impl Display, problem: impl Display) -> Self {
        Self { place: place.to_string(), problem: problem.to_string() }
    }
}

/// Says what is accepted in place of a value. It does not repeat the value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidValue(String);

impl InvalidValue {
    pub(crate) fn because(problem: impl Display) -> Self {
        Self(problem.to_string())
    }

    pub(crate) fn expected(accepted: impl Display) -> Self {
        Self(format!("expected {accepted}"))
    }
}
