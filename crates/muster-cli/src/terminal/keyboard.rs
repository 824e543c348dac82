//! The one reader of the terminal. A line answers the open question, or else is a message for the agents.
//!
//! It is one thread for the whole process, because a read cannot be taken back when a gate is decided elsewhere.

use std::io::{Write, stderr, stdin};
use std::sync::{LazyLock, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{
    self, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Termios,
};
use tokio::sync::{mpsc, oneshot};

use super::draft::{Draft, Entry};
use super::screen::{InputLine, screen};
use super::{note, plain};

const PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Keyboard {
    draft: Draft,
    messages: Option<mpsc::UnboundedSender<String>>,
    question: Option<Question>,
    /// A question waits until the message in hand is sent or erased.
    holds_up_a_question: bool,
    /// Whether muster draws what is typed. Otherwise the terminal does, and gives whole lines.
    draws_input: bool,
    /// The terminal's own, while muster's are in force.
    saved_modes: Option<Termios>,
    is_closed: bool,
}

struct Question {
    prompt: String,
    answer: oneshot::Sender<String>,
}

static KEYBOARD: LazyLock<Mutex<Keyboard>> = LazyLock::new(Mutex::default);
static READER: Once = Once::new();

fn keyboard() -> MutexGuard<'static, Keyboard> {
    KEYBOARD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The lines that answer no question, for as long as this lives.
pub struct Messages(mpsc::UnboundedReceiver<String>);

impl Messages {
    pub fn listen(draws_input: bool) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        let mut keyboard = keyboard();
        // What was typed ahead was meant for the shell.
        discard_input();
        keyboard.messages = Some(sender);
        keyboard.draws_input = draws_input;
        keyboard.take_the_terminal();
        start_reading();
        Self(receiver)
    }

    pub async fn next(&mut self) -> Option<String> {
        self.0.recv().await
    }
}

impl Drop for Messages {
    fn drop(&mut self) {
        let mut keyboard = keyboard();
        keyboard.read();
        keyboard.messages = None;
        keyboard.draws_input = false;
        keyboard.give_the_terminal_back();
        let lines = std::iter::from_fn(|| self.0.try_recv().ok());
        for text in lines.chain([keyboard.draft.take()]) {
            if !text.is_empty() {
                note(&format!("not sent: {text}"));
            }
        }
    }
}

/// Waits until no message is half typed, so that its words cannot become an answer.
pub(super) async fn until_free() {
    struct Waiting;
    impl Drop for Waiting {
        fn drop(&mut self) {
            keyboard().holds_up_a_question = false;
        }
    }

    let _waiting = Waiting;
    while keyboard().holds_up_questions() {
        tokio::time::sleep(PAUSE).await;
    }
}

/// `None` at the end of input.
pub(super) async fn answer_to(prompt: &str) -> Option<String> {
    let (answer, answered) = oneshot::channel();
    keyboard().ask(Question {
        prompt: format!("{prompt}> "),
        answer,
    });
    start_reading();
    answered.await.ok()
}

pub(super) fn send_as_a_message(line: String) {
    keyboard().send(line);
}

/// Has the shell find its terminal as it left it, for the time that `stop` takes.
pub fn while_stopped(stop: impl FnOnce()) {
    let mut keyboard = keyboard();
    keyboard.give_the_terminal_back();
    let mut screen = screen();
    screen.set_rows(Vec::new());
    stop();
}

/// The shell would run whatever is still unread when muster exits.
pub fn leave_nothing_typed() {
    if READER.is_completed() {
        keyboard().is_closed = true;
        discard_input();
    }
}

fn discard_input() {
    if is_in_the_foreground() {
        let _ = termios::tcflush(stdin(), QueueSelector::IFlush);
    }
}

/// A background job that touches the terminal is stopped. A terminal that is not ours has no such rule.
fn is_in_the_foreground() -> bool {
    termios::tcgetpgrp(stdin()).map_or(true, |group| group == rustix::process::getpgrp())
}

