//! Making the index and the tracked files those of a tree.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Git, GitError, nul_separated};

/// Git compares each path that it is given with each file of the tree.
const MOST_RESTORED_SINGLY: usize = 50;

impl Git {
    /// `files` is a tree or a commit. It builds the whole index afresh, which is slow in a large repository.
    pub async fn reset(&self, files: &str) -> Result<(), GitError> {
        self.text("read-tree --reset -u", &[files]).await.map(drop)
    }

    /// As [`Self::reset`], but that it makes no missing folder of a submodule. Gives the files that differed.
    pub async fn reset_what_differs(&self, files: &str) -> Result<Vec<PathBuf>, GitError> {
        let (edits, touched) = tokio::try_join!(self.staged_edits(files), self.touched())?;
        // Only `read-tree` removes before it writes, which matters where `a` and `A` are one file.
        let removes_a_file = edits.values().any(|edit| edit.before.is_none());
        let differing = Vec::from_iter(BTreeSet::from_iter(edits.into_keys().chain(touched)));
        if removes_a_file || differing.len() > MOST_RESTORED_SINGLY {
            self.reset(files).await?;
        } else if !differing.is_empty() {
            let restore =
                "restore --staged --worktree --pathspec-from-file=- --pathspec-file-nul --source";
            let git = self.clone().with("GIT_LITERAL_PATHSPECS", "1");
            git.bytes(restore, &[files], &nul_separated(&differing))
                .await?;
        }
        Ok(differing)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use muster_model::Environment;

    use super::*;

    const NAMES: [&str; 7] = ["a", "b", "b/c", "d/e", "d/f g", "*", ":(top)x"];
    const CHANGES: [&str; 7] = [
        r#"rm -rf "$1"; echo "$2" > "$1""#,
        r#"echo "$2" >> "$1""#,
        r#"chmod +x "$1""#,
        r#"rm -rf "$1""#,
        r#"rm -rf "$1"; ln -s "$PWD/../outside" "$1""#,
        r#"rm -rf "$1"; mkdir "$1"; echo "$2" > "$1/inner""#,
        r#"rm -rf "$1"; git init -q "./$1"; git -C "./$1" -c user.name=n -c user.email=n@localhost commit -qm x --allow-empty"#,
    ];

    fn shell(folder: &Path, script: &str, arguments: [&str; 2]) -> String {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", script, "sh"]).args(arguments);
        shell
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        String::from_utf8(shell.current_dir(folder).output().unwrap().stdout).unwrap()
    }

    /// No change goes through a link, so only git could write outside.
    fn change(folder: &Path, random: &mut fastrand::Rng, changes: &[&str]) {
        for _ in 0..random.usize(..3) {
            let script = format!(
                r#"above=$(dirname "$1"); test ! -L "$above" -a ! -L "$1" && mkdir -p "$above" || exit; {}"#,
                random.choice(changes).unwrap()
            );
            shell(
                folder,
                &script,
                [random.choice(NAMES).unwrap(), &random.u64(..).to_string()],
            );
        }
    }

    #[tokio::test]
    async fn whatever_was_done_to_a_folder_it_ends_with_the_trees_files() {
        let top = tempfile::tempdir().unwrap();
        let layout = "mkdir outside; git init -q source; git init -q copy; echo \"$PWD/source/.git/objects\" > copy/.git/objects/info/alternates";
        shell(top.path(), layout, ["", ""]);
        let (source, copy) = (top.path().join("source"), top.path().join("copy"));
        let environment = Environment::default().with("PATH", std::env::var_os("PATH").unwrap());
        let git = Git::new(environment, copy.clone());
        let mut random = fastrand::Rng::with_seed(1);
        let listing =
            "find . -name .git -prune -o -type l -print -o -type f -exec cksum {} + | sort
            find . -name .git -prune -o -type f -perm -100 -print | sort";

        for round in 0..60 {
            change(&source, &mut random, &CHANGES[..6]);
            let tree = shell(&source, "git add -A; git write-tree", ["", ""]);
            change(&copy, &mut random, &CHANGES);

            git.reset_what_differs(tree.trim()).await.unwrap();

            git.text("clean -d --force --force", &[]).await.unwrap();
            assert_eq!(git.text("write-tree", &[]).await.unwrap(), tree.trim());
            let [wanted, found] = [&source, &copy].map(|folder| shell(folder, listing, ["", ""]));
            assert_eq!(found, wanted, "round {round}");
            assert_eq!(shell(top.path(), "ls outside", ["", ""]), "");
        }
    }
}
