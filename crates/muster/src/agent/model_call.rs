//! One model call: the budget, retries, the fallback list, and storing the reply.

use std::time::Instant;

use muster_model::{Endpoint, Fault, Message, ModelError, Reply, Request, Usage};
use muster_tools::lock;

use super::conversation::Conversation;
use super::risk_lines::record_risks;
use super::transcript::Counted;
use crate::runtime::{Demand, Reservation};
use crate::store::Change;
use crate::store::records::ConversationRecord;
use crate::types::{AgentState, EventKind, GateKind, Halt, Held};

/// Providers add text of their own to a prompt, and more when it has tools.
const HIDDEN_TOKENS: u64 = 64;
const HIDDEN_TOOL_TOKENS: u64 = 640;

/// A model's failure is the conversation's to deal with, and a halt is the run's.
pub(super) type Called<T> = Result<Result<T, ModelError>, Halt>;

/// What to send, apart from what depends on the model that takes it.
pub(super) struct Outgoing<'a> {
    pub messages: &'a [Message],
    pub counted: Option<&'a Counted>,
    /// A summary is asked for with no system prompt, tools or schema, and is not shown live.
    pub is_summary: bool,
}

pub(super) struct Received {
    pub model: String,
    pub reply: Reply,
    pub estimated: bool,
    /// The call's cost and event, to be stored with whatever is made of the reply.
    pub change: Change,
}

/// What one try cost, for its event.
#[derive(Default)]
struct Charge {
    usage: Usage,
    estimated: bool,
    held: Held,
    error: Option<String>,
}

/// The transcript's messages, out of their lock for the length of a call. Dropping puts them back.
struct BorrowedMessages<'a, 'b> {
    conversation: &'a Conversation<'b>,
    messages: Vec<Message>,
}

impl Drop for BorrowedMessages<'_, '_> {
    fn drop(&mut self) {
        lock(&self.conversation.transcript).messages = std::mem::take(&mut self.messages);
    }
}

