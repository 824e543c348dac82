//! An agent's account of one of its tool calls, put in the terms of muster's own tools.

use std::path::{Path, PathBuf};
use std::time::Instant;

use indexmap::IndexSet;
use serde_json::{Map, Value};
use similar::TextDiff;

/// Agents do not agree on the names of a tool's arguments.
const FOLDER_ARGUMENTS: [&str; 4] = ["cwd", "workdir", "directory", "dir_path"];
const PATH_ARGUMENTS: [&str; 4] = ["path", "file_path", "filePath", "filepath"];
const DIFF_TIME: std::time::Duration = std::time::Duration::from_secs(1);

pub(super) struct ReportedCall {
    pub started: Instant,
    /// Each as it was last given.
    fields: Map<String, Value>,
    /// Some agents give it only when they ask for permission.
    diff: String,
    /// The files that it has named, as the agent gives them.
    pub paths: IndexSet<PathBuf>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A command line, also from a list of words. A shell's `-c` stands for its script.
fn command_line(command: &Value) -> Option<String> {
    if let Some(line) = command.as_str() {
        return Some(line.to_owned());
    }
    let words: Vec<&str> = command
        .as_array()?
        .iter()
        .map(Value::as_str)
        .collect::<Option<_>>()?;
    Some(match words[..] {
        [
            "sh" | "bash" | "/bin/sh" | "/bin/bash",
            "-c" | "-lc",
            script,
        ] => script.to_owned(),
        _ => {
            let quote = |word: &&str| format!("'{}'", word.replace('\'', r"'\''"));
            Vec::from_iter(words.iter().map(quote)).join(" ")
        }
    })
}

impl ReportedCall {
    pub fn new() -> Self {
        Self {
            started: Instant::now(),
            fields: Map::new(),
            diff: String::new(),
            paths: IndexSet::new(),
        }
    }

    /// An update has only the fields that have changed.
    pub fn update(&mut self, update: &Value, root: &Path) {
        let given = update.as_object().into_iter().flatten();
        let is_given = |value: &Value| {
            !value.is_null() && value.as_object().is_none_or(|fields| !fields.is_empty())
        };
        for (name, value) in given.filter(|(_, value)| is_given(value)) {
            self.fields.insert(name.clone(), value.clone());
        }
        let places = items(&update["locations"]).chain(items(&update["content"]));
        let named = PATH_ARGUMENTS.iter().map(|name| &update["rawInput"][name]);
        let paths = named.chain(places.map(|place| &place["path"]));
        self.paths
            .extend(paths.filter_map(Value::as_str).map(PathBuf::from));
        let diffs = items(&update["content"]).filter(|part| part["type"] == "diff");
        let diff: String = diffs.map(|part| unified_diff(part, root)).collect();
        if !diff.is_empty() {
            self.diff = diff;
        }
    }

    fn field(&self, name: &str) -> &Value {
        self.fields.get(name).unwrap_or(&Value::Null)
    }

    pub fn title(&self) -> &str {
        self.field("title").as_str().unwrap_or_default()
    }

    /// `Some` once it has ended, with whether it failed.
    pub fn has_failed(&self) -> Option<bool> {
        match self.field("status").as_str()? {
            "completed" => Some(false),
            "failed" | "cancelled" => Some(true),
            _ => None,
        }
    }

    /// The tool of muster's that does the same, if the agent says what kind of call it is.
    pub fn tool(&self) -> Option<&'static str> {
        Some(match self.field("kind").as_str().unwrap_or_default() {
            "execute" => "bash",
            "edit" | "delete" | "move" => "file_edit",
            _ if !self.field("rawInput")["command"].is_null() => "bash",
            "read" => "file_read",
            "search" => "grep",
            "fetch" => "web_fetch",
            "think" => "think",
            _ => return None,
        })
    }

    /// All that decides what the call does, and none of what an agent may word anew when it asks again.
    pub fn arguments(&self, root: &Path) -> Map<String, Value> {
        let input = self.field("rawInput");
        let mut arguments = Map::new();
        if self.tool() == Some("bash")
            && let Some(command) = command_line(&input["command"])
        {
            arguments.insert("command".to_owned(), command.into());
            let folder = FOLDER_ARGUMENTS
                .iter()
                .find_map(|name| input[name].as_str());
            if let Some(folder) =
                folder.filter(|folder| !folder.is_empty() && Path::new(folder) != root)
            {
                arguments.insert("cwd".to_owned(), folder.into());
            }
            return arguments;
        }
        let paths =
            IndexSet::<String>::from_iter(self.paths.iter().map(|path| relative(path, root)));
        if !paths.is_empty() {
            arguments.insert("path".to_owned(), Vec::from_iter(paths).join(", ").into());
        }
        if !self.diff.is_empty() && self.tool() == Some("file_edit") {
            arguments.insert("diff".to_owned(), format!("\n{}", self.diff).into());
            return arguments;
        }
        let others = input.as_object().into_iter().flatten();
        let others = others.filter(|(name, _)| !PATH_ARGUMENTS.contains(&name.as_str()));
        arguments.extend(others.map(|(name, value)| (name.clone(), value.clone())));
        if input.is_null() || matches!(self.tool(), None | Some("bash")) {
            arguments.entry("title").or_insert(self.title().into());
        }
        arguments
    }

    pub fn result(&self) -> String {
        let texts =
            items(self.field("content")).filter_map(|part| part["content"]["text"].as_str());
        let text = Vec::from_iter(texts).join("\n");
        match self.field("rawOutput") {
            _ if !text.is_empty() => text,
            Value::Null => "(no output)".to_owned(),
            Value::String(output) => output.clone(),
            other => other.to_string(),
        }
    }
}

fn relative(path: &Path, root: &Path) -> String {
    path.strip_prefix(root)
        .unwrap_or(path)
        .display()
        .to_string()
}

fn unified_diff(part: &Value, root: &Path) -> String {
    let [path, old, new] =
        ["path", "oldText", "newText"].map(|name| part[name].as_str().unwrap_or_default());
    let path = relative(path.as_ref(), root);
    let diff = TextDiff::configure()
        .timeout(DIFF_TIME)
        .diff_lines(old, new);
    diff.unified_diff()
        .missing_newline_hint(false)
        .header(&path, &path)
        .to_string()
}
