//! Confinement with Seatbelt. The supervisor stays outside it, where it can ask `ps` for a command's processes.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::{HiddenCheckout, Policy, seatbelt};

/// Not found through `PATH`, which may hold a folder that agents write.
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

pub(super) fn system_support(_network: bool) -> Result<(), String> {
    if Path::new(SANDBOX_EXEC).is_file() {
        Ok(())
    } else {
        Err(format!(
            "the sandbox needs Linux, or macOS with {SANDBOX_EXEC}"
        ))
    }
}

pub(super) struct Rules(Vec<OsString>);

impl Rules {
    /// Seatbelt tells a command's own pseudo-terminals apart, so it needs no private devices.
    pub fn new(
        policy: &Policy,
        hidden: &[PathBuf],
        checkout: Option<&HiddenCheckout>,
        _private_devices: bool,
    ) -> io::Result<Self> {
        system_support(policy.network).map_err(io::Error::other)?;
        let mut launcher = vec![SANDBOX_EXEC.into()];
        launcher.extend(seatbelt::arguments(policy, hidden, checkout));
        Ok(Self(launcher))
    }

    pub fn launcher(&self) -> Vec<OsString> {
        self.0.clone()
    }

    pub fn enter(&self) -> io::Result<()> {
        Ok(())
    }
}

/// macOS has no subreaper.
pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(())
}