impl Conversation<'_> {
    pub(super) async fn call_model(&self) -> Called<()> {
        let counted = self.read(|transcript| transcript.counted.clone());
        let messages = std::mem::take(&mut lock(&self.transcript).messages);
        let borrowed = BorrowedMessages {
            conversation: self,
            messages,
        };
        let outgoing = Outgoing {
            messages: &borrowed.messages,
            counted: counted.as_ref(),
            is_summary: false,
        };
        let received = match self.send(&outgoing).await? {
            Ok(received) => received,
            Err(error) => return Ok(Err(error)),
        };
        record_risks(&self.services.risks, self.ask.task, &received.reply.text);
        self.warn_of_a_cut_prompt(&outgoing, &received);
        let Received {
            model,
            mut reply,
            estimated,
            change,
        } = received;
        reply.prepare_to_follow(outgoing.messages);
        drop(borrowed);
        self.record(
            ConversationRecord::Reply {
                model,
                reply,
                estimated,
            },
            change,
        );
        Ok(Ok(()))
    }

    /// A prompt that has grown, and is counted as no longer than before, was cut by the server.
    fn warn_of_a_cut_prompt(&self, outgoing: &Outgoing<'_>, received: &Received) {
        let model = &received.model;
        let Some(before) = outgoing.counted.filter(|before| before.model == *model) else {
            return;
        };
        let has_grown = size_of(outgoing.messages, before.messages) > 1000;
        if has_grown && !received.estimated && received.reply.usage.input <= before.input {
            self.services.risks.record(&format!(
                "{model} seems to drop the start of long prompts. Give the server a larger window \
                 (for Ollama, OLLAMA_CONTEXT_LENGTH=64000) or set `context_tokens`"
            ));
        }
    }

    /// Tries the agent's models in order. An error is one that another try would not mend.
    pub(super) async fn send(&self, outgoing: &Outgoing<'_>) -> Called<Received> {
        let mut down: Vec<(&str, ModelError)> = Vec::new();
        for endpoint in self.endpoints() {
            let id = &endpoint.id;
            let error = match self.send_with_retries(endpoint, outgoing).await? {
                Ok(received) => {
                    if let Some((first, _)) = down.first() {
                        self.services.risks.record(&format!(
                            "{first} was down, so the fallback model {id} was used"
                        ));
                    }
                    return Ok(Ok(received));
                }
                Err(error) => error,
            };
            let problem = match (error.fault, &endpoint.key_env) {
                (Fault::Key, Some(variable)) => format!("refused the key in {variable}"),
                (Fault::Key, None) => "refused the key".to_owned(),
                (Fault::Quota, _) => "has no quota left".to_owned(),
                (Fault::Transient | Fault::RateLimit, _) => {
                    down.push((id, error));
                    continue;
                }
                (fault, _) => return Ok(Err(ModelError::new(fault, format!("{id}: {error}")))),
            };
            return Err(self
                .services
                .gates
                .stall(GateKind::Provider, format!("{id} {problem}: {error}")));
        }
        let reasons: Vec<String> = down
            .iter()
            .map(|(id, error)| format!("{id}: {error}"))
            .collect();
        let prompt = format!("No model is answering. {}", reasons.join("; "));
        Err(self.services.gates.stall(GateKind::Provider, prompt))
    }

    async fn send_with_retries(
        &self,
        endpoint: &Endpoint,
        outgoing: &Outgoing<'_>,
    ) -> Called<Received> {
        let health = &self.services.models.health;
        let mut tries = 0;
        loop {
            if let Some(error) = health.broken(endpoint) {
                return Ok(Err(error));
            }
            tries += 1;
            let error = match self.send_once(endpoint, outgoing).await? {
                Err(error) if !matches!(error.fault, Fault::Overflow | Fault::Rejected) => error,
                settled => return Ok(settled),
            };
            let wait = health.failed(endpoint, &error, tries);
            tracing::debug!(model = endpoint.id, fault = ?error.fault, tries, ?wait, "model call failed");
            match wait {
                Some(wait) => self.off_the_clock(tokio::time::sleep(wait)).await,
                None => return Ok(Err(error)),
            }
        }
    }

    async fn send_once(&self, endpoint: &Endpoint, outgoing: &Outgoing<'_>) -> Called<Received> {
        let cache_key = format!(
            "{}-{:.16}",
            self.services.recorder.store().run(),
            self.ask.agent.name
        );
        let mut request = self.request(endpoint, outgoing, &cache_key);
        let counted = outgoing
            .counted
            .filter(|counted| counted.model == endpoint.id);
        let demand = Demand {
            input: self.most_input(&request, counted),
            cap: request.max_output_tokens,
            price: endpoint.price,
        };
        let reservation = self
            .off_the_clock(self.wait_for_room(endpoint, demand))
            .await?;
        request.max_output_tokens = reservation.cap();

        let on_text = |text: &str| {
            if !outgoing.is_summary && !text.is_empty() {
                self.services.recorder.show(|| EventKind::Delta {
                    task: self.ask.task.to_owned(),
                    agent: self.ask.agent.name.clone(),
                    text: text.to_owned(),
                });
            }
        };
        let started = Instant::now();
        Ok(match endpoint.model.complete(&request, &on_text).await {
            Ok(reply) => Ok(self.settle_reply(endpoint, started, outgoing, reservation, reply)),
            Err(error) => Err(self.settle_failure(endpoint, started, reservation, error)),
        })
    }

    fn request<'a>(
        &'a self,
        endpoint: &Endpoint,
        outgoing: &Outgoing<'a>,
        cache_key: &'a str,
    ) -> Request<'a> {
        let mut request = Request::new(outgoing.messages, self.output_cap(endpoint));
        if outgoing.is_summary {
            return request;
        }
        request.system = &self.setup.system;
        request.tools = &self.setup.tools;
        request.cache_key = cache_key;
        if let Some(expect) = &self.expect {
            let is_repair = self.read(|transcript| transcript.repairs > 0);
            let helps_at_once =
                expect.schema_helps_at_once && endpoint.self_hosted && request.tools.is_empty();
            if is_repair || helps_at_once {
                request.schema = Some(&expect.schema);
            }
        }
        request
    }

    /// Returns once the call has its reservation, that is stored, and the provider may be called.
    async fn wait_for_room(
        &self,
        endpoint: &Endpoint,
        demand: Demand,
    ) -> Result<Reservation, Halt> {
        let health = &self.services.models.health;
        // The rest after a 429 is waited out first, so that no budget is held through it.
        health.ready(endpoint).await;
        let reservation = self.services.budget.reserve(demand).await?;
        self.move_to(AgentState::Thinking);
        self.services.recorder.flush().await;
        // Another call may have met a 429 meanwhile.
        health.ready(endpoint).await;
        Ok(reservation)
    }

    fn settle_reply(
        &self,
        endpoint: &Endpoint,
        started: Instant,
        outgoing: &Outgoing<'_>,
        reservation: Reservation,
        mut reply: Reply,
    ) -> Received {
        let estimated = reply.usage.input == 0;
        if estimated {
            reply.usage = self.estimate_usage(outgoing, &reply, reservation.cap());
            if self.services.gates.budget().is_limited() {
                let risk = format!(
                    "{} reports no usage, so the budget counts estimates",
                    endpoint.id
                );
                self.services.risks.record(&risk);
            }
        }
        let charge = Charge {
            usage: reply.usage,
            estimated,
            ..Charge::default()
        };
        let change = self
            .call_event(endpoint, started, charge)
            .totals(reservation.settle(Some(&reply.usage)));
        Received {
            model: endpoint.id.clone(),
            reply,
            estimated,
            change,
        }
    }

    fn estimate_usage(&self, outgoing: &Outgoing<'_>, reply: &Reply, cap: u64) -> Usage {
        let setup_bytes = if outgoing.is_summary {
            0
        } else {
            self.setup.size
        };
        let input = (setup_bytes + size_of(outgoing.messages, 0)).div_ceil(3);
        match reply.usage.output {
            0 => Usage::new(input, (reply.size() as u64).div_ceil(3).min(cap)),
            reported => Usage::new(input, reported),
        }
    }

    /// A call that may be billed keeps its whole reservation. Any other costs what the server reported.
    fn settle_failure(
        &self,
        endpoint: &Endpoint,
        started: Instant,
        reservation: Reservation,
        mut error: ModelError,
    ) -> ModelError {
        error.message = self.services.secrets.redact(error.message);
        let mut charge = Charge {
            error: Some(error.message.clone()),
            ..Charge::default()
        };
        let change = if error.maybe_billed {
            charge.held = reservation.forfeit();
            self.call_event(endpoint, started, charge)
        } else {
            charge.usage = error.usage.unwrap_or_default();
            self.call_event(endpoint, started, charge)
                .totals(reservation.settle(error.usage.as_ref()))
        };
        self.services.recorder.record(change);
        error
    }

    /// What the provider has counted, and a token for every byte that it has not.
    fn most_input(&self, request: &Request<'_>, counted: Option<&Counted>) -> u64 {
        let known = match counted {
            Some(counted) => counted.total + size_of(request.messages, counted.messages),
            None if request.tools.is_empty() => {
                request.system.len() as u64 + size_of(request.messages, 0)
            }
            None => HIDDEN_TOOL_TOKENS + self.setup.size + size_of(request.messages, 0),
        };
        known
            + HIDDEN_TOKENS
            + request
                .schema
                .map_or(0, |schema| schema.to_string().len() as u64)
    }

    fn call_event(&self, endpoint: &Endpoint, started: Instant, charge: Charge) -> Change {
        Change::default().event(EventKind::LlmCall {
            task: self.ask.task.to_owned(),
            agent: self.ask.agent.name.clone(),
            model: endpoint.id.clone(),
            turn: self.read(|transcript| transcript.turns + 1),
            input_tokens: charge.usage.input,
            output_tokens: charge.usage.output,
            cost_usd: endpoint.price.map(|price| price.cost(&charge.usage)),
            duration_ms: started.elapsed().as_millis() as u64,
            estimated: charge.estimated,
            held: charge.held,
            error: charge.error,
        })
    }
}

/// The bytes of the messages from `start` on.
pub(super) fn size_of(messages: &[Message], start: usize) -> u64 {
    messages.iter().skip(start).map(Message::size).sum()
}
