//! A stored run, as a follow-up or a rerun reads it.

use std::collections::BTreeMap;

use muster_journal::RunRow;

use super::Engine;
use crate::store::records::{Definition, Given, Origin, ProtectedFiles};
use crate::store::{ControlState, Log, RunStore, StepKey};
use crate::team::{Flow, Overrides};
use crate::types::{Error, RunStatus};

pub(super) struct Parent {
    pub row: RunRow,
    pub status: RunStatus,
    pub store: RunStore,
    /// With its checks as they last stood.
    pub definition: Definition,
    pub control: ControlState,
}

impl Parent {
    pub async fn read(engine: &Engine, run: &str) -> Result<Self, Error> {
        let summary = engine.summary(run).await?;
        let shared = &engine.0;
        let store = shared.store(&summary.run);
        Ok(Self {
            row: shared.find(&summary.run).await?,
            status: summary.status,
            definition: shared.stored(&summary.run).await?.0,
            control: ControlState::read(&store).await?,
            store,
        })
    }

    pub fn origin(&self) -> Origin {
        self.definition.origin.clone().unwrap_or_default()
    }

    /// What it was given besides its team file.
    pub fn given(&self) -> Given {
        let mut given = self.definition.given.clone().unwrap_or_else(|| {
            // An earlier format did not say, so nothing that it ran under is dropped.
            let overrides = Overrides {
                goal: self.definition.flow.subject().map(str::to_owned),
                base: None,
                ..Overrides::all_of(&self.definition.team)
            };
            Given {
                overrides,
                model_in_file: Vec::new(),
            }
        });
        if let Some(replacements) = &self.control.checks {
            given.overrides.checks.clone_from(replacements);
        }
        given
    }

    /// The digests of the protected files before its work, unless it is known to have left them so.
    pub async fn protected_files(&self) -> Result<Option<BTreeMap<String, String>>, Error> {
        let definition = &self.definition;
        if self.status == RunStatus::Done || definition.team.protect.is_empty() {
            return Ok(None);
        }
        let files: Option<ProtectedFiles> = match definition.flow {
            Flow::Deliver(_) => {
                let step = StepKey::new("deliver/site/protected");
                self.store.last(&Log::result(&step)).await?
            }
            // Such a change never lands.
            _ if definition.has_a_queue() => None,
            _ => self
                .store
                .last(&Log::start())
                .await?
                .map(|start| start.protected),
        };
        Ok(files.map(|files| files.digests))
    }
}
