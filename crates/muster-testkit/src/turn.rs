use std::time::Duration;

use serde_json::{Value, json};

/// What a scripted model does with one request.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Turn {
    pub(crate) text: String,
    pub(crate) calls: Vec<(String, String)>,
    pub(crate) signature: Option<String>,
    pub(crate) delay: Duration,
    pub(crate) pace: Duration,
    pub(crate) output_tokens: Option<u64>,
    pub(crate) ending: Ending,
}

#[derive(Debug, Clone, Default)]
pub(crate) enum Ending {
    #[default]
    Finished,
    Cut,
    Dropped,
    Endless,
    Refused {
        status: u16,
        body: Value,
        retry_after: Option<Duration>,
    },
}

impl Turn {
    /// Answers with text.
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// Calls a tool. `arguments` is sent as it is written, so it can be broken JSON.
    pub fn call(tool: impl Into<String>, arguments: impl ToString) -> Self {
        Self::default().and_call(tool, arguments)
    }

    /// Calls `bash`.
    pub fn bash(command: impl Into<String>) -> Self {
        Self::call("bash", json!({"command": command.into()}))
    }

    /// Fails with an HTTP status. `code` is both the error's code and its message.
    pub fn error(status: u16, code: &str) -> Self {
        let body = json!({"error": {"code": code, "message": code}});
        Self {
            ending: Ending::Refused {
                status,
                body,
                retry_after: None,
            },
            ..Self::default()
        }
    }

    /// Fails with 429, and asks for this wait.
    pub fn rate_limited(wait: Duration) -> Self {
        let body = json!({"error": {"code": "rate_limit_exceeded", "message": "Slow down."}});
        Self {
            ending: Ending::Refused {
                status: 429,
                body,
                retry_after: Some(wait),
            },
            ..Self::default()
        }
    }

    /// Adds another call to the same reply.
    pub fn and_call(mut self, tool: impl Into<String>, arguments: impl ToString) -> Self {
        self.calls.push((tool.into(), arguments.to_string()));
        self
    }

    /// Over HTTP, adds reasoning with this signature, in the form that the protocol has for it.
    pub fn signed(self, signature: impl Into<String>) -> Self {
        Self {
            signature: Some(signature.into()),
            ..self
        }
    }

    /// Waits before it answers.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Reports this many output tokens, in place of one for every four bytes.
    pub fn output_tokens(self, tokens: u64) -> Self {
        Self {
            output_tokens: Some(tokens),
            ..self
        }
    }

    /// Stops as if at the output cap.
    pub fn cut(self) -> Self {
        Self {
            ending: Ending::Cut,
            ..self
        }
    }

    /// Breaks the stream halfway.
    pub fn dropped(self) -> Self {
        Self {
            ending: Ending::Dropped,
            ..self
        }
    }

    /// Over HTTP, repeats its text for as long as the client reads.
    pub fn endless(self) -> Self {
        Self {
            ending: Ending::Endless,
            ..self
        }
    }

    /// Waits this long before each repetition of an [endless](Self::endless) reply.
    pub fn paced(self, pace: Duration) -> Self {
        Self { pace, ..self }
    }

    pub(crate) fn written_tokens(&self) -> u64 {
        let bytes = self.text.len()
            + self
                .calls
                .iter()
                .map(|(_, arguments)| arguments.len())
                .sum::<usize>();
        self.output_tokens.unwrap_or(bytes as u64 / 4 + 1)
    }
}

impl From<&str> for Turn {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}
