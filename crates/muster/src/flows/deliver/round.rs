//! One round of building: the executor, the engine's checks, the verifier, and the planner's acceptance.

use serde::{Deserialize, Serialize};

use super::Deliver;
use super::verdict::{EXECUTION_DONE, ON_ACCEPTING, ON_EXECUTION, ON_VERIFYING, PASS, Said};
use crate::Halt;
use crate::agent::Prompt;
use crate::graph::{Checked, Checker};
use crate::run::Change;
use crate::types::text::brief;

const BUILD: &str = include_str!("../../prompts/deliver/build.md");
const FIX: &str = include_str!("../../prompts/deliver/fix.md");
const TEST_WORDS: [&str; 7] = [
    "test", "tests", "spec", "specs", "conftest", "fixtures", "testdata",
];

/// The executor's work as it was committed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub commit: String,
    pub statistics: String,
    pub diff: String,
}

/// What happened in a round, as far as it went.
#[derive(Debug, Clone, Default)]
pub(super) struct Round {
    pub number: u32,
    pub executor: Said,
    pub snapshot: Snapshot,
    pub checks: Vec<Checked>,
    pub verifier: Option<Said>,
    pub planner: Option<Said>,
}

impl Round {
    pub fn failed_checks(&self) -> String {
        self.checks
            .iter()
            .filter_map(Checked::failure)
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    pub fn speakers(&self) -> impl Iterator<Item = &Said> {
        [
            Some(&self.executor),
            self.verifier.as_ref(),
            self.planner.as_ref(),
        ]
        .into_iter()
        .flatten()
    }

    /// What the executor has to mend.
    pub fn objections(&self) -> String {
        let critic = self
            .planner
            .as_ref()
            .or(self.verifier.as_ref())
            .map(|said| format!("The {} says:\n{}", said.agent, said.words));
        format!("{}\n\n{}", self.failed_checks(), critic.unwrap_or_default())
            .trim()
            .to_owned()
    }

    pub fn check_lines(&self) -> String {
        self.checks
            .iter()
            .map(|check| {
                format!(
                    "- {}: `{}`\n",
                    if check.passed { "passed" } else { "FAILED" },
                    check.command
                )
            })
            .collect()
    }
}

impl Deliver<'_> {
    /// `to_mend` is empty for a first build.
    pub(super) async fn build_once(&self, number: u32, to_mend: &str) -> Result<Round, Halt> {
        let (key, place) = (format!("build/round/{number}"), &self.site.place);
        let prompt = self
            .briefing_with_files(place)
            .section("What to mend", to_mend)
            .then(if to_mend.is_empty() { BUILD } else { FIX })
            .then(self.reminder());
        let executor = self
            .ask(&key, "executor", place, prompt, ON_EXECUTION)
            .await?;
        let mut round = Round {
            number,
            snapshot: self.commit(&key, number, &executor).await?,
            executor,
            ..Round::default()
        };
        if !round.executor.is(EXECUTION_DONE) {
            return Ok(round);
        }
        round.checks = self.check(&format!("{key}/checks")).await?;
        self.note_what_the_checks_changed(&key).await?;

        let prompt = self
            .evidence(&round)
            .section("The executor says", &round.executor.words)
            .then("Verify the work.");
        let verifier = self
            .ask(&key, "verifier", place, prompt, ON_VERIFYING)
            .await?;
        self.discard_changes(&key).await?;
        // Without git nothing can undo what the verifier did, so the checks must see the folder as it is now.
        if self.site.worktree.is_none()
            && verifier.acted
            && verifier.is(PASS)
            && round.failed_checks().is_empty()
        {
            round.checks = self.check(&format!("{key}/checks-again")).await?;
        }
        if verifier.is(PASS) && !round.failed_checks().is_empty() {
            self.steps.run.risk(&format!(
                "the verifier passed round {number} although a check failed, and was overruled"
            ));
        } else if verifier.is(PASS) {
            let prompt = self
                .evidence(&round)
                .section("The verifier says", &verifier.words)
                .then("The work is finished. Does it do what the task asked?");
            round.planner = Some(
                self.ask(&key, "planner", place, prompt, ON_ACCEPTING)
                    .await?,
            );
        }
        Ok(Round {
            verifier: Some(verifier),
            ..round
        })
    }

