//! A workspace as text: its files, and its git repository with the worktrees.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::scenarios::Scenario;
use crate::desk::Desk;

#[derive(Serialize, Deserialize)]
pub struct Workspace {
    files: BTreeMap<String, String>,
    repository: Option<Repository>,
}

#[derive(Serialize, Deserialize)]
struct Repository {
    /// From `git fast-export`, which keeps the commits' ids.
    history: String,
    /// The folder and the branch of each linked worktree.
    worktrees: BTreeMap<String, String>,
}

impl Workspace {
    pub fn read(desk: &Desk, scenario: &Scenario) -> Self {
        let output_of = |command| scenario.shell(desk, command).exits(0).stdout;
        let folder = desk.path(scenario.name);
        let mut files = BTreeMap::new();
        // muster makes its own notes on a worktree again, as it must for a run of format 1.
        let list = r"find . \( -name .git -o -name .muster \) -prune -o -type f -print";
        for name in output_of(list).lines() {
            let text = std::fs::read_to_string(folder.join(name)).unwrap();
            files.insert(name.to_owned(), text);
        }
        let repository = folder.join(".git").exists().then(|| Repository {
            history: output_of("git fast-export --all"),
            worktrees: linked_worktrees(&output_of("git worktree list --porcelain")),
        });
        Self { files, repository }
    }

    pub fn restore(&self, desk: &Desk, scenario: &Scenario) {
        std::fs::create_dir(desk.path(scenario.name)).unwrap();
        if let Some(repository) = &self.repository {
            desk.write("history", &repository.history);
            let import = "git init -b main && git fast-import < ../history && git reset --hard";
            scenario.shell(desk, import).exits(0);
            for (folder, branch) in &repository.worktrees {
                let add = format!("git worktree add '{folder}' '{branch}'");
                scenario.shell(desk, &add).exits(0);
            }
        }
        for (name, text) in &self.files {
            let path = Path::new(scenario.name).join(name);
            desk.write(path.to_str().unwrap(), text);
        }
    }
}

fn linked_worktrees(listing: &str) -> BTreeMap<String, String> {
    let mut worktrees = BTreeMap::new();
    // The first is the checkout itself.
    for record in listing.trim_end().split("\n\n").skip(1) {
        let field = |name| {
            let value = record.lines().find_map(|line| line.strip_prefix(name));
            value.unwrap().to_owned()
        };
        worktrees.insert(field("worktree "), field("branch refs/heads/"));
    }
    worktrees
}
