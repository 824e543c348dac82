//! The line that a person is typing, built from their keys.

use anstyle_parse::{Parser, Perform};

const ESCAPE: u8 = 0x1b;
const END_OF_INPUT: char = '\x04';
const BACKSPACE: char = '\x08';
const ERASE_LINE: char = '\x15';
const ERASE_WORD: char = '\x17';
const DELETE: char = '\x7f';

#[derive(Debug, PartialEq)]
pub(super) enum Entry {
    Line(String),
    /// Ctrl-D on an empty line.
    End,
}

#[derive(Default)]
pub(super) struct Draft {
    pub text: String,
    /// Arrow and function keys arrive as escape sequences, which it drops.
    parser: Parser,
}

#[derive(Default)]
struct Keys(Vec<char>);

impl Perform for Keys {
    fn print(&mut self, key: char) {
        self.0.push(key);
    }

    fn execute(&mut self, byte: u8) {
        self.0.push(byte.into());
    }
}

impl Draft {
    /// Takes what one read gave. A line break inside it was pasted, so only one at its end sends the line.
    pub fn add(&mut self, bytes: &[u8]) -> Option<Entry> {
        // The Escape key by itself would swallow the next one.
        if bytes == [ESCAPE] {
            return None;
        }
        let mut keys = Keys::default();
        for byte in bytes {
            self.parser.advance(&mut keys, *byte);
        }
        for key in &keys.0 {
            self.press(*key);
        }
        match keys.0.last() {
            None if bytes.is_empty() && self.text.is_empty() => Some(Entry::End),
            Some(&END_OF_INPUT) if self.text.is_empty() => Some(Entry::End),
            Some('\n' | '\r') => Some(Entry::Line(self.take())),
            _ => None,
        }
    }

    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.text).trim().to_owned()
    }

    fn press(&mut self, key: char) {
        match key {
            BACKSPACE | DELETE => drop(self.text.pop()),
            ERASE_LINE => self.text.clear(),
            ERASE_WORD => {
                let words = self.text.trim_end();
                let kept = words.trim_end_matches(|c: char| !c.is_whitespace());
                self.text.truncate(kept.len());
            }
            '\n' | '\t' => self.text.push(key),
            _ if key.is_control() => {}
            _ => self.text.push(key),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(reads: &[&[u8]]) -> Vec<Entry> {
        let mut draft = Draft::default();
        reads.iter().filter_map(|read| draft.add(read)).collect()
    }

    fn line(text: &str) -> Entry {
        Entry::Line(text.to_owned())
    }

    #[test]
    fn keys_edit_the_line_and_arrows_leave_nothing_in_it() {
        let keys: [&[u8]; 7] = [
            b"gone\x15use ",
            b"tabs \x17",
            b"\x1b[A",
            b"\x1b",
            b"spacey\x7fs \xe4\xb8",
            b"\xad",
            b"\n",
        ];

        assert_eq!(entries(&keys), [line("use spaces 中")]);
    }

    #[test]
    fn a_paste_of_several_lines_is_one_message() {
        assert_eq!(entries(&[b"one\ntwo", b"\n"]), [line("one\ntwo")]);
    }

    #[test]
    fn ctrl_d_ends_only_an_empty_line() {
        let keys: [&[u8]; 4] = [b"a\x04", b"\n", b"\x04", b""];

        assert_eq!(entries(&keys), [line("a"), Entry::End, Entry::End]);
    }
}
