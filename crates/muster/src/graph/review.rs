//! The built-in reviewer, which reads a change afresh, with the task's words and the evidence and nothing of its author's.

use std::collections::BTreeSet;

use muster_tools::excerpt;
use serde::{Deserialize, Serialize};

use super::{Assignment, GraphRunner};
use crate::agent::{Ask, verdict};
use crate::git::{DiffForm, halt_for};
use crate::store::records::{AnswerForm, WorktreePurpose};
use crate::store::{Log, StepKey};
use crate::team::{Agent, ReviewPolicy};
use crate::types::{Assessment, Halt, Prompt, ReviewVerdict, TestEvidence};
use crate::workspace::Workdir;

/// What events call the review of a run as a whole.
pub(super) const REVIEW_OF_THE_RUN: &str = "checks/review";
pub(super) const BACKLOG_NOTES: &str = "What the backlog says around the task";
const NOTHING_CHANGED: &str = "No file was changed. Approve only if the task needs no change: what it asks for is \
    there already, or it asks only for an answer and has a right one. The author's answer is a claim, so check it.";
const APPROVED: &str = "APPROVED";
const VERDICTS: [(&str, &str); 2] = [
    (APPROVED, "the change may land"),
    ("NEEDS_REVISION", "it may not"),
];
const DIFF_BYTES: usize = 200_000;
const LISTED_TESTS: usize = 500;

/// A change to review.
pub(super) struct Submission<'a> {
    pub key: StepKey,
    /// The task or step that the review's events and cost belong to.
    pub label: &'a str,
    /// What was asked for.
    pub task: &'a str,
    /// What a backlog says around that.
    pub notes: &'a str,
    /// Where no file changed, there is only the author's word to review.
    pub answer_without_a_change: Option<&'a str>,
    /// Those that it has beside the run's.
    pub checks: &'a [String],
    /// The base's and the work's, each a tree or a commit. Outside git there are none.
    pub trees: Option<(&'a str, &'a str)>,
    pub branch: &'a str,
}

#[derive(Serialize, Deserialize)]
struct Opinion {
    verdict: Option<ReviewVerdict>,
    reasons: String,
}

impl Opinion {
    fn none(why: &str) -> Self {
        Self {
            verdict: None,
            reasons: why.to_owned(),
        }
    }
}

impl GraphRunner {
    /// Adds the reviewer's verdict to `assessment`, or why there is none.
    pub(super) async fn review(
        &self,
        submission: &Submission<'_>,
        assessment: &mut Assessment,
    ) -> Result<(), Halt> {
        let opinion = match &self.reviewer {
            Some(reviewer) => {
                let work = self.ask_in_a_copy(reviewer, submission, assessment);
                self.run
                    .durable
                    .once(&Log::result(&submission.key), work)
                    .await?
            }
            None if self.run.team.review == Some(ReviewPolicy::Never) => {
                Opinion::none("`review` is `never`")
            }
            None => Opinion::none("there is no model for the reviewer"),
        };
        assessment.record_review(opinion.verdict, &opinion.reasons);
        Ok(())
    }

    fn briefing(&self, submission: &Submission<'_>, evidence: &TestEvidence) -> Prompt {
        let list = |tests: &BTreeSet<String>| {
            Vec::from_iter(tests.iter().take(LISTED_TESTS).map(String::as_str)).join("\n")
        };
        let checks = [&self.run.checks, submission.checks].concat();
        let prompt = Prompt::new(format!(
            "Review the change that was made for this task.\n\n## The task\n{}",
            submission.task
        ))
        .section(BACKLOG_NOTES, excerpt(submission.notes, DIFF_BYTES));
        if let Some(answer) = submission.answer_without_a_change {
            let answer = excerpt(answer, DIFF_BYTES);
            return prompt
                .section("The author's answer", answer)
                .then(NOTHING_CHANGED);
        }
        prompt
            .section(
                "The checks, which have been run and have no new failure",
                checks.join("\n"),
            )
            .section(
                "Lost: old tests that no longer run under their names, or fail on the new code",
                list(&evidence.lost),
            )
            .section(
                "Tests that pass now, and fail without the change",
                list(&evidence.shown_by),
            )
            .section("Notes", list(&evidence.notes))
    }

