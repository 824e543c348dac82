//! A command's output as a terminal would leave it: no colour codes, and only the last of a line's redraws.

use anstream::adapter::strip_bytes;
use memchr::{memchr, memchr2, memrchr};

use crate::excerpt::HeadAndTail;

const ESCAPE: u8 = 0x1b;
/// A longer line is taken in pieces.
const LONGEST_LINE: usize = 64 * 1024;

/// Cleans output before it is cut, so that the room goes to text.
pub(crate) struct PlainOutput {
    kept: HeadAndTail,
    open_line: Vec<u8>,
}

impl PlainOutput {
    pub fn new(limit: usize) -> Self {
        Self {
            kept: HeadAndTail::new(limit),
            open_line: Vec::new(),
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (ended, rest) = bytes.split_at(memrchr(b'\n', bytes).map_or(0, |last| last + 1));
        if !ended.is_empty() {
            self.open_line.extend_from_slice(ended);
            self.keep_open_lines();
        }
        self.open_line.extend_from_slice(rest);
        if self.open_line.len() > LONGEST_LINE {
            match memrchr(b'\r', self.open_line.trim_ascii_end()) {
                Some(redraw) => drop(self.open_line.drain(..=redraw)),
                None => self.keep_open_lines(),
            }
        }
    }

    pub fn into_text(mut self) -> String {
        self.keep_open_lines();
        self.kept.into_text()
    }

    fn keep_open_lines(&mut self) {
        if memchr2(ESCAPE, b'\r', &self.open_line).is_none() {
            self.kept.push(&self.open_line);
        } else {
            // Line by line, so that a code which is never closed hides no more than its line.
            for line in self.open_line.split_inclusive(|byte| *byte == b'\n') {
                self.kept.push(last_redraw(&without_codes(line)));
            }
        }
        self.open_line.clear();
    }
}

fn without_codes(line: &[u8]) -> Vec<u8> {
    if memchr(ESCAPE, line).is_none() {
        return line.to_owned();
    }
    let text = line.strip_suffix(b"\n").unwrap_or(line);
    let mut plain = strip_bytes(text).into_vec();
    plain.extend_from_slice(&line[text.len()..]);
    plain
}

/// A `\r` that no text follows, as in CRLF, redraws nothing.
fn last_redraw(line: &[u8]) -> &[u8] {
    let start = memrchr(b'\r', line.trim_ascii_end()).map_or(0, |redraw| redraw + 1);
    &line[start..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(output: &str, piece: usize) -> String {
        let mut plain = PlainOutput::new(1000);
        for bytes in output.as_bytes().chunks(piece) {
            plain.push(bytes);
        }
        plain.into_text()
    }

    #[test]
    fn codes_and_redraws_go_however_the_output_is_split() {
        let output = "\x1b[31m漢 red\x1b[0m\n10%\r\x1b[K99%\r\ncrlf\r\n\x1b]0;open\nFAILED";
        for piece in 1..output.len() {
            assert_eq!(plain(output, piece), "漢 red\n99%\r\ncrlf\r\n\nFAILED");
        }
    }

    #[test]
    fn a_long_progress_bar_takes_no_room() {
        let output = format!("start\n{}done\n", "working\r".repeat(100_000));
        assert_eq!(plain(&output, 4096), "start\ndone\n");
    }
}
