//! What can go wrong, grouped by whose fault it is.

use std::io;
use std::path::{Path, PathBuf};

use hearthgate_contracts::{Rejection, StateError};
use hearthgate_log::LogError;
use hearthgate_store::StoreError;
use hearthgate_types::{Problem, Problems};

/// Why work on a home failed.
#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    /// What the user gave is at fault.
    #[error(transparent)]
    Invalid(#[from] Problems),
    /// One of the home's files cannot be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The database failed or is damaged.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl HomeError {
    pub(crate) fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }
}

impl From<Problem> for HomeError {
    fn from(problem: Problem) -> Self {
        Self::Invalid(problem.into())
    }
}

impl From<StateError> for HomeError {
    fn from(error: StateError) -> Self {
        Self::Store(StoreError::Io(io::Error::other(error)))
    }
}

impl From<LogError> for HomeError {
    fn from(error: LogError) -> Self {
        Self::Store(error.into())
    }
}

impl From<Rejection> for HomeError {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Invalid(problems) => problems.into(),
            Rejection::State(error) => error.into(),
            Rejection::Unauthorised(_) => Problem::new("keys/ledger.key", rejection).into(),
        }
    }
}

/// Why a caller gets no answer. A denial is an answer, and is not one of these.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The gateway does not know who is calling.
    #[error("{0}")]
    Unknown(&'static str),
    /// The caller may not ask this.
    #[error("{0}")]
    Forbidden(String),
    /// The thing asked for is not there.
    #[error("{0}")]
    Missing(String),
    /// The request is past a limit.
    #[error("{0}")]
    TooLarge(String),
    /// It may be sound, and can be made again later.
    #[error("{0}; try again later")]
    Busy(&'static str),
    /// The gateway's disk failed. The cause is in its own log, not told to callers.
    #[error("the gateway cannot use its log, so it allows nothing")]
    Unavailable,
}

impl From<HomeError> for Refusal {
    fn from(error: HomeError) -> Self {
        tracing::error!(%error, "cannot read the home");
        Self::Unavailable
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        HomeError::from(error).into()
    }
}
