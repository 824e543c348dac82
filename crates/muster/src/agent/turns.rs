//! The built-in loop: what a conversation does next, and how it ends.

use muster_model::{Fault, Message, Stop};
use muster_tools::lock;

use super::ask::{Ask, Converse};
use super::blocked::says_blocked;
use super::calls_in_text::{Doubt, has_a_call};
use super::conversation::Conversation;
use super::services::AgentLoop;
use super::transcript::Transcript;
use crate::store::WriteBatch;
use crate::store::records::{ConversationRecord, Failure, Outcome, Why};
use crate::types::text::brief;
use crate::types::{AgentState, Deferral, EventKind, Halt, Reason, TaskStatus};

const REPEATS_TO_WARN: u32 = 3;
const REPEATS_TO_FAIL: u32 = 6;
const MOST_EMPTY_REPLIES: u32 = 6;
const MOST_CALLS_IN_TEXT: u32 = 2;
const AFTER_CUT_TEXT: &str = "The output limit cut your reply, and no tool call in it ran. Go on from exactly where it stopped.";
const AFTER_CUT: &str =
    "The output limit cut your reply, and no tool call in it ran. Go on, in smaller steps.";
const AFTER_EMPTY: &str = "Your reply was empty. Go on with the task, or give your answer.";
const AFTER_CALL_IN_TEXT: &str = "You wrote a tool call as text, so nothing ran. Make it as a real \
    tool call, or give your answer without it.";
const ONLY_CALLS_IN_TEXT: &str = "the model keeps writing tool calls as text, so none ran; its server \
    has to parse them (llama-server needs --jinja, and vLLM a --tool-call-parser)";
const WHEN_REPEATING: &str = "Warning: you made the same call three times and got the same result. \
     Try something else, or give your answer.";
const AFTER_BACKGROUND_LOST: &str = "The run was paused or stopped, and that ended the processes that you \
    had left in the background. Start again any that you still need.";

const AFTER_RELOCATION: &str = "It has the files as your last finished call left them. Ignored files that you made, \
    $TMPDIR, your own commits and the processes that you had left in the background are gone.";

enum Next {
    RunTools,
    CallModel,
    Tell(&'static str, Why),
    TellOfRelocation,
    ReadAnswer,
    /// It has added tasks, which stands for an answer.
    HandOver,
    Fail(String),
}

impl AgentLoop {
    /// `teammates` has the conversations that this one starts by asking other agents.
    pub async fn converse_among(
        &self,
        ask: Ask<'_>,
        teammates: &dyn Converse,
    ) -> Result<Outcome, Halt> {
        // Two statements, or the future holds the conversation twice.
        let conversation = Conversation::load(self, teammates, ask).await?;
        conversation.finish().await
    }
}

#[async_trait::async_trait]
impl Converse for AgentLoop {
    async fn converse(&self, ask: Ask<'_>) -> Result<Outcome, Halt> {
        self.converse_among(ask, self).await
    }
}

impl Conversation<'_> {
    async fn finish(&self) -> Result<Outcome, Halt> {
        if let Some(outcome) = lock(&self.transcript).outcome.take() {
            return Ok(outcome);
        }
        let result = tokio::select! {
            biased;
            result = self.drive() => result,
            outcome = self.time_out() => Ok(outcome),
        };
        match &result {
            Ok(outcome) => {
                if self.ask.agent.acp.is_some() {
                    Box::pin(self.dismiss_outside_agent()).await;
                }
                // A call that was cut, or a process in the background, may have written since the last result.
                let mut files = self.last_checkpoint().await?;
                self.end(outcome, self.writes_of(&mut files));
            }
            Err(Halt(Reason::Paused(_))) => {
                self.move_to(AgentState::Waiting);
                // It goes on by being replayed, which reads the journal.
                self.run.recorder.flush().await;
            }
            Err(_) => {}
        }
        result
    }

