//! A backlog's open items as tasks. An item is only ever a description, so it can set no check.

use std::collections::HashSet;

use serde::Deserialize;

use super::lenient::MOST_TASKS;
use super::tool_names::WRITING;
use super::{Problem, Task, Team};

const FILE_TOOLS: [&str; 2] = ["file_write", "file_edit"];

/// As `gh issue list --json number,title,body` prints it.
#[derive(Deserialize)]
struct Issue {
    number: Option<u64>,
    title: String,
    body: Option<String>,
    state: Option<String>,
}

pub(super) fn tasks_in(text: &str) -> Result<Vec<Task>, String> {
    let text = text.trim_start_matches('\u{feff}');
    let after_bracket = text.trim_start().strip_prefix('[').map(str::trim_start);
    let is_json = after_bracket.is_some_and(|rest| rest.starts_with(['{', ']']));
    let tasks = if is_json {
        issues_in(text)?
    } else {
        open_items_in(text)
    };
    match tasks.len() {
        0 => Err("the backlog has no open item, such as `- [ ] Fix the parser`".to_owned()),
        count if count > MOST_TASKS => Err(format!("the backlog has over {MOST_TASKS} open items")),
        _ => Ok(tasks),
    }
}

fn issues_in(json: &str) -> Result<Vec<Task>, String> {
    let issues: Vec<Issue> = serde_json::from_str(json).map_err(|error| {
        format!("the backlog is not a JSON array of {{number, title, body}}: {error}")
    })?;
    let mut ids = HashSet::new();
    let mut tasks = Vec::new();
    for (issue, place) in issues.into_iter().zip(1..) {
        let id = issue
            .number
            .map_or(format!("item-{place}"), |number| format!("issue-{number}"));
        if !ids.insert(id.clone()) {
            return Err(format!("the backlog has {id} twice"));
        }
        if issue
            .state
            .is_none_or(|state| state.to_lowercase().starts_with("open"))
        {
            let description = format!("{}\n\n{}", issue.title, issue.body.unwrap_or_default());
            tasks.push(Task::new(id, description.replace("\r\n", "\n").trim()));
        }
    }
    Ok(tasks)
}

/// Whether a line's box is open, and the text after it.
fn checkbox(line: &str) -> Option<(bool, &str)> {
    let line = line.trim_start();
    let after_number = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let markers: &[char] = if after_number.len() < line.len() {
        &['.', ')']
    } else {
        &['-', '*', '+']
    };
    let (mark, text) = after_number
        .strip_prefix(markers)?
        .trim_start()
        .strip_prefix('[')?
        .split_once(']')?;
    let is_a_box = mark.chars().count() <= 1 && !text.starts_with('(');
    is_a_box.then(|| (mark.trim().is_empty(), text.trim()))
}

fn indent_of(line: &str) -> usize {
    let blanks = line.chars().take_while(|c| c.is_whitespace());
    blanks.map(|blank| if blank == '\t' { 4 } else { 1 }).sum()
}

/// What ends the code block or the comment that this line opens.
fn closer_of(line: &str) -> Option<&str> {
    let line = line.trim();
    let fences = ['`', '~'].map(|mark| &line[..line.len() - line.trim_start_matches(mark).len()]);
    let opens_a_comment = line
        .rsplit_once("<!--")
        .is_some_and(|(_, rest)| !rest.contains("-->"));
    fences
        .into_iter()
        .find(|fence| fence.len() >= 3)
        .or(opens_a_comment.then_some("-->"))
}

/// Whether a line starts something new, and is not the one before it going on.
fn starts_a_block(line: &str) -> bool {
    let first_word = line.split_whitespace().next().unwrap_or_default();
    let is_numbered = first_word
        .trim_end_matches(['.', ')'])
        .parse::<u32>()
        .is_ok()
        && first_word.ends_with(['.', ')']);
    is_numbered || first_word.starts_with(['-', '*', '+', '#', '>', '<', '='])
}

