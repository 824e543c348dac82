//! One prompt to an outside agent, and all that it asks of muster until it answers.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::time::MissedTickBehavior;

use super::connection::{Connection, Incoming};
use super::listener::{HttpRequest, Listener};
use super::prompts::Memory;
use super::proxy::{EarlierCalls, Ending, LastCall, Served, protocol_at};
use super::tool_call::ReportedCall;
use super::{permission, team_server};
use crate::agent::conversation::Conversation;
use crate::store::WriteBatch;
use crate::store::records::OutsideRecord;
use crate::team::Acp;
use crate::types::{AgentState, Halt};
use crate::workspace::IdleAgent;

const TICK: Duration = Duration::from_millis(250);
/// An agent that has not ended its turn this long after a cancel is left to go on.
const CANCEL_GRACE: Duration = Duration::from_secs(10);
const MOST_CALLS_AT_ONCE: usize = 8;

/// Why a turn has no answer.
pub(super) enum Stopped {
    Halted(Halt),
    /// The rest of a sentence about the agent.
    Failed(String),
    /// By the provider, or the proxy.
    Refused(String),
}

impl From<Halt> for Stopped {
    fn from(halt: Halt) -> Self {
        Self::Halted(halt)
    }
}

/// An agent's process, with all that is known only while it lives.
pub(super) struct LiveAgent {
    pub connection: Connection,
    pub listener: Listener,
    session: Option<String>,
    pub turn: Option<Turn>,
    /// Requests that have met a gate.
    held: VecDeque<Held>,
    earlier_calls: Arc<Mutex<EarlierCalls>>,
    /// How many of its answers were in doubt, and asked for again.
    pub doubts: u32,
}

enum Held {
    Http(HttpRequest),
    Permission { id: Value, params: Value },
}

#[derive(Default)]
pub(super) struct Turn {
    prompt_id: Value,
    /// What it has said since its last tool call.
    pub text: String,
    /// Those that have not ended, by id.
    pub tools: HashMap<String, ReportedCall>,
    pub has_used_a_tool: bool,
    /// Why calls were not allowed. The protocol has no place for that, so it goes in the next prompt.
    pub objections: Vec<String>,
    /// How the last model call went: of those with tools, if there were any.
    pub last_call: Option<LastCall>,
    /// Why a call with no tools failed after that one. It may have been a summary that the agent needed.
    pub later_failure: Option<String>,
    pub cancelled: Option<Instant>,
}

impl Turn {
    fn note(&mut self, call: LastCall) {
        if call.has_tools || self.last_call.as_ref().is_none_or(|last| !last.has_tools) {
            self.last_call = Some(call);
            self.later_failure = None;
        } else if let Ending::Failed(why) = call.ending {
            self.later_failure = Some(why);
        }
    }
}

impl LiveAgent {
    pub fn new(connection: Connection, listener: Listener) -> Self {
        Self {
            connection,
            listener,
            session: None,
            turn: None,
            held: VecDeque::new(),
            earlier_calls: Arc::default(),
            doubts: 0,
        }
    }

    pub fn is_prompted(&self) -> bool {
        self.turn.is_some()
    }

    /// Its requests stay open until it is gone, or it would act on their failure and keep that in its session.
    pub async fn kill(self) {
        self.connection.kill().await;
    }

    /// Its model calls wait while it ends its turn, so that none is paid for in vain.
    fn is_being_cancelled(&self) -> bool {
        let since = self.turn.as_ref().and_then(|turn| turn.cancelled);
        since.is_some_and(|since| since.elapsed() < CANCEL_GRACE)
    }
}

impl IdleAgent for LiveAgent {
    fn end(self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(self.kill())
    }
}

/// A conversation at work with its agent.
pub(super) struct Exchange<'e, 'c> {
    pub conversation: &'e Conversation<'c>,
    pub acp: &'e Acp,
    pub agent: &'e mut LiveAgent,
    model_calls: FuturesUnordered<BoxFuture<'e, Served>>,
}

