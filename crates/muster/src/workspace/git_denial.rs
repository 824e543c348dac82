//! Why git cannot write in a shared folder that is a subfolder or a linked worktree: its own folder is elsewhere.

/// What to say where a command's output shows that.
pub(crate) fn git_denial_hint(output: &str) -> Option<String> {
    let lock = output.lines().find_map(|line| {
        line.split_once("Unable to create '")?
            .1
            .strip_suffix("/index.lock': Permission denied")
    })?;
    let git_dir = lock
        .rsplit_once("/worktrees/")
        .filter(|(_, name)| !name.contains('/'))
        .map_or(lock, |(common, _)| common);
    Some(format!(
        "git cannot write {git_dir}, which is outside the workspace. \
         `sandbox.write: [{git_dir}]` in the team file allows that, and worktrees do not need it"
    ))
}
