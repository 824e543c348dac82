//! The environment of a command: no secrets, and package caches of its own.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::Policy;

const SECRET_WORDS: [&str; 8] = [
    "AUTHORIZATION",
    "KEY",
    "APIKEY",
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "CREDENTIALS",
];
/// Variables that hold credentials or lead to them under a name that does not say so.
const SECRET_NAMES: [&str; 4] = [
    "SSH_AUTH_SOCK",
    "PGPASSWORD",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "MUSTER_JOURNAL",
];
/// Variable, its default under the home folder, and whether the tool can work from a read-only one.
const CACHES: [(&str, &str, bool); 8] = [
    ("CARGO_HOME", ".cargo", true),
    ("GOCACHE", ".cache/go-build", false),
    ("GOMODCACHE", "go/pkg/mod", true),
    ("GRADLE_USER_HOME", ".gradle", false),
    ("npm_config_cache", ".npm", false),
    ("PIP_CACHE_DIR", ".cache/pip", false),
    ("UV_CACHE_DIR", ".cache/uv", false),
    ("XDG_CACHE_HOME", ".cache", false),
];

/// Nobody could answer an editor or a pager.
const UNATTENDED: [(&str, &str); 6] = [
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    // Other editors leave where there is no terminal. This runs after Vim's own `-c` commands.
    ("VIMINIT", "set nocompatible | autocmd VimEnter * cquit"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
];
/// git goes on with the message that it has, or says that it has none. These are settings and not variables, so that a
/// command can choose an editor of its own in either way.
const GIT_EDITORS: [(&str, &str); 2] = [
    ("core.editor", "true"),
    (
        "sequence.editor",
        r#"f() { eval "${GIT_EDITOR:?no editor can open here; set GIT_SEQUENCE_EDITOR}" '"$@"'; }; f"#,
    ),
];

fn is_secret(policy: &Policy, name: &OsStr, value: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let value = value.to_string_lossy();
    policy.keys.iter().any(|key| value.contains(key))
        || (sounds_secret(&name) && !policy.passed.iter().any(|p| *p == name))
}

/// Whether a variable or a header of this name usually holds a credential.
pub fn sounds_secret(name: &str) -> bool {
    let upper = name.to_uppercase();
    // git numbers the settings that it is given this way, and fails if one of a pair is missing.
    SECRET_NAMES.contains(&&*upper)
        || (upper
            .split(['_', '-'])
            .any(|word| SECRET_WORDS.contains(&word))
            && !upper.starts_with("GIT_CONFIG_KEY_"))
}

pub(super) fn for_commands(policy: &Policy) -> Vec<(OsString, OsString)> {
    let mut variables = policy.variables.clone();
    variables.retain(|(name, value)| !is_secret(policy, name, value));
    variables.push(("TMPDIR".into(), policy.temp.clone().into()));
    variables.extend(UNATTENDED.map(|(name, value)| (name.into(), value.into())));
    replace_git_editors(&mut variables);
    if !policy.enforced {
        return variables;
    }
    point_java_at(&policy.temp, &mut variables);
    // The user's own caches hold programs that they later run unconfined, so commands get separate ones.
    for (name, usual, works_read_only) in CACHES {
        let own = policy
            .variable(name)
            .or_else(|| Some(policy.variable("HOME")?.join(usual)));
        let opened = |own: &PathBuf| {
            policy
                .writable
                .iter()
                .any(|path| path.starts_with(own) || own.starts_with(path))
        };
        // Offline, an empty cache is of no use.
        if own.as_ref().is_some_and(opened) || (works_read_only && !policy.network) {
            continue;
        }
        let private = policy.cache.join(name.to_lowercase());
        if let Some(own) = own.filter(|_| name == "CARGO_HOME") {
            share_cargo_settings(&own, &private);
        }
        variables.push((name.into(), private.into()));
    }
    variables
}

/// Adds to the settings that the user's environment already gives git.
fn replace_git_editors(variables: &mut Vec<(OsString, OsString)>) {
    const COUNT: &str = "GIT_CONFIG_COUNT";
    variables.retain(|(name, _)| name != "GIT_EDITOR" && name != "GIT_SEQUENCE_EDITOR");
    let given = variables.iter().rfind(|(name, _)| name == COUNT);
    let given: Option<u16> = given.and_then(|(_, count)| count.to_str()?.parse().ok());
    let mut count = usize::from(given.unwrap_or(0));
    for (key, value) in GIT_EDITORS {
        variables.push((format!("GIT_CONFIG_KEY_{count}").into(), key.into()));
        variables.push((format!("GIT_CONFIG_VALUE_{count}").into(), value.into()));
        count += 1;
    }
    variables.push((COUNT.into(), count.to_string().into()));
}

/// Java ignores `TMPDIR`. The user's own options come last, so that they win.
fn point_java_at(temp: &Path, variables: &mut Vec<(OsString, OsString)>) {
    const NAME: &str = "JAVA_TOOL_OPTIONS";
    // Java joins quoted parts as a shell does, and knows no backslash.
    let quoted = temp.to_string_lossy().replace('"', r#""'"'""#);
    let mut options = OsString::from(format!("-Djava.io.tmpdir=\"{quoted}\""));
    if let Some((_, own)) = variables.iter().rfind(|(name, _)| name == NAME) {
        options.push(" ");
        options.push(own);
    }
    variables.push((NAME.into(), options));
}

/// Mirrors and linkers are set in the user's cargo home, and subcommands are installed there.
fn share_cargo_settings(own: &Path, private: &Path) {
    let _ = std::fs::create_dir(private);
    for name in ["config.toml", "bin"]
        .into_iter()
        .filter(|name| own.join(name).exists())
    {
        // Fails where an earlier run made the link.
        let _ = std::os::unix::fs::symlink(own.join(name), private.join(name));
    }
}
