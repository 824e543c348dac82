//! One round of building: the executor, the engine's checks, the verifier, and the planner's acceptance.

use super::verdicts::{EXECUTION_DONE, ON_ACCEPTING, ON_EXECUTION, ON_VERIFYING, PASS};
use super::{Commit, Deliver, Verdict};
use crate::types::text::brief;
use crate::types::{Check, Halt, Prompt};

const BUILD: &str = include_str!("../../prompts/deliver/build.md");
const FIX: &str = include_str!("../../prompts/deliver/fix.md");
const TEST_WORDS: [&str; 7] = [
    "test", "tests", "spec", "specs", "conftest", "fixtures", "testdata",
];
const LISTED_TESTS: usize = 20;

/// What happened in a round, as far as it went.
#[derive(Debug, Clone, Default)]
pub(super) struct Round {
    pub number: u32,
    pub executor: Verdict,
    pub commit: Commit,
    pub checks: Vec<Check>,
    pub verifier: Option<Verdict>,
    pub planner: Option<Verdict>,
}

impl Round {
    pub fn checks_pass(&self) -> bool {
        self.checks.iter().all(|check| check.passed)
    }

    pub fn failed_checks(&self) -> String {
        self.checks
            .iter()
            .filter_map(Check::failure)
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    pub fn speakers(&self) -> impl Iterator<Item = &Verdict> {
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
        let mut objections = self.failed_checks();
        if let Some(critic) = self.planner.as_ref().or(self.verifier.as_ref()) {
            objections.push_str(&format!("\n\nThe {} says:\n{}", critic.agent, critic.text));
        }
        objections.trim().to_owned()
    }

    pub fn check_lines(&self) -> String {
        let line = |check: &Check| {
            let result = if check.passed { "passed" } else { "FAILED" };
            format!("- {result}: `{}`\n", check.command)
        };
        self.checks.iter().map(line).collect()
    }
}

impl Deliver<'_> {
    /// `to_mend` is empty for a first build.
    pub(super) async fn build_once(&self, number: u32, to_mend: &str) -> Result<Round, Halt> {
        let key = format!("build/round/{number}");
        let steps = self.folder.steps();
        let prompt = self
            .briefing_with_files(steps)
            .section("What to mend", to_mend)
            .then(if to_mend.is_empty() { BUILD } else { FIX })
            .then(self.reminder());
        let executor = steps
            .ask_for_verdict(&format!("{key}/executor"), "executor", prompt, ON_EXECUTION)
            .await?;
        // Before the checks, so that the branch holds exactly what they saw.
        let commit = self.commit(&key, number, &executor).await?;
        let mut round = Round {
            number,
            executor,
            commit,
            ..Round::default()
        };
        if round.executor.is(EXECUTION_DONE) {
            round.checks = steps
                .check(&format!("{key}/checks"), self.order.checks)
                .await?;
            self.folder
                .warn_of_uncommitted_changes(&format!("{key}/checked"), &round.checks)
                .await?;
            self.judge(&key, &mut round).await?;
        }
        Ok(round)
    }

    async fn judge(&self, key: &str, round: &mut Round) -> Result<(), Halt> {
        let steps = self.folder.steps();
        let prompt = self
            .evidence(round)
            .section("The executor says", &round.executor.text)
            .then("Verify the work.");
        let verifier = steps
            .ask_for_verdict(&format!("{key}/verifier"), "verifier", prompt, ON_VERIFYING)
            .await?;
        // What the checks and the verifier left behind is not part of the work.
        self.folder
            .restore(&format!("{key}/restore"), &verifier.text)
            .await?;
        // Without git nothing can undo what the verifier did, so the checks must see the folder again.
        if self.folder.branch().is_none()
            && verifier.acted
            && verifier.is(PASS)
            && round.checks_pass()
        {
            round.checks = steps
                .check(&format!("{key}/checks-again"), self.order.checks)
                .await?;
        }
        if verifier.is(PASS) && !round.checks_pass() {
            let number = round.number;
            steps.risk(&format!(
                "the verifier passed round {number} although a check failed, and was overruled"
            ));
        } else if verifier.is(PASS) {
            let prompt = self
                .evidence(round)
                .section("The verifier says", &verifier.text)
                .then("The work is finished. Does it do what the task asked?");
            let planner = steps
                .ask_for_verdict(&format!("{key}/planner"), "planner", prompt, ON_ACCEPTING)
                .await?;
            round.planner = Some(planner);
        }
        round.verifier = Some(verifier);
        Ok(())
    }

    fn evidence(&self, round: &Round) -> Prompt {
        // In capitals, the word would read as a verdict.
        let lines = round.check_lines().replace("- FAILED:", "- failed:");
        self.briefing()
            .section("Files changed", &round.commit.statistics)
            .section(
                "Checks that the engine ran",
                format!("{lines}\n{}", round.failed_checks()),
            )
    }

    async fn commit(&self, key: &str, number: u32, executor: &Verdict) -> Result<Commit, Halt> {
        let subject = brief(self.order.task, 70);
        let message = format!(
            "{subject}\n\nRound {number} of muster run {}.",
            self.steps.run_id()
        );
        let commit = self
            .folder
            .commit(
                &format!("{key}/commit"),
                &executor.text,
                &message,
                &executor.written,
            )
            .await?;
        for (how, paths) in [("edited", &commit.edited), ("deleted", &commit.deleted)] {
            let tests = paths
                .iter()
                .filter(|path| decides_a_check(path, self.order.checks));
            for path in tests.take(LISTED_TESTS) {
                self.steps.risk(&format!(
                    "the executor {how} {path}, which the tests or checks rely on"
                ));
            }
        }
        Ok(commit)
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
