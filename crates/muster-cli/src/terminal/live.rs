//! The rows under the progress lines: one for each task at work, and one for the whole run.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use console::{Alignment, Style, measure_text_width, pad_str, truncate_str};
use muster::{AgentState, Choice, Event, EventKind, GateKind, TaskStatus};

use super::plain;

const MOST_ROWS: usize = 20;
const TAIL_BYTES: usize = 600;
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

struct Row {
    agent: String,
    state: AgentState,
    /// Its calls, or the end of what it is writing.
    detail: String,
    since: Instant,
}

/// What the events so far add up to.
#[derive(Default)]
pub(super) struct Live {
    rows: HashMap<String, Row>,
    statuses: HashMap<String, TaskStatus>,
    tokens: u64,
    cost: f64,
    has_unpriced_calls: bool,
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
}

impl Live {
    fn row(&mut self, task: &str, agent: &str) -> &mut Row {
        let new = || Row {
            agent: agent.to_owned(),
            state: AgentState::Thinking,
            detail: String::new(),
            since: Instant::now(),
        };
        self.rows.entry(task.to_owned()).or_insert_with(new)
    }

    pub fn take_in(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Run {
                models,
                max_tokens,
                max_cost,
                ..
            } if !models.is_empty() => (self.max_tokens, self.max_cost) = (*max_tokens, *max_cost),
            EventKind::Gate {
                kind: GateKind::Budget,
                decision: Some(decision),
                ..
            } if decision.choice == Choice::Answered => {
                let total = decision.message.as_deref().unwrap_or_default().trim();
                self.max_tokens = total.parse().ok().or(self.max_tokens);
                self.max_cost = total
                    .strip_prefix('$')
                    .and_then(|dollars| dollars.parse().ok())
                    .or(self.max_cost);
            }
            EventKind::Plan { tasks, .. } => self.statuses.extend(
                tasks
                    .iter()
                    .map(|task| (task.id.clone(), TaskStatus::Pending)),
            ),
            EventKind::Task { task, status, .. } => {
                self.statuses.insert(task.clone(), *status);
                self.rows.remove(task);
            }
            // A task goes on to its checks, and a step is over.
            EventKind::Agent {
                task,
                status: TaskStatus::Done | TaskStatus::Failed,
                ..
            } if !self.statuses.contains_key(task) => {
                self.rows.remove(task);
            }
            EventKind::State {
                task,
                agent,
                to,
                calls,
                ..
            } => {
                let row = self.row(task, agent);
                (row.agent, row.state, row.detail) = (agent.clone(), *to, calls.clone());
            }
            EventKind::Delta {
                task, agent, text, ..
            } => {
                let detail = &mut self.row(task, agent).detail;
                detail.push_str(text);
                detail.drain(..detail.floor_char_boundary(detail.len().saturating_sub(TAIL_BYTES)));
            }
            EventKind::LlmCall {
                input_tokens,
                output_tokens,
                cost_usd,
                ..
            } => {
                self.tokens = self
                    .tokens
                    .saturating_add(input_tokens.saturating_add(*output_tokens));
                self.cost += cost_usd.unwrap_or_default();
                self.has_unpriced_calls |= cost_usd.is_none();
            }
            _ => {}
        }
    }

    /// At most `height` rows, each narrower than `width`.
    pub fn render(&self, height: usize, width: usize) -> Vec<String> {
        let width = width.saturating_sub(1).max(1);
        let mut rows: Vec<(&String, &Row)> = self.rows.iter().collect();
        rows.sort_unstable_by_key(|(task, row)| (row.since, *task));
        let hidden = rows
            .split_off(rows.len().min(MOST_ROWS).min(height.saturating_sub(4)))
            .len();
        let widest = |text: fn(&String, &Row) -> usize| {
            rows.iter()
                .map(|(task, row)| text(task, row))
                .max()
                .unwrap_or_default()
        };
        let columns = (
            widest(|task, _| measure_text_width(task)).min(width / 3),
            widest(|_, row| measure_text_width(&row.agent)).min(width / 6),
        );
        let mut lines: Vec<String> = rows
            .iter()
            .map(|(task, row)| row.render(task, columns, width))
            .collect();
        lines.extend((hidden > 0).then(|| format!("  and {hidden} more at work")));
        let (counts, spending) = (self.counts(), self.spending());
        let joined = format!("{counts} · {spending}");
        let totals = if counts.is_empty() {
            vec![spending]
        } else if measure_text_width(&joined) <= width {
            vec![joined]
        } else {
            vec![counts, spending]
        };
        lines.extend(
            totals
                .iter()
                .map(|line| Style::new().for_stderr().bold().apply_to(line).to_string()),
        );
        lines
            .iter()
            .map(|line| truncate_str(line, width, "…").into_owned())
            .collect()
    }

    fn counts(&self) -> String {
        let mut counts = BTreeMap::new();
        self.statuses
            .values()
            .for_each(|status| counts.entry(*status as u8).or_insert((*status, 0)).1 += 1);
        counts
            .values()
            .map(|(status, count)| format!("{count} {status}"))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn spending(&self) -> String {
        let short = |tokens: u64| match tokens {
            ..10_000 => tokens.to_string(),
            10_000..1_000_000 => format!("{}k", tokens / 1000),
            _ => format!("{:.2}M", tokens as f64 / 1e6),
        };
        let of_tokens = self
            .max_tokens
            .map_or_else(String::new, |most| format!(" of {}", short(most)));
        let of_cost = self
            .max_cost
            .map_or_else(String::new, |most| format!(" of ${most:.2}"));
        let cost = if self.has_unpriced_calls {
            "cost unknown".to_owned()
        } else {
            format!("${:.2}{of_cost}", self.cost)
        };
        format!("{}{of_tokens} tokens · {cost}", short(self.tokens))
    }
}

