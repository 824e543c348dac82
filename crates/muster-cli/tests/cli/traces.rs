use std::sync::mpsc;

use axum::body::Bytes;
use muster_testkit::Turn;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

use crate::desk::{Desk, assert_has};

/// The spans that an OTLP receiver gets from one run.
fn spans_with(variables: &str) -> Vec<Span> {
    let (desk, (sender, received)) = (Desk::doing([Turn::bash("echo private")]), mpsc::channel());
    desk.write(
        "muster.yaml",
        "tasks: [{id: job, agent: developer, description: private, checks: 'true'}]",
    );
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let address = listener.local_addr().unwrap();
    let routes = axum::Router::new().route(
        "/v1/traces",
        axum::routing::post(move |body: Bytes| async move { sender.send(body).unwrap() }),
    );
    std::thread::spawn(move || runtime.block_on(async { axum::serve(listener, routes).await }));

    desk.shell(&format!(
        "OTEL_EXPORTER_OTLP_ENDPOINT=http://{address} {variables} muster run"
    ))
    .exits(0);

    let resources = received.try_iter().flat_map(|body| {
        ExportTraceServiceRequest::decode(body)
            .unwrap()
            .resource_spans
    });
    resources
        .flat_map(|resource| resource.scope_spans)
        .flat_map(|scope| scope.spans)
        .collect()
}

#[test]
fn a_run_is_nested_spans_with_no_prompt_text_unless_asked() {
    let spans = spans_with("");

    let parent = |span: &Span| {
        spans
            .iter()
            .find(|other| other.span_id == span.parent_span_id)
            .map_or("", |parent| &parent.name)
    };
    let tree: Vec<String> = spans
        .iter()
        .map(|span| format!("{} < {}", span.name, parent(span)))
        .collect();
    let expected = [
        "chat claude-sonnet-5-6 < invoke_agent developer",
        "execute_tool bash < invoke_agent developer",
        "chat claude-sonnet-5-6 < invoke_agent developer",
        "invoke_agent developer < task job",
        "execute_tool check < task job",
        "task job < invoke_workflow muster",
        "invoke_workflow muster < ",
    ];
    assert_eq!(tree, expected);
    ["gen_ai.usage.input_tokens", "gen_ai.provider.name"]
        .iter()
        .for_each(|key| assert_has(&format!("{:?}", spans[0]), key));
    assert_has(&format!("{:?}", spans.last()), "gen_ai.workflow.name");
    assert!(!format!("{spans:?}").contains("private"));
    assert_has(
        &format!(
            "{:?}",
            spans_with("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true")
        ),
        "private",
    );
}

#[test]
fn an_endpoint_that_refuses_is_reported_and_fails_no_run() {
    let desk = Desk::doing([]);

    let ran = desk
        .shell(&format!(
            "OTEL_EXPORTER_OTLP_ENDPOINT={} muster agent Go",
            desk.server.url()
        ))
        .exits(0);

    assert_has(&ran.stderr, "traces are not being delivered");
}
