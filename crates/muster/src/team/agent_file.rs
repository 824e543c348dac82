//! Agents as Markdown with front matter, as in `.claude/agents`.
//!
//! Real front matter is often not valid YAML, and then each field is read on its own. Any doubt about the tools is
//! settled by granting fewer.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use muster_model::Environment;
use muster_tools::BUILTIN_TOOLS;

use super::tool_names::READING;
use super::{Agent, Team, file, quoted};
use crate::types::TeamError;

const TOOLS: [(&str, &str); 7] = [
    ("Read", "file_read"),
    ("Write", "file_write"),
    ("Edit", "file_edit"),
    ("MultiEdit", "file_edit"),
    ("Bash", "bash"),
    ("Grep", "grep"),
    ("Glob", "glob"),
];
const MODELS: [(&str, &str); 3] = [
    ("sonnet", "anthropic/claude-sonnet-5-6"),
    ("opus", "anthropic/claude-opus-5-6"),
    ("haiku", "anthropic/claude-haiku-5-5"),
];
/// Without case, `-` or `_`.
const TOOL_KEYS: [&str; 4] = ["tools", "tool", "allowedtools", "disallowedtools"];

impl Team {
    /// Adds the agents of `agent_files`. An entry of the same name in the team file keeps the fields that it sets.
    pub(crate) fn read_agent_files(
        &mut self,
        workspace: &Path,
        environment: &Environment,
        on_anthropic: bool,
    ) -> Result<(), TeamError> {
        for given in self.agent_files.clone() {
            let named = workspace.join(environment.expand_home(&given));
            let mut files_by_name = BTreeMap::new();
            for path in markdown_files(&named, 0) {
                let name = path.strip_prefix(workspace).unwrap_or(&path);
                let refused = |message: String| TeamError {
                    file: Some(name.to_owned()),
                    position: None,
                    message,
                    hint: None,
                };
                let stem = path.file_stem().unwrap_or_default().to_string_lossy();
                if path != named && stem.eq_ignore_ascii_case("readme") {
                    continue;
                }
                let text = file::read_text(&path, name)?
                    .replace("\r\n", "\n")
                    .replace('\r', "\n");
                let Some(agent) = self.agent_in(&text, &stem, on_anthropic).map_err(refused)?
                else {
                    // Anything else is a note among the agents.
                    if path == named || text.contains("---\nname:") {
                        return Err(refused(
                            "does not start with front matter between two `---` lines".to_owned(),
                        ));
                    }
                    continue;
                };
                if let Some(other) = files_by_name.insert(agent.name.clone(), name.to_owned()) {
                    return Err(refused(format!(
                        "names the agent {}, as {} does",
                        quoted(&agent.name),
                        other.display()
                    )));
                }
                self.adopt(agent);
            }
            // Going on with the built-in team would hand out tools that the user never listed.
            if files_by_name.is_empty() && self.agents.is_empty() {
                return Err(self.explain(super::Problem::at(
                    &["agent_files", &given],
                    format!("{} has no agent in a .md file", quoted(&given)),
                )));
            }
        }
        Ok(())
    }

