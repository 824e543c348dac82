//! The environment of a command: no secrets, and package caches of its own.

use std::ffi::{OsStr, OsString};

use super::settings_files::{is_a_package_setting, is_a_private_git_setting};
use super::urls::{FoundUrl, urls_in, without_logins};
use super::{Network, Policy, caches};
use crate::toolchains::toolchains;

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

const UNSIGNED: [(&str, &str); 3] = [
    ("commit.gpgSign", "false"),
    ("tag.gpgSign", "false"),
    ("tag.forceSignAnnotated", "false"),
];

fn is_secret(policy: &Policy, name: &OsStr, value: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let value = value.to_string_lossy();
    let is_passed = policy.passed.iter().any(|passed| *passed == name) || is_a_proxy(&name);
    let may_have_a_password = value.contains('@') || value.contains("password=");
    let has_a_password =
        || may_have_a_password && urls_in(&value).iter().any(FoundUrl::has_a_secret);
    policy.keys.iter().any(|key| value.contains(key))
        || (!is_passed && (sounds_secret(&name) || has_a_password()))
}

/// Commands get these only where they have no proxy of muster's.
fn is_a_proxy(name: &str) -> bool {
    ["http_proxy", "https_proxy", "all_proxy", "ftp_proxy"].contains(&&*name.to_lowercase())
}

/// Without its registry a package manager would ask the public one, and git fails on half a pair.
fn drop_logins_from_settings(policy: &Policy, variables: &mut [(OsString, OsString)]) {
    for (name, value) in variables {
        let name = name.to_string_lossy();
        let is_a_setting = is_a_package_setting(&name) || name.starts_with("GIT_CONFIG_");
        if let Some(text) = value.to_str().filter(|_| is_a_setting)
            && !policy.passed.iter().any(|passed| *passed == name)
        {
            *value = without_logins(text).into_owned().into();
        }
    }
}

/// This is how a server often gives git a token, as a header or a helper. Git fails on a gap in the numbers, so another
/// setting takes the place of each.
fn drop_private_git_settings(policy: &Policy, variables: &mut Vec<(OsString, OsString)>) {
    let is_passed = |name: &str| policy.passed.iter().any(|passed| passed == name);
    let text_of = |wanted: &str| {
        let found = variables.iter().rfind(|(name, _)| name == wanted);
        found.map(|(_, value)| value.to_string_lossy().into_owned())
    };
    let mut replacements: Vec<(OsString, OsString)> = Vec::new();
    for number in 0.. {
        let [key, value] = ["KEY", "VALUE"].map(|part| format!("GIT_CONFIG_{part}_{number}"));
        let Some(setting) = text_of(&key) else {
            break;
        };
        if !is_passed(&value)
            && is_a_private_git_setting(&setting, &text_of(&value).unwrap_or_default())
        {
            replacements.extend([
                (key.into(), "muster.withheld".into()),
                (value.into(), "true".into()),
            ]);
        }
    }
    // What `git -c` passes on to the programs that it starts.
    let is_from_git =
        |name: &OsString| name == "GIT_CONFIG_PARAMETERS" && !is_passed("GIT_CONFIG_PARAMETERS");
    variables.retain(|(name, _)| {
        !is_from_git(name) && replacements.iter().all(|(replaced, _)| replaced != name)
    });
    variables.extend(replacements);
}

pub(super) fn lead_to_the_proxy(port: u16, variables: &mut Vec<(OsString, OsString)>) {
    let names = toolchains().flat_map(|tool| &tool.proxy_variables);
    variables.retain(|(name, _)| !names.clone().any(|own| name.eq_ignore_ascii_case(own)));
    let address = format!("http://127.0.0.1:{port}");
    variables.extend(names.map(|name| (name.into(), address.clone().into())));
    for name in ["no_proxy", "NO_PROXY"] {
        variables.push((name.into(), "localhost,127.0.0.1,::1".into()));
    }
    variables.push(("NODE_USE_ENV_PROXY".into(), "1".into()));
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
    drop_logins_from_settings(policy, &mut variables);
    drop_private_git_settings(policy, &mut variables);
    variables.retain(|(name, value)| !is_secret(policy, name, value));
    variables.push(("TMPDIR".into(), policy.temp.clone().into()));
    variables.extend(UNATTENDED.map(|(name, value)| (name.into(), value.into())));
    variables.retain(|(name, _)| name != "GIT_EDITOR" && name != "GIT_SEQUENCE_EDITOR");
    add_git_settings(&GIT_EDITORS, &mut variables);
    if policy.enforced && policy.user_signs {
        add_git_settings(&UNSIGNED, &mut variables);
    }
    variables.extend(caches::output_variables(policy));
    if policy.enforced && !matches!(policy.network, Network::Open) {
        variables.retain(|(name, _)| !is_a_proxy(&name.to_string_lossy()));
    }
    variables
}

/// Adds to the settings that the user's environment already gives git.
fn add_git_settings(settings: &[(&str, &str)], variables: &mut Vec<(OsString, OsString)>) {
    const COUNT: &str = "GIT_CONFIG_COUNT";
    let given = variables.iter().rfind(|(name, _)| name == COUNT);
    let given: Option<u16> = given.and_then(|(_, count)| count.to_str()?.parse().ok());
    let mut count = usize::from(given.unwrap_or(0));
    for (key, value) in settings {
        variables.push((format!("GIT_CONFIG_KEY_{count}").into(), key.into()));
        variables.push((format!("GIT_CONFIG_VALUE_{count}").into(), value.into()));
        count += 1;
    }
    variables.push((COUNT.into(), count.to_string().into()));
}