/// An open item has all that is indented under it, be it further boxes, and all that follows with no blank line.
fn open_items_in(markdown: &str) -> Vec<Task> {
    let mut items: Vec<String> = Vec::new();
    let mut open_at = None;
    let mut hidden_until: Option<&str> = None;
    let mut follows_a_blank = false;
    for line in markdown.lines() {
        let is_blank = line.trim().is_empty();
        let is_hidden = hidden_until.is_some();
        let goes_on = open_at.is_some_and(|indent| {
            is_hidden
                || is_blank
                || indent_of(line) > indent
                || !(follows_a_blank || starts_a_block(line))
        });
        match (items.last_mut(), checkbox(line)) {
            (Some(item), _) if goes_on => item.extend(["\n", line]),
            (_, Some((true, text))) if !is_hidden => {
                items.push(text.to_owned());
                open_at = Some(indent_of(line));
            }
            _ => open_at = None,
        }
        hidden_until = match hidden_until {
            Some(end) => Some(end).filter(|end| !line.contains(end)),
            // An item may well speak of a comment.
            None if checkbox(line).is_some() => None,
            None => closer_of(line),
        };
        follows_a_blank = is_blank;
    }
    let items = items
        .iter()
        .map(|item| item.trim())
        .filter(|item| !item.is_empty());
    items
        .zip(1..)
        .map(|(item, place)| Task::new(format!("item-{place}"), item))
        .collect()
}

impl Team {
    /// Makes the backlog the team's tasks, for its first agent that can write.
    pub(super) fn take_up_backlog(&mut self) -> Result<(), Problem> {
        if self.backlog.is_empty() {
            return Ok(());
        }
        let first_with = |tools: &[&str]| {
            self.agents
                .iter()
                .find(|agent| tools.iter().any(|tool| agent.has_tool(tool)))
        };
        let Some(writer) = first_with(&FILE_TOOLS).or_else(|| first_with(&WRITING)) else {
            return Err(Problem::at(
                &["agents"],
                "no agent can write files, so none can work on a backlog",
            )
            .hint("give one the tools file_write and file_edit, or bash"));
        };
        self.tasks = std::mem::take(&mut self.backlog)
            .into_iter()
            .map(|task| task.agent(&writer.name))
            .collect();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::tasks_in;

    fn items(text: &str) -> Vec<String> {
        let tasks = tasks_in(text).unwrap();
        tasks
            .iter()
            .map(|task| format!("{}: {}", task.id, task.description))
            .collect()
    }

    #[test]
    fn open_boxes_are_items_with_all_that_is_indented_under_them() {
        let text = "\u{feff}[A link](x)\r\n- [ ] One\r\n\r\n  - [ ] part\r\n- [x] Done\r\n\t1. [ ] Two\r\n\r\n```\n- [ ] sample\n```\n<!--\n- [ ] hidden\n-->\n- [a](b)\n+ [ ] Three";

        assert_eq!(
            items(text),
            [
                "item-1: One\n\n  - [ ] part",
                "item-2: Two",
                "item-3: Three"
            ]
        );
    }

    #[test]
    fn an_item_goes_on_until_a_blank_line_or_another_block() {
        let text = "- [ ] One that is\nwrapped\n```\n- [ ] code\n\n```\n\nProse <!-- old\n- [ ] hidden\n-->\n````\n```\n- [ ] sample\n````\n- [ ] Two\n## Later";

        assert_eq!(
            items(text),
            [
                "item-1: One that is\nwrapped\n```\n- [ ] code\n\n```",
                "item-2: Two"
            ]
        );
    }

    #[test]
    fn issues_give_their_words_and_nothing_else() {
        let json = r#"[{"number": 7, "title": "Fix", "body": null, "checks": ["rm x"]}, {"number": 8, "title": "Old", "state": "CLOSED"}]"#;

        assert_eq!(items(json), ["issue-7: Fix"]);
        assert!(tasks_in(json).unwrap()[0].checks.is_empty());
        assert!(tasks_in("[{\"number\": 1}]").unwrap_err().contains("title"));
        assert!(tasks_in("[]").unwrap_err().contains("no open item"));
    }
}
