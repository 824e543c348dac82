//! One model call: the budget, retries, the fallback list, and storing the reply.

use std::time::Instant;

use muster_model::{Endpoint, Fault, Message, ModelError, Reply, Request, Usage};
use muster_tools::lock;

use super::transcript::Counted;
use super::{AgentState, Conversation, Entry};
use crate::run::{Change, Demand};
use crate::{EventKind, GateKind, Halt};

/// Providers add text of their own to a prompt, and more when it has tools.
const HIDDEN_TOKENS: u64 = 64;
const HIDDEN_TOOL_TOKENS: u64 = 640;
const RISKS_IN_A_REPLY: usize = 20;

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

/// Takes the messages out of the transcript for the length of a call, and puts them back however it ends.
struct Lent<'a, 'b>(&'a Conversation<'b>, Vec<Message>);

impl Drop for Lent<'_, '_> {
    fn drop(&mut self) {
        lock(&self.0.transcript).messages = std::mem::take(&mut self.1);
    }
}

impl Conversation<'_> {
    pub(super) async fn call_model(&self) -> Result<Result<(), ModelError>, Halt> {
        let counted = self.read(|transcript| transcript.counted.clone());
        let lent = Lent(self, std::mem::take(&mut lock(&self.transcript).messages));
        let outgoing = Outgoing {
            messages: &lent.1,
            counted: counted.as_ref(),
            is_summary: false,
        };
        let Received {
            model,
            mut reply,
            estimated,
            change,
        } = match self.send(&outgoing).await? {
            Ok(received) => received,
            Err(error) => return Ok(Err(error)),
        };
        self.record_risks_in(&reply.text);
        reply.prepare_to_follow(outgoing.messages);
        let grew = |before: &Counted| {
            before.model == model && size_of(outgoing.messages, before.messages) > 1000
        };
        if !estimated
            && counted
                .as_ref()
                .is_some_and(|before| grew(before) && reply.usage.input <= before.input)
        {
            let advice = "Give the server a larger window (for Ollama, OLLAMA_CONTEXT_LENGTH=64000) or set `context_tokens`";
            self.run.risk(&format!(
                "{model} seems to drop the start of long prompts. {advice}"
            ));
        }
        drop(lent);
        self.record(
            Entry::Reply {
                model,
                reply,
                estimated,
            },
            change,
        );
        Ok(Ok(()))
    }

    fn record_risks_in(&self, text: &str) {
        let mut risks = text.lines().filter_map(risk_in);
        risks
            .by_ref()
            .take(RISKS_IN_A_REPLY)
            .for_each(|risk| self.run.risk(risk));
        if let more @ 1.. = risks.count() {
            self.run.risk(&format!(
                "and {more} more risks, which are in the transcript of `{}`",
                self.ask.task
            ));
        }
    }

    /// Tries the agent's models in order. An error is one that another try would not mend.
    pub(super) async fn send(
        &self,
        outgoing: &Outgoing<'_>,
    ) -> Result<Result<Received, ModelError>, Halt> {
        let mut down: Vec<String> = Vec::new();
        for endpoint in self.run.endpoints_of(self.ask.agent) {
            let error = match self.send_with_retries(endpoint, outgoing).await? {
                Ok(received) if !down.is_empty() => {
                    let first = self
                        .run
                        .endpoints_of(self.ask.agent)
                        .next()
                        .map_or("", |first| &first.id);
                    self.run.risk(&format!(
                        "{first} was down, so the fallback model {} was used",
                        endpoint.id
                    ));
                    return Ok(Ok(received));
                }
                Ok(received) => return Ok(Ok(received)),
                Err(error) => error,
            };
            let problem = match error.fault {
                Fault::Key => format!(
                    "refused the key{}",
                    endpoint
                        .key_env
                        .as_ref()
                        .map_or_else(String::new, |name| format!(" in {name}"))
                ),
                Fault::Quota => "has no quota left".to_owned(),
                Fault::Transient | Fault::RateLimit => {
                    down.push(format!("{}: {error}", endpoint.id));
                    continue;
                }
                fault => {
                    return Ok(Err(ModelError::new(
                        fault,
                        format!("{}: {error}", endpoint.id),
                    )));
                }
            };
            return Err(self.run.stall(
                GateKind::Provider,
                format!("{} {problem}: {error}", endpoint.id),
            ));
        }
        Err(self.run.stall(
            GateKind::Provider,
            format!("No model is answering. {}", down.join("; ")),
        ))
    }

    async fn send_with_retries(
        &self,
        endpoint: &Endpoint,
        outgoing: &Outgoing<'_>,
    ) -> Result<Result<Received, ModelError>, Halt> {
        let (health, mut tried) = (&self.run.health, 0);
        loop {
            if let Some(error) = health.broken(endpoint) {
                return Ok(Err(error));
            }
            tried += 1;
            let error = match self.send_once(endpoint, outgoing).await? {
                Err(error) if !matches!(error.fault, Fault::Overflow | Fault::Rejected) => error,
                settled => return Ok(settled),
            };
            match health.failed(endpoint, &error, tried) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return Ok(Err(error)),
            }
        }
    }

    async fn send_once(
        &self,
        endpoint: &Endpoint,
        outgoing: &Outgoing<'_>,
    ) -> Result<Result<Received, ModelError>, Halt> {
        let cache_key = format!("{}-{:.16}", self.run.id, self.ask.agent.name);
        let mut request = Request::new(outgoing.messages, self.output_cap(endpoint));
        if !outgoing.is_summary {
            (request.system, request.tools, request.cache_key) =
                (&self.setup.system, &self.setup.tools, &cache_key);
            let at_once = endpoint.self_hosted && request.tools.is_empty();
            let is_repair = self.read(|transcript| transcript.repairs > 0);
            let expect = self
                .expect
                .as_ref()
                .filter(|expect| is_repair || (at_once && expect.schema_helps_at_once));
            request.schema = expect.map(|expect| &expect.schema);
        }
        let input = self.most_input(
            &request,
            outgoing
                .counted
                .filter(|counted| counted.model == endpoint.id),
        );
        // A pause after a 429 is waited out with no budget held, and one that began meanwhile, below.
        self.run.health.ready(endpoint).await;
        let reservation = self
            .run
            .reserve(
                Demand {
                    input,
                    cap: request.max_output_tokens,
                    price: endpoint.price,
                },
                self.ask.has_the_budget_alone,
            )
            .await?;
        request.max_output_tokens = reservation.cap;
        self.move_to(AgentState::Thinking);
        self.run.recorder.flush().await;
        self.run.health.ready(endpoint).await;

        let on_text = |text: &str| {
            if !outgoing.is_summary && !text.is_empty() {
                self.run.recorder.show(|| {
                    let (task, agent) = self.labels();
                    EventKind::Delta {
                        task,
                        agent,
                        text: text.to_owned(),
                    }
                });
            }
        };
        let started = Instant::now();
        match endpoint.model.complete(&request, &on_text).await {
            Ok(mut reply) => {
                let estimated = reply.usage.input == 0;
                if estimated {
                    let sent = if outgoing.is_summary {
                        0
                    } else {
                        self.setup.size
                    } + size_of(outgoing.messages, 0);
                    let written = (reply.size() as u64)
                        .div_ceil(3)
                        .min(request.max_output_tokens);
                    let output = if reply.usage.output == 0 {
                        written
                    } else {
                        reply.usage.output
                    };
                    reply.usage = Usage::new(sent.div_ceil(3), output);
                }
                let change = self.call_event(endpoint, started, &reply.usage, estimated, None);
                if estimated && self.run.has_budget() {
                    self.run.risk(&format!(
                        "{} reports no usage, so the budget counts estimates",
                        endpoint.id
                    ));
                }
                let change = change.totals(reservation.settle(Some(&reply.usage)));
                Ok(Ok(Received {
                    model: endpoint.id.clone(),
                    reply,
                    estimated,
                    change,
                }))
            }
            Err(mut error) => {
                error.message = self.run.resources.without_keys(error.message);
                let change = self.call_event(
                    endpoint,
                    started,
                    &Usage::default(),
                    false,
                    Some(error.message.clone()),
                );
                self.run.recorder.record(if error.maybe_billed {
                    change
                } else {
                    change.totals(reservation.settle(None))
                });
                Ok(Err(error))
            }
        }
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

    fn call_event(
        &self,
        endpoint: &Endpoint,
        started: Instant,
        usage: &Usage,
        estimated: bool,
        error: Option<String>,
    ) -> Change {
        let (task, agent) = self.labels();
        Change::default().event(EventKind::LlmCall {
            task,
            agent,
            model: endpoint.id.clone(),
            turn: self.read(|transcript| transcript.turns + 1),
            input_tokens: usage.input,
            output_tokens: usage.output,
            cost_usd: endpoint.price.map(|price| price.cost(usage)),
            duration_ms: started.elapsed().as_millis() as u64,
            estimated,
            held: Default::default(),
            error,
        })
    }
}

