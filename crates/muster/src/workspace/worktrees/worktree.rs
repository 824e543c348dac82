//! A folder that is the user's checkout as it would be at some commit.
//!
//! Nothing that agents can write in it is trusted: not its `.git`, its attributes, or repositories
//! nested in it. What muster knows of it is in a folder of notes, out of their reach.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Repository;
use super::repository::Submodule;
use crate::git::{
    Git, GitError, GitFolder, LARGEST_FILE, Staged, copy_index, ignore_pattern, is_bytecode,
};
use crate::store::records::SavedWork;
use crate::types::disk::{off_thread, remove_entry, remove_special_files, was_written_after};
use crate::workspace::environment::{InstallCommands, is_a_manifest, is_immovable};

/// Written once the folder is whole.
const READY: &str = "ready";
/// The tree that `setup` last ran for.
const SET_UP_FOR: &str = "set-up-for";
/// What `setup` made, which is no task's work.
const MADE_BY_SETUP: &str = "made-by-setup";
/// More files from `setup` are installed packages, in whose folders no task works.
const MOST_LISTED_SINGLY: usize = 1000;

pub(crate) struct Worktree {
    pub repository: Arc<Repository>,
    pub folder: PathBuf,
    /// Its number in the pool, and the least that its `MUSTER_SLOT` can be.
    pub slot: u32,
    pub notes: PathBuf,
    pub index: PathBuf,
}

impl Worktree {
    pub fn new(repository: Arc<Repository>, folder: PathBuf, notes: PathBuf, slot: u32) -> Self {
        Self {
            repository,
            folder,
            slot,
            index: notes.join("index"),
            notes,
        }
    }

    /// The workspace's place in it.
    pub fn workspace(&self) -> PathBuf {
        self.folder.join(&self.repository.prefix)
    }

    pub fn exists(&self) -> bool {
        self.notes.join(READY).exists() && self.folder.exists()
    }

    /// Only muster uses the index, so a lock on it is from a git that was killed.
    pub fn git(&self) -> Git {
        let _ = std::fs::remove_file(self.index.with_extension("lock"));
        self.repository
            .git
            .at(&self.folder)
            .with("GIT_WORK_TREE", &self.folder)
            .with("GIT_INDEX_FILE", &self.index)
            .with("GIT_ATTR_SOURCE", &self.repository.base)
            .with_setting("core.excludesFile", self.notes.join(MADE_BY_SETUP))
    }

    /// Makes it hold `files`, a tree or a commit. Ignored files stay if it was there already.
    ///
    /// Gives the submodules that had to stay empty.
    pub async fn check_out(&self, files: &str) -> Result<Vec<String>, GitError> {
        if !self.exists() {
            self.remove().await?;
            return self.fill(files).await;
        }
        let git = self.git();
        let differed = git.reset_what_differs(files).await?;
        if !self.repository.submodules.is_empty() {
            git.reset(files).await?;
        }
        git.text("clean -d --force --force --quiet", &[]).await?;
        // Python takes a cached module for current if its size and its time in seconds are the same.
        let is_a_module = |file: &&PathBuf| file.extension().is_some_and(|ending| ending == "py");
        for module in differed.iter().filter(is_a_module) {
            let cache = self.folder.join(module).with_file_name("__pycache__");
            if let Ok(cache) = cache.canonicalize()
                && cache.starts_with(&self.folder)
            {
                remove_entry(&cache)?;
            }
        }
        std::fs::create_dir_all(self.workspace())?;
        self.fill_submodules().await
    }

    /// Whether build output could outlive its source, were `files` checked out here.
    pub async fn would_keep_stale_output(&self, files: &str) -> Result<bool, GitError> {
        if !self.exists() {
            return Ok(false);
        }
        let list = "diff-index --cached -z --name-only --diff-filter=A";
        let only_here = self.git().paths(list, &[files, "--"]).await?;
        Ok(!only_here.is_empty() && !self.new_ignored_files().await?.is_empty())
    }

