//! One run's events as nested spans, under the GenAI conventions.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use muster::{Engine, Event, EventKind, Passage, RunStatus, TaskStatus};
use opentelemetry::trace::{SpanBuilder, SpanKind, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::SdkTracer;
use serde_json::json;

/// Spans that are still open when this is dropped end then.
pub(super) struct Trace {
    agents: HashMap<(String, String), Context>,
    tasks: HashMap<String, Context>,
    run: Context,
    tracer: SdkTracer,
    reader: Option<Engine>,
}

fn operation(
    name: &'static str,
    target: &str,
    start: SystemTime,
    attributes: impl IntoIterator<Item = KeyValue>,
) -> SpanBuilder {
    let attributes = attributes
        .into_iter()
        .chain([KeyValue::new("gen_ai.operation.name", name)]);
    SpanBuilder::from_name(format!("{name} {target}"))
        .with_start_time(start)
        .with_attributes(attributes)
}

fn text(key: &'static str, value: impl ToString) -> KeyValue {
    KeyValue::new(key, value.to_string())
}

/// The conventions' own names for the providers that they list under another.
fn provider_name(provider: &str) -> &str {
    match provider {
        "xai" => "x_ai",
        "gemini" => "gcp.gemini",
        "mistral" => "mistral_ai",
        "azure" => "azure.ai.openai",
        other => other,
    }
}

impl Trace {
    pub fn new(tracer: SdkTracer, reader: Option<Engine>, first: &Event) -> Self {
        let attributes = [
            text("gen_ai.agent.name", "muster"),
            text("gen_ai.workflow.name", "muster"),
            text("muster.run.id", &first.run),
        ];
        let run = Context::new().with_span(
            operation("invoke_workflow", "muster", first.time, attributes).start(&tracer),
        );
        Self {
            agents: HashMap::new(),
            tasks: HashMap::new(),
            run,
            tracer,
            reader,
        }
    }

    fn open(&self, span: SpanBuilder, parent: &Context) -> Context {
        parent.with_span(span.start_with_context(&self.tracer, parent))
    }

    /// A resumed run goes on in the middle of tasks and conversations, so a span opens at the first sign of it.
    fn task(&mut self, task: &str, time: SystemTime) -> Context {
        if !self.tasks.contains_key(task) {
            let span = SpanBuilder::from_name(format!("task {task}"))
                .with_start_time(time)
                .with_attributes([text("muster.task.id", task)]);
            self.tasks
                .insert(task.to_owned(), self.open(span, &self.run));
        }
        self.tasks[task].clone()
    }

    fn agent(&mut self, task: &str, agent: &str, time: SystemTime) -> Context {
        let key = (task.to_owned(), agent.to_owned());
        if let Some(open) = self.agents.get(&key) {
            return open.clone();
        }
        let parent = self.task(task, time);
        let attributes = [text("gen_ai.agent.name", agent)];
        let span = self.open(operation("invoke_agent", agent, time, attributes), &parent);
        self.agents.insert(key, span.clone());
        span
    }

    fn close(&self, context: &Context, time: SystemTime, error: Option<&str>) {
        let span = context.span();
        if let Some(error) = error {
            // An error's words may quote a prompt or a tool's output, so they count as content.
            let description = if self.reader.is_some() { error } else { "" };
            span.set_attribute(text("error.type", "_OTHER"));
            span.set_status(Status::error(description.to_owned()));
        }
        span.end_with_timestamp(time);
    }

    fn close_task(&mut self, task: &str, time: SystemTime, error: Option<&str>) {
        if let Some(span) = self.tasks.remove(task) {
            self.close(&span, time, error);
        }
    }

    pub async fn record(&mut self, event: &Event) {
        let time = event.time;
        match &event.kind {
            EventKind::Run {
                status: RunStatus::Running,
                ..
            } => {}
            EventKind::Run { status, .. } => self.close_run(*status, time),
            EventKind::Task {
                task,
                status: TaskStatus::Running,
                attempt,
                ..
            } => {
                let attempt = KeyValue::new("muster.task.attempt", i64::from(*attempt));
                self.task(task, time).span().set_attribute(attempt);
            }
            EventKind::Task { task, error, .. } => self.close_task(task, time, error.as_deref()),
            EventKind::Agent { .. } => self.record_conversation(event).await,
            EventKind::LlmCall { .. } => self.record_model_call(event),
            EventKind::ToolCall { .. } => self.record_tool_call(event),
            _ => {}
        }
    }

    fn close_run(&self, status: RunStatus, time: SystemTime) {
        for span in self.agents.values().chain(self.tasks.values()) {
            self.close(span, time, None);
        }
        self.run
            .span()
            .set_attribute(text("muster.run.status", status));
        let error = (status == RunStatus::Failed).then_some("the run failed");
        self.close(&self.run, time, error);
    }

    async fn record_conversation(&mut self, event: &Event) {
        let EventKind::Agent {
            task,
            agent,
            conversation,
            status,
            ..
        } = &event.kind
        else {
            return;
        };
        let context = self.agent(task, agent, event.time);
        let id = format!("{}/{conversation}", event.run);
        context
            .span()
            .set_attribute(text("gen_ai.conversation.id", id));
        if *status == TaskStatus::Running {
            return;
        }
        if let Some(reader) = &self.reader {
            let passages = reader.transcript(&event.run, conversation).await;
            context
                .span()
                .set_attributes(messages(&passages.unwrap_or_default()));
        }
        self.agents.remove(&(task.clone(), agent.clone()));
        let error = (*status == TaskStatus::Failed).then_some("the conversation failed");
        self.close(&context, event.time, error);
        // A flow's step is named by its conversation, and has no task events to end it.
        let is_step = conversation.starts_with(task.as_str())
            && !conversation.contains("/attempt/")
            && !conversation.contains("/call/");
        if is_step {
            self.close_task(task, event.time, None);
        }
    }

    fn record_model_call(&mut self, event: &Event) {
        let EventKind::LlmCall {
            task,
            agent,
            model,
            input_tokens,
            output_tokens,
            cost_usd,
            duration_ms,
            error,
            ..
        } = &event.kind
        else {
            return;
        };
        let (provider, name) = model.split_once('/').unwrap_or(("", model));
        let mut attributes = vec![
            text("gen_ai.provider.name", provider_name(provider)),
            text("gen_ai.request.model", name),
            KeyValue::new("gen_ai.usage.input_tokens", input_tokens.cast_signed()),
            KeyValue::new("gen_ai.usage.output_tokens", output_tokens.cast_signed()),
        ];
        if let Some(cost) = cost_usd {
            attributes.push(KeyValue::new("muster.cost_usd", *cost));
        }
        let start = event.time - Duration::from_millis(*duration_ms);
        let parent = self.agent(task, agent, start);
        let span = operation("chat", name, start, attributes).with_kind(SpanKind::Client);
        self.close(&self.open(span, &parent), event.time, error.as_deref());
    }

    fn record_tool_call(&mut self, event: &Event) {
        let EventKind::ToolCall {
            task,
            agent,
            tool,
            is_error,
            duration_ms,
            ..
        } = &event.kind
        else {
            return;
        };
        let start = event.time - Duration::from_millis(*duration_ms);
        let parent = if tool == "check" {
            self.tasks.get(task).unwrap_or(&self.run).clone()
        } else {
            self.agent(task, agent, start)
        };
        let attributes = [text("gen_ai.tool.name", tool)];
        let span = operation("execute_tool", tool, start, attributes);
        let error = is_error.then_some("the call failed");
        self.close(&self.open(span, &parent), event.time, error);
    }
}

/// What the agent was told, and its last reply.
fn messages(passages: &[Passage]) -> [KeyValue; 2] {
    let parts = |text: &str| json!([{"type": "text", "content": text}]);
    let told = passages.iter().filter_map(|passage| match passage {
        Passage::Prompt { text, .. } => Some(json!({"role": "user", "parts": parts(text)})),
        _ => None,
    });
    let answer = passages.iter().rev().find_map(|passage| match passage {
        Passage::Reply { text, .. } => {
            Some(json!({"role": "assistant", "parts": parts(text), "finish_reason": "stop"}))
        }
        _ => None,
    });
    [
        text("gen_ai.input.messages", json!(Vec::from_iter(told))),
        text("gen_ai.output.messages", json!(Vec::from_iter(answer))),
    ]
}
