//! An opening prompt that can be made to fit a window.

use muster_tools::excerpt;

/// A section shorter than this says nothing, so beyond it sections are left out instead of cut.
const LEAST_SHARE: usize = 40;

/// Text that is never cut, with sections in its middle that share the remaining room fairly.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Prompt {
    head: String,
    sections: Vec<(String, String)>,
    tail: Vec<String>,
}

impl Prompt {
    pub fn new(head: impl Into<String>) -> Self {
        Self {
            head: head.into(),
            ..Self::default()
        }
    }

    /// Adds a section, unless there is no text.
    #[must_use]
    pub fn section(mut self, title: impl std::fmt::Display, text: impl Into<String>) -> Self {
        let text = text.into();
        if !text.trim().is_empty() {
            self.sections.push((format!("\n\n## {title}\n"), text));
        }
        self
    }

    /// Adds a closing paragraph.
    #[must_use]
    pub fn then(mut self, text: impl Into<String>) -> Self {
        self.tail.push(text.into());
        self
    }

    pub fn head(&self) -> &str {
        &self.head
    }

    /// The prompt in at most `room` bytes, unless its fixed text alone is longer.
    pub fn render(&self, room: usize) -> String {
        let mut left = room.saturating_sub(
            self.head.len() + self.tail.iter().map(|text| text.len() + 2).sum::<usize>(),
        );
        let mut least = 0;
        let fitting = self.sections.iter().take_while(|(title, text)| {
            least += title.len() + text.len().min(LEAST_SHARE);
            least + LEAST_SHARE <= left
        });
        let shown = &self.sections[..fitting.count()];
        left = left.saturating_sub(
            LEAST_SHARE + shown.iter().map(|(title, _)| title.len()).sum::<usize>(),
        );
        let share = fair_share(shown.iter().map(|(_, text)| text.len()).collect(), left);

        let mut text = self.head.clone();
        for (title, body) in shown {
            text.extend([title.as_str(), excerpt(body, share).trim_end()]);
        }
        if shown.len() < self.sections.len() {
            text.push_str(&format!(
                "\n\n[{} more sections did not fit]",
                self.sections.len() - shown.len()
            ));
        }
        self.tail
            .iter()
            .for_each(|paragraph| text.extend(["\n\n", paragraph.trim_end()]));
        text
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