    /// For a folder with no files yet. Gives the submodules that had to stay empty.
    pub async fn fill(&self, files: &str) -> Result<Vec<String>, GitError> {
        remove_entry(&self.notes)?;
        std::fs::create_dir_all(&self.notes)?;
        std::fs::create_dir_all(&self.folder)?;
        // First, so that every source file is newer than the build output.
        let (ignored, folder) = (self.repository.ignored.clone(), self.folder.clone());
        off_thread(move || ignored.copy_to(&folder)).await?;
        self.reset(files).await?;
        std::fs::create_dir_all(self.workspace())?;
        let empty = self.fill_submodules().await?;
        std::fs::write(self.notes.join(READY), "")?;
        Ok(empty)
    }

    /// Puts the tracked files back.
    pub async fn reset(&self, files: &str) -> Result<(), GitError> {
        self.git().reset(files).await
    }

    /// Drops what has changed since `files`. Ignored files and nested repositories stay.
    pub async fn restore(&self, files: &str) -> Result<(), GitError> {
        self.reset(files).await?;
        self.git().text("clean -d --force --quiet", &[]).await?;
        // Git keeps no empty folder, and the workspace may be one.
        Ok(std::fs::create_dir_all(self.workspace())?)
    }

    pub async fn remove(&self) -> Result<(), GitError> {
        let (notes, folder) = (self.notes.clone(), self.folder.clone());
        let removing = off_thread(move || {
            remove_entry(&notes.join(READY))?;
            remove_entry(&folder)?;
            remove_entry(&notes)
        });
        Ok(removing.await?)
    }

    /// Commits what agents have left in it on top of `start`, and moves no ref.
    ///
    /// `private_git` says which ignored files they have told git to track.
    pub async fn save(
        &self,
        private_git: &Path,
        start: &str,
        message: impl FnOnce(&[String]) -> String,
    ) -> Result<SavedWork, GitError> {
        let git = self.git();
        // Git waits for ever on a pipe that it takes for a file of ignore rules.
        let folder = self.folder.clone();
        let mut special = off_thread(move || remove_special_files(&folder)).await?;
        let ignored = git.ignored_among(&special).await?;
        special.retain(|path| !ignored.contains(path));
        let checkout = self.repository.checkout.folder();
        git.follow_index(&private_git.join("index"), checkout)
            .await?;
        let mut staged = self.stage().await?;
        self.withhold_what_is_private(start, &mut staged).await?;
        let (tree, mut left_out) = (staged.tree, staged.left_out);
        let named = |path: &PathBuf| format!("{} (a pipe, a socket or a device)", path.display());
        left_out.extend(special.iter().map(named));
        let files = git.files_touched(start, &tree).await?;
        let message = message(&files);
        let commit = self.repository.commit(&tree, start, &message).await?;
        Ok(SavedWork { commit, left_out })
    }

    /// Takes back, in the index, each change that would publish one of the person's ignored files or its secrets.
    async fn withhold_what_is_private(
        &self,
        start: &str,
        staged: &mut Staged,
    ) -> Result<(), GitError> {
        let (git, private) = (self.git(), self.repository.source.private_files().await?);
        if private.is_empty() {
            return Ok(());
        }
        let edits = git.edits(start, &staged.tree).await?;
        let mut objections = private.objections(&self.folder, &edits).await?;
        if objections
            .iter()
            .any(|objection| objection.unless_public.is_some())
        {
            let public = git.text("ls-tree -r --object-only", &[start]).await?;
            objections.retain(|objection| {
                !objection
                    .unless_public
                    .as_ref()
                    .is_some_and(|object| public.contains(object))
            });
        }
        if !objections.is_empty() {
            let paths = objections.iter().map(|objection| &objection.path);
            let versions = paths.filter_map(|path| Some((path, &edits.get(path)?.before)));
            staged.tree = git.set_in_index(start, versions).await?;
            let named = objections
                .iter()
                .map(|own| format!("{} ({})", own.path.display(), own.why));
            staged.left_out.extend(named);
        }
        Ok(())
    }

    /// The files that the index of `git` lacks. An environment that git does not ignore has none.
    pub async fn new_files(&self, git: &Git) -> Result<Vec<PathBuf>, GitError> {
        let mut new = git.untracked().await?;
        let environments = git.environments_among(&new).await?;
        new.retain(|file| !environments.iter().any(|folder| file.starts_with(folder)));
        new.retain(|file| !self.repository.ignored.has(file));
        Ok(new)
    }

