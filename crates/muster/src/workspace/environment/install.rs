//! The commands that install a worktree's dependencies.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use muster_tools::{Install, Toolchain, quoted_for_the_shell, toolchains};

fn tool_of_manifest(file: &Path) -> Option<&'static Toolchain> {
    toolchains().find(|tool| tool.manifests.iter().any(|own| own.name.matches(file)))
}

pub(crate) fn is_a_manifest(file: &str) -> bool {
    tool_of_manifest(file.as_ref()).is_some()
}

fn tool_of_immovable(file: &Path) -> Option<&'static Toolchain> {
    toolchains().find(|tool| tool.immovable.iter().any(|own| own.matches(file)))
}

/// Whether a copy of this file is of no use until its tool has installed again.
pub(crate) fn is_immovable(file: &Path) -> bool {
    tool_of_immovable(file).is_some()
}

#[derive(Default)]
pub(crate) struct InstallCommands {
    pub commands: Vec<String>,
    /// A guess may fail where the checks would pass all the same.
    pub is_inferred: bool,
}

impl InstallCommands {
    pub fn given(commands: &[String]) -> Self {
        Self {
            commands: commands.to_vec(),
            is_inferred: false,
        }
    }

    /// For the `changed` files of the worktree `top`. The commands start in its folder `workspace`.
    pub fn inferred(top: &Path, workspace: &Path, changed: &[PathBuf]) -> Self {
        let commands: IndexSet<String> = changed
            .iter()
            .filter_map(|file| command_for(top, workspace, file, false))
            .collect();
        Self {
            commands: Vec::from_iter(commands),
            is_inferred: true,
        }
    }

    /// Those that give a worktree with no ignored files what the checkout `top` has installed for these files.
    pub fn from_scratch(top: &Path, workspace: &Path, files: &[PathBuf]) -> Vec<String> {
        let commands = files
            .iter()
            .filter_map(|file| command_for(top, workspace, file, true));
        Vec::from_iter(IndexSet::<_>::from_iter(commands))
    }
}

fn command_for(top: &Path, workspace: &Path, file: &Path, from_scratch: bool) -> Option<String> {
    let tool = tool_of_manifest(file).or_else(|| tool_of_immovable(file))?;
    let family = toolchains().filter(|other| other.family() == tool.family());
    let installs = family.flat_map(|member| &member.installs);
    let nearest = |as_a_last_resort: bool| {
        file.ancestors().skip(1).find_map(|folder| {
            let is_used = |install: &&Install| {
                install.is_a_last_resort == as_a_last_resort
                    && top.join(folder).join(&install.sign).exists()
            };
            Some((folder, installs.clone().find(is_used)?))
        })
    };
    let (folder, install) = nearest(false).or_else(|| nearest(true))?;
    let names_the_manifest = install.command.contains('{');
    if names_the_manifest && !top.join(file).exists() {
        return None;
    }
    let mut command = install
        .command
        .replace("{file}", &path_from(folder, file))
        .replace("{folder}", &path_from(folder, file.parent()?));
    if let Some(first) = install.makes_the_sign.as_ref().filter(|_| from_scratch) {
        command = format!(
            "{{ test -e {} || {first}; }} && {{ {command}; }}",
            install.sign
        );
    }
    Some(match folder == workspace {
        true => command,
        false => format!("cd {} && {{ {command}; }}", path_from(workspace, folder)),
    })
}

/// As a word for the shell. Both lie in the worktree, and are relative to it.
fn path_from(start: &Path, target: &Path) -> String {
    let shared = start
        .iter()
        .zip(target)
        .take_while(|(one, other)| one == other)
        .count();
    let mut path = PathBuf::from(".");
    path.extend(start.iter().skip(shared).map(|_| ".."));
    path.extend(target.iter().skip(shared));
    quoted_for_the_shell(&path.to_string_lossy())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inferred(files: &str, workspace: &str, changed: &str) -> Vec<String> {
        let top = tempfile::tempdir().unwrap();
        for file in files.split(',').map(|name| top.path().join(name)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        let changed: Vec<PathBuf> = changed.split(',').map(PathBuf::from).collect();
        InstallCommands::inferred(top.path(), workspace.as_ref(), &changed).commands
    }

    #[test]
    fn each_manifest_is_installed_from_the_nearest_folder_that_has_its_tools_sign() {
        let files = "pnpm-lock.yaml,pkgs/a/node_modules/ms,it's web/yarn.lock,.venv/bin/pip,api/requirements-dev.txt";

        assert_eq!(
            inferred(files, "", "pkgs/a/package.json,pnpm-lock.yaml,Cargo.toml"),
            ["pnpm install"]
        );
        assert_eq!(
            inferred(files, "", "it's web/package.json"),
            [r"cd './it'\''s web' && { yarn install; }"]
        );
        assert_eq!(
            inferred(
                files,
                "api",
                "api/requirements-dev.txt,requirements-gone.txt"
            ),
            [
                "cd './..' && { .venv/bin/python -m pip install --quiet --requirement './api/requirements-dev.txt'; }"
            ]
        );
    }
}
