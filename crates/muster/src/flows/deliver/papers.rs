//! What a delivery writes for people: its files, its gates and its summary.

use muster_journal::{Journal, JournalError, RunRow};
use muster_tools::{Workspace, excerpt};
use serde::Serialize;

use super::Deliver;
use super::round::{Round, Snapshot};
use super::site::Layout;
use super::verdict::{PASS, Said};
use crate::run::decode;

const LAST_WORDS_BYTES: usize = 4000;
const PAPER_BYTES: u64 = 1 << 20;

/// A delivery's files as they stand, and its diff. What does not exist yet is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Papers {
    /// `plan.md`.
    pub plan: String,
    /// `review-log.md`.
    pub review_log: String,
    /// `verify-report.md`.
    pub verify_report: String,
    /// From the base commit to the last round, cut to 256 KB.
    pub diff: String,
}

impl Papers {
    pub(crate) async fn read(journal: &dyn Journal, run: &RunRow) -> Result<Self, JournalError> {
        let Some(site) = journal.log(&run.id, "once/deliver/site").await?.pop() else {
            return Ok(Self::default());
        };
        let (Layout { folder, .. }, workspace) = (
            decode(&site.body)?,
            Workspace::open(run.workspace.as_ref()).ok(),
        );
        let paper = |name: &str| {
            workspace
                .as_ref()
                .and_then(|files| files.start_of(folder.join(name).to_str()?, PAPER_BYTES))
                .unwrap_or_default()
        };
        let rounds = journal.logs_under(&run.id, "once/build/round/").await?;
        let last: Option<Snapshot> = rounds
            .iter()
            .rfind(|entry| entry.key.ends_with("/commit"))
            .map(|entry| decode(&entry.body))
            .transpose()?;
        Ok(Self {
            plan: paper("plan.md"),
            review_log: paper("review-log.md"),
            verify_report: paper("verify-report.md"),
            diff: last.unwrap_or_default().diff,
        })
    }
}

pub(super) fn bullets(items: &[String]) -> String {
    items
        .iter()
        .map(|item| format!("- {}\n", item.trim()))
        .collect()
}

pub(super) fn quote(said: &Said) -> String {
    format!(
        "### {}: {}\n\n{}\n\n",
        said.agent,
        said.verdict(),
        said.words
    )
}

pub(super) fn last_words<'a>(speakers: impl IntoIterator<Item = &'a Said>) -> String {
    speakers
        .into_iter()
        .map(|said| excerpt(&quote(said), LAST_WORDS_BYTES).into_owned())
        .collect()
}

/// A round's part of `verify-report.md`.
pub(super) fn report_of(round: &Round) -> String {
    let result = if round.verifier.as_ref().is_some_and(|said| said.is(PASS))
        && round.failed_checks().is_empty()
    {
        "PASS"
    } else {
        "FAIL"
    };
    let checks = format!("{}\n{}", round.check_lines(), round.failed_checks());
    let checks = if round.checks.is_empty() {
        String::new()
    } else {
        format!("### checks\n\n{}\n\n", checks.trim())
    };
    format!(
        "## Round {}: {result}\n\n{checks}{}",
        round.number,
        round.speakers().map(quote).collect::<String>()
    )
}

impl Deliver<'_> {
    /// Where the work is, how it was judged, and the risks.
    pub(super) fn account(&self, round: &Round) -> String {
        let folder = self.site.folder.join("deliverable");
        let place = match &self.site.worktree {
            Some(worktree) => {
                let statistics = Some(&*round.snapshot.statistics)
                    .filter(|text| !text.is_empty())
                    .unwrap_or(" no file changed");
                let (branch, base) = (&worktree.branch, &worktree.base);
                format!(
                    "On the branch {branch}, checked out in {}:\n\n```\n{statistics}\n```\n\nRead it: `git diff {base:.12} {branch}`\nMerge it: `git merge {branch}`",
                    folder.display()
                )
            }
            None => format!("In {}", folder.display()),
        };
        let checks = match (self.delivery.checks.is_empty(), round.checks.is_empty()) {
            (true, _) => "none given\n".to_owned(),
            (false, true) => "not run\n".to_owned(),
            (false, false) => round.check_lines(),
        };
        let verdicts: String = self
            .review
            .iter()
            .chain(round.speakers())
            .map(|said| format!("- {}: {}\n", said.agent, said.verdict()))
            .collect();
        let risks = Some(bullets(&self.steps.run.risks()))
            .filter(|risks| !risks.is_empty())
            .unwrap_or_else(|| "none\n".to_owned());
        format!(
            "## The work\n\n{place}\n\n## Checks\n\n{checks}\n## Verdicts\n\nAfter {} round(s) of planning and {} of building:\n\n{verdicts}\n## Risks\n\n{risks}",
            self.plan_round, round.number
        )
    }

    pub(super) fn summary(&self, round: &Round) -> String {
        let words = excerpt(&round.executor.words, LAST_WORDS_BYTES);
        format!(
            "# Delivered: {}\n\n{words}\n\n{}",
            crate::types::text::brief(&self.delivery.task, 200),
            self.account(round)
        )
    }
}