fn input_within(time: Duration) -> PollFlags {
    let input = stdin();
    let mut watched = [PollFd::new(&input, PollFlags::IN)];
    let _ = poll(&mut watched, Timespec::try_from(time).ok().as_ref());
    watched[0].revents()
}

fn start_reading() {
    let read = || {
        while !keyboard().is_closed {
            if is_in_the_foreground() {
                input_within(PAUSE);
            } else {
                std::thread::sleep(PAUSE);
            }
            let mut keyboard = keyboard();
            keyboard.take_the_terminal();
            keyboard.read();
            keyboard.show();
        }
    };
    READER.call_once(|| {
        let thread = std::thread::Builder::new().name("keyboard".to_owned());
        let _ = thread.spawn(read);
    });
}

impl Keyboard {
    fn holds_up_questions(&mut self) -> bool {
        self.holds_up_a_question = !self.draft.text.is_empty();
        self.holds_up_a_question
    }

    fn ask(&mut self, question: Question) {
        if self.is_closed {
            return;
        }
        // What was typed before the question was shown cannot be an answer to it.
        discard_input();
        if !self.draws_input {
            let _ = write!(stderr(), "{}", question.prompt);
        }
        self.question = Some(question);
        self.show();
    }

    fn take_the_terminal(&mut self) {
        if !self.draws_input || self.saved_modes.is_some() || !is_in_the_foreground() {
            return;
        }
        let Ok(saved) = termios::tcgetattr(stdin()) else {
            return;
        };
        let mut modes = saved.clone();
        modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        modes.special_codes[SpecialCodeIndex::VMIN] = 0;
        modes.special_codes[SpecialCodeIndex::VTIME] = 0;
        if termios::tcsetattr(stdin(), OptionalActions::Now, &modes).is_ok() {
            self.saved_modes = Some(saved);
        }
    }

    fn give_the_terminal_back(&mut self) {
        if let Some(saved) = self.saved_modes.take() {
            screen().set_input(None);
            let _ = termios::tcsetattr(stdin(), OptionalActions::Flush, &saved);
        }
    }

    fn read(&mut self) {
        if self.is_closed || !is_in_the_foreground() {
            return;
        }
        let state = input_within(Duration::ZERO);
        if state.intersects(PollFlags::HUP | PollFlags::ERR | PollFlags::NVAL) {
            self.is_closed = true;
            self.question = None;
        } else if state.contains(PollFlags::IN) {
            let mut bytes = [0; 4096];
            if let Ok(length) = rustix::io::read(stdin(), &mut bytes)
                && let Some(entry) = self.draft.add(&bytes[..length])
            {
                self.deliver(entry);
            }
        }
    }

    fn deliver(&mut self, entry: Entry) {
        self.question.take_if(|asked| asked.answer.is_closed());
        let question = self.question.take();
        let Entry::Line(line) = entry else {
            return;
        };
        if let Some(Question { prompt, answer }) = question {
            if self.saved_modes.is_some() {
                screen().print(&plain(&format!("{prompt}{line}")));
            }
            let _ = answer.send(line);
        } else if !line.is_empty() {
            self.send(line);
        }
    }

    fn send(&self, line: String) {
        if let Some(messages) = &self.messages {
            let _ = messages.send(line);
        }
    }

    fn show(&mut self) {
        if self.saved_modes.is_none() {
            return;
        }
        self.question.take_if(|asked| asked.answer.is_closed());
        let (prompt, hint) = match &self.question {
            Some(question) => (question.prompt.as_str(), ""),
            None if self.holds_up_a_question => ("a gate waits; send or erase this> ", ""),
            None => ("tell> ", "a message for all agents, or @task and a message"),
        };
        screen().set_input(Some(InputLine::new(prompt, &self.draft.text, hint)));
    }
}