    fn agent_in(
        &self,
        text: &str,
        stem: &str,
        on_anthropic: bool,
    ) -> Result<Option<Agent>, String> {
        let mut lines = text.trim_start_matches('\u{feff}').trim_start().lines();
        if lines.next().map(str::trim_end) != Some("---") {
            return Ok(None);
        }
        let lines: Vec<&str> = lines.collect();
        let end = lines
            .iter()
            .position(|line| line.trim_end() == "---")
            .ok_or("its front matter has no closing `---`")?;
        let fields = match yaml_fields(&lines[..end]) {
            Some(fields) => fields,
            None => fields_by_line(&lines[..end])?,
        };
        let text_of = |key: &str| {
            fields
                .iter()
                .find(|(known, _)| known == key)
                .map(|(_, raw)| scalar(raw))
                .filter(|text| !text.is_empty())
        };

        let mut tools: Vec<String> = BUILTIN_TOOLS.map(String::from).into();
        for (nth, (_, raw)) in fields
            .iter()
            .filter(|(key, _)| TOOL_KEYS[..3].contains(&&**key))
            .enumerate()
        {
            if has_a_denial(raw) {
                return Err(
                    "`tools` must be a plain list; name those to leave out in `disallowedTools`"
                        .to_owned(),
                );
            }
            // `Bash(git:*)` allows only a part of the tool, which muster cannot enforce, so it grants nothing.
            let listed: Vec<String> = match names_in(raw) {
                names if names == ["*"] => BUILTIN_TOOLS.map(String::from).into(),
                names => names
                    .iter()
                    .filter_map(|name| self.tool_called(name))
                    .collect(),
            };
            tools = listed
                .into_iter()
                .filter(|tool| nth == 0 || tools.contains(tool))
                .collect();
        }
        for name in fields
            .iter()
            .filter(|(key, _)| key == "disallowedtools")
            .flat_map(|(_, raw)| names_in(raw))
        {
            let denied = self.tool_called(name.trim_end_matches('('));
            let overlaps =
                |whole: &str, part: &str| part == whole || part.starts_with(&format!("{whole}__"));
            tools.retain(|tool| {
                denied
                    .as_ref()
                    .is_none_or(|denied| !overlaps(tool, denied) && !overlaps(denied, tool))
            });
        }
        let is =
            |key, value: &str| text_of(key).is_some_and(|given| given.eq_ignore_ascii_case(value));
        if is("permissionmode", "plan") || is("readonly", "true") || is("readonly", "yes") {
            tools.retain(|tool| READING.contains(&tool.as_str()));
        }
        let model = text_of("model")
            .filter(|model| !model.eq_ignore_ascii_case("inherit"))
            .and_then(|model| {
                match MODELS
                    .iter()
                    .find(|(alias, _)| alias.eq_ignore_ascii_case(&model))
                {
                    Some((_, id)) => on_anthropic.then(|| (*id).to_owned()),
                    None => Some(model),
                }
            });
        let turns = |text: String| {
            text.parse()
                .map_err(|_| format!("`maxTurns` is {}, which is no whole number", quoted(&text)))
        };
        Ok(Some(Agent {
            role: text_of("description"),
            instructions: Some(lines[end + 1..].join("\n").trim().to_owned())
                .filter(|body| !body.is_empty()),
            tools: Some(tools),
            model: model.into_iter().collect(),
            max_turns: text_of("maxturns").map(turns).transpose()?,
            ..Agent::new(text_of("name").unwrap_or_else(|| stem.to_owned()))
        }))
    }

    /// muster's name for a tool, if it has the tool.
    fn tool_called(&self, name: &str) -> Option<String> {
        let built_in = TOOLS
            .iter()
            .find(|(theirs, ours)| theirs.eq_ignore_ascii_case(name) || *ours == name)
            .map(|(_, ours)| *ours);
        let on_a_server = name
            .strip_prefix("mcp__")
            .map(|rest| rest.trim_end_matches("__*"))
            .filter(|rest| self.server_of(rest).is_some());
        built_in.or(on_a_server).map(str::to_owned)
    }
}

/// A file as it is named, or the `.md` files in a folder and those below it.
fn markdown_files(path: &Path, depth: usize) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else {
        return vec![path.to_owned()];
    };
    let is_wanted = |path: &PathBuf| {
        if path.is_dir() {
            depth < 3
        } else {
            path.extension().is_some_and(|end| end == "md")
        }
    };
    let visible = entries
        .flatten()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<PathBuf> = visible
        .map(|entry| entry.path())
        .filter(is_wanted)
        .collect();
    paths.sort();
    paths
        .iter()
        .flat_map(|path| markdown_files(path, depth + 1))
        .collect()
}

fn plain_key(key: &str) -> String {
    key.trim().replace(['-', '_', '"', '\''], "").to_lowercase()
}

