//! The user's settings for git and package managers. Commands read those that hold no secret, and copies of the others.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::Policy;
use super::places::matches_of;
use super::urls::{urls_in, without_logins};
use crate::toolchains::toolchains;

const LARGEST_FILE: u64 = 1 << 20;
/// A name with a value that is no `${VARIABLE}`. Bundler keeps a host's login under the host's name.
const SECRET_SETTING: &str = r#"(?ix-u)
    (token | passw | pass\b | secret | _auth | authident | api[_.-]?key | extraheader | _key | \bkey | BUNDLE_[A-Z0-9_]*__)
    [A-Z0-9_.-]* ( ["']? [\ \t]* [=:>] [\ \t]* ["']? | ["']? [\ \t]+ ["'] )
    ( [!\#%&(-~] | \$[0-9A-Z] )"#;

/// The tests read the pattern, so it is never `None`.
static SECRET: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(SECRET_SETTING).ok());

pub(super) fn sets_a_secret(line: &str) -> bool {
    SECRET.as_ref().is_none_or(|secret| secret.is_match(line))
        || urls_in(line).iter().any(|url| url.password.is_some())
}

pub(super) fn is_a_package_setting(variable: &str) -> bool {
    let name = variable.to_uppercase();
    let mut starts = toolchains().flat_map(|tool| &tool.variable_prefixes);
    starts.any(|start| name.starts_with(start))
}

/// A word alone on its line is no setting, so nothing says that it is harmless.
fn is_a_bare_word(line: &str) -> bool {
    line.starts_with(char::is_alphanumeric) && !line.trim_end().contains(['=', ':', ' ', '<'])
}

fn without_secrets(text: &str) -> String {
    let lines = text.split_inclusive('\n').map(without_logins);
    lines
        .filter(|line| !sets_a_secret(line) && !is_a_bare_word(line))
        .collect()
}

/// Whether a setting or a variable of this name has a URL that no package comes from.
fn is_no_source(name: &str) -> bool {
    let name = name.to_lowercase();
    (name.ends_with("proxy") && name != "goproxy") || name.contains("author")
}

/// The hosts that a file of settings leads to.
pub fn hosts_in_settings(text: &str) -> Vec<String> {
    let mut lines: Vec<&str> = text.lines().map(str::trim_start).collect();
    lines.retain(|line| !line.starts_with(['#', ';']));
    lines.retain(|line| !line.split(['=', ':', ' ']).next().is_some_and(is_no_source));
    lines
        .into_iter()
        .flat_map(urls_in)
        .map(|url| url.host)
        .collect()
}

/// Whether it holds or fetches a secret, or leads to a file that may.
pub(super) fn is_a_private_git_setting(key: &str, value: &str) -> bool {
    let key = key.to_lowercase();
    let (section, name) = (
        key.split('.').next(),
        key.rsplit('.').next().unwrap_or_default(),
    );
    matches!(
        section,
        Some("include" | "includeif" | "credential" | "sendemail")
    ) || ["proxy", "cookiefile", "extraheader", "pass"].contains(&name)
        || sets_a_secret(&format!("{name}={}", without_logins(value)))
}

/// A file for git with the settings that `git config --list -z` printed, less those that hold or fetch a secret.
pub fn git_settings_without_secrets(listing: &str) -> String {
    let quoted = |text: &str| {
        let escaped = without_logins(text)
            .replace('\\', r"\\")
            .replace('"', "\\\"");
        format!("\"{}\"", escaped.replace('\n', r"\n"))
    };
    let mut file = String::new();
    for entry in listing.split_terminator('\0') {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        let (section, rest) = key.split_once('.').unwrap_or_default();
        let (subsection, name) = match rest.rsplit_once('.') {
            Some((subsection, name)) => (format!(" {}", quoted(subsection)), name),
            None => (String::new(), rest),
        };
        if !is_a_private_git_setting(key, value) {
            file.push_str(&format!(
                "[{section}{subsection}]\n{name} = {}\n",
                quoted(value)
            ));
        }
    }
    file
}

/// `None` for anything but a plain file, since a pipe would never answer.
pub(super) fn read_settings(file: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    let opened = File::open(Some(file).filter(|file| file.is_file())?).ok()?;
    opened.take(LARGEST_FILE).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Whether a file of settings has a line that looks like a login.
pub fn holds_a_secret(file: &Path) -> bool {
    read_settings(file).is_some_and(|text| text.lines().any(sets_a_secret))
}

#[derive(Default)]
pub(super) struct SettingsFiles {
    pub harmless: Vec<PathBuf>,
    pub withheld: Vec<PathBuf>,
    /// They lead tools to the copies.
    pub variables: Vec<(OsString, OsString)>,
    pub hosts: Vec<String>,
}

impl Policy {
    /// Whether the user has opened this very file to commands, or lets them write it.
    pub(super) fn has_opened(&self, file: &Path) -> bool {
        let real = file.canonicalize().unwrap_or_default();
        self.readable.contains(&real) || self.writable.iter().any(|folder| real.starts_with(folder))
    }
}

impl SettingsFiles {
    /// The copies go into `folder`.
    pub fn gather(policy: &Policy, folder: &Path) -> io::Result<Self> {
        let mut found = Self::default();
        for place in toolchains().flat_map(|tool| &tool.settings) {
            let files = policy
                .locate(place)
                .into_iter()
                .flat_map(|file| matches_of(&file));
            for file in files.filter(|file| policy.trusted(file).is_some()) {
                found.add(policy, file, place.variable.as_deref(), folder)?;
            }
        }
        let of_the_system = toolchains().flat_map(|tool| &tool.system_settings);
        for text in of_the_system.filter_map(|file| read_settings(file.as_ref())) {
            found.hosts.extend(hosts_in_settings(&text));
        }
        for (name, value) in &policy.variables {
            let name = name.to_string_lossy();
            if is_a_package_setting(&name) && !is_no_source(&name) {
                let value = value.to_string_lossy().replace(['|', ','], " ");
                found
                    .hosts
                    .extend(urls_in(&value).into_iter().map(|url| url.host));
            }
        }
        found.add_git(policy, folder)?;
        Ok(found)
    }

    fn add(
        &mut self,
        policy: &Policy,
        file: PathBuf,
        variable: Option<&str>,
        folder: &Path,
    ) -> io::Result<()> {
        let Some(text) = read_settings(&file) else {
            return Ok(());
        };
        self.hosts.extend(hosts_in_settings(&text));
        let cleaned = without_secrets(&text);
        let is_harmless = cleaned == text && !policy.secret_places().contains(&file);
        if is_harmless || policy.has_opened(&file) {
            self.harmless.push(file);
            return Ok(());
        }
        self.withheld.push(file);
        variable.map_or(Ok(()), |name| self.lead_to_a_copy(name, &cleaned, folder))
    }

    /// The originals serve where they can, since a test may give git another home.
    fn add_git(&mut self, policy: &Policy, folder: &Path) -> io::Result<()> {
        let files = match policy.variable("GIT_CONFIG_GLOBAL") {
            Some(file) => vec![file],
            None => [".gitconfig", ".config/git/config"]
                .iter()
                .filter_map(|name| policy.in_home(name))
                .collect(),
        };
        let needs_a_copy = |file: &PathBuf| {
            let text = read_settings(file).unwrap_or_default().to_lowercase();
            text.contains("[include")
                || text.contains("proxy")
                || (text.lines().any(sets_a_secret) && !policy.has_opened(file))
        };
        self.harmless.extend(policy.in_home(".config/git/ignore"));
        if files.iter().any(needs_a_copy) {
            return self.lead_to_a_copy("GIT_CONFIG_GLOBAL", &policy.git_settings, folder);
        }
        self.harmless
            .extend(files.iter().filter_map(|file| policy.trusted(file)));
        Ok(())
    }

    fn lead_to_a_copy(&mut self, variable: &str, text: &str, folder: &Path) -> io::Result<()> {
        // Some tools go by the extension.
        let extension = if variable == "CONDARC" {
            "yaml"
        } else {
            "toml"
        };
        let copy = folder.join(format!("{}.{extension}", self.variables.len()));
        File::create_new(&copy)?.write_all(text.as_bytes())?;
        for name in [variable.to_owned(), variable.to_uppercase()] {
            self.variables.push((name.into(), copy.clone().into()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_keeps_the_settings_and_drops_each_kind_of_login() {
        let harmless = "registry=https://one.example/\nalways-auth=true\nnpmAuthToken: \"${TOKEN}\"\n# the token goes elsewhere\n[registry]\ncredential-provider = \"cargo:token\"\n";
        let secrets = "//one.example/:_authToken=abc\n  npmAuthIdent: \"a:b\"\nregistry = { url = \"x\", token = \"abc\" }\n\
            # password = old\nBUNDLE_GEMS__EXAMPLE: \"a:b\"\nSTRIPE_KEY = \"abc\"\nsmtpPass = !abc\n\"_authToken\" \"abc\"\nabc123\n";
        let login = "index-url = https://me:abc@two.example/simple\n";

        assert_eq!(
            without_secrets(&[harmless, secrets, login].concat()),
            format!("{harmless}index-url = https://two.example/simple\n")
        );
        assert_eq!(
            hosts_in_settings(&format!(
                "{harmless}{login}# https://docs.example\nhttps-proxy=http://relay.example\nGOPROXY=https://go.example"
            )),
            ["one.example", "two.example", "go.example"]
        );
    }

    #[test]
    fn gits_settings_are_written_again_without_logins() {
        let listing = "remote.a\"b.url\nhttps://me:abc@one.example/x.git\0http.https://one.example/.extraheader\nAuthorization: abc\0\
            url.https://abc@one.example/.insteadof\ngh:\0github.token\nabc\0credential.helper\nstore\0core.bare\0";

        assert_eq!(
            git_settings_without_secrets(listing),
            "[remote \"a\\\"b\"]\nurl = \"https://one.example/x.git\"\n[url \"https://one.example/\"]\ninsteadof = \"gh:\"\n[core]\nbare = \"true\"\n"
        );
    }
}
