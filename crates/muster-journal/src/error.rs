//! Why a journal call failed.

use std::error::Error;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

/// The result of a journal call.
pub type Result<T> = std::result::Result<T, JournalError>;

/// Why the store could not do what was asked.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum JournalError {
    /// An entry's position was taken, the status was not the expected one, or a ceiling was passed. Nothing was written.
    #[error("another process wrote to this run first")]
    Conflict,
    /// The store cannot be read or written, for a reason that has no underlying error.
    #[error("{0}")]
    Unavailable(String),
    /// The database or the file system gave an error, which is this one's [`Error::source`].
    #[error(transparent)]
    Failed(StoreFailure),
}

impl JournalError {
    /// Whether freeing space on the store's disk may mend it.
    pub fn may_be_a_full_disk(&self) -> bool {
        matches!(self, Self::Failed(failure) if failure.may_be_a_full_disk)
    }
}

/// An error of the database or the file system. Its message names the store and includes the cause.
#[derive(Debug, Clone)]
pub struct StoreFailure {
    pub(crate) message: String,
    pub(crate) source: Arc<dyn Error + Send + Sync>,
    pub(crate) may_be_a_full_disk: bool,
}

impl fmt::Display for StoreFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// A derived `source` would give the `Arc`, which callers could not downcast to the error inside it.
impl Error for StoreFailure {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.source)
    }
}

// The source is only ever read, so a panic cannot leave it half changed.
impl UnwindSafe for StoreFailure {}
impl RefUnwindSafe for StoreFailure {}
