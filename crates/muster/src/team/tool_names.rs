//! The names of the tools that muster itself supplies, in the groups that teams are checked against.

/// The built-in tools that change nothing.
pub(crate) const READING: [&str; 3] = ["file_read", "grep", "glob"];
/// The built-in tools that can change files.
pub(crate) const WRITING: [&str; 3] = ["bash", "file_write", "file_edit"];

pub(crate) const ASK_USER: &str = "ask_user";
pub(crate) const ASK_AGENT: &str = "ask_agent";
pub(crate) const SEND_MESSAGE: &str = "send_message";
pub(crate) const MEMORY_WRITE: &str = "memory_write";
pub(crate) const MEMORY_READ: &str = "memory_read";
pub(crate) const BLACKBOARD_TOOLS: [&str; 2] = [MEMORY_WRITE, MEMORY_READ];
/// The tools through which agents reach each other.
pub(crate) const TEAM_TOOLS: [&str; 4] = [MEMORY_WRITE, MEMORY_READ, SEND_MESSAGE, ASK_AGENT];