impl<'e, 'c> Exchange<'e, 'c> {
    pub fn new(conversation: &'e Conversation<'c>, acp: &'e Acp, agent: &'e mut LiveAgent) -> Self {
        Self {
            conversation,
            acp,
            agent,
            model_calls: FuturesUnordered::new(),
        }
    }

    pub async fn take_turn(mut self) -> Result<(), Stopped> {
        let started = Instant::now();
        let answer = self.prompt_and_wait().await;
        // A call that is cut off would be lost, and stay charged in full.
        while let Some(served) = self.model_calls.next().await {
            let _ = self.note(served);
        }
        if self.acp.own_login && self.agent.is_prompted() {
            self.conversation.charge_unknown(self.acp, started);
        }
        let answer = answer?;
        self.agent.held.clear();
        self.conclude(answer)
    }

    async fn prompt_and_wait(&mut self) -> Result<Result<Value, Value>, Stopped> {
        let id = match &self.agent.turn {
            Some(parked) => parked.prompt_id.clone(),
            None => self.prompt().await?,
        };
        self.show_state();
        self.answer_to(&id).await
    }

    async fn prompt(&mut self) -> Result<Value, Stopped> {
        let (session, memory) = match self.agent.session.clone() {
            Some(session) => (session, Memory::Whole),
            None => match self.open_session().await? {
                (session, true) => (session, Memory::Restored),
                (session, false) => (session, Memory::None),
            },
        };
        let conversation = self.conversation;
        conversation.read_mail().await?;
        conversation.read_guidance();
        let text = conversation.next_prompt(memory);
        let messages = conversation.read(|transcript| transcript.messages.len());
        conversation.note_outside(OutsideRecord::Prompted { messages });
        conversation.run.recorder.flush().await;

        let params = json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]});
        let prompt_id = self.agent.connection.request("session/prompt", params);
        self.agent.session = Some(session);
        self.agent.turn = Some(Turn {
            prompt_id: prompt_id.clone(),
            ..Turn::default()
        });
        Ok(prompt_id)
    }

    /// The inner error is the agent's own.
    pub async fn call(
        &mut self,
        method: &str,
        params: Value,
    ) -> Result<Result<Value, Value>, Stopped> {
        let id = self.agent.connection.request(method, params);
        self.answer_to(&id).await
    }

    /// Serves the agent until it answers the request with this id.
    async fn answer_to(&mut self, wanted: &Value) -> Result<Result<Value, Value>, Stopped> {
        let limit = self.acp.idle_timeout();
        // Ticks are counted, so that the time for which muster is suspended is not the agent's silence.
        let mut ticks = tokio::time::interval_at((Instant::now() + TICK).into(), TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut silence = Duration::ZERO;
        loop {
            let may_serve = !self.agent.is_being_cancelled() && self.has_room_for_a_call();
            if may_serve && let Some(held) = self.agent.held.pop_front() {
                self.serve(held).await?;
                continue;
            }
            tokio::select! {
                biased;
                Some(served) = self.model_calls.next() => self.note(served)?,
                incoming = self.agent.connection.next() => match incoming.map_err(Stopped::Failed)? {
                    Incoming::Answer { id, result } if id == *wanted => return Ok(result),
                    other => self.take_in(other).await?,
                },
                Some(request) = self.agent.listener.requests.recv(), if may_serve => self.serve(Held::Http(request)).await?,
                _ = ticks.tick() => {
                    silence = if self.model_calls.is_empty() { silence + TICK } else { Duration::ZERO };
                    if silence > limit {
                        let what = format!("was silent for {limit:?}, and was stopped");
                        return Err(Stopped::Failed(self.agent.connection.with_its_errors(what)));
                    }
                    continue;
                }
            }
            silence = Duration::ZERO;
        }
    }

    /// Calls under way may use up its turns. With none under way, a call is let in to be served or refused.
    fn has_room_for_a_call(&self) -> bool {
        let conversation = self.conversation;
        let turns_left = conversation.read(|transcript| conversation.turns_left(transcript));
        self.model_calls.len() < (turns_left as usize).clamp(1, MOST_CALLS_AT_ONCE)
    }

    async fn take_in(&mut self, incoming: Incoming) -> Result<(), Stopped> {
        match incoming {
            Incoming::Request { id, method, params } if method == "session/request_permission" => {
                self.serve(Held::Permission { id, params }).await?;
            }
            Incoming::Request { id, .. } => self.agent.connection.refuse(&id),
            // A session that is loaded replays its history, which comes before any prompt.
            Incoming::Notification { method, params }
                if method == "session/update" && self.agent.is_prompted() =>
            {
                self.take_update(&params["update"]).await?;
            }
            _ => {}
        }
        Ok(())
    }

    async fn serve(&mut self, held: Held) -> Result<(), Stopped> {
        let conversation = self.conversation;
        match held {
            Held::Permission { id, params } => self.decide(id, params)?,
            Held::Http(request) if request.path == team_server::PATH => {
                if let Err((halt, request)) = conversation.serve_mcp(request).await {
                    self.note(Served::Halted(halt, request))?;
                }
            }
            Held::Http(request) => {
                let is_a_call = protocol_at(&request.path).is_some() && !request.reply.is_closed();
                if is_a_call && self.before_a_model_call().await? {
                    self.agent.held.push_back(Held::Http(request));
                    return Ok(());
                }
                let earlier = self.agent.earlier_calls.clone();
                let call = async move { conversation.serve_model(request, &earlier).await };
                self.model_calls.push(Box::pin(call));
            }
        }
        Ok(())
    }

    /// Says whether the turn is being cancelled, which is how a person's words reach the agent in the middle of one.
    pub async fn before_a_model_call(&mut self) -> Result<bool, Stopped> {
        let conversation = self.conversation;
        if let Some(why) = conversation.read(|transcript| conversation.lack_of_turns(transcript)) {
            return Err(Stopped::Failed(format!("was stopped: {why}")));
        }
        let Some(turn) = self.agent.turn.as_mut() else {
            return Ok(false);
        };
        // A cancel would cut a command short, and at the first call it can cost an agent its prompt.
        if !turn.has_used_a_tool || !turn.tools.is_empty() || turn.cancelled.is_some() {
            return Ok(false);
        }
        conversation.run.recorder.flush().await;
        if !conversation.has_guidance_waiting() {
            return Ok(false);
        }
        turn.cancelled = Some(Instant::now());
        self.agent
            .connection
            .notify("session/cancel", json!({"sessionId": self.agent.session}));
        Ok(true)
    }

    fn decide(&mut self, id: Value, params: Value) -> Result<(), Stopped> {
        let conversation = self.conversation;
        let call_id = self.note_tool_call(&params["toolCall"]);
        let turn = self.agent.turn.as_mut();
        let connection = &self.agent.connection;
        let Some((turn, call_id)) = turn.zip(call_id) else {
            connection.answer(&id, permission::refusal(&Value::Null));
            return Ok(());
        };
        let call = turn.tools.get(&call_id);
        match call.map_or(Ok(None), |call| conversation.objection_to(call)) {
            Ok(None) => {
                let consent = conversation.consent(&params["options"]);
                connection.answer(&id, consent.map_err(Stopped::Failed)?);
            }
            Ok(Some(objection)) => {
                connection.answer(&id, permission::refusal(&params["options"]));
                turn.objections.push(objection.clone());
                self.end_tool_call(&call_id, objection, true, WriteBatch::default());
            }
            Err(halt) => {
                self.agent.held.push_front(Held::Permission { id, params });
                return Err(halt.into());
            }
        }
        Ok(())
    }

    fn note(&mut self, served: Served) -> Result<(), Halt> {
        match (served, self.agent.turn.as_mut()) {
            (Served::Halted(halt, request), _) => {
                self.agent.held.push_back(Held::Http(request));
                return Err(halt);
            }
            (Served::Call(call), Some(turn)) => turn.note(call),
            _ => {}
        }
        Ok(())
    }

    pub fn show_state(&self) {
        let conversation = self.conversation;
        match conversation.read(|transcript| transcript.current_calls().is_empty()) {
            true => conversation.move_to(AgentState::Thinking),
            false => conversation.move_to(AgentState::Acting),
        }
    }
}
