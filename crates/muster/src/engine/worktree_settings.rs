//! Whether a run can have worktrees, the commit that it starts from, and what that commit needs of the sandbox.

use std::path::Path;

use super::EngineCore;
use super::prepare::may_change_files;
use crate::git::{GitError, Head};
use crate::store::records::{Definition, Project};
use crate::team::{Agent, Flow, Team};
use crate::types::Error;
use crate::workspace::{WorktreeSource, test_command};

/// One to work in, and one for the checks.
const FEWEST_WORKTREES: u64 = 2;

impl EngineCore {
    pub(super) fn worktree_source(
        &self,
        team: &Team,
        workspace: impl AsRef<Path>,
    ) -> WorktreeSource {
        WorktreeSource {
            git: self.git(workspace),
            settings: team.worktrees.clone().unwrap_or_default(),
            home: self.home.clone(),
            private_files: Default::default(),
            packs: None,
        }
    }

    /// Fixes the commit that the run's worktrees start from, or says why it can have none.
    pub(super) async fn settle_worktrees(
        &self,
        definition: &mut Definition,
        workspace: &Path,
    ) -> Result<(), Error> {
        let source = self.worktree_source(&definition.team, workspace);
        let settled = settle(definition, source).await;
        settled.map_err(|error| Error::Usage(Error::from(error).to_string()))?;
        definition.project = Some(self.survey(&definition.team, workspace).await);
        definition.default_check = self.default_check(definition, workspace);
        Ok(())
    }

    /// The project's test command, for work that has no check and could break it.
    pub(super) fn default_check(
        &self,
        definition: &Definition,
        workspace: &Path,
    ) -> Option<String> {
        let is_work = matches!(
            definition.flow,
            Flow::Team { .. } | Flow::Agent { .. } | Flow::Custom { .. } | Flow::Deliver(_)
        );
        let is_wanted = is_work && definition.team.checks.is_none() && may_change_files(definition);
        let command = test_command(workspace).filter(|_| is_wanted)?;
        let with_a_shell = Agent::default().tools(["bash"]);
        self.check_sandbox(definition, &[&with_a_shell], workspace)
            .ok()?;
        Some(command.to_owned())
    }

    pub(super) async fn survey(&self, team: &Team, workspace: &Path) -> Project {
        let source = self.worktree_source(team, workspace);
        Project::survey(&source.git, source.base()).await
    }
}

async fn settle(definition: &mut Definition, mut source: WorktreeSource) -> Result<(), GitError> {
    let is_asked_for = definition.team.worktrees.is_some();
    let has_a_base = source.settings.base.is_some();
    let folder = match definition.flow {
        Flow::Team { .. } | Flow::Agent { .. } | Flow::Custom { .. } if is_asked_for => {
            definition.has_a_queue = true;
            source.git.require_merge_tree().await?;
            source.pools_folder()
        }
        Flow::Deliver(_) if has_a_base || matches!(source.git.head().await?, Head::Commit(_)) => {
            source.git.folder().to_owned()
        }
        _ => return Ok(()),
    };
    source.settings.base = Some(source.resolve_base().await?);
    source.git.require_signing(source.base()).await?;
    source.require_room(&folder, FEWEST_WORKTREES).await?;
    definition.team.worktrees = Some(source.settings);
    Ok(())
}
