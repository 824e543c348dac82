//! Ctrl-Z, and the terminal's other ways to stop a job, put off until no transaction is under way.
//!
//! A process that stopped in the middle of a commit would lock the store for every other run. `SIGSTOP` cannot be
//! caught, and still can.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use signal_hook::consts::{SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

const NO_SIGNAL: usize = 0;

/// Takes the signals over. It uses a thread, because the async one may be the one that waits for the terminal.
pub fn stop_only_between_transactions() -> io::Result<()> {
    let stopping: Vec<c_int> = [SIGTSTP, SIGTTIN, SIGTTOU]
        .into_iter()
        .filter(|signal| !is_ignored(*signal))
        .collect();
    // A `SIGCONT` that comes while a commit is being finished calls the stop off.
    let pending = Arc::new(AtomicUsize::new(NO_SIGNAL));
    flag::register_usize(SIGCONT, pending.clone(), NO_SIGNAL)?;
    for signal in &stopping {
        flag::register_usize(*signal, pending.clone(), *signal as usize)?;
    }
    let mut signals = Signals::new(stopping)?;
    let watch = move || {
        loop {
            if pending.load(SeqCst) != NO_SIGNAL {
                muster::between_transactions(|| stop_for(pending.swap(NO_SIGNAL, SeqCst)));
            }
            signals.wait().for_each(drop);
        }
    };
    std::thread::Builder::new()
        .name("job-control".to_owned())
        .spawn(watch)?;
    Ok(())
}

fn stop_for(signal: usize) {
    match signal as c_int {
        SIGTSTP => crate::terminal::while_stopped(|| take_default_action(SIGTSTP)),
        // The terminal repeats these until the process stops, so one may be left over after `fg`.
        signal @ (SIGTTIN | SIGTTOU) if !is_in_the_foreground() => take_default_action(signal),
        _ => {}
    }
}

fn is_in_the_foreground() -> bool {
    std::fs::File::open("/dev/tty").is_ok_and(|terminal| {
        rustix::termios::tcgetpgrp(terminal) == Ok(rustix::process::getpgrp())
    })
}

/// Returns when the process is continued. Unlike `SIGSTOP`, it does nothing where no shell is there to continue it.
#[allow(unsafe_code, reason = "signal-hook cannot put a handler aside")]
fn take_default_action(signal: c_int) {
    // SAFETY: all zeros are a valid `sigaction`, and mean `SIG_DFL`. The handler is put back exactly as it was.
    unsafe {
        let default: libc::sigaction = std::mem::zeroed();
        let mut ours: libc::sigaction = std::mem::zeroed();
        if libc::sigaction(signal, &default, &mut ours) == 0 {
            let _ = low_level::raise(signal);
            libc::sigaction(signal, &ours, std::ptr::null_mut());
        }
    }
}

/// Whether the program that started muster asked for it not to be stopped by this signal.
#[allow(unsafe_code, reason = "signal-hook cannot read a signal's action")]
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