/// Each key with its value as JSON, where the whole is valid YAML.
fn yaml_fields(lines: &[&str]) -> Option<Vec<(String, String)>> {
    let fields: BTreeMap<String, serde_json::Value> =
        serde_saphyr::from_str_with_options(&lines.join("\n"), file::options()).ok()?;
    let is_one_word = |key: &String| !key.trim().contains(' ');
    fields.keys().all(is_one_word).then(|| {
        fields
            .iter()
            .map(|(key, value)| {
                (
                    plain_key(key),
                    if value.is_null() {
                        String::new()
                    } else {
                        value.to_string()
                    },
                )
            })
            .collect()
    })
}

/// Each key with all that follows its colon, up to the next key.
fn fields_by_line(lines: &[&str]) -> Result<Vec<(String, String)>, String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let margin = lines
        .iter()
        .find(|line| line.contains(':'))
        .map_or(0, |line| indent(line));
    let names_tools = lines.iter().any(|line| {
        line.split_once(':')
            .is_some_and(|(key, _)| plain_key(key) == "tools")
    });
    let mut fields: Vec<(String, String)> = Vec::new();
    for line in lines {
        let (key, rest) = line.split_once([':', '：']).unwrap_or_default();
        let key = plain_key(key);
        let first_word = plain_key(line.split([' ', '=', ':']).next().unwrap_or_default());
        let is_prose = names_tools && first_word != "disallowedtools";
        if (TOOL_KEYS.contains(&&*first_word) && first_word != key && !is_prose)
            || (fields.is_empty() && line.trim_start().starts_with('{'))
        {
            return Err(format!(
                "its front matter cannot be read at {}; write `key: value`",
                quoted(line)
            ));
        }
        let is_key = !key.is_empty()
            && key.bytes().all(|byte| byte.is_ascii_alphabetic())
            && indent(line) <= margin;
        match fields.last_mut() {
            _ if is_key || TOOL_KEYS.contains(&&*key) => fields.push((key, rest.to_owned())),
            Some((_, value)) => value.extend(["\n", line]),
            None => {}
        }
    }
    Ok(fields)
}

/// The value as YAML reads it, or else as it is written.
fn scalar(raw: &str) -> String {
    let read: Result<BTreeMap<String, String>, _> =
        serde_saphyr::from_str_with_options(&format!("value: {raw}\n"), file::options());
    read.ok()
        .and_then(|mut map| map.remove("value"))
        .unwrap_or_else(|| raw.to_owned())
        .trim()
        .to_owned()
}

/// As in `{bash: false}` or `all except Bash`, where a tool that is named is not wanted.
fn has_a_denial(raw: &str) -> bool {
    let denies = |word: &String| {
        ["false", "no", "off", "deny", "not", "except", "without"].contains(&&*word.to_lowercase())
    };
    // Prose that follows the list in broken front matter is no part of it.
    let own = raw
        .lines()
        .enumerate()
        .take_while(|(nth, line)| *nth == 0 || line.starts_with([' ', '\t', '-']));
    let own: Vec<&str> = own.map(|(_, line)| line).collect();
    names_in(&own.join("\n").replace('!', " not "))
        .iter()
        .any(denies)
}

/// The words of a list in any style. One that had a part in brackets keeps only the opening bracket.
fn names_in(raw: &str) -> Vec<String> {
    let mut depth = 0_usize;
    let uncommented = raw.lines().flat_map(|line| {
        line.split('#')
            .next()
            .unwrap_or_default()
            .chars()
            .chain([' '])
    });
    let outside_brackets = uncommented.filter(|c| {
        let was_outside = depth == 0;
        depth = (depth + usize::from(*c == '(')).saturating_sub(usize::from(*c == ')'));
        was_outside
    });
    let text = outside_brackets
        .collect::<String>()
        .replace(" (", "(")
        .replace("\\n", " ");
    text.split(|c: char| !c.is_alphanumeric() && !"_-.*(".contains(c))
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect()
}
