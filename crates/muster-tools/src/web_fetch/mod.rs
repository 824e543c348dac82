//! `web_fetch`: a page as bounded Markdown, from public addresses alone.

mod addresses;
mod page;

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Response, Url};
use schemars::JsonSchema;
use serde::Deserialize;

use self::addresses::is_public;
use crate::builtin::RESULT_BYTES;
use crate::{AnyTool, Effect, Output, ToolError};

/// The tool's name.
pub const WEB_FETCH: &str = "web_fetch";
const TIMEOUT: Duration = Duration::from_secs(60);
const MOST_REDIRECTS: usize = 5;
const BODY_BYTES: usize = 5 << 20;

/// What may be fetched.
pub struct FetchPolicy {
    /// False refuses every call.
    pub network: bool,
    /// Hosts, each with a port or without, that may have private or loopback addresses.
    pub private_hosts: Vec<String>,
}

/// Get a web page as Markdown.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
struct Params {
    url: String,
    /// Where to read on, in a page that was cut.
    offset: Option<usize>,
}

/// The tool, under this policy.
pub fn web_fetch(policy: FetchPolicy) -> AnyTool {
    let policy = Arc::new(policy);
    AnyTool::from_fn(WEB_FETCH, Effect::ReadOnly, move |params, _| {
        run(policy.clone(), params)
    })
}

async fn run(policy: Arc<FetchPolicy>, params: Params) -> Result<Output, ToolError> {
    if !policy.network {
        return Err("the team has `sandbox: {network: false}`, so nothing is fetched".into());
    }
    let url = Url::parse(params.url.trim())
        .map_err(|error| format!("`url` must be a whole http or https address: {error}"))?;
    let download = muster_clock::timeout(TIMEOUT, policy.download(url))
        .await
        .map_err(|_| format!("the page had not come after {TIMEOUT:?}"))??;
    let text = tokio::task::spawn_blocking(move || page::text_of(&download)).await??;
    Ok(Output::text(part_of(&text, params.offset.unwrap_or(0))))
}

fn part_of(text: &str, offset: usize) -> String {
    let start = text.floor_char_boundary(offset);
    let end = text.floor_char_boundary(start + RESULT_BYTES);
    let part = &text[start..end];
    if end < text.len() {
        format!("{part}\n[cut: there is more; read on with offset {end}]")
    } else {
        part.to_owned()
    }
}

struct Download {
    url: Url,
    content_type: String,
    body: Vec<u8>,
    is_cut: bool,
}

impl FetchPolicy {
    async fn download(&self, mut url: Url) -> Result<Download, ToolError> {
        // Redirects are followed here, so that each address is checked.
        for _ in 0..=MOST_REDIRECTS {
            let response = self.get(&url).await?;
            let status = response.status();
            match response.headers().get(LOCATION) {
                Some(location) if status.is_redirection() => {
                    url = url.join(&String::from_utf8_lossy(location.as_bytes()))?;
                }
                _ if status.is_success() => return read(response).await,
                _ => return Err(format!("{url} answered {status}").into()),
            }
        }
        Err(format!("there were over {MOST_REDIRECTS} redirects").into())
    }

    async fn get(&self, url: &Url) -> Result<Response, ToolError> {
        let (host, port) = url
            .host_str()
            .zip(url.port_or_known_default())
            .filter(|_| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| format!("{url} is no http or https address"))?;
        let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
        let addresses: Vec<_> = match found {
            Ok(found) => found.collect(),
            // A proxy may know it.
            Err(_) if self.lists(host, port) => Vec::new(),
            Err(error) => return Err(format!("{host} cannot be found: {error}").into()),
        };
        let is_private = addresses.iter().any(|address| !is_public(address.ip()));
        if is_private && !self.lists(host, port) {
            return Err(format!(
                "{host} has a private or loopback address; a person can allow it in `sandbox.fetch`"
            )
            .into());
        }
        let mut client = reqwest::Client::builder()
            .user_agent(concat!("muster/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none());
        if !addresses.is_empty() {
            // A second lookup could give another address than was checked.
            client = client.resolve_to_addrs(host, &addresses);
        }
        if is_private {
            client = client.no_proxy();
        }
        let request = client.build()?.get(url.clone());
        let request = request.header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.5");
        request.send().await.map_err(|error| failure(url, &error))
    }

    fn lists(&self, host: &str, port: u16) -> bool {
        let spellings = [
            host,
            host.trim_matches(['[', ']']),
            &format!("{host}:{port}"),
        ];
        self.private_hosts
            .iter()
            .any(|listed| spellings.iter().any(|own| own.eq_ignore_ascii_case(listed)))
    }
}

async fn read(mut response: Response) -> Result<Download, ToolError> {
    let url = response.url().clone();
    let content_type = response.headers().get(CONTENT_TYPE);
    let content_type = content_type.and_then(|value| value.to_str().ok());
    let content_type = content_type.unwrap_or_default().to_lowercase();
    let mut body = Vec::new();
    while body.len() <= BODY_BYTES
        && let Some(piece) = response
            .chunk()
            .await
            .map_err(|error| failure(&url, &error))?
    {
        body.extend_from_slice(&piece);
    }
    let is_cut = body.len() > BODY_BYTES;
    body.truncate(BODY_BYTES);
    Ok(Download {
        url,
        content_type,
        body,
        is_cut,
    })
}

/// reqwest says what happened only in the last of an error's causes.
fn failure(url: &Url, error: &dyn std::error::Error) -> ToolError {
    let cause = std::iter::successors(Some(error), |error| error.source()).last();
    format!("{url} cannot be fetched: {}", cause.unwrap_or(error)).into()
}
