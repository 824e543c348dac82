//! What muster knows of package managers and build tools. `table.toml` has the facts.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

const WRAPPER_START: &str = include_str!("wrapper.sh");
/// The programs that get a script in front of them, for what no variable can say.
const WRAPPERS: [(&str, &str); 3] = [
    ("cargo", include_str!("cargo.sh")),
    ("go", include_str!("go.sh")),
    ("pnpm", include_str!("pnpm.sh")),
];

#[derive(Default, Deserialize)]
struct Table {
    tool: Vec<Toolchain>,
}

/// A test reads the table, so it is never empty.
static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("table.toml")).unwrap_or_default());

/// All of them. Where several could install a project's packages, the first does.
pub fn toolchains() -> impl Iterator<Item = &'static Toolchain> + Clone {
    TABLE.tool.iter()
}

/// Each program with its wrapper.
pub(crate) fn wrappers() -> impl Iterator<Item = (&'static str, String)> {
    let whole = |(program, rest)| (program, [WRAPPER_START, rest].concat());
    WRAPPERS.into_iter().map(whole)
}

/// One tool, or a few that go together.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Toolchain {
    name: String,
    /// The tool whose manifests it shares with others.
    family: Option<String>,
    /// The variables that move a folder of the user's home, with all that the table has in it.
    pub(crate) homes: BTreeMap<String, String>,
    /// What commands may read.
    pub(crate) installed: Vec<Place>,
    pub(crate) caches: Vec<Cache>,
    pub(crate) outputs: Vec<Output>,
    /// The variables that tell commands where one of the user's own folders is.
    pub(crate) pointers: BTreeMap<String, Place>,
    /// What confined commands get.
    pub(crate) variables: BTreeMap<String, String>,
    /// What they get besides, in a folder that has this file.
    pub(crate) variables_beside: BTreeMap<String, BTreeMap<String, String>>,
    /// The user's files. A variable also leads the tool to a copy that has no login.
    pub(crate) settings: Vec<Place>,
    pub(crate) system_settings: Vec<String>,
    /// The files of a project that can name a registry.
    pub project_settings: Vec<String>,
    /// How the variables start that can name one.
    pub(crate) variable_prefixes: Vec<String>,
    /// Each holds paths as `PATH` does.
    pub(crate) path_variables: Vec<String>,
    pub(crate) program_variables: Vec<String>,
    /// A tool prefers its own settings to the usual ones, and these to its settings.
    pub(crate) proxy_variables: Vec<String>,
    /// No host on which anyone can own a folder, such as GitHub or an object store.
    pub(crate) registries: Vec<String>,
    /// It looks for these in each folder above its own, and fails on one that it cannot read.
    pub(crate) read_from_below: Vec<String>,
    /// The files that say what a project depends on.
    pub manifests: Vec<Manifest>,
    /// A tool with none fetches what it lacks as it builds.
    pub installs: Vec<Install>,
    /// The files in which it writes the project's path.
    pub relocated: Vec<Pattern>,
    /// Those that work only where they were made, so that a new worktree needs an install.
    pub immovable: Vec<Pattern>,
    /// What its downloads lie in, where it has been made to keep them in the project.
    pub stores: Vec<String>,
    /// The servers that run no code of the folder that they were started in, by the name of their process.
    #[cfg_attr(
        not(target_os = "linux"),
        allow(dead_code, reason = "only Linux shows muster what is connected to")
    )]
    pub(crate) services: Vec<String>,
    /// The programs that fetch a program and run it.
    pub launchers: Vec<String>,
    /// Set where it keeps a project's environment outside the project.
    pub environments: Option<Environments>,
}

impl Toolchain {
    /// The same for all tools that could install what one manifest asks for.
    pub fn family(&self) -> &str {
        self.family.as_deref().unwrap_or(&self.name)
    }
}

/// A file or folder of the user's.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Place {
    /// It names the place, if it is set.
    pub(crate) variable: Option<String>,
    /// Under the home folder.
    pub(crate) usual: Option<String>,
    /// It names the place if no variable does.
    pub(crate) setting: Option<Setting>,
    /// Whether there is no such place unless something is there.
    pub(crate) must_exist: bool,
}

