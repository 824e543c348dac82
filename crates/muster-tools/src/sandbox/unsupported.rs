//! Systems without Landlock.

use std::io;
use std::path::PathBuf;

use super::{HiddenCheckout, Policy};

const REASON: &str = "the sandbox needs Linux";

/// Says why commands cannot be confined on this machine.
pub fn sandbox_support(_network: bool) -> Result<(), String> {
    Err(REASON.to_owned())
}

pub(super) enum Rules {}

impl Rules {
    pub fn new(
        _policy: &Policy,
        _hidden: &[PathBuf],
        _checkout: Option<&HiddenCheckout>,
    ) -> io::Result<Self> {
        Err(io::Error::other(REASON))
    }

    pub fn enter(&self) -> io::Result<()> {
        match *self {}
    }
}

pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(())
}