/// The bytes of the messages from `start` on.
pub(super) fn size_of(messages: &[Message], start: usize) -> u64 {
    messages.iter().skip(start).map(Message::size).sum()
}

/// The text after `RISK:`, where a line starts with that, list marks and emphasis aside.
fn risk_in(line: &str) -> Option<&str> {
    let is_emphasis = |c: char| c.is_whitespace() || "*_`".contains(c);
    let start = line.trim_start_matches(|c: char| {
        is_emphasis(c) || c.is_ascii_digit() || "-+•>#.)".contains(c)
    });
    let rest = start
        .strip_prefix("RISK")?
        .trim_start_matches(is_emphasis)
        .strip_prefix([':', '：'])?;
    let text = rest.trim_matches(|c: char| c.is_whitespace() || "*_".contains(c));
    (!text.is_empty() && !text.trim_end_matches('.').eq_ignore_ascii_case("none")).then_some(text)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_risk_is_a_line_that_starts_with_the_word() {
        for line in [
            "RISK: no `x`",
            "- **RISK:** no `x`",
            "2. *RISK*: no `x`",
            "**RISK: no `x`**\r",
            "RISK：no `x`",
        ] {
            assert_eq!(super::risk_in(line), Some("no `x`"), "{line}");
        }
        for line in ["There is a RISK: x", "RISKY: x", "RISK:", "RISK: None."] {
            assert_eq!(super::risk_in(line), None, "{line}");
        }
    }
}
