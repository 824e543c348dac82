//! OpenTelemetry, for users who set an OTLP endpoint. Without one, nothing here runs and nothing is sent.

mod spans;

use std::collections::HashMap;
use std::sync::{LazyLock, Once};

use muster::{Engine, EngineBuilder, Environment, Event, EventKind, RunStatus};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{ExporterBuildError, SpanExporter};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider, SpanData,
};
use tokio::sync::{mpsc, oneshot};

use self::spans::Trace;
use crate::terminal::note;

/// A wide run ends spans faster than the SDK's default queue holds them.
const QUEUED_SPANS: usize = 65_536;

enum Message {
    Event(Event),
    Finish(oneshot::Sender<()>),
}

/// Says once that spans are being lost, which the SDK keeps to itself.
#[derive(Debug)]
struct WarningExporter {
    inner: SpanExporter,
    warning: Once,
}

impl opentelemetry_sdk::trace::SpanExporter for WarningExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.inner.export(batch).await;
        if let Err(error) = &result {
            let warn = || note(&format!("traces are not being delivered: {error}"));
            self.warning.call_once(warn);
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}

static EXPORTER: LazyLock<Option<mpsc::UnboundedSender<Message>>> = LazyLock::new(start);

fn start() -> Option<mpsc::UnboundedSender<Message>> {
    let environment = Environment::inherited();
    let is_true = |name| {
        environment
            .get(name)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    };
    environment
        .get("OTEL_EXPORTER_OTLP_ENDPOINT")
        .or(environment.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))?;
    if is_true("OTEL_SDK_DISABLED") || environment.get("OTEL_TRACES_EXPORTER") == Some("none") {
        return None;
    }
    let provider = match provider(&environment) {
        Ok(provider) => provider,
        Err(error) => {
            note(&format!("no traces: {error}"));
            return None;
        }
    };
    let reader = is_true("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
        .then(crate::engines::for_reading)
        .and_then(Result::ok);
    let (sender, messages) = mpsc::unbounded_channel();
    tokio::spawn(export(messages, provider, reader));
    Some(sender)
}

fn provider(environment: &Environment) -> Result<SdkTracerProvider, ExporterBuildError> {
    let exporter = WarningExporter {
        inner: SpanExporter::builder().with_http().build()?,
        warning: Once::new(),
    };
    let batches = BatchConfigBuilder::default()
        .with_max_queue_size(QUEUED_SPANS)
        .build();
    let processor = BatchSpanProcessor::builder(exporter)
        .with_batch_config(batches)
        .build();
    let attributes = environment.get("OTEL_RESOURCE_ATTRIBUTES");
    let is_named = environment.get("OTEL_SERVICE_NAME").is_some()
        || attributes.is_some_and(|list| list.contains("service.name="));
    let mut resource = Resource::builder();
    if !is_named {
        resource = resource.with_service_name("muster");
    }
    Ok(SdkTracerProvider::builder()
        .with_span_processor(processor)
        .with_resource(resource.build())
        .build())
}

/// With a `reader`, spans get the text of prompts, replies and errors.
async fn export(
    mut messages: mpsc::UnboundedReceiver<Message>,
    provider: SdkTracerProvider,
    reader: Option<Engine>,
) {
    let tracer = provider.tracer("muster");
    let mut traces = HashMap::new();
    let finished = loop {
        match messages.recv().await {
            Some(Message::Event(event)) => {
                let trace = traces
                    .entry(event.run.clone())
                    .or_insert_with(|| Trace::new(tracer.clone(), reader.clone(), &event));
                trace.record(&event).await;
                if matches!(event.kind, EventKind::Run { status, .. } if status != RunStatus::Running)
                {
                    traces.remove(&event.run);
                }
            }
            Some(Message::Finish(finished)) => break finished,
            None => return,
        }
    };
    drop(traces);
    if let Ok(Err(error)) = tokio::task::spawn_blocking(move || provider.shutdown()).await {
        note(&format!("the last traces were not delivered: {error}"));
    }
    let _ = finished.send(());
}

/// Has the engine's runs traced.
pub fn traced(builder: EngineBuilder) -> EngineBuilder {
    let Some(exporter) = &*EXPORTER else {
        return builder;
    };
    builder.on_event(|event| {
        if !matches!(
            event.kind,
            EventKind::Delta { .. } | EventKind::State { .. }
        ) {
            let _ = exporter.send(Message::Event(event.clone()));
        }
    })
}

/// Sends what is left.
pub async fn finish() {
    let (finished, done) = oneshot::channel();
    if let Some(Some(exporter)) = LazyLock::get(&EXPORTER)
        && exporter.send(Message::Finish(finished)).is_ok()
    {
        let _ = done.await;
    }
}