    /// A teammate's conversation shares the clock, and ends with the one that asked for it.
    async fn time_out(&self) -> Outcome {
        let Some(clock) = self.ask.clock.filter(|_| self.ask.asked_by.is_none()) else {
            return std::future::pending().await;
        };
        clock.run_out().await;
        self.failed(format!("timed out after {:?}", clock.limit))
    }

    fn announce(
        &self,
        writes: WriteBatch,
        status: TaskStatus,
        verdict: Option<String>,
    ) -> WriteBatch {
        writes.event(EventKind::Agent {
            task: self.ask.task.to_owned(),
            agent: self.ask.agent.name.clone(),
            conversation: self.ask.key.to_string(),
            status,
            verdict,
        })
    }

    async fn drive(&self) -> Result<Outcome, Halt> {
        if !self.read(|transcript| transcript.is_opened) {
            let prompt = self.opening(self.window()).await?;
            let opening = ConversationRecord::Opening {
                agent: self.ask.agent.name.clone(),
                prompt,
                extras: self.read(|transcript| transcript.extras.clone()),
            };
            self.record(
                opening,
                self.announce(WriteBatch::default(), TaskStatus::Running, None),
            );
        } else if self
            .ask
            .workdir
            .checkpoints
            .as_ref()
            .is_some_and(|files| files.is_restored)
        {
            self.note(ConversationRecord::Relocated);
        }
        if self.read(|transcript| transcript.has_background) && !self.session_was_open {
            self.note(ConversationRecord::BackgroundLost);
        }
        loop {
            let mut ended = None;
            match self.read(|transcript| self.next(transcript)) {
                Next::RunTools => self.run_tools().await?,
                Next::CallModel => ended = self.take_turn().await?,
                Next::Tell(text, why) => self.tell(text, why),
                Next::TellOfRelocation => {
                    let folder = self.ask.workdir.root().display();
                    let text = format!(
                        "Your work has moved to another worktree, and your folder is now {folder}. {AFTER_RELOCATION}"
                    );
                    self.tell(&text, Why::Relocated);
                }
                Next::ReadAnswer => {
                    // The commit also brings in what a person said during the call.
                    self.run.recorder.flush().await;
                    if !self.read_guidance() {
                        ended = self.read_answer();
                    }
                }
                Next::HandOver => ended = Some(self.outcome(None)),
                Next::Fail(message) => ended = Some(self.failed(message)),
            }
            if let Some(outcome) = ended {
                return Ok(outcome);
            }
        }
    }

    fn next(&self, transcript: &Transcript) -> Next {
        match transcript.messages.last() {
            _ if !transcript.open.calls.is_empty() => Next::RunTools,
            _ if !transcript.added.is_empty() => Next::HandOver,
            Some(Message::Assistant(reply)) => match (reply.stop, transcript.empty_replies) {
                (Stop::Refused, _) => {
                    Next::Fail(format!("the model refused. {}", brief(&reply.text, 300)))
                }
                (_, MOST_EMPTY_REPLIES..) => Next::Fail(format!(
                    "{MOST_EMPTY_REPLIES} replies in a row were empty, or cut before any text"
                )),
                (Stop::Cut, 0) => Next::Tell(AFTER_CUT_TEXT, Why::GoOn),
                (Stop::Cut, _) => Next::Tell(AFTER_CUT, Why::GoOn),
                (_, 0) => self.after_an_answer(transcript),
                _ => Next::Tell(AFTER_EMPTY, Why::GoOn),
            },
            Some(Message::Results(_)) if transcript.repeats >= REPEATS_TO_FAIL => {
                Next::Fail(format!(
                    "the agent was stuck: it made the same call {REPEATS_TO_FAIL} times with the same result"
                ))
            }
            Some(Message::Results(_)) if transcript.repeats == REPEATS_TO_WARN => {
                Next::Tell(WHEN_REPEATING, Why::Warning)
            }
            _ if let Some(why) = self.lack_of_turns(transcript) => Next::Fail(why),
            _ if transcript.must_hear_of_relocation => Next::TellOfRelocation,
            _ if transcript.must_hear_of_lost_background => {
                Next::Tell(AFTER_BACKGROUND_LOST, Why::BackgroundLost)
            }
            _ => Next::CallModel,
        }
    }

