//! An MCP server's tools, as tools of muster.

mod content;
mod process;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use muster_clock::TimedOut;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::ServiceExt;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, JsonObject, ServerResult,
};
use rmcp::service::{Peer, PeerRequestOptions, RoleClient, RunningService, ServiceError};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::{Value, json};

use self::process::{Log, Process};
use crate::{AnyTool, Effect, Output, ToolError, digest};

/// `npx` may have to download the server first.
const LEAST_TIME_TO_START: Duration = Duration::from_secs(60);
const MESSAGE_BYTES: usize = 32 << 20;
const NAME_BYTES: usize = 64;

/// How to reach a server.
pub enum McpLaunch {
    /// A program that speaks on its standard input and output.
    Command {
        /// The program, then its arguments.
        words: Vec<String>,
        /// Its whole environment.
        variables: Vec<(String, String)>,
        /// Where it starts.
        folder: PathBuf,
    },
    /// Streamable HTTP.
    Url {
        /// The endpoint.
        url: String,
        /// Sent with every request.
        headers: Vec<(String, String)>,
    },
}

/// One tool of a server.
pub struct McpTool {
    /// `server__tool`, with the server's own spelling.
    pub full_name: String,
    /// Whether the server says that it changes nothing.
    pub is_read_only: bool,
    /// Under a name that every provider takes.
    pub tool: AnyTool,
}

/// A live connection. Dropping it ends the server.
pub struct McpClient {
    /// What the server offers.
    pub tools: Vec<McpTool>,
    service: RunningService<RoleClient, ()>,
    process: Option<Process>,
}

impl McpClient {
    /// Starts or reaches the server, and lists its tools. `timeout` is for each call.
    pub async fn connect(name: &str, launch: McpLaunch, timeout: Duration) -> Result<Self, String> {
        let (log, patience) = (Log::default(), timeout.max(LEAST_TIME_TO_START));
        let connecting = async {
            let (service, process) = open(launch, &log).await?;
            let mut listed = service.list_all_tools().await?;
            // A stable order keeps the names, and so the prompt cache, the same from run to run.
            listed.sort_by(|left, right| left.name.cmp(&right.name));
            let (caller, mut taken) = (
                Caller {
                    peer: service.peer().clone(),
                    log: log.clone(),
                    timeout,
                },
                HashSet::new(),
            );
            let tools = listed
                .into_iter()
                .map(|tool| caller.wrap(name, tool, &mut taken))
                .collect();
            Ok::<_, ToolError>(Self {
                tools,
                service,
                process,
            })
        };
        match muster_clock::timeout(patience, connecting).await {
            Ok(Ok(client)) => Ok(client),
            Ok(Err(error)) => Err(format!(
                "{}{}",
                in_plain_words(&error),
                log.last_words().await
            )),
            Err(_) => Err(format!(
                "it did not answer in {patience:?}{}",
                log.last_words().await
            )),
        }
    }

    /// Lets the server end by itself for a moment, and then kills what is left of it.
    pub async fn close(mut self) {
        let _ = self
            .service
            .close_with_timeout(Duration::from_secs(1))
            .await;
        if let Some(process) = self.process {
            process.end().await;
        }
    }
}

async fn open(
    launch: McpLaunch,
    log: &Log,
) -> Result<(RunningService<RoleClient, ()>, Option<Process>), ToolError> {
    match launch {
        McpLaunch::Command {
            words,
            variables,
            folder,
        } => {
            let (process, output, input) = Process::start(&words, variables, &folder, log)?;
            let transport =
                AsyncRwTransport::new_client(output, input).with_max_line_length(MESSAGE_BYTES);
            Ok((().serve(transport).await?, Some(process)))
        }
        McpLaunch::Url { url, headers } => {
            let header = |(name, value): (String, String)| {
                Ok((HeaderName::try_from(name)?, HeaderValue::try_from(value)?))
            };
            let headers: HashMap<_, _> = headers
                .into_iter()
                .map(header)
                .collect::<Result<_, ToolError>>()?;
            let is_loopback = matches!(
                reqwest::Url::parse(&url)?.host_str(),
                Some("localhost" | "127.0.0.1" | "[::1]")
            );
            // A redirect could carry the headers to a host that the user never named.
            let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
            let http = if is_loopback { http.no_proxy() } else { http }.build()?;
            let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
            Ok((
                ().serve(StreamableHttpClientTransport::with_client(http, config))
                    .await?,
                None,
            ))
        }
    }
}

