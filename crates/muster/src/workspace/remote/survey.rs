//! On the person's machine: finding what workers can fetch themselves, and what they have to be sent.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{is_the_same_remote, without_login};
use crate::git::{Git, GitError, LARGEST_PACK, range_of};
use crate::store::records::{Pack, Remote};
use crate::types::disk::normalised;
use crate::workspace::WorktreeSource;
use crate::workspace::environment::InstallCommands;

const TIME_TO_LIST: Duration = Duration::from_secs(30);

/// `given` is an address, or the name of one of the checkout's remotes. `newest` has the base in its history.
pub(crate) async fn survey_for_workers(
    source: &WorktreeSource,
    given: &str,
    newest: &str,
) -> Result<Remote, GitError> {
    let git = &source.git;
    let (top, prefix) = (git.layout().await?.top, git.prefix().await?);
    let remotes = remotes_of(git).await?;
    let mut url = remotes.get(given).map_or(given, String::as_str).to_owned();
    if !url.contains([':', '/']) {
        return Err(GitError::Unusable(format!(
            "this repository has no remote `{given}`"
        )));
    }
    if !url.contains(':') {
        url = normalised(&top.join(url)).to_string_lossy().into_owned();
    }
    let names = remotes
        .iter()
        .filter(|(name, own)| *name == given || is_the_same_remote(own, &url));
    let held = commits_of(git, &url, names.map(|(name, _)| name)).await?;
    let range = range_of(newest, &held);
    let listed = git
        .bytes("rev-list --boundary --stdin", &[], range.as_bytes())
        .await?;
    let listed = String::from_utf8_lossy(&listed);
    let needs = match listed.is_empty() {
        true => vec![newest],
        false => listed
            .lines()
            .filter_map(|line| line.strip_prefix('-'))
            .collect(),
    };
    let identity = git.identity().await;
    let path = std::env::split_paths(git.environment().get("PATH").unwrap_or_default());
    Ok(Remote {
        url: without_login(&url),
        needs: needs.into_iter().map(str::to_owned).collect(),
        author: (identity.name, identity.email),
        install: InstallCommands::from_scratch(
            &top,
            prefix.as_ref(),
            &files_near_the_top(git, &top, &prefix).await?,
        ),
        path: path
            .filter_map(|folder| Some(folder.strip_prefix(&top).ok()?.to_owned()))
            .collect(),
        prefix,
        warnings: Vec::new(),
    })
}

/// The commits up to `newest` that the remote lacks.
pub(crate) async fn pack_for_workers(
    git: &Git,
    remote: &Remote,
    newest: &str,
) -> Result<Pack, GitError> {
    let range = range_of(newest, &remote.needs);
    let size = git
        .bytes(
            "rev-list --objects --disk-usage --stdin",
            &[],
            range.as_bytes(),
        )
        .await?;
    let size: u64 = String::from_utf8_lossy(&size).trim().parse().unwrap_or(0);
    let mut pack = None;
    if size <= LARGEST_PACK {
        pack = git.pack(newest, &remote.needs).await?;
    }
    pack.ok_or_else(|| {
        let (url, most) = (&remote.url, LARGEST_PACK >> 20);
        GitError::Unusable(format!(
            "the commits that {url} lacks are over {most} MB. Push them first"
        ))
    })
}

/// Each one's address, by its name.
async fn remotes_of(git: &Git) -> Result<HashMap<String, String>, GitError> {
    let listed = git
        .output("config -z --get-regexp", &[r"^remote\..*\.url$"], &[])
        .await?;
    let remote = |entry: &str| {
        let (key, url) = entry.split_once('\n')?;
        let name = key.strip_prefix("remote.")?.strip_suffix(".url")?;
        Some((name.to_owned(), url.to_owned()))
    };
    Ok(String::from_utf8_lossy(&listed.stdout)
        .split('\0')
        .filter_map(remote)
        .collect())
}

/// Commits that both the remote and the checkout have. The checkout knows that remote by these `names`.
async fn commits_of(
    git: &Git,
    url: &str,
    names: impl Iterator<Item = &String>,
) -> Result<Vec<String>, GitError> {
    let mut last_seen = HashMap::new();
    for name in names {
        let folder = format!("refs/remotes/{name}/");
        let listed = git
            .text(
                "for-each-ref",
                &["--format=%(objectname) %(refname)", &folder],
            )
            .await?;
        for (commit, name) in listed.lines().filter_map(|line| line.split_once(' ')) {
            last_seen.insert(name.replacen(&folder, "refs/heads/", 1), commit.to_owned());
        }
    }
    let asking = git.clone().without_prompts();
    let operands = [url];
    let listing = asking.text("ls-remote --heads --end-of-options", &operands);
    let listed = match muster_clock::timeout(TIME_TO_LIST, listing).await {
        Ok(Ok(listed)) => listed,
        // It is the workers that need access.
        _ if !last_seen.is_empty() => return Ok(last_seen.into_values().collect()),
        Ok(Err(error)) => {
            let why = muster_tools::without_logins(&error.to_string()).into_owned();
            return Err(GitError::Unusable(format!(
                "the remote cannot be read: {why}"
            )));
        }
        Err(_) => return Err(GitError::Unusable("the remote did not answer".to_owned())),
    };
    let branches = Vec::from_iter(listed.lines().filter_map(|line| line.split_once('\t')));
    let tips: String = branches.iter().map(|(tip, _)| format!("{tip}\n")).collect();
    let lookup = git.clone().with("GIT_NO_LAZY_FETCH", "1");
    let found = lookup
        .bytes("cat-file --batch-check", &[], tips.as_bytes())
        .await?;
    let found = String::from_utf8_lossy(&found);
    // A branch that has moved on since the last fetch is taken to have what it had then.
    let held = |((tip, name), answer): (&(&str, &str), &str)| match answer.ends_with("missing") {
        true => last_seen.remove(*name),
        false => Some((*tip).to_owned()),
    };
    Ok(branches
        .iter()
        .zip(found.lines())
        .filter_map(held)
        .collect())
}

/// The tracked files of the workspace's own folder and of those above it. Manifests further down may be examples.
async fn files_near_the_top(git: &Git, top: &Path, prefix: &str) -> Result<Vec<PathBuf>, GitError> {
    let pattern = |folder: &Path| format!(":(glob){}", folder.join("*").display());
    let patterns = Vec::from_iter(Path::new(prefix).ancestors().map(pattern));
    let patterns = Vec::from_iter(patterns.iter().map(String::as_str));
    git.at(top).paths("ls-files -z --", &patterns).await
}
