use axum::response::{Html, IntoResponse, Redirect};
use muster_testkit::Turn;
use serde_json::{Value, json};

use crate::imitation::{Imitation, refuse};
use crate::stage::{Stage, assert_has, results_of};

const PAGE: &str = "<style>p {}</style><script>noise()</script><h1>Title</h1>\
    <p>See <a href='https://example.com/more'>more</a>.<pre>if a:\n    b</pre>";

async fn site() -> Imitation {
    Imitation::start(|path, _| match path {
        "/" => Html(PAGE).into_response(),
        "/latin" => (
            [("content-type", "text/plain; charset=ISO-8859-1")],
            &b"caf\xe9"[..],
        )
            .into_response(),
        "/long" => ("好".repeat(20_000) + "end").into_response(),
        "/deep" => Html("<div><blockquote>".repeat(4000) + "bottom").into_response(),
        "/binary" => vec![0_u8; 9].into_response(),
        "/loop" => Redirect::to("/loop").into_response(),
        "/moved" => Redirect::to("/").into_response(),
        _ => match path.strip_prefix("/to/") {
            Some(host) => Redirect::to(&format!("http://{host}/")).into_response(),
            None => refuse(404, Value::Null),
        },
    })
    .await
}

async fn fetch(arguments: Value, sandbox: &str) -> String {
    let stage = Stage::doing([Turn::call("web_fetch", arguments)]);
    let team = format!(
        "agents: {{dev: {{tools: web_fetch}}}}\ntasks: [{{id: a}}]\nsandbox: {{{sandbox}}}"
    );
    results_of(&stage, &team).await.remove(0)
}

#[tokio::test]
async fn a_page_comes_as_bounded_markdown_or_the_reason_does() {
    let site = site().await;
    let get = async |path: &str, offset: usize| {
        let url = format!("{}{path}", site.url);
        fetch(json!({"url": url, "offset": offset}), "fetch: 127.0.0.1").await
    };

    let page = get("/moved", 0).await;
    assert!(page.starts_with("# Title\n"), "{page}");
    assert_has(&page, "https://example.com/more");
    assert_has(&page, "if a:\n    b");
    assert_eq!(get("/latin", 0).await, "café");
    assert_has(&get("/long", 0).await, "read on with offset 48000");
    assert!(get("/long", 48_001).await.ends_with("好end"));
    assert_has(&get("/deep", 0).await, "> > >");
    assert_has(&get("/binary", 0).await, "is not text");
    assert_has(&get("/loop", 0).await, "redirects");
    assert_has(&get("/absent", 0).await, "404");
}

#[tokio::test]
async fn loopback_is_reached_only_where_its_host_is_listed() {
    let (listed, other) = (site().await, site().await);
    let port = other.url.rsplit(':').next().unwrap();
    let only_listed = format!("fetch: '{}'", listed.url.trim_start_matches("http://"));

    for host in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        for url in [
            format!("http://{host}:{port}/"),
            format!("{}/to/{host}:{port}", listed.url),
        ] {
            assert_has(
                &fetch(json!({"url": url}), &only_listed).await,
                "`sandbox.fetch`",
            );
        }
    }
    let offline = fetch(
        json!({"url": other.url}),
        "fetch: 127.0.0.1, network: false",
    )
    .await;
    let file = fetch(json!({"url": "file:///absent"}), "").await;

    assert_has(&offline, "network: false");
    assert_has(&file, "no http or https address");
    assert_eq!((listed.paths().len(), other.paths().len()), (4, 0));
}
