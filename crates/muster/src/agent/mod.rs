//! The agent loop. There is one, it always writes to the journal, and starting is resuming from no entries.

mod compaction;
mod contention;
mod expect;
mod model_call;
mod passage;
mod prompt;
mod setup;
mod tool_calls;
mod transcript;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_model::{Fault, Message, Stop};
use muster_tools::{Session, lock};

pub(crate) use self::expect::{Expect, json_values};
pub(crate) use self::passage::passages;
pub(crate) use self::prompt::Prompt;
use self::setup::Setup;
pub(crate) use self::setup::Setups;
pub(crate) use self::transcript::{Entry, Outcome};
use self::transcript::{Failure, Transcript, Why};
use crate::AgentState;
use crate::flows::Reason;
use crate::run::{Change, Context, Place};
use crate::types::text::brief;
use crate::{Agent, EventKind, Halt, TaskStatus, collaboration};

const DEFAULT_MAX_TURNS: u32 = 50;
const REPEATS_TO_WARN: u32 = 3;
const REPEATS_TO_FAIL: u32 = 6;
const MOST_EMPTY_REPLIES: u32 = 6;
const AFTER_CUT_TEXT: &str = "The output limit cut your reply, and no tool call in it ran. Go on from exactly where it stopped.";
const AFTER_CUT: &str =
    "The output limit cut your reply, and no tool call in it ran. Go on, in smaller steps.";
const AFTER_EMPTY: &str = "Your reply was empty. Go on with the task, or give your answer.";
const WHEN_REPEATING: &str = "Warning: you made the same call three times and got the same result. Try something else, or give your answer.";

/// A request for one conversation.
pub(crate) struct Ask<'a> {
    /// Names the conversation in the journal.
    pub key: String,
    /// The task or step that its events belong to.
    pub task: &'a str,
    pub agent: &'a Agent,
    pub prompt: Prompt,
    /// In place of the agent's own output schema.
    pub form: Option<crate::flows::Form>,
    pub place: &'a Place,
    pub timeout: Option<Duration>,
    /// The agents that are waiting for this one's answer.
    pub askers: Vec<&'a str>,
    /// On a fleet: no other conversation of the run is at work, so its calls may take what is left.
    pub has_the_budget_alone: bool,
}

impl<'a> Ask<'a> {
    pub fn new(
        run: &'a Context,
        key: String,
        task: &'a str,
        agent: &'a Agent,
        prompt: Prompt,
    ) -> Self {
        Self {
            key,
            task,
            agent,
            prompt,
            form: None,
            has_the_budget_alone: false,
            place: &run.places.main,
            timeout: None,
            askers: Vec::new(),
        }
    }
}

struct Conversation<'a> {
    run: &'a Context,
    ask: Ask<'a>,
    expect: Option<Expect<'a>>,
    log: String,
    setup: Arc<Setup>,
    session: Arc<Session>,
    /// Locked only between awaits, by the calls of one reply.
    transcript: Mutex<Transcript>,
}

enum Next {
    RunTools,
    CallModel,
    Say(&'static str, Why),
    Judge,
    Fail(String),
}

/// Takes a conversation to its end. The caller ends its session.
pub(crate) async fn converse<'a>(run: &'a Context, mut ask: Ask<'a>) -> Result<Outcome, Halt> {
    let mut expect = ask.form.as_ref().map(|form| form.expect(run));
    if let (None, Some(schema)) = (&expect, &ask.agent.output_schema) {
        ask.prompt = ask.prompt.then(format!(
            "Answer with only JSON that fits this schema: {schema}"
        ));
        expect = Some(Expect::fitting(schema));
    }
    let (log, session) = (
        format!("talk/{}", ask.key),
        run.places.session(&ask.key, ask.place),
    );
    let transcript = contention::take_up(run, &log, &session).await?;
    if let Some(outcome) = transcript.outcome {
        return Ok(outcome);
    }
    let (setup, limit) = (run.setups.of(run, ask.agent), ask.timeout);
    let conversation = Conversation {
        run,
        ask,
        expect,
        log,
        setup,
        session,
        transcript: Mutex::new(transcript),
    };
    let timed_out = |_| {
        Ok(conversation.failed(
            format!("timed out after {:?}", limit.unwrap_or_default()),
            false,
        ))
    };
    let result = tokio::time::timeout(limit.unwrap_or(Duration::MAX), conversation.drive())
        .await
        .unwrap_or_else(timed_out);
    match &result {
        Ok(outcome) => conversation.end(outcome),
        // The gate comes up again when this conversation is replayed, which reads the journal.
        Err(Halt(Reason::Paused | Reason::Stalled)) => {
            conversation.move_to(AgentState::Waiting);
            run.recorder.flush().await;
        }
        Err(_) => {}
    }
    result
}

