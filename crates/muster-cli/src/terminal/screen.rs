//! Standard error as two parts: lines that scroll, and under them rows that are drawn again and again.

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(super) struct Screen {
    rows: Vec<String>,
    /// While a person is being asked, the lines that wait until they have answered.
    held_back: Option<Vec<String>>,
}

static SCREEN: Mutex<Screen> = Mutex::new(Screen {
    rows: Vec::new(),
    held_back: None,
});

pub(super) fn screen() -> MutexGuard<'static, Screen> {
    SCREEN.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Screen {
    /// One write, so that nothing flickers. Progress that cannot be written is no reason to stop.
    fn draw(&mut self, line: Option<&str>, rows: Vec<String>) {
        let mut text = String::new();
        if !self.rows.is_empty() {
            // A window that has been narrowed has wrapped the rows.
            let width = usize::from(console::Term::stderr().size().1).max(1);
            let lines: usize = self
                .rows
                .iter()
                .map(|row| console::measure_text_width(row).div_ceil(width).max(1))
                .sum();
            text = format!("\r\x1b[{lines}A\x1b[J");
        }
        for line in line.into_iter().chain(rows.iter().map(String::as_str)) {
            text.push_str(line);
            text.push('\n');
        }
        let _ = std::io::stderr().write_all(text.as_bytes());
        self.rows = rows;
    }

    pub fn print(&mut self, line: &str) {
        self.draw(Some(line), self.rows.clone());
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
            self.draw(None, rows);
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