#[derive(Clone)]
struct Caller {
    peer: Peer<RoleClient>,
    log: Log,
    timeout: Duration,
}

impl Caller {
    fn wrap(
        &self,
        server: &str,
        listed: rmcp::model::Tool,
        taken: &mut HashSet<String>,
    ) -> McpTool {
        let (full_name, caller, own_name) = (
            format!("{server}__{}", listed.name),
            self.clone(),
            listed.name,
        );
        // A hint is only the server's word, so a cut call is never run again on the strength of it.
        let mut tool = AnyTool::from_fn(
            &accepted_name(&full_name, taken),
            Effect::Once,
            move |arguments: JsonObject, _| {
                caller
                    .clone()
                    .call(CallToolRequestParams::new(own_name.clone()).with_arguments(arguments))
            },
        );
        let mut schema = (*listed.input_schema).clone();
        schema.shift_remove("$schema");
        schema.insert("type".to_owned(), json!("object"));
        schema.entry("properties").or_insert_with(|| json!({}));
        (tool.description, tool.parameters) = (
            listed.description.unwrap_or_default().into_owned(),
            Value::Object(schema),
        );
        McpTool {
            full_name,
            is_read_only: listed.annotations.and_then(|notes| notes.read_only_hint) == Some(true),
            tool,
        }
    }

    async fn request(&self, params: CallToolRequestParams) -> Result<ServerResult, ServiceError> {
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        // rmcp's timer would count a suspension. It starts only in `await_response`, after ours has run out,
        // and is there to tell the server that the call is cancelled.
        let options = PeerRequestOptions::with_timeout(Duration::ZERO);
        let mut sent = self.peer.send_request_with_option(request, options).await?;
        match muster_clock::timeout(self.timeout, &mut sent.rx).await {
            Ok(answer) => answer.unwrap_or(Err(ServiceError::TransportClosed)),
            Err(TimedOut) => sent.await_response().await,
        }
    }

    async fn call(self, params: CallToolRequestParams) -> Result<Output, ToolError> {
        if self.peer.is_transport_closed() {
            return Err(format!(
                "the MCP server has stopped, so the call did not run{}",
                self.log.last_words().await
            )
            .into());
        }
        let problem = match self.request(params).await {
            Ok(ServerResult::CallToolResult(result)) => return Ok(content::as_output(result)),
            Ok(_) => return Err("the MCP server wants more input, which muster cannot give".into()),
            Err(ServiceError::McpError(error)) => return Err(error.message.into_owned().into()),
            Err(ServiceError::Timeout { .. }) => format!("did not answer in {:?}", self.timeout),
            Err(ServiceError::TransportClosed) => "stopped during the call".to_owned(),
            Err(error) => format!("failed ({})", in_plain_words(&error)),
        };
        Err(format!(
            "the MCP server {problem}. The call may have done all, some or none of its work{}",
            self.log.last_words().await
        )
        .into())
    }
}

/// Providers take `[A-Za-z0-9_-]{1,64}`. A name that has to change gets a digest, so that it meets no other.
fn accepted_name(full_name: &str, taken: &mut HashSet<String>) -> String {
    let mut name = full_name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name != full_name || name.len() > NAME_BYTES || taken.contains(&name) {
        name = format!("{name:.*}_{:.6}", NAME_BYTES - 7, digest(full_name));
    }
    taken.insert(name.clone());
    name
}

/// rmcp starts a transport's error with the transport's whole Rust type.
fn in_plain_words(error: &dyn std::fmt::Display) -> String {
    let text = error.to_string();
    text.rsplit_once("] error: ")
        .map_or(&*text, |(_, cause)| cause)
        .to_owned()
}