    /// Leaves the files as they are, and has git take their differences from `files` for an agent's changes.
    pub async fn track_only(&self, files: &str) -> Result<(), GitError> {
        self.git()
            .text("read-tree --reset", &[files])
            .await
            .map(drop)
    }

    /// The tree of its files as they are now.
    pub async fn stage(&self) -> Result<Staged, GitError> {
        let git = self.git();
        let modified = git.paths("ls-files -z --modified", &[]);
        let (modified, new) = tokio::try_join!(modified, self.new_files(&git))?;
        let staged = git
            .stage_changes([modified, new].concat(), LARGEST_FILE)
            .await?;
        self.with_repositories_left_out(staged).await
    }

    pub async fn with_repositories_left_out(&self, mut staged: Staged) -> Result<Staged, GitError> {
        let submodules = &self.repository.submodules;
        let is_a_submodule = |path: &String| submodules.iter().any(|known| known.path == *path);
        let nested = staged.nested.iter().filter(|path| !is_a_submodule(path));
        let named = |path: &String| format!("{path} (a git repository of its own)");
        staged.left_out.extend(nested.map(named));
        let changed = self.changed_submodules().await?;
        let named = |path: &String| format!("{path} (a submodule)");
        staged.left_out.extend(changed.iter().map(named));
        Ok(staged)
    }

    /// The tracked files that differ from the index.
    pub async fn modified_files(&self) -> Result<Vec<PathBuf>, GitError> {
        self.git().modified().await
    }

