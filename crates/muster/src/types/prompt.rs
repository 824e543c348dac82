//! An opening prompt that can be made to fit a window.

use std::sync::Arc;

use muster_tools::excerpt;
use serde::{Deserialize, Serialize};

/// A section shorter than this says nothing, so it is left out instead of cut further.
const LEAST_SHARE: usize = 40;

/// A prompt that fits any model: its start and end are never cut, and the sections between them
/// share the room that the model's window leaves.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[must_use]
pub struct Prompt {
    head: String,
    /// Each heading with its text, which is shared because one output can feed many tasks.
    sections: Vec<(String, Arc<str>)>,
    tail: Vec<String>,
}

impl Prompt {
    /// A prompt that starts with `head`.
    pub fn new(head: impl Into<String>) -> Self {
        Self {
            head: head.into(),
            ..Self::default()
        }
    }

    /// Adds a section, unless there is no text.
    pub fn section(self, title: impl std::fmt::Display, text: impl AsRef<str>) -> Self {
        self.shared_section(title, text.as_ref().into())
    }

    /// Adds a closing paragraph.
    pub fn then(mut self, text: impl Into<String>) -> Self {
        self.tail.push(text.into());
        self
    }

    pub(crate) fn shared_section(mut self, title: impl std::fmt::Display, text: Arc<str>) -> Self {
        if !text.trim_start().is_empty() {
            self.sections.push((format!("\n\n## {title}\n"), text));
        }
        self
    }

    pub(crate) fn head(&self) -> &str {
        &self.head
    }

    /// The same prompt with no section longer than `bytes`.
    pub(crate) fn clipped(mut self, bytes: usize) -> Self {
        for (_, text) in &mut self.sections {
            if text.len() > bytes {
                *text = excerpt(text, bytes).into();
            }
        }
        self
    }

    /// The prompt in at most `room` bytes, unless its fixed text alone is longer.
    pub(crate) fn render(&self, room: usize) -> String {
        let tail_bytes: usize = self.tail.iter().map(|text| text.len() + 2).sum();
        let room = room.saturating_sub(self.head.len() + tail_bytes);
        let shown = self.sections_that_fit(room);
        let heading_bytes: usize = shown.iter().map(|(heading, _)| heading.len()).sum();
        let sizes = shown.iter().map(|(_, text)| text.len()).collect();
        let share = fair_share(sizes, room.saturating_sub(LEAST_SHARE + heading_bytes));

        let mut text = self.head.clone();
        for (heading, body) in shown {
            text.push_str(heading);
            text.push_str(excerpt(body, share).trim_end());
        }
        let left_out = self.sections.len() - shown.len();
        if left_out > 0 {
            text.push_str(&format!("\n\n[{left_out} more sections did not fit]"));
        }
        for paragraph in &self.tail {
            text.push_str("\n\n");
            text.push_str(paragraph.trim_end());
        }
        text
    }

    fn sections_that_fit(&self, room: usize) -> &[(String, Arc<str>)] {
        let mut least = 0;
        let fitting = self.sections.iter().take_while(|(heading, text)| {
            least += heading.len() + text.len().min(LEAST_SHARE);
            least + LEAST_SHARE <= room
        });
        &self.sections[..fitting.count()]
    }
}

/// The largest size to which the long texts can be cut, when the short ones are kept whole.
fn fair_share(mut sizes: Vec<usize>, mut room: usize) -> usize {
    sizes.sort_unstable();
    for (kept, size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - kept);
        if *size > share {
            return share;
        }
        room -= size;
    }
    usize::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_sections_stay_whole_and_long_ones_share_the_rest() {
        let prompt = Prompt::new("HEAD")
            .section("a", "x".repeat(9000))
            .section("b", "SHORT")
            .section("c", "y".repeat(5000));
        let text = prompt.then("TAIL").render(2000);
        assert!(
            text.len() <= 2000
                && text.starts_with("HEAD")
                && text.ends_with("TAIL")
                && text.contains("SHORT")
        );
        assert!(
            text.matches('x')
                .count()
                .abs_diff(text.matches('y').count())
                < 10
                && text.matches('x').count() > 800
        );
    }

    #[test]
    fn a_join_too_wide_for_any_cut_says_what_it_left_out() {
        let text = (0..5000)
            .fold(Prompt::new("HEAD"), |prompt, n| {
                prompt.section(n, "z".repeat(99))
            })
            .render(2000);
        assert!(text.len() <= 2000 && text.contains("more sections did not fit"));
    }
}
