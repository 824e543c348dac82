//! Each preset's real address, reached through a proxy of our own that answers for it under a private CA.

use std::sync::Arc;

use muster_testkit::{Script, Turn};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::desk::{Desk, REPOSITORY, assert_has};

/// Model, key variable, address, and the body's keys for the cap and for usage.
const HOSTED: [(&str, &str, &str, &str); 12] = [
    (
        "anthropic/m",
        "ANTHROPIC_API_KEY",
        "api.anthropic.com/v1/messages",
        "max_tokens",
    ),
    (
        "openai/m",
        "OPENAI_API_KEY",
        "api.openai.com/v1/responses",
        "max_output_tokens store",
    ),
    (
        "grok/m",
        "XAI_API_KEY",
        "api.x.ai/v1/responses",
        "max_output_tokens store",
    ),
    (
        "gemini/m",
        "GEMINI_API_KEY",
        "generativelanguage.googleapis.com/v1beta/openai/chat/completions",
        "max_tokens stream_options",
    ),
    (
        "deepseek/m",
        "DEEPSEEK_API_KEY",
        "api.deepseek.com/chat/completions",
        "max_tokens stream_options",
    ),
    (
        "openrouter/vendor/m",
        "OPENROUTER_API_KEY",
        "openrouter.ai/api/v1/chat/completions",
        "max_tokens stream_options",
    ),
    (
        "groq/m",
        "GROQ_API_KEY",
        "api.groq.com/openai/v1/chat/completions",
        "max_completion_tokens stream_options",
    ),
    (
        "mistral/m",
        "MISTRAL_API_KEY",
        "api.mistral.ai/v1/chat/completions",
        "max_tokens",
    ),
    (
        "azure/m",
        "AZURE_OPENAI_API_KEY",
        "mine.openai.azure.com/openai/v1/responses",
        "max_output_tokens store",
    ),
    (
        "copilot/gpt-4.1",
        "COPILOT_GITHUB_TOKEN",
        "api.githubcopilot.com/chat/completions",
        "max_tokens stream_options",
    ),
    (
        "copilot/gpt-6.2-sol",
        "COPILOT_GITHUB_TOKEN",
        "api.githubcopilot.com/responses",
        "max_output_tokens store",
    ),
    (
        "copilot/claude-m",
        "COPILOT_GITHUB_TOKEN",
        "api.githubcopilot.com/v1/messages",
        "max_tokens",
    ),
];

const OTHER_HOSTS: [&str; 4] = [
    "eu.api.openai.com",
    "api.openai.com.example.com",
    "bedrock-mantle.us-east-1.api.aws",
    "aiplatform.googleapis.com",
];

/// Takes every CONNECT, ends TLS, and passes the request to the scripted server.
fn start_proxy(desk: &Desk) -> String {
    let names: Vec<String> = HOSTED
        .iter()
        .map(|preset| preset.2.split('/').next().unwrap())
        .chain(OTHER_HOSTS)
        .map(|host| format!("DNS:{host}"))
        .collect();
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    let leaf = format!(
        "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:false -addext subjectAltName={}",
        names.join(",")
    );
    desk.shell(&format!(
        "{new} -subj /CN=ca -keyout ca.key -out ca.pem && {new} -subj /CN=leaf -keyout leaf.key -out leaf.pem {leaf}"
    ))
    .exits(0);
    let (certificate, key) = (
        CertificateDer::from_pem_file(desk.path("leaf.pem")),
        PrivateKeyDer::from_pem_file(desk.path("leaf.key")),
    );
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.unwrap()], key.unwrap());
    let (acceptor, upstream) = (
        TlsAcceptor::from(Arc::new(config.unwrap())),
        desk.server.url().replace("http://", ""),
    );
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let serving = async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while client.read_line(&mut head).await.unwrap() > 2 {}
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            if let Ok(mut client) = acceptor.accept(client).await {
                let _ = tokio::io::copy_bidirectional(
                    &mut client,
                    &mut TcpStream::connect(&upstream).await.unwrap(),
                )
                .await;
            }
        }
    };
    std::thread::spawn(move || runtime.block_on(serving));
    address
}

