//! Standard error as three parts: lines that scroll, rows that are drawn again and again, and the input line.

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use console::{Style, Term, measure_text_width};

use super::format::tail;
use super::plain;

#[derive(Clone, PartialEq)]
pub(super) struct InputLine {
    typed: String,
    /// Shown behind the cursor.
    hint: String,
}

pub(super) struct Screen {
    rows: Vec<String>,
    input: Option<InputLine>,
    /// While a person is being asked, the lines that wait until they have answered.
    held_back: Option<Vec<String>>,
}

static SCREEN: Mutex<Screen> = Mutex::new(Screen {
    rows: Vec::new(),
    input: None,
    held_back: None,
});

pub(super) fn screen() -> MutexGuard<'static, Screen> {
    SCREEN.lock().unwrap_or_else(PoisonError::into_inner)
}

impl InputLine {
    /// The end of `text`, as far as it fits, or else the hint.
    pub fn new(prompt: &str, text: &str, hint: &str) -> Self {
        let room = window_width().saturating_sub(prompt.len() + 1);
        let text = plain(text).replace(['\n', '\t'], " ");
        let fits = text.is_empty() && hint.len() <= room;
        Self {
            typed: format!("{prompt}{}", tail(&text, room)),
            hint: if fits { hint } else { "" }.to_owned(),
        }
    }

    fn render(&self) -> String {
        if self.hint.is_empty() {
            return self.typed.clone();
        }
        let hint = Style::new().for_stderr().dim().apply_to(&self.hint);
        format!("{}{hint}\x1b[{}D", self.typed, self.hint.len())
    }
}

fn window_width() -> usize {
    usize::from(Term::stderr().size().1).max(1)
}

impl Screen {
    /// One write, so that nothing flickers. Progress that cannot be written is no reason to stop.
    fn draw(&mut self, line: Option<&str>, rows: Vec<String>, input: Option<InputLine>) {
        let mut text = self.erasure();
        for line in line.into_iter().chain(rows.iter().map(String::as_str)) {
            text.push_str(line);
            text.push('\n');
        }
        text.extend(input.as_ref().map(InputLine::render));
        let _ = std::io::stderr().write_all(text.as_bytes());
        self.rows = rows;
        self.input = input;
    }

    /// What takes the rows and the input line off the screen.
    fn erasure(&self) -> String {
        if self.rows.is_empty() && self.input.is_none() {
            return String::new();
        }
        // A window that has been narrowed has wrapped them.
        let width = window_width();
        let height = |row: &str| measure_text_width(row).div_ceil(width).max(1);
        let rows: usize = self.rows.iter().map(|row| height(row)).sum();
        let wraps = self
            .input
            .as_ref()
            .map_or(0, |input| height(&input.typed) - 1);
        match rows + wraps {
            0 => "\r\x1b[J".to_owned(),
            lines => format!("\r\x1b[{lines}A\x1b[J"),
        }
    }

    pub fn print(&mut self, line: &str) {
        self.draw(Some(line), self.rows.clone(), self.input.clone());
    }

    pub fn set_input(&mut self, input: Option<InputLine>) {
        if input != self.input {
            self.draw(None, self.rows.clone(), input);
        }
    }

    pub fn print_between_questions(&mut self, line: String) {
        match &mut self.held_back {
            Some(lines) => lines.push(line),
            None => self.print(&line),
        }
    }

    /// Each row must fit the window's width.
    pub fn set_rows(&mut self, rows: Vec<String>) {
        if self.held_back.is_none() && rows != self.rows {
            self.draw(None, rows, self.input.clone());
        }
    }

    pub fn begin_question(&mut self) {
        self.set_rows(Vec::new());
        self.held_back = Some(Vec::new());
    }

    pub fn end_question(&mut self) {
        for line in self.held_back.take().unwrap_or_default() {
            self.print(&line);
        }
    }
}