    /// Those of the workspace's `paths` that exist, and are not in the index.
    pub async fn untracked_among<'a>(
        &self,
        paths: &'a BTreeSet<String>,
    ) -> Result<Vec<&'a String>, GitError> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let workspace = self.workspace();
        let tracked = self.git().at(&workspace).paths("ls-files -z", &[]).await?;
        let tracked: HashSet<PathBuf> = HashSet::from_iter(tracked);
        let is_untracked =
            |path: &&String| !tracked.contains(Path::new(path)) && workspace.join(path).exists();
        Ok(paths.iter().filter(is_untracked).collect())
    }

    /// The ignored files that have been written since it was made.
    pub async fn new_ignored_files(&self) -> Result<Vec<PathBuf>, GitError> {
        let since = self.notes.join(READY).metadata()?.modified()?;
        let list = "ls-files -z --others --ignored --exclude-standard";
        let files = self.git().paths(list, &[]).await?;
        let folder = self.folder.clone();
        let is_new = move |file: &PathBuf| {
            !is_bytecode(file) && was_written_after(&folder.join(file), since)
        };
        Ok(off_thread(move || Ok(files.into_iter().filter(is_new).collect())).await?)
    }

    /// What has to run before `files`, which it holds, can be built and tested.
    pub async fn setup_for(&self, files: &str) -> Result<InstallCommands, GitError> {
        let repository = &self.repository;
        let last = std::fs::read_to_string(self.notes.join(SET_UP_FOR)).ok();
        let last = last.filter(|last| !last.is_empty());
        let given = repository.source.settings.setup.as_ref();
        if let (Some(commands), None) = (given, &last) {
            return Ok(InstallCommands::given(commands));
        }
        // The ignored files came from the checkout, so they fit its HEAD.
        let fitted = last.as_deref().unwrap_or("HEAD");
        let mut manifests = repository.checkout.files_touched(fitted, files).await?;
        manifests.retain(|file| is_a_manifest(file));
        let mut changed: Vec<PathBuf> = manifests.into_iter().map(PathBuf::from).collect();
        if last.is_none() {
            let copied = repository.ignored.entries();
            changed.extend(copied.filter(|file| is_immovable(file)).map(Path::to_owned));
        }
        Ok(match given {
            Some(commands) if !changed.is_empty() => InstallCommands::given(commands),
            Some(_) => InstallCommands::default(),
            None => {
                let mut inferred =
                    InstallCommands::inferred(&self.folder, repository.prefix.as_ref(), &changed);
                if let (Some(packs), None) = (&repository.source.packs, last) {
                    // On a worker, no ignored files came along.
                    let first = &packs.remote.install;
                    inferred.commands.retain(|command| !first.contains(command));
                    inferred.commands.splice(..0, first.iter().cloned());
                }
                inferred
            }
        })
    }

    /// Puts back the tracked files that `setup` changed, and ignores those that it made.
    pub async fn after_setup(&self, files: &str, must_run_again: bool) -> Result<(), GitError> {
        self.reset(files).await?;
        let list = self.notes.join(MADE_BY_SETUP);
        let mut made = std::fs::read_to_string(&list).unwrap_or_default();
        let mut new = self.git().untracked().await?;
        if new.len() > MOST_LISTED_SINGLY {
            let list = "ls-files -z --others --exclude-standard --directory --no-empty-directory";
            new = self.git().paths(list, &[]).await?;
        }
        made.extend(new.iter().map(|path| ignore_pattern(path)));
        std::fs::create_dir_all(&self.notes)?;
        std::fs::write(list, made)?;
        let set_up_for = if must_run_again { "" } else { files };
        Ok(std::fs::write(self.notes.join(SET_UP_FOR), set_up_for)?)
    }

    /// Writes the git folder that agents' own git uses, with `branch` at `commit`.
    pub async fn write_private_git(
        &self,
        path: PathBuf,
        branch: &str,
        commit: &str,
    ) -> Result<(), GitError> {
        let repository = &self.repository;
        let made = std::fs::read_to_string(self.notes.join(MADE_BY_SETUP)).unwrap_or_default();
        let excludes = made + &repository.excludes;
        let folder = GitFolder {
            refs: repository.refs.clone(),
            settings: Some(repository.git_settings.clone()),
            head: Some((branch.to_owned(), commit.to_owned())),
            ..GitFolder::new(&repository.layout, &repository.identity, &excludes)
        };
        let index = self.index.clone();
        let writing = off_thread(move || {
            folder.write(&path)?;
            copy_index(&index, &path.join("index"))
        });
        Ok(writing.await?)
    }

    /// With an index apart, so that the user's copy of the submodule stays as it is.
    fn in_submodule(&self, git: &Git, submodule: &Submodule) -> Git {
        let folder = self.folder.join(&submodule.path);
        let name = format!("index-{:.16}", muster_tools::digest(&submodule.path));
        let index = self.index.with_file_name(name);
        let _ = std::fs::remove_file(index.with_extension("lock"));
        git.at(&folder)
            .with("GIT_WORK_TREE", folder)
            .with("GIT_INDEX_FILE", index)
    }

    /// From the user's own copies, since the network may be out of reach. Gives those with none.
    async fn fill_submodules(&self) -> Result<Vec<String>, GitError> {
        let checkout = &self.repository.checkout;
        let mut empty = Vec::new();
        for submodule in &self.repository.submodules {
            let entries = self.folder.join(&submodule.path).read_dir();
            if entries.is_ok_and(|mut entries| entries.next().is_none()) {
                let git_dir = checkout.folder().join(&submodule.path).join(".git");
                let git = self.in_submodule(checkout, submodule);
                let git = git.with("GIT_DIR", git_dir);
                if !git
                    .holds("read-tree --reset -u", &[&submodule.commit])
                    .await?
                {
                    empty.push(submodule.path.clone());
                }
            }
        }
        Ok(empty)
    }

    /// A commit holds only a submodule's hash, so no change to its files can be delivered.
    async fn changed_submodules(&self) -> Result<Vec<String>, GitError> {
        let list = "ls-files -z --modified --others --exclude-standard";
        let mut changed = Vec::new();
        for submodule in &self.repository.submodules {
            if self.folder.join(&submodule.path).is_dir() {
                let git = self.in_submodule(&self.repository.git, submodule);
                let files = git.paths(list, &[]).await?;
                if !files.iter().all(|file| is_bytecode(file)) {
                    changed.push(submodule.path.clone());
                }
            }
        }
        Ok(changed)
    }
}
