//! Tools for muster's agents: the typed [`Tool`] trait, the built-in tools, the sandbox and the MCP client.
//!
//! Programs normally use these types through the `muster` crate, which re-exports the ones that they need.

mod builtin;
mod check_script;
mod command_line;
mod command_patterns;
mod excerpt;
mod file_threads;
mod image_file;
mod mcp;
mod plain_output;
mod plain_values;
mod processes;
mod program;
mod root_union;
mod sandbox;
mod schema;
mod session;
mod supervisor;
mod tool;
mod toolchains;
mod web_fetch;
mod workspace;

pub use builtin::{BUILTIN_TOOLS, builtin_tool};
pub use check_script::{failing_at_any_line, first_program};
pub use command_patterns::CommandPatterns;
pub use excerpt::{excerpt, output_excerpt};
pub use image_file::ImageFile;
pub use mcp::{McpClient, McpLaunch, McpTool};
pub use plain_values::unquote;
pub use processes::{Exit, Finished};
pub use program::{Program, quoted_for_the_shell};
pub use root_union::without_root_union;
pub use sandbox::{
    Denial, FoundUrl, Hosts, Network, Policy, Refusal, Sandbox, Support, credential_places,
    git_settings_without_secrets, holds_a_secret, hosts_in_settings, is_a_host_pattern,
    reads_as_denial, sandbox_support, sounds_secret, urls_in, without_logins,
};
pub use schema::schema_for;
pub use session::{FileVersion, Session};
pub use tool::{
    Action, AnyTool, Call, Effect, FileChange, Output, Prepared, Tool, ToolError, parse_arguments,
};
pub use toolchains::{Environments, Install, Manifest, Pattern, Place, Toolchain, toolchains};
pub use web_fetch::{FetchPolicy, WEB_FETCH, web_fetch};
pub use workspace::{Workspace, digest, url_safe_digest};

/// Locks a mutex whose data stays valid even if a holder panicked.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