    async fn ask_in_a_copy(
        &self,
        reviewer: &Agent,
        submission: &Submission<'_>,
        assessment: &Assessment,
    ) -> Result<Opinion, Halt> {
        let judge = &self.judge;
        let prompt = self.briefing(submission, &assessment.evidence);
        let Some((base, files)) = submission.trees else {
            // With no copy to be had, it can write only elsewhere.
            let (folder, scratch) = (judge.workdirs.main.root(), judge.scratch.join("review"));
            let workdir = std::fs::create_dir_all(&scratch)
                .and_then(|()| judge.workdirs.narrowed(folder, &scratch));
            let workdir = workdir.map_err(|error| halt_for("the reviewer's folder", error))?;
            let changes = self.changes.now().await.map(|changes| changes.text);
            let prompt = prompt.shared_section("The change", changes.unwrap_or_default());
            return self.ask(reviewer, submission, prompt, &workdir).await;
        };
        let pool = judge.pool().await?;
        let git = &pool.repository.git;
        let (names, diff) = tokio::try_join!(
            git.changes(base, files),
            git.diff_text(base, files, DiffForm::ToRead)
        )?;
        let names: String = names
            .iter()
            .map(|(file, how)| format!("{file} ({how})\n"))
            .collect();
        let prompt = prompt.section("The files that changed", names).section(
            "The diff",
            excerpt(&self.run.secrets.redact(diff), DIFF_BYTES),
        );
        let (head, branch) = (&pool.repository.commit_of(base).await?, submission.branch);
        if let Some(ordered) = judge
            .order(WorktreePurpose::Review, files, branch, head)
            .await?
        {
            return self.ask(reviewer, submission, prompt, &ordered).await;
        }
        let copy = pool.throwaway(submission.key.as_str());
        if !copy.exists() {
            let workdir = judge.open(&copy, files, branch, head).await?;
            judge
                .set_up(&copy, &workdir, files, submission.label)
                .await?;
        }
        let workdir = judge.workdirs.of(&copy).await?;
        let opinion = self.ask(reviewer, submission, prompt, &workdir).await?;
        copy.remove().await?;
        judge.workdirs.release_slot(&copy);
        Ok(opinion)
    }

    async fn ask(
        &self,
        reviewer: &Agent,
        submission: &Submission<'_>,
        prompt: Prompt,
        workdir: &Workdir,
    ) -> Result<Opinion, Halt> {
        let verdicts = VERDICTS.map(|(word, when)| (word.to_owned(), when.to_owned()));
        let prompt = prompt.then(verdict::instruction(&verdicts));
        let ask = Ask {
            form: Some(AnswerForm::Verdict(verdicts.to_vec())),
            ..Ask::new(
                submission.key.clone(),
                submission.label,
                reviewer,
                prompt,
                workdir,
            )
        };
        let assignment = Assignment {
            ask,
            checks: &[],
            timeout: None,
        };
        let outcome = self.executor.execute(assignment).await?.outcome;
        if let Some(failure) = &outcome.failure {
            return Ok(Opinion::none(&format!(
                "the reviewer gave no verdict: {}",
                failure.message
            )));
        }
        let Some((prose, word)) = verdict::split(&outcome.text, &verdicts) else {
            return Ok(Opinion::none("the reviewer gave no verdict"));
        };
        // One that was asked again for its verdict gave its reasons the first time.
        let reasons = outcome.draft.as_deref().unwrap_or(prose).to_owned();
        Ok(Opinion {
            verdict: Some(if word == APPROVED {
                ReviewVerdict::Approved
            } else {
                ReviewVerdict::Refused
            }),
            reasons: self.run.secrets.redact_for_others(reasons),
        })
    }
}
