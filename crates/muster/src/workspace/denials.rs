//! What to say where a command's output shows that the sandbox refused it a write.

use std::path::Path;

use muster_tools::reads_as_denial;

use super::Workdir;

/// Each hint has this, and no other risk does.
pub(crate) const WRITE_SETTING: &str = "`sandbox.write: [";

impl Workdir {
    pub fn denial_hint(&self, output: &str) -> Option<String> {
        if self.isolation.is_none()
            && let Some(git_dir) = locked_git_dir(output)
        {
            return Some(format!(
                "git cannot write {git_dir}, which is outside the workspace. \
                 {WRITE_SETTING}{git_dir}]` in the team file allows that, and worktrees do not need it"
            ));
        }
        let path = self.sandbox.refused_write(output, self.root())?;
        Some(format!(
            "the sandbox kept a command from writing {}, which is outside the workspace. \
             Commands have $TMPDIR for scratch files. If the work needs that path, {WRITE_SETTING}{}]` in the team file allows it",
            path.display(),
            self.path_to_open(&path).display(),
        ))
    }

    /// Its folder, unless that would open far too much, as a home folder would.
    fn path_to_open<'a>(&self, path: &'a Path) -> &'a Path {
        let folder = path.parent().filter(|folder| {
            !path.is_dir() && !self.root().starts_with(folder) && self.sandbox.could_open(folder)
        });
        folder.unwrap_or(path)
    }
}

/// In a shared folder that is a subfolder or a linked worktree, git's own folder is elsewhere.
fn locked_git_dir(output: &str) -> Option<&str> {
    let lock = output
        .lines()
        .filter(|line| reads_as_denial(line))
        .find_map(|line| {
            let (_, path) = line.split_once("Unable to create '")?;
            Some(path.split_once("/index.lock'")?.0)
        })?;
    let linked = lock
        .rsplit_once("/worktrees/")
        .filter(|(_, name)| !name.contains('/'));
    Some(linked.map_or(lock, |(common, _)| common))
}