fn one_line(text: &str) -> String {
    plain(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Row {
    fn render(
        &self,
        task: &str,
        (task_width, agent_width): (usize, usize),
        width: usize,
    ) -> String {
        let cell = |text: &str, width| {
            pad_str(&one_line(text), width, Alignment::Left, Some("…")).into_owned()
        };
        let (style, elapsed) = (Style::new().for_stderr(), self.since.elapsed());
        let (state, colour) = match self.state {
            AgentState::Idle => ("checking".to_owned(), style.clone().green()),
            AgentState::Waiting => ("waiting".to_owned(), style.clone().yellow()),
            other => (other.to_string(), style.clone().cyan()),
        };
        let spinner = SPINNER[(elapsed.as_millis() / 100) as usize % SPINNER.len()];
        let time = format!("{}:{:02}", elapsed.as_secs() / 60, elapsed.as_secs() % 60);
        let start = format!(
            "{} {} {} {} {time} ",
            colour.apply_to(spinner),
            cell(task, task_width),
            cell(&self.agent, agent_width),
            colour.apply_to(format!("{state:8}"))
        );
        let (detail, room) = (
            one_line(&self.detail),
            width.saturating_sub(measure_text_width(&start)),
        );
        let mut endings = detail.char_indices().map(|(place, _)| &detail[place..]);
        let shown = if self.state == AgentState::Thinking {
            endings.find(|ending| measure_text_width(ending) <= room)
        } else {
            endings.next()
        };
        format!("{start}{}", style.dim().apply_to(shown.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_fit_any_window_and_hold_no_control_character() {
        let mut live = Live::default();
        for task in 0..1000 {
            live.row(&format!("任务\n{task}"), "开发者").detail = "宽字符 \u{1b}[2J\r".repeat(30);
        }
        console::set_colors_enabled_stderr(false);

        for (height, width) in [(24, 80), (10, 31), (5, 8), (50, 200)] {
            let rows = live.render(height, width);
            assert!(
                rows.len() < height && rows[0].contains('任') == (width > 8),
                "{rows:?}"
            );
            assert!(
                rows.iter()
                    .all(|row| measure_text_width(row) < width && !row.contains(char::is_control)),
                "{rows:?}"
            );
        }
    }
}