    fn after_an_answer(&self, transcript: &Transcript) -> Next {
        if self.ask.agent.acp.is_some() {
            return Next::ReadAnswer;
        }
        let doubt = if self.ask.agent.output_schema.is_some() {
            Doubt::AnswersInJson
        } else if transcript.has_called_a_tool() {
            Doubt::HasCalled
        } else {
            Doubt::NeverCalled
        };
        if !has_a_call(&transcript.answer(), &self.setup.tools, doubt) {
            Next::ReadAnswer
        } else if transcript.calls_in_text < MOST_CALLS_IN_TEXT {
            Next::Tell(AFTER_CALL_IN_TEXT, Why::CallInText)
        } else {
            Next::Fail(ONLY_CALLS_IN_TEXT.to_owned())
        }
    }

    async fn take_turn(&self) -> Result<Option<Outcome>, Halt> {
        if let Some(askers) = &self.ask.asked_by
            && let Some(spent) = askers.allowance.take_one()
        {
            return Ok(Some(self.failed(spent)));
        }
        if let Some(acp) = &self.ask.agent.acp {
            return Box::pin(self.take_outside_turn(acp)).await;
        }
        // The rare steps are boxed, so that every conversation does not keep room for them.
        if self.is_near_the_window()
            && let Err(error) = Box::pin(self.compact(self.window())).await?
        {
            return Ok(Some(self.refused_by_provider(error.message)));
        }
        if !self.run.team.is_coordinator(self.ask.agent) {
            self.read_mail().await?;
        }
        let called = loop {
            self.read_guidance();
            match self.call_model().await {
                Err(Halt(Reason::Deferred(Deferral::Guidance))) => {}
                called => break called?,
            }
        };
        let error = match called {
            Err(error) if error.fault == Fault::Overflow => {
                Box::pin(self.recover_from_overflow(error)).await?.err()
            }
            called => called.err(),
        };
        Ok(error.map(|error| self.refused_by_provider(error.message)))
    }

    /// Ends on an answer of the right form, or sends it back.
    fn read_answer(&self) -> Option<Outcome> {
        let mut outcome = self.outcome(None);
        if self.ask.may_block && says_blocked(&outcome.text) {
            let mut failure = Failure::new(outcome.text.trim());
            failure.is_blocked = true;
            return Some(self.outcome(Some(failure)));
        }
        let Some(expect) = &self.expect else {
            return Some(outcome);
        };
        // Asked to go on after a cut, some models start again instead.
        let cut_bytes = self.read(|transcript| transcript.cut_text.len());
        let restarted = outcome.text.get(cut_bytes..).unwrap_or_default();
        let read = (expect.read)(&outcome.text)
            .or_else(|misfit| (expect.read)(restarted).map_err(|_| misfit));
        match read {
            Ok(value) => outcome.structured = Some(value),
            Err(misfit) if self.read(|transcript| transcript.repairs) < expect.repairs => {
                self.tell(&format!("{}\n{}", misfit.what, misfit.request), Why::Repair);
                return None;
            }
            Err(misfit) => {
                let what = brief(&misfit.what, 600);
                let why = format!("the model's answer was still wrong after it was told: {what}");
                outcome = self.failed(why);
            }
        }
        Some(outcome)
    }

    fn end(&self, outcome: &Outcome, files: WriteBatch) {
        let (state, status) = match outcome.failure {
            Some(_) => (AgentState::Error, TaskStatus::Failed),
            None => (AgentState::Idle, TaskStatus::Done),
        };
        self.move_to(state);
        let structured = outcome.structured.as_ref();
        let verdict = structured.and_then(|value| value["verdict"].as_str());
        let writes = self.announce(files, status, verdict.map(|verdict| brief(verdict, 40)));
        self.record(ConversationRecord::Ended(outcome.clone()), writes);
    }
}
