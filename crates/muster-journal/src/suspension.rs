//! Keeping a process from being suspended while it holds one of SQLite's locks.

use std::sync::{PoisonError, RwLock, RwLockReadGuard};

/// Shared by all work on a SQLite store in this process.
static IN_USE: RwLock<()> = RwLock::new(());

/// Calls `suspend` at a moment when this process holds no lock on a SQLite store, and takes none until it returns.
///
/// A process that is stopped in the middle of a commit locks the store for every other run. A program that can be
/// stopped with Ctrl-Z should catch `SIGTSTP`, and stop itself inside `suspend`.
///
/// This blocks until the transactions under way have ended, so call it from an ordinary thread, not from a signal
/// handler. `suspend` must not use a store.
pub fn between_transactions<T>(suspend: impl FnOnce() -> T) -> T {
    let _exclusive = IN_USE.write().unwrap_or_else(PoisonError::into_inner);
    suspend()
}

/// Makes [`between_transactions`] wait until the guard is dropped. A thread must not hold two.
pub(crate) fn delay_suspension() -> RwLockReadGuard<'static, ()> {
    IN_USE.read().unwrap_or_else(PoisonError::into_inner)
}