impl Conversation<'_> {
    fn read<T>(&self, look: impl FnOnce(&Transcript) -> T) -> T {
        look(&lock(&self.transcript))
    }

    /// Stores an entry together with `change`, and applies it.
    fn record(&self, entry: Entry, change: Change) {
        let is_intent = matches!(entry, Entry::Intent { .. });
        let change = self.applied(entry, change);
        if is_intent {
            self.run.recorder.record_synced(change)
        } else {
            self.run.recorder.record(change)
        }
    }

    fn applied(&self, entry: Entry, change: Change) -> Change {
        let mut transcript = lock(&self.transcript);
        let change = change.entry(&self.log, transcript.entries, &entry);
        transcript.apply(entry);
        change
    }

    fn labels(&self) -> (String, String) {
        (self.ask.task.to_owned(), self.ask.agent.name.clone())
    }

    fn move_to(&self, state: AgentState) {
        for to in self.read(|transcript| transcript.state).way_to(state) {
            let ((task, agent), from) = (self.labels(), self.read(|transcript| transcript.state));
            let calls = self.read(|transcript| tool_calls::in_brief(&transcript.open.calls));
            self.record(
                Entry::Moved(to),
                Change::default().event(EventKind::State {
                    task,
                    agent,
                    from,
                    to,
                    calls,
                }),
            );
        }
    }

    fn announce(&self, status: TaskStatus, verdict: Option<String>) -> Change {
        let (task, agent) = self.labels();
        Change::default().event(EventKind::Agent {
            task,
            agent,
            conversation: self.ask.key.clone(),
            status,
            verdict,
        })
    }

    async fn drive(&self) -> Result<Outcome, Halt> {
        if self.read(|transcript| transcript.messages.is_empty()) {
            let prompt = self.opening(self.window()).await;
            self.record(
                Entry::Opening {
                    agent: self.ask.agent.name.clone(),
                    prompt,
                },
                self.announce(TaskStatus::Running, None),
            );
        }
        loop {
            let ended = match self.read(|transcript| self.next(transcript)) {
                Next::RunTools => self.run_tools().await.map(|()| None)?,
                Next::CallModel => self.take_turn().await?,
                Next::Say(text, why) => self.say(text, why),
                Next::Judge => self.judge(),
                Next::Fail(message) => Some(self.failed(message, false)),
            };
            if let Some(outcome) = ended {
                return Ok(outcome);
            }
        }
    }

    fn next(&self, transcript: &Transcript) -> Next {
        let max_turns = self.ask.agent.max_turns.unwrap_or(DEFAULT_MAX_TURNS);
        match transcript.messages.last() {
            _ if !transcript.open.calls.is_empty() => Next::RunTools,
            Some(Message::Assistant(reply)) => match (reply.stop, transcript.empty_replies) {
                (Stop::Refused, _) => {
                    Next::Fail(format!("the model refused. {}", brief(&reply.text, 300)))
                }
                (_, MOST_EMPTY_REPLIES..) => Next::Fail(format!(
                    "{MOST_EMPTY_REPLIES} replies in a row were empty, or cut before any text"
                )),
                (Stop::Cut, 0) => Next::Say(AFTER_CUT_TEXT, Why::GoOn),
                (Stop::Cut, _) => Next::Say(AFTER_CUT, Why::GoOn),
                (_, 0) => Next::Judge,
                _ => Next::Say(AFTER_EMPTY, Why::GoOn),
            },
            Some(Message::Results(_)) if transcript.repeats >= REPEATS_TO_FAIL => {
                Next::Fail(format!(
                    "the agent was stuck: it made the same call {REPEATS_TO_FAIL} times with the same result"
                ))
            }
            Some(Message::Results(_)) if transcript.repeats == REPEATS_TO_WARN => {
                Next::Say(WHEN_REPEATING, Why::Warning)
            }
            _ if transcript.turns >= max_turns => Next::Fail(format!(
                "the agent reached max_turns ({max_turns}) without an answer"
            )),
            _ => Next::CallModel,
        }
    }

    fn say(&self, text: &str, why: Why) -> Option<Outcome> {
        self.record(
            Entry::Said {
                text: text.to_owned(),
                why,
            },
            Change::default(),
        );
        None
    }

    /// The prompt with what the blackboard and the agent's memory hold now, cut to fit `window`.
    async fn opening(&self, window: u64) -> String {
        let background =
            collaboration::background(self.run, self.ask.agent, self.ask.prompt.head()).await;
        let prompt = background
            .into_iter()
            .fold(self.ask.prompt.clone(), |prompt, (title, text)| {
                prompt.section(title, text)
            });
        prompt.render(self.prompt_room(window))
    }

    async fn take_turn(&self) -> Result<Option<Outcome>, Halt> {
        self.run.seat.hand_over_if_draining()?;
        if self.is_near_the_window()
            && let Err(error) = self.compact(self.window()).await?
        {
            return Ok(Some(self.failed(error.message, true)));
        }
        if !self.run.is_coordinator(self.ask.agent) {
            self.read_mail().await?;
        }
        let error = match self.call_model().await? {
            Err(error) if error.fault == Fault::Overflow => {
                self.recover_from_overflow(error).await?.err()
            }
            called => called.err(),
        };
        Ok(error.map(|error| self.failed(error.message, true)))
    }

    /// Ends on an answer of the right form, or sends it back.
    fn judge(&self) -> Option<Outcome> {
        let outcome = self.outcome();
        let Some(expect) = &self.expect else {
            return Some(outcome);
        };
        // Asked to go on after a cut, some models start again instead.
        let restarted = outcome
            .text
            .get(self.read(|transcript| transcript.cut_text.len())..)
            .unwrap_or_default();
        match (expect.read)(&outcome.text)
            .or_else(|fault| (expect.read)(restarted).map_err(|_| fault))
        {
            Ok(value) => Some(Outcome {
                structured: Some(value),
                ..outcome
            }),
            Err(fault) if self.read(|transcript| transcript.repairs) < expect.repairs => {
                self.say(&fault, Why::Repair)
            }
            Err(fault) => {
                let fault = fault
                    .rsplit_once('\n')
                    .map_or(&*fault, |(fault, _request)| fault);
                Some(self.failed(
                    format!(
                        "the model's answer was still wrong after it was told: {}",
                        brief(fault, 600)
                    ),
                    false,
                ))
            }
        }
    }

    fn outcome(&self) -> Outcome {
        self.read(|transcript| Outcome {
            text: transcript.answer(),
            draft: transcript.draft.clone(),
            acted: transcript.acted,
            written: transcript.written.clone(),
            epoch: self.run.epoch,
            ..Outcome::default()
        })
    }

    fn failed(&self, message: String, by_provider: bool) -> Outcome {
        Outcome {
            failure: Some(Failure {
                message,
                by_provider,
            }),
            ..self.outcome()
        }
    }

    fn end(&self, outcome: &Outcome) {
        let (state, status) = match outcome.failure {
            Some(_) => (AgentState::Error, TaskStatus::Failed),
            None => (AgentState::Idle, TaskStatus::Done),
        };
        self.move_to(state);
        let verdict = outcome
            .structured
            .as_ref()
            .and_then(|value| value["verdict"].as_str())
            .map(|verdict| brief(verdict, 40));
        self.record(
            Entry::Ended(outcome.clone()),
            self.announce(status, verdict),
        );
    }
}
