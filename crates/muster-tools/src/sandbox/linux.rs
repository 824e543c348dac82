//! Confinement with Landlock, and without the capabilities that would let root step around it.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, Ruleset,
    RulesetAttr, RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::thread::CapabilitySet;

use super::devices::PrivateDevices;
use super::{HiddenCheckout, Policy};

/// The newest rights that are used where the kernel has them; this one covers connecting to Unix sockets.
const NEWEST: ABI = ABI::V9;
/// The rest of `/dev` is hidden, because root can read a disk through its device file.
const READABLE_DEVICES: [&str; 5] = [
    "/dev/zero",
    "/dev/random",
    "/dev/urandom",
    "/dev/full",
    "/dev/shm",
];
/// Commands have a session of their own, so neither leads to a terminal of the user's.
const TERMINAL_DEVICES: [&str; 2] = ["/dev/ptmx", "/dev/tty"];
/// Name look-ups go through these services' sockets.
const RESOLVERS: [&str; 2] = ["/run/systemd/resolve", "/run/nscd"];

pub(super) fn system_support(network: bool) -> Result<(), String> {
    let required = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    // Before version 3, any file could be truncated.
    if required()
        .handle_access(AccessFs::from_all(ABI::V3))
        .and_then(Ruleset::create)
        .is_err()
    {
        return Err("the sandbox needs Linux 6.2 or later with Landlock turned on".to_owned());
    }
    if !network
        && required()
            .handle_access(AccessNet::ConnectTcp)
            .and_then(Ruleset::create)
            .is_err()
    {
        return Err("`network: false` needs Linux 6.7 or later".to_owned());
    }
    Ok(())
}

/// What may be done where writes are allowed, of the rights of `abi`.
fn write_access(abi: ABI) -> BitFlags<AccessFs> {
    AccessFs::from_all(abi) & !(AccessFs::MakeBlock | AccessFs::MakeChar)
}

/// The kernel refuses a rule with a right that it does not know, and terminals need the one for `ioctl`.
fn device_access() -> BitFlags<AccessFs> {
    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    match strict.handle_access(AccessFs::IoctlDev) {
        Ok(_) => write_access(ABI::V5),
        Err(_) => write_access(ABI::V3),
    }
}

pub(super) struct Rules {
    ruleset: OwnedFd,
    devices: Option<PrivateDevices>,
}

impl Rules {
    pub fn new(
        policy: &Policy,
        hidden: &[PathBuf],
        checkout: Option<&HiddenCheckout>,
        private_devices: bool,
    ) -> io::Result<Self> {
        system_support(policy.network).map_err(io::Error::other)?;
        let mut readable = READABLE_DEVICES.map(PathBuf::from).to_vec();
        let mut closed = [hidden, &["/dev".into()]].concat();
        if let Some(checkout) = checkout {
            closed.push(checkout.folder.clone());
            let is_open = |path: &&PathBuf| !hidden.iter().any(|secret| path.starts_with(secret));
            for path in checkout
                .except
                .iter()
                .filter(is_open)
                .filter(|path| !path.is_symlink())
            {
                allow_but(path.clone(), hidden, &mut readable);
            }
        }
        all_except(Path::new("/"), &closed, &mut readable);
        let mut writable: Vec<&Path> = policy.writable_paths().map(PathBuf::as_path).collect();
        writable.push(Path::new("/dev/null"));
        if private_devices {
            writable.extend(TERMINAL_DEVICES.map(Path::new));
        }
        let everything = AccessFs::from_all(NEWEST);
        let built = (|| {
            let mut ruleset = Ruleset::default()
                .handle_access(everything)?
                .scope(Scope::from_all(NEWEST))?;
            if !policy.network {
                ruleset = ruleset.handle_access(AccessNet::ConnectTcp | AccessNet::BindTcp)?;
            }
            ruleset
                .create()?
                .add_rules(port_rules(policy))?
                .add_rules(path_beneath_rules(["/"], BitFlags::from(AccessFs::ReadDir)))?
                .add_rules(path_beneath_rules(readable, AccessFs::from_read(NEWEST)))?
                .add_rules(path_beneath_rules(
                    RESOLVERS,
                    AccessFs::ResolveUnix | AccessFs::ReadDir,
                ))?
                .add_rules(path_beneath_rules(writable, write_access(NEWEST)))
        })();
        let ruleset: Option<OwnedFd> = built.map_err(io::Error::other)?.into();
        let ruleset =
            ruleset.ok_or_else(|| io::Error::other("the kernel made no Landlock ruleset"))?;
        let mut in_use: Vec<&PathBuf> = policy.writable_paths().chain(&policy.never_made).collect();
        in_use.extend(checkout.map(|checkout| &checkout.folder));
        let devices = private_devices.then(|| PrivateDevices::new(&in_use, device_access().bits()));
        Ok(Self { ruleset, devices })
    }

    /// Commands inherit the rules, so nothing goes in front of them.
    pub fn launcher(&self) -> Vec<OsString> {
        Vec::new()
    }

    /// Confines this process for good. Runs between fork and exec, so it only makes system calls.
    #[allow(
        unsafe_code,
        reason = "the landlock crate's own call consumes its ruleset and may allocate"
    )]
    pub fn enter(&self) -> io::Result<()> {
        if let Some(devices) = &self.devices {
            devices.enter(&self.ruleset)?;
        }
        // With all its capabilities, root reads other processes' environments whatever Landlock says.
        // These are enough to work in a folder that belongs to another user.
        let kept = CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
        let mut sets = rustix::thread::capabilities(None)?;
        sets.effective &= kept;
        sets.permitted &= kept;
        sets.inheritable = CapabilitySet::empty();
        rustix::thread::set_capabilities(None, sets)?;
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: the call takes an open descriptor and flags, and touches no memory of ours.
        match unsafe {
            libc::syscall(
                libc::SYS_landlock_restrict_self,
                self.ruleset.as_raw_fd(),
                0,
            )
        } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

fn port_rules(policy: &Policy) -> impl Iterator<Item = Result<NetPort, RulesetError>> {
    let ports = [
        (policy.open_port, AccessNet::ConnectTcp.into()),
        (policy.own_port, AccessNet::ConnectTcp | AccessNet::BindTcp),
    ];
    let needed = ports.into_iter().filter(|_| !policy.network);
    needed.filter_map(|(port, access)| Some(Ok(NetPort::new(port?, access))))
}

/// Landlock only allows, so a path is hidden by allowing its siblings and those of each folder above it.
fn all_except(folder: &Path, hidden: &[PathBuf], allowed: &mut Vec<PathBuf>) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let path = entry.path();
        // A rule on a symlink would open its target, which is judged where it really lies.
        if hidden.contains(&path) || entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
            continue;
        }
        allow_but(path, hidden, allowed);
    }
}

fn allow_but(path: PathBuf, hidden: &[PathBuf], allowed: &mut Vec<PathBuf>) {
    if hidden.iter().any(|secret| secret.starts_with(&path)) {
        all_except(&path, hidden, allowed);
    } else {
        allowed.push(path);
    }
}

/// Makes orphaned descendants this process's children, so that the supervisor can find them.
pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(
        rustix::process::getpid(),
    ))?)
}