/// A value in one of the user's TOML files.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Setting {
    pub file: String,
    pub key: Vec<String>,
}

/// A folder that a tool writes. The user's own holds programs that they later run unconfined, so commands get another.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Cache {
    pub variable: String,
    pub usual: Option<String>,
    /// What the user has installed in theirs. The other has a link to each match, and room for more beside them.
    pub linked: Vec<String>,
    /// What is copied from theirs, since the tool writes it.
    pub copied: Vec<String>,
    /// The file of a project that names it. The tool refuses to work with any other.
    pub named_in: Option<String>,
    /// Whether theirs serves where nothing can be fetched.
    pub works_read_only: bool,
    /// Whether each worktree needs its own.
    pub is_for_one_folder: bool,
    /// Whether no tool would make it.
    pub must_exist: bool,
}

/// A folder for build output, which the user may have moved out of the project.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Output {
    /// The first outranks the others, and all outrank the setting.
    pub variables: Vec<String>,
    /// Its file may also be in the project, or in a folder above that.
    pub setting: Setting,
}

/// A manifest or a lockfile.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// What it is called.
    pub name: Pattern,
    /// The words of its lines that name a path dependency. Set where it marks a folder as a package.
    pub paths: Option<Vec<String>>,
    /// The words of its lines that name a download. The others name such things as sponsors' pages.
    #[serde(default)]
    pub downloads: Vec<String>,
}

/// How to install what a manifest asks for.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Install {
    /// The command runs in the nearest folder that has this, from the manifest's upwards.
    pub sign: String,
    /// `{file}` stands for the manifest, and `{folder}` for its folder.
    pub command: String,
    /// The command that has to come first where the sign is missing.
    pub makes_the_sign: Option<String>,
    /// Whether any other sign outranks it, however far up. Each member of a workspace has a `node_modules`.
    #[serde(default)]
    pub is_a_last_resort: bool,
}

/// Where a tool keeps Python environments, each named after its project's path.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Environments {
    /// The file that marks such a project.
    pub sign: String,
    /// The folder that has them.
    pub place: Place,
    /// The variable that has the tool use the project's `.venv` instead.
    pub preference: String,
}

/// The end of a path, in which `*` stands for any part of a name.
#[derive(Deserialize)]
pub struct Pattern(String);

impl Pattern {
    /// As it is written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `file` ends in this way.
    pub fn matches(&self, file: &Path) -> bool {
        let mut names = file.iter().rev().map(|name| name.to_string_lossy());
        self.0
            .rsplit('/')
            .all(|part| names.next().is_some_and(|name| matches_name(part, &name)))
    }
}

fn matches_name(pattern: &str, name: &str) -> bool {
    let Some((start, later)) = pattern.split_once('*') else {
        return name == pattern;
    };
    name.strip_prefix(start).is_some_and(|rest| {
        let mut ends = (0..=rest.len()).filter_map(|skipped| rest.get(skipped..));
        ends.any(|end| matches_name(later, end))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_read_and_each_family_is_a_tool() {
        let table: Table = toml::from_str(include_str!("table.toml")).unwrap();

        for tool in &table.tool {
            assert!(toolchains().any(|other| other.name == tool.family()));
        }
    }

    #[test]
    fn a_pattern_matches_whole_names_at_the_end_of_a_path() {
        for (pattern, file, matches) in [
            ("go.mod", "a/go.mod", true),
            ("go.mod", "a/cargo.mod", false),
            ("*requirements*.txt", "api/dev-requirements.txt", true),
            ("*requirements*.txt", "requirements.txt.bak", false),
            ("requirements/*.txt", "requirements/tëst.txt", true),
            ("requirements/*.txt", "test.txt", false),
        ] {
            let pattern = Pattern(pattern.to_owned());
            assert_eq!(pattern.matches(file.as_ref()), matches, "{file}");
        }
    }
}