    fn evidence(&self, round: &Round) -> Prompt {
        let checks = format!(
            "{}\n{}",
            round.check_lines().replace("- FAILED:", "- failed:"),
            round.failed_checks()
        );
        self.briefing()
            .section("Files changed", &round.snapshot.statistics)
            .section("Checks that the engine ran", checks)
    }

    /// Before the checks, so that the branch holds exactly what they saw.
    async fn commit(&self, key: &str, number: u32, executor: &Said) -> Result<Snapshot, Halt> {
        let (run, Some(worktree)) = (&*self.steps.run, &self.site.worktree) else {
            return Ok(Snapshot::default());
        };
        let work = async {
            run.recorder.flush().await;
            let message = format!(
                "{}\n\nRound {number} of muster run {}.",
                brief(&self.delivery.task, 70).replace('\0', ""),
                run.id
            );
            let commit = worktree.commit(run, &message).await?;
            let (statistics, altered) = (
                worktree.statistics(run, &commit).await?,
                worktree.altered_files(run, &commit).await?,
            );
            let suspect = altered
                .iter()
                .filter(|(path, _)| decides_a_check(path, &self.delivery.checks))
                .take(20);
            let risks = suspect.map(|(path, how)| {
                format!("the executor {how} {path}, which the tests or checks rely on")
            });
            risks.for_each(|risk| run.risk(&risk));
            for path in worktree
                .left_out(run, &executor.written)
                .await?
                .into_iter()
                .take(20)
            {
                run.risk(&format!(
                    "{path} is not on the branch: git ignores it, or it is in a nested repository"
                ));
            }
            Ok((
                Snapshot {
                    diff: worktree.diff(run, &commit).await?,
                    commit,
                    statistics,
                },
                Change::default(),
            ))
        };
        run.once(&format!("{key}/commit"), work).await
    }

    /// A check that formats or generates code may pass only on files that the branch does not hold.
    async fn note_what_the_checks_changed(&self, key: &str) -> Result<(), Halt> {
        let (run, Some(worktree)) = (&*self.steps.run, &self.site.worktree) else {
            return Ok(());
        };
        let work = async {
            worktree.note_changed_submodules(run).await?;
            let changed = worktree
                .changed_since_commit(run)
                .await?
                .replace('\n', ", ");
            if !changed.is_empty() {
                run.risk(&format!("the checks changed files, and the branch does not have those changes: {changed}"));
            }
            Ok(((), Change::default()))
        };
        run.once(&format!("{key}/checked"), work).await
    }

    /// What the checks and the verifier left behind is not part of the work.
    async fn discard_changes(&self, key: &str) -> Result<(), Halt> {
        let (run, Some(worktree)) = (&*self.steps.run, &self.site.worktree) else {
            return Ok(());
        };
        let work = async {
            run.recorder.flush().await;
            Ok((worktree.restore(run).await?, Change::default()))
        };
        run.once(&format!("{key}/restore"), work).await
    }

    async fn check(&self, key: &str) -> Result<Vec<Checked>, Halt> {
        let run = &*self.steps.run;
        let session = &run.places.session(key, &self.site.place);
        let checker = Checker {
            run,
            key,
            task: key,
            agent: "executor",
            session,
            deadline: None,
        };
        let mut results = Vec::new();
        for (place, command) in self.delivery.checks.iter().enumerate() {
            results.push(checker.check(place, command).await?);
        }
        run.places.end_sessions(key).await;
        Ok(results)
    }
}

/// Whether a file looks like a test, is named by a check, or tells a check's program what to run.
fn decides_a_check(path: &str, checks: &[String]) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let stem = name.split('.').next().unwrap_or(name);
    let runner_of = |word: &str| match word {
        "make" => "Makefile",
        "npm" | "pnpm" | "yarn" => "package.json",
        "just" => "justfile",
        "pytest" => "pytest.ini",
        "tox" => "tox.ini",
        _ => "",
    };
    let mut words = checks
        .iter()
        .flat_map(|check| check.split(|c: char| c.is_whitespace() || ";&|()<>'\"=".contains(c)));
    path.to_lowercase()
        .split(['/', '.', '_', '-'])
        .any(|part| TEST_WORDS.contains(&part))
        || stem.ends_with("Test")
        || stem.ends_with("Tests")
        || words.any(|word| word.rsplit('/').next() == Some(name) || runner_of(word) == name)
}
