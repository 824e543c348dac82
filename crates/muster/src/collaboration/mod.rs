//! How agents talk and remember: messages, the blackboard and memory.

mod blackboard;
mod bus;
mod memory;
mod tools;

pub(crate) use self::blackboard::Blackboard;
pub(crate) use self::bus::Bus;
pub use self::bus::Subscription;
pub(crate) use self::memory::{JournalMemory, remember};
pub use self::memory::{Memory, MemoryStore};
pub(crate) use self::tools::{
    ASK_AGENT, BLACKBOARD_TOOLS, Question, TEAM_TOOLS, run_team_tool, team_tool_spec,
};
use crate::Agent;
use crate::run::Context;

/// The sections that an agent's opening prompt gains from the blackboard and from its own memory.
pub(crate) async fn background(
    run: &Context,
    agent: &Agent,
    task: &str,
) -> [(&'static str, String); 2] {
    let shared = if run.shares_memory_with(agent) {
        run.blackboard.digest()
    } else {
        String::new()
    };
    [
        ("Shared memory", shared),
        (
            "From your earlier work",
            memory::recollection(run, agent, task).await,
        ),
    ]
}
