//! From the errors of SQLite and the file system to the journal's.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use rusqlite::ErrorCode;

use crate::{JournalError, StoreFailure};

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("its format is version {found}, and this muster reads up to {known}; upgrade muster")]
    Newer { found: u32, known: usize },
    #[error("conflict")]
    Conflict,
}

impl Failure {
    /// The error for a failure of the store in this file.
    pub fn at(self, database: &Path) -> JournalError {
        let condition = match self.code() {
            Some(ErrorCode::ConstraintViolation) => return JournalError::Conflict,
            Some(ErrorCode::DiskFull) => "cannot grow, because the disk is full",
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => "is damaged",
            Some(ErrorCode::SystemIoFailure) => "cannot be written or read; the disk may be full",
            _ => "cannot be used",
        };
        let message = format!("the store {} {condition}: {self}", database.display());
        let may_be_a_full_disk = self.may_be_a_full_disk();
        let source: Arc<dyn Error + Send + Sync> = match self {
            Self::Conflict => return JournalError::Conflict,
            Self::Newer { .. } => return JournalError::Unavailable(message),
            Self::Sqlite(error) => Arc::new(error),
            Self::Io(error) => Arc::new(error),
        };
        JournalError::Failed(StoreFailure {
            message,
            source,
            may_be_a_full_disk,
        })
    }

    fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Sqlite(error) => error.sqlite_error_code(),
            _ => None,
        }
    }

    fn may_be_a_full_disk(&self) -> bool {
        match self {
            Self::Io(error) => matches!(
                error.kind(),
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge
            ),
            // A quota, or no room for the shared-memory file, comes as a general I/O error.
            _ => matches!(
                self.code(),
                Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure)
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_told_by_type_and_the_cause_is_kept() {
        let connection = rusqlite::Connection::open_in_memory().unwrap();
        let failure = |statements| {
            let error = connection.execute_batch(statements).unwrap_err();
            Failure::from(error).at("store".as_ref())
        };
        let io_failure = |kind: ErrorKind| Failure::Io(kind.into()).at("store".as_ref());

        let full = failure("PRAGMA max_page_count = 1; CREATE TABLE t (a)");

        assert!(full.may_be_a_full_disk());
        assert!(full.source().unwrap().is::<rusqlite::Error>());
        assert!(!failure("nonsense").may_be_a_full_disk());
        assert!(io_failure(ErrorKind::StorageFull).may_be_a_full_disk());
        assert!(!io_failure(ErrorKind::PermissionDenied).may_be_a_full_disk());
    }
}
