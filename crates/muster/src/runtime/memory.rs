//! What an agent keeps of its finished work, from one run to the next.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_journal::{Journal, MemoryRow};
use muster_tools::{ToolError, digest, excerpt};
use serde::Serialize;

use super::Risks;
use crate::store::StepKey;
use crate::team::Agent;
use crate::types::text::{brief, terms};

const RECALLED: usize = 5;
const RECALLED_BYTES: usize = 800;
const KEPT_BYTES: usize = 4000;
const QUERY_TERMS: usize = 200;

/// One finished task, as its agent remembers it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Memory {
    /// The same if a resume keeps the same task again.
    pub id: String,
    /// The folder that the work was done in.
    pub workspace: PathBuf,
    /// Who did it.
    pub agent: String,
    /// The task and its result.
    pub text: String,
    /// From 0 to 1: higher for work that checks confirmed, or that took several attempts.
    pub importance: f64,
}

impl From<MemoryRow> for Memory {
    fn from(
        MemoryRow {
            id,
            workspace,
            agent,
            text,
            importance,
        }: MemoryRow,
    ) -> Self {
        Self {
            id,
            workspace: workspace.into(),
            agent,
            text,
            importance,
        }
    }
}

/// Where memories are kept. A failure is recorded as a risk, and the run goes on.
#[async_trait::async_trait]
pub trait MemoryStore: Send + Sync + 'static {
    /// Keeps a memory, unless one with its id is kept already.
    async fn keep(&self, memory: Memory) -> Result<(), ToolError>;
    /// The texts of the agent's memories that bear on `task`, best first.
    async fn recall(
        &self,
        workspace: &Path,
        agent: &str,
        task: &str,
        limit: usize,
    ) -> Result<Vec<String>, ToolError>;
}

/// The default: full-text search in the journal's own store.
pub(crate) struct JournalMemory(pub Arc<dyn Journal>);

#[async_trait::async_trait]
impl MemoryStore for JournalMemory {
    async fn keep(
        &self,
        Memory {
            id,
            workspace,
            agent,
            text,
            importance,
        }: Memory,
    ) -> Result<(), ToolError> {
        // Every memory has the same two labels, which would make every memory match.
        let terms = terms(
            &text
                .replacen("Task: ", "", 1)
                .replacen("\nResult: ", " ", 1),
        );
        let row = MemoryRow {
            id,
            workspace: workspace.to_string_lossy().into_owned(),
            agent,
            text,
            importance,
        };
        Ok(self.0.remember(row, terms).await?)
    }

    async fn recall(
        &self,
        workspace: &Path,
        agent: &str,
        task: &str,
        limit: usize,
    ) -> Result<Vec<String>, ToolError> {
        let mut terms = terms(task);
        terms.truncate(QUERY_TERMS);
        let rows = self
            .0
            .recall(&workspace.to_string_lossy(), agent, terms, limit as u32)
            .await?;
        Ok(rows.into_iter().map(|row| row.text).collect())
    }
}

/// The memory of a run's agents.
pub(crate) struct Memories {
    pub store: Arc<dyn MemoryStore>,
    pub run: String,
    pub workspace: PathBuf,
    pub risks: Arc<Risks>,
}

impl Memories {
    pub async fn keep(
        &self,
        agent: &Agent,
        step: &StepKey,
        task: &str,
        result: &str,
        importance: f64,
    ) {
        if !agent.memory {
            return;
        }
        let memory = Memory {
            id: format!("{:.12}", digest(format!("{}/{step}", self.run))),
            workspace: self.workspace.clone(),
            agent: agent.name.clone(),
            text: format!(
                "Task: {}\nResult: {}",
                brief(task, 200),
                excerpt(result.trim(), KEPT_BYTES)
            ),
            importance,
        };
        if let Err(error) = self.store.keep(memory).await {
            self.risks
                .record(&format!("a memory could not be kept: {error}"));
        }
    }

    /// The agent's memories that bear on `task`, as text for its prompt.
    pub async fn recall(&self, agent: &Agent, task: &str) -> String {
        if !agent.memory {
            return String::new();
        }
        match self
            .store
            .recall(&self.workspace, &agent.name, task, RECALLED)
            .await
        {
            Ok(texts) => texts
                .iter()
                .take(RECALLED)
                .map(|text| format!("{}\n\n", excerpt(text, RECALLED_BYTES)))
                .collect(),
            Err(error) => {
                self.risks
                    .record(&format!("memories could not be read: {error}"));
                String::new()
            }
        }
    }
}