fn telling_keys(body: &serde_json::Value) -> String {
    let keys = [
        "max_tokens",
        "max_completion_tokens",
        "max_output_tokens",
        "stream_options",
        "store",
    ];
    keys.into_iter()
        .filter(|key| !body[key].is_null())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn each_hosted_preset_sends_its_own_address_key_and_dialect() {
    let mut desk = Desk::doing([Turn::call("glob", r#"{"pattern": "*"}"#)]);
    let proxy = start_proxy(&desk);
    desk.variables
        .retain(|(name, _)| !name.starts_with("OPENAI") && !name.starts_with("ANTHROPIC"));
    desk.variables.extend([
        ("HTTPS_PROXY", proxy),
        (
            "AZURE_OPENAI_ENDPOINT",
            "https://mine.openai.azure.com/".to_owned(),
        ),
    ]);

    for (model, variable, address, keys) in HOSTED {
        desk.shell(&format!(
            "SSL_CERT_FILE=ca.pem {variable}=made-up muster agent Go --model {model}"
        ))
        .exits(0);

        let seen = desk.script.requests().pop().unwrap();
        let key = if model == "azure/m" {
            ("api-key", "made-up")
        } else {
            ("authorization", "Bearer made-up")
        };
        assert_eq!(
            (
                format!("{}{}", seen.headers["host"], seen.path),
                telling_keys(&seen.body)
            ),
            (address.to_owned(), keys.to_owned())
        );
        assert_eq!(
            (&*seen.headers[key.0], &*seen.model, seen.results.len()),
            (key.1, model.split_once('/').unwrap().1, 1)
        );
        assert!(
            seen.headers["user-agent"].starts_with("muster/")
                && !seen.headers.contains_key("copilot-integration-id")
        );
    }
    assert_has(
        &desk
            .shell("XAI_API_KEY=made-up muster doctor --model xai/m")
            .exits(1)
            .stdout,
        "SSL_CERT_FILE",
    );
    assert_has(
        &desk
            .shell("COPILOT_GITHUB_TOKEN=made-up muster agent Go")
            .exits(2)
            .stderr,
        "there is no model",
    );
}

#[test]
fn each_self_hosted_preset_has_its_port_and_needs_no_key() {
    for (preset, port) in [
        ("ollama", 11434),
        ("llama.cpp", 8080),
        ("vllm", 8000),
        ("lmstudio", 1234),
    ] {
        let desk = Desk::doing([]);
        let usual = desk
            .shell(&format!(
                "unset OLLAMA_HOST; muster check --model {preset}/m"
            ))
            .exits(0)
            .stdout;
        desk.write(
            "muster.yaml",
            format!(
                "providers: {{{preset}: {{base_url: '{}/v1'}}}}",
                desk.server.url()
            ),
        );

        desk.muster(&["agent", "Go", "--model", &format!("{preset}/m")])
            .exits(0);

        assert_has(
            &usual,
            &format!("http://localhost:{port}/v1/chat/completions"),
        );
        let seen = desk.script.requests().remove(0);
        assert_eq!(
            (
                seen.headers.get("authorization"),
                &*telling_keys(&seen.body)
            ),
            (None, "max_tokens stream_options")
        );
    }
}

#[test]
fn openais_own_hosts_get_responses_and_others_chat() {
    let desk = Desk::new(Script::new(|seen| {
        match (&*seen.headers["host"], &*seen.path) {
            ("api.openai.com.example.com", "/v1/responses") => Turn::error(404, "no such path"),
            ("api.openai.com" | "eu.api.openai.com", "/v1/chat/completions") => {
                Turn::error(400, "Function tools are not supported here")
            }
            _ => "done".into(),
        }
    }));
    let proxy = start_proxy(&desk);

    for host in [
        "api.openai.com",
        "eu.api.openai.com",
        "api.openai.com.example.com",
    ] {
        desk.shell(&format!(
            "HTTPS_PROXY={proxy} SSL_CERT_FILE=ca.pem OPENAI_BASE_URL=https://{host}/v1 \
             muster agent Go --model gpt-6.2-sol --effort xhigh"
        ))
        .exits(0);
    }

    assert_eq!(
        desk.script.requests()[0].body["reasoning"]["effort"],
        "xhigh"
    );
}

#[test]
fn the_recipes_for_bedrock_and_vertex_send_what_their_own_clients_do() {
    let desk = Desk::doing([]);
    let proxy = start_proxy(&desk);
    let page = std::fs::read_to_string(format!("{REPOSITORY}/docs/providers.md")).unwrap();
    let recipes = page.split("```").find(|block| block.contains("  bedrock:"));
    desk.write("muster.yaml", recipes.unwrap().trim_start_matches("yaml"));
    desk.write("../bin/gcloud", "#!/bin/sh\necho made-up\n");
    let vertex = "aiplatform.googleapis.com/v1/projects/PROJECT/locations/global";

    for (model, address, version) in [
        (
            "bedrock/anthropic.claude-sonnet-5-5",
            "bedrock-mantle.us-east-1.api.aws/anthropic/v1/messages".to_owned(),
            Some("2026-10-21"),
        ),
        (
            "vertex/google/gemini-3.8-flash",
            format!("{vertex}/endpoints/openapi/chat/completions"),
            None,
        ),
        (
            "vertex-claude/claude-sonnet-5-5",
            format!("{vertex}/publishers/anthropic/models/claude-sonnet-5-5:streamRawPredict"),
            Some("2026-10-21"),
        ),
    ] {
        desk.shell(&format!(
            "chmod +x ../bin/gcloud; PATH=$PWD/../bin:$PATH HTTPS_PROXY={proxy} SSL_CERT_FILE=ca.pem \
             AWS_BEARER_TOKEN_BEDROCK=made-up muster agent Go --model {model}"
        ))
        .exits(0);

        let seen = desk.script.requests().pop().unwrap();
        assert_eq!(format!("{}{}", seen.headers["host"], seen.path), address);
        assert_eq!(seen.headers["authorization"], "Bearer made-up");
        assert_eq!(
            seen.headers.get("anthropic-version").map(String::as_str),
            version
        );
        let is_in_the_address = model.starts_with("vertex-claude");
        assert_eq!(seen.body.get("model").is_none(), is_in_the_address);
        assert_eq!(
            seen.body.get("anthropic_version").is_some(),
            is_in_the_address
        );
    }
}
