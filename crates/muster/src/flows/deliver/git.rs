//! The engine's own git calls, which run no hook.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;

use crate::Halt;
use crate::run::Context;

const SETTINGS: [&str; 10] = [
    "core.bigFileThreshold=4m",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "commit.gpgSign=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "diff.ignoreSubmodules=dirty",
];
const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "muster"),
    ("GIT_AUTHOR_EMAIL", "muster@localhost"),
    ("GIT_COMMITTER_NAME", "muster"),
    ("GIT_COMMITTER_EMAIL", "muster@localhost"),
];

pub(super) async fn git(
    run: &Context,
    folder: &Path,
    variables: &[(&str, &OsStr)],
    arguments: &[&str],
) -> Result<String, Halt> {
    // When muster is itself started from a hook, these point at another repository or index.
    let is_ours = |name: &OsStr| {
        !["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"]
            .iter()
            .any(|other| name == *other)
    };
    let failed = |why: &dyn std::fmt::Display| {
        Halt::failed(format!(
            "git {} failed: {why}",
            arguments.first().unwrap_or(&"")
        ))
    };
    let output = tokio::process::Command::new("git")
        .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
        .args(arguments)
        .current_dir(folder)
        .env_clear()
        .envs(
            run.engine
                .environment
                .iter()
                .filter(|(name, _)| is_ours(name)),
        )
        .envs(IDENTITY)
        .envs(variables.iter().copied())
        .stdin(Stdio::null())
        .output()
        .await
        .map_err(|error| failed(&error))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout)
            .trim_end()
            .to_owned()),
        false => Err(failed(&String::from_utf8_lossy(&output.stderr).trim())),
    }
}

pub(super) async fn in_checkout(run: &Context, arguments: &[&str]) -> Result<String, Halt> {
    git(run, run.places.main.workspace.root(), &[], arguments).await
}

/// The user's HEAD, or `None` where the workspace is in no repository, is ignored by it, or it has no commit.
pub(super) async fn head(run: &Context) -> Result<Option<String>, Halt> {
    let Some(depth) = run
        .places
        .main
        .workspace
        .root()
        .ancestors()
        .position(|folder| folder.join(".git").exists())
    else {
        return Ok(None);
    };
    if depth > 0
        && in_checkout(run, &["check-ignore", "--quiet", "."])
            .await
            .is_ok()
    {
        return Ok(None);
    }
    let commit = in_checkout(run, &["rev-list", "-1", "--ignore-missing", "HEAD", "--"]).await?;
    if commit.is_empty() {
        run.risk("your repository has no commit, so the work starts in an empty folder and gets no branch");
    }
    Ok(Some(commit).filter(|commit| !commit.is_empty()))
}

/// Git cannot keep `muster/x` beside a branch `muster`.
pub(super) async fn branch_for(run: &Context, slug: &str) -> String {
    let is_blocked = in_checkout(
        run,
        &["show-ref", "--verify", "--quiet", "refs/heads/muster"],
    )
    .await
    .is_ok();
    format!("muster{}{slug}", if is_blocked { '-' } else { '/' })
}

pub(super) async fn has_branch(run: &Context, branch: &str) -> Result<bool, Halt> {
    Ok(
        !in_checkout(run, &["for-each-ref", &format!("refs/heads/{branch}")])
            .await?
            .is_empty(),
    )
}

pub(super) async fn has_uncommitted_changes(run: &Context) -> Result<bool, Halt> {
    Ok(
        !in_checkout(run, &["--no-optional-locks", "status", "--porcelain"])
            .await?
            .is_empty(),
    )
}
