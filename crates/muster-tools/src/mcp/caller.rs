//! Calling one tool of a server.

use std::collections::HashSet;
use std::time::Duration;

use muster_clock::TimedOut;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientRequest, JsonObject, ServerResult,
};
use rmcp::service::{Peer, PeerRequestOptions, RoleClient, ServiceError};
use serde_json::{Value, json};

use super::process::Log;
use super::{McpTool, content, in_plain_words};
use crate::{AnyTool, Effect, Output, ToolError, digest};

const NAME_BYTES: usize = 64;

#[derive(Clone)]
pub(super) struct Caller {
    pub peer: Peer<RoleClient>,
    pub log: Log,
    pub timeout: Duration,
}

impl Caller {
    pub fn wrap(
        &self,
        server: &str,
        listed: rmcp::model::Tool,
        taken: &mut HashSet<String>,
    ) -> McpTool {
        let full_name = format!("{server}__{}", listed.name);
        let caller = self.clone();
        let own_name = listed.name;
        // A server's read-only hint may be wrong, so a call that a crash interrupted is never run again.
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
        tool.description = listed.description.unwrap_or_default().into_owned();
        tool.parameters = Value::Object(schema);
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
                self.log.ending().await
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
            self.log.ending().await
        )
        .into())
    }
}

/// Providers take `[A-Za-z0-9_-]{1,64}`. A name that has to change gets a digest, so that it stays unique.
fn accepted_name(full_name: &str, taken: &mut HashSet<String>) -> String {
    let mut name = full_name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name != full_name || name.len() > NAME_BYTES || taken.contains(&name) {
        name = format!("{name:.*}_{:.6}", NAME_BYTES - 7, digest(full_name));
    }
    taken.insert(name.clone());
    name
}
