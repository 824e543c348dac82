//! Before the first model call: whether the checks can run at all, and what they say of the work's start.

use std::os::unix::fs::MetadataExt;

use indexmap::{IndexMap, IndexSet};
use muster_tools::{first_program, quoted_for_the_shell};

use super::{Candidate, Judge, Trial};
use crate::git::Head;
use crate::store::StepKey;
use crate::store::records::StartRecord;
use crate::types::text::brief;
use crate::types::{Evidence, Halt, Reason};
use crate::workspace::Workdir;

/// Prints the index of the first argument that names no program. The sandbox lets a hidden file be found, but not opened.
const FIND_PROGRAMS: &str = r#"n=0; for name; do path=$(command -v -- "$name") && { test ! -r "$path" || : < "$path"; } 2>/dev/null || { echo $n; break; }; n=$((n + 1)); done"#;

impl Judge {
    pub async fn start(&self, candidate: Candidate<'_>) -> Result<StartRecord, Halt> {
        let label = StepKey::run_checks("start");
        let commands = self.run.team.checks();
        let mut start = StartRecord::default();
        match candidate {
            Candidate::Commit { commit, branch } => {
                // Each worker tries its own.
                if self.remote_bench.is_none() && self.try_the_bench(commit, branch).await? {
                    self.trust_bench().await;
                }
                if !commands.is_empty() {
                    start.checks = self.baseline(candidate, label.as_str()).await?.checks;
                }
                self.warn_of_idle_patterns_in(commit).await?;
            }
            Candidate::Folder(workdir) => {
                self.require_programs_in(workdir).await?;
                // The checks come first, so that what they leave behind is not taken for the agents' work.
                let mut commands = commands.to_vec();
                if let Some(default) = &self.run.default_check
                    && !matches!(self.source.git.head().await?, Head::Commit(_))
                {
                    // These files cannot be had again later.
                    commands.push(default.clone());
                }
                let trial = Trial::new(label.clone(), label.as_str(), &commands);
                let evidence = self.check_folder(workdir, &trial).await?;
                (start.checks, start.tests) = (evidence.checks, evidence.tests);
                start.protected = self.note_protected_files(workdir).await?;
            }
        }
        Ok(start)
    }

    /// Fails where `setup` does on the base, or a check lacks its program. Says whether it filled the bench.
    pub async fn try_the_bench(&self, base: &str, branch: &str) -> Result<bool, Halt> {
        let installs = self
            .site
            .as_ref()
            .is_some_and(|site| !site.packs.remote.install.is_empty());
        if !installs && self.source.settings.setup.is_none() && self.programs().is_empty() {
            return Ok(false);
        }
        let label = StepKey::run_checks("start");
        let (bench, failed) = self.open_bench(base, branch, label.as_str(), false).await?;
        if let Some(failed) = failed.filter(|failed| !failed.may_fail) {
            return Err(Halt::failed(failed.text));
        }
        self.require_programs(&bench).await.map(|()| true)
    }

    /// What a person should know of how worktrees differ from their checkout.
    pub async fn warn_of_the_checkout(&self) -> Result<(), Halt> {
        let risks = &self.run.risks;
        for warning in self
            .run
            .team
            .worktree_warnings(self.source.git.folder(), self.source.git.environment())
        {
            risks.record(&warning);
        }
        risks.record_all(self.source.warnings(&self.run.checks).await?);
        Ok(())
    }

    /// What the run's checks say of a commit that later work builds on.
    pub async fn baseline(&self, commit: Candidate<'_>, label: &str) -> Result<Evidence, Halt> {
        let trial = Trial {
            is_incremental: true,
            ..Trial::new(StepKey::landing("baseline"), label, &self.run.checks)
        };
        let evidence = self.judge(commit, &trial).await?;
        self.trust_bench().await;
        Ok(evidence)
    }

    /// The programs that checks start with and that no work could supply, each with one such check.
    fn programs(&self) -> IndexMap<String, &String> {
        let team = &self.run.team;
        let of_tasks = team.tasks.iter().flat_map(|task| &task.checks);
        let mut commands: IndexSet<&String> = team.checks().iter().chain(of_tasks).collect();
        // If one worker could not run it on the base, its failures on all others would be forgiven.
        commands.extend(
            self.run
                .default_check
                .as_ref()
                .filter(|_| self.site.is_some()),
        );
        let workspace = self.workdirs.main.root();
        let is_the_persons = |program: &String| {
            let found = workspace.join(program).metadata();
            found.is_ok_and(|file| file.is_file() && file.mode() & 0o100 != 0)
        };
        let found = commands
            .into_iter()
            .filter_map(|command| Some((first_program(command)?, command)));
        found
            .filter(|(program, _)| !program.contains('/') || is_the_persons(program))
            .collect()
    }

    pub async fn require_programs_in(&self, folder: &Workdir) -> Result<(), Halt> {
        self.require_programs(&folder.for_checks(&self.take_scratch()))
            .await
    }

    async fn require_programs(&self, workdir: &Workdir) -> Result<(), Halt> {
        let programs = self.programs();
        if programs.is_empty() {
            return Ok(());
        }
        let quoted = programs.keys().map(|name| quoted_for_the_shell(name));
        let script = format!(
            "set -- {}; {FIND_PROGRAMS}",
            Vec::from_iter(quoted).join(" ")
        );
        let session = StepKey::unique("probe");
        let (ran, _) = self
            .run_command(&session, workdir, &script, None, None)
            .await?;
        self.sessions.end(&session).await;
        let index = ran.output.trim().parse().ok();
        let Some((program, command)) = index.and_then(|index| programs.get_index(index)) else {
            return Ok(());
        };
        let why = match (program.contains('/'), &workdir.isolation) {
            (false, _) => "is not on the PATH that checks get. Install it, or correct the check",
            (true, Some(_)) => {
                "is not in the worktree. Commit it, or install it with `worktrees.setup`"
            }
            (true, None) => "is hidden by the sandbox",
        };
        Err(Halt(Reason::CannotStart(format!(
            "the check `{}` cannot start, so no model was called: `{program}` {why}",
            brief(command, 200)
        ))))
    }
}
