//! Keeping the head and the tail of long text, where the start of a job and its verdict are.

use std::borrow::Cow;
use std::collections::VecDeque;

fn gap(bytes: impl std::fmt::Display) -> String {
    format!("\n[... {bytes} bytes left out ...]\n")
}

/// `text` in at most `limit` bytes, with a note in the middle where it was cut and the note fits.
pub fn excerpt(text: &str, limit: usize) -> Cow<'_, str> {
    cut_in_the_middle(text, limit, |room| room * 2 / 3)
}

/// As [`excerpt`], for a command's output, whose failure is near its end.
pub fn output_excerpt(text: &str, limit: usize) -> Cow<'_, str> {
    cut_in_the_middle(text, limit, head_of_output)
}

fn head_of_output(room: usize) -> usize {
    room / 5
}

fn cut_in_the_middle(text: &str, limit: usize, head_in: fn(usize) -> usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let Some(room) = limit
        .checked_sub(gap(text.len()).len())
        .filter(|room| *room >= 80)
    else {
        return text[..text.floor_char_boundary(limit)].into();
    };
    let head = text.floor_char_boundary(head_in(room));
    let tail = text.ceil_char_boundary(text.len() - (room - head_in(room)));
    format!("{}{}{}", &text[..head], gap(tail - head), &text[tail..]).into()
}

/// The same for a stream of any length, in fixed memory.
pub(crate) struct HeadAndTail {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    limit: usize,
    left_out: u64,
}

impl HeadAndTail {
    pub fn new(limit: usize) -> Self {
        Self {
            head: Vec::new(),
            tail: VecDeque::new(),
            limit,
            left_out: 0,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let head_room = head_of_output(self.limit);
        let (for_head, rest) = bytes.split_at(bytes.len().min(head_room - self.head.len()));
        self.head.extend_from_slice(for_head);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(self.limit - head_room);
        self.tail.drain(..excess);
        self.left_out += excess as u64;
    }

    pub fn into_text(mut self) -> String {
        if self.left_out > 0 {
            self.head.extend_from_slice(gap(self.left_out).as_bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_fits_any_limit_and_keeps_both_ends() {
        let text = format!("start{}end", "漢字".repeat(100));
        assert!((0..700).all(|limit| excerpt(&text, limit).len() <= limit));
        let cut = excerpt(&text, 200);
        assert!(cut.starts_with("start") && cut.ends_with("end") && cut.contains("left out"));
    }
}
