//! The six file and shell tools. Their doc comments go to the model with every request, so they are short.
//!
//! An unknown argument is refused. Their schemas do not say so, since that costs tokens and some providers refuse it.

mod bash;
mod file_read;
mod file_write;
mod search;
mod text_form;
mod walk;

use crate::{AnyTool, Call, Effect, ToolError};

/// The most text that a file tool returns.
pub(crate) const RESULT_BYTES: usize = 48_000;

/// The names of the built-in tools.
pub const BUILTIN_TOOLS: [&str; 6] = [
    "bash",
    "file_read",
    "file_write",
    "file_edit",
    "grep",
    "glob",
];

/// The built-in tool of this name.
pub fn builtin_tool(name: &str) -> Option<AnyTool> {
    let changing_files = |mut tool: AnyTool| {
        tool.changes_files = true;
        tool
    };
    Some(match name {
        "bash" => AnyTool::from_fn(name, Effect::Once, bash::run),
        "file_read" => AnyTool::from_fn(name, Effect::ReadOnly, |params, call| {
            on_a_file_thread(call, |call| file_read::run(params, call))
        }),
        "file_write" => changing_files(AnyTool::in_two_steps(
            name,
            Effect::Once,
            file_write::prepare_write,
        )),
        "file_edit" => changing_files(AnyTool::in_two_steps(
            name,
            Effect::Once,
            file_write::prepare_edit,
        )),
        "grep" => AnyTool::from_fn(name, Effect::ReadOnly, |params, call| {
            on_a_file_thread(call, |call| search::grep(params, call))
        }),
        "glob" => AnyTool::from_fn(name, Effect::ReadOnly, |params, call| {
            on_a_file_thread(call, |call| search::glob(params, call))
        }),
        _ => return None,
    })
}

/// Runs file work off the threads that serve the other agents.
async fn on_a_file_thread<T: Send + 'static>(
    call: Call,
    work: impl FnOnce(Call) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let workspace = call.session.workspace.clone();
    workspace.threads.run(move || work(call)).await
}
