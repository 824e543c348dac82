//! `runs/<slug>/`: a delivery's files, and the folder that its work is done in.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::git;
use super::worktree::Worktree;
use crate::flows::Reason;
use crate::run::{Change, Context, Place};
use crate::{GateKind, Halt};

const SLUG_WORDS: usize = 6;
const SLUG_BYTES: usize = 40;

/// Letters and digits of any script joined by hyphens, which is safe as a folder, a branch and a shell word.
fn slug_of(task: &str) -> String {
    let lowered = task.to_lowercase();
    let words: Vec<&str> = lowered
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .take(SLUG_WORDS)
        .collect();
    let slug = words.join("-");
    let slug = slug[..slug.floor_char_boundary(SLUG_BYTES)].trim_end_matches('-');
    if slug.is_empty() { "task" } else { slug }.to_owned()
}

#[derive(Serialize, Deserialize)]
pub(super) struct Layout {
    /// Relative to the workspace.
    pub folder: PathBuf,
    worktree: Option<Worktree>,
}

pub(super) struct Site<'a> {
    run: &'a Context,
    /// Relative to the workspace.
    pub folder: PathBuf,
    pub worktree: Option<Worktree>,
    /// Where the executor, the verifier and the checks work.
    pub place: Place,
}

fn failed(error: io::Error) -> Halt {
    Halt::failed(format!(
        "the delivery's folder under runs/ cannot be written: {error}"
    ))
}

impl<'a> Site<'a> {
    pub async fn open(run: &'a Context, task: &str) -> Result<Self, Halt> {
        let Layout {
            folder,
            mut worktree,
        } = run.once("deliver/site", lay_out(run, task)).await?;
        let site = run.places.main.workspace.root().join(&folder);
        let deliverable = site.join("deliverable");
        if !deliverable.exists() {
            // People merge and tidy up before they accept, and then no work is left that needs the folder.
            if run.has_open(GateKind::Delivery) {
                return Err(Halt(Reason::Paused));
            }
            claim(run, &site).map_err(failed)?;
            if run.has_approved(GateKind::Delivery) {
                return Ok(Self {
                    run,
                    folder,
                    worktree,
                    place: run.places.narrowed(&site, &site).map_err(failed)?,
                });
            }
            run.risk(&format!(
                "{} was deleted during the run, with any work that was not on a branch",
                folder.join("deliverable").display()
            ));
        }
        if let Some(worktree) = &mut worktree {
            worktree.reopen(run).await?;
        }
        let root = deliverable.join(worktree.as_ref().map_or("", |worktree| &worktree.prefix));
        std::fs::create_dir_all(&root).map_err(failed)?;
        let place = run.places.narrowed(&root, &deliverable).map_err(failed)?;
        if !place.workspace.root().starts_with(&deliverable) {
            return Err(Halt::failed(format!(
                "{} is a symlink that leads out of the delivery's folder",
                root.display()
            )));
        }
        Ok(Self {
            run,
            folder,
            worktree,
            place,
        })
    }

    /// Where planner and reviewer read: what the executor will start from, or the workspace if that is nothing.
    pub fn reading_place(&self) -> &Place {
        if self.worktree.is_some() {
            &self.place
        } else {
            &self.run.places.main
        }
    }

    /// Files are always written whole, so a replay can double no line.
    pub fn write(&self, name: &str, text: &str) -> Result<(), Halt> {
        let text = format!("{}\n", text.trim_end());
        self.run
            .places
            .main
            .workspace
            .write(&self.folder.join(name), text.as_bytes())
            .map(drop)
            .map_err(failed)
    }
}

async fn lay_out(run: &Context, task: &str) -> Result<(Layout, Change), Halt> {
    let (root, head, base) = (
        run.places.main.workspace.root(),
        git::head(run).await?,
        slug_of(task),
    );
    let (mut slug, mut number) = (base.clone(), 1);
    loop {
        let folder = root.join("runs").join(&slug);
        let branch_is_taken = !folder.exists()
            && head.is_some()
            && git::has_branch(run, &git::branch_for(run, &slug).await).await?;
        if !branch_is_taken && claim(run, &folder).map_err(failed)? {
            break;
        }
        number += 1;
        slug = format!("{base}-{number}");
    }
    let (folder, mut worktree) = (Path::new("runs").join(&slug), None);
    let deliverable = root.join(&folder).join("deliverable");
    std::fs::create_dir_all(&deliverable).map_err(failed)?;
    if let Some(head) = head {
        worktree = Some(
            Worktree::create(run, &deliverable, git::branch_for(run, &slug).await, head).await?,
        );
        if git::has_uncommitted_changes(run).await? {
            run.risk("your uncommitted changes are not in the worktree, which starts from HEAD");
        }
    }
    Ok((Layout { folder, worktree }, Change::default()))
}

/// Makes the folder in one step with this run's mark in it, and says whether the folder is this run's.
fn claim(run: &Context, folder: &Path) -> io::Result<bool> {
    let mark = format!("# Written by muster run {}\n*\n", run.id);
    if folder.symlink_metadata().is_err() {
        let draft = Path::new("runs").join(format!(".{}", run.id));
        let workspace = &run.places.main.workspace;
        workspace.write(&draft.join(".gitignore"), mark.as_bytes())?;
        if let Err(error) = std::fs::rename(workspace.root().join(&draft), folder) {
            std::fs::remove_dir_all(workspace.root().join(&draft))?;
            return if folder.exists() {
                Ok(false)
            } else {
                Err(error)
            };
        }
    }
    Ok(std::fs::read_to_string(folder.join(".gitignore")).is_ok_and(|found| found == mark))
}

#[cfg(test)]
mod tests {
    use super::slug_of;

    #[test]
    fn any_text_gives_a_short_safe_slug() {
        assert_eq!(
            slug_of("Fix the ../../etc bug; rm -rf / now and more"),
            "fix-the-etc-bug-rm-rf"
        );
        assert_eq!(slug_of("--force @{x}.lock"), "force-x-lock");
        assert_eq!(slug_of("🎉 \0\n..."), "task");
        assert_eq!(
            slug_of(&"做一个应用".repeat(99)),
            "做一个应用做一个应用做一个"
        );
    }
}
