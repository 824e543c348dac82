//! One piece of work in a worktree: it is opened, worked on, saved and landed, and may be sent back.

use muster_tools::excerpt;

use super::MergeQueue;
use super::landing::Decision;
use crate::agent::Ask;
use crate::git::{DiffForm, RunRefs, SUBJECT_REQUEST, commit_message};
use crate::graph::{Assignment, Executed, GraphRunner};
use crate::store::records::{
    Conflict, LandingRefusal, OpenedWorktree, Outcome, SavedWork, WorktreeOrder, WorktreePurpose,
};
use crate::store::{Log, StepKey};
use crate::team::is_the_built_in_reviewer;
use crate::team::tool_names::WRITING;
use crate::types::text::brief;
use crate::types::{Halt, Prompt, ReviewVerdict};
use crate::workspace::{Pool, Worktree};

/// A fresh conflict is no fault of the work, and is sent back even after that.
const MOST_TIMES_BACK: u32 = 2;
const SHOWN_BYTES: usize = 40_000;
pub(crate) const FAILED_SETUP: &str = "Setting your folder up failed";
const CONFLICT: &str = "Your work conflicts with what teammates have landed meanwhile. The two are now merged in your folder, \
    as far as git could. Keep the intent of both sides, remove every conflict marker, and run the tests.";
const BROKEN_BY_MERGE: &str = "Your work passed alone, and fails together with what teammates have landed meanwhile. \
    Both are now in your folder. Make them work together.";
const REFUSED: &str = "A reviewer refused your work. Mend what it names. \
    If that cannot honestly be done, say why, and end with a line that has only BLOCKED.";

/// What is being worked on.
pub(crate) struct Work<'a> {
    /// What its worktree, and all of it that has not landed, are kept under.
    pub owner: String,
    /// The owner whose work it starts from, if it has none of its own.
    pub heir_of: Option<String>,
    pub description: &'a str,
    /// The issue that its commit closes.
    pub issue: Option<u64>,
    /// What its backlog says around it.
    pub notes: String,
}

pub(super) struct WorktreeAttempt<'a> {
    pub queue: &'a MergeQueue,
    pub pool: &'a Pool,
    pub runner: &'a GraphRunner,
    pub assignment: &'a Assignment<'a>,
    pub work: &'a Work<'a>,
}

impl MergeQueue {
    /// `None` where the worktree was deleted under the work, so that it has to start again.
    pub async fn execute(
        &self,
        runner: &GraphRunner,
        assignment: Assignment<'_>,
        work: &Work<'_>,
    ) -> Result<Option<Executed>, Halt> {
        let _room = self.room.acquire().await;
        let pool = self.pool().await?;
        let attempt = WorktreeAttempt {
            queue: self,
            pool,
            runner,
            assignment: &assignment,
            work,
        };
        let executed = attempt.make().await?;
        pool.release(&work.owner)?;
        Ok(executed)
    }
}

/// What the author of refused work is told, and the error for when it may not try again.
fn advice_and_error(refusal: LandingRefusal) -> (Option<String>, String) {
    match refusal {
        LandingRefusal::Failed(failure) => (None, failure),
        LandingRefusal::Unapproved(assessment) => {
            let objection = assessment.objection().unwrap_or_default();
            let is_refused = assessment.evidence.review == Some(ReviewVerdict::Refused);
            (
                is_refused.then(|| format!("{REFUSED}\n{objection}")),
                objection,
            )
        }
        LandingRefusal::Conflict => (Some(CONFLICT.to_owned()), String::new()),
        LandingRefusal::Markers(files) => (
            Some(format!(
                "{CONFLICT}\nThe conflict markers are still in {files}."
            )),
            format!("conflict markers are still in {files}"),
        ),
        LandingRefusal::BrokenByMerge(failure) => (
            Some(format!("{BROKEN_BY_MERGE}\n{failure}")),
            format!("together with what other tasks have landed, {failure}"),
        ),
    }
}

/// The author's first answer is its report. What it says on being sent back comes after that.
fn with_later_answer(first: Option<Outcome>, later: Outcome) -> Outcome {
    let Some(mut first) = first.filter(|_| later.failure.is_none()) else {
        return later;
    };
    if first.structured.is_none() {
        first.text = format!("{}\n\nOn merging it: {}", first.text.trim_end(), later.text);
    }
    first.acted |= later.acted;
    first.written.extend(later.written);
    first
}

impl WorktreeAttempt<'_> {
    async fn make(&self) -> Result<Option<Executed>, Halt> {
        let ask = &self.assignment.ask;
        let (mut report, mut first_answer): (Option<Outcome>, Option<String>) = (None, None);
        let mut prompt = ask.prompt.clone();
        let (mut times_back, mut assessment) = (0, None);
        loop {
            let key = ask.key.sent_back(times_back);
            let mut claimed = Vec::new();
            if times_back > 0 && self.queue.verdict_on(&key).is_none() {
                claimed = self
                    .queue
                    .claims
                    .claim(self.files_of_earlier_work().await?)
                    .await;
            }
            let opened = self.open(&key).await?;
            let briefing = self.briefing(prompt, &opened, times_back == 0);
            let Some(Executed { outcome, error, .. }) =
                self.converse(&key, &opened, briefing).await?
            else {
                return Ok(None);
            };
            let first_answer = first_answer.get_or_insert_with(|| outcome.text.clone());
            let saved = self.save(&key, &opened, &outcome, first_answer).await?;
            let outcome = with_later_answer(report, outcome);
            let decision: Decision = match self.fault_in(&key, &opened, &saved)?.or(error) {
                Some(error) => Err(LandingRefusal::Failed(error)),
                None => {
                    self.submit(
                        &key,
                        &opened.start,
                        saved.commit,
                        &outcome.text,
                        claimed.is_empty(),
                    )
                    .await?
                }
            };
            let refusal = match decision {
                Ok(assessment) => {
                    self.pool
                        .keep(&RunRefs::work_of(&self.work.owner), None)
                        .await?;
                    let assessment = assessment.map(Box::new);
                    return Ok(Some(Executed {
                        outcome,
                        error: None,
                        assessment,
                    }));
                }
                Err(refusal) => refusal,
            };
            if let LandingRefusal::Unapproved(latest) = &refusal {
                assessment = Some(latest.clone());
            }
            let may_go_back =
                times_back < MOST_TIMES_BACK || matches!(refusal, LandingRefusal::Conflict);
            let (advice, error) = advice_and_error(refusal);
            let Some(advice) = advice.filter(|_| may_go_back) else {
                return Ok(Some(Executed {
                    outcome,
                    error: Some(error),
                    assessment,
                }));
            };
            prompt = ask
                .prompt
                .clone()
                .section("What you reported", &outcome.text)
                .section("It could not land", advice);
            report = Some(outcome);
            times_back += 1;
        }
    }

    /// Fills a worktree with the tip, merged with any of this work that has not landed.
    async fn open(&self, key: &StepKey) -> Result<OpenedWorktree, Halt> {
        let Self { queue, pool, .. } = *self;
        let opening = async {
            let (git, worktree) = (&pool.repository.git, pool.lease(&self.work.owner));
            let mut opened = OpenedWorktree {
                start: queue.tip(),
                ..OpenedWorktree::default()
            };
            let mut files = opened.start.clone();
            if let Some(work) = self.earlier_work().await? {
                let merged = pool.repository.merge(&opened.start, &work).await?;
                pool.pin(&worktree, &merged.tree).await?;
                let began = format!("{work}^");
                opened.own_diff = self.shown(git.diff_text(&began, &work, DiffForm::ToRead).await?);
                opened.landed = self.shown(git.commits_between(&began, &opened.start).await?);
                opened.conflict = merged.conflicts.map(|messages| Conflict {
                    work,
                    tree: merged.tree.clone(),
                    files: merged.conflicted_files,
                    messages,
                });
                files = merged.tree;
            }
            if queue.judge.remote_bench.is_some() {
                opened.files = Some(pool.publish_files(&files, &opened.start).await?);
                return Ok(opened);
            }
            let workdir = queue
                .judge
                .open(&worktree, &files, &queue.branch(), &opened.start)
                .await?;
            let task = self.assignment.ask.task;
            let failed = queue
                .judge
                .set_up(&worktree, &workdir, &files, task)
                .await?;
            opened.failed_setup = failed.map(|failed| failed.text);
            pool.note_unsaved(&worktree, &self.work.owner, &opened.start)?;
            Ok(opened)
        };
        queue
            .run
            .durable
            .once(&Log::opened_worktree(key), opening)
            .await
    }

    async fn earlier_work(&self) -> Result<Option<String>, Halt> {
        for owner in [&self.work.owner].into_iter().chain(&self.work.heir_of) {
            if let Some(work) = self.pool.refs.get(&RunRefs::work_of(owner)).await? {
                return Ok(Some(work));
            }
        }
        Ok(None)
    }

    async fn files_of_earlier_work(&self) -> Result<Vec<String>, Halt> {
        let Some(work) = self.earlier_work().await? else {
            return Ok(Vec::new());
        };
        Ok(self
            .pool
            .repository
            .git
            .files_touched(&format!("{work}^"), &work)
            .await?)
    }

    fn shown(&self, text: String) -> String {
        excerpt(&self.queue.run.secrets.redact(text), SHOWN_BYTES).into_owned()
    }

    fn briefing(&self, prompt: Prompt, opened: &OpenedWorktree, is_first: bool) -> Prompt {
        let conflict = opened.conflict.as_ref().map(Conflict::explained);
        let failed_setup = opened.failed_setup.as_deref().unwrap_or_default();
        let prompt = prompt
            .section(
                "Conflicts that are in your folder now",
                conflict.unwrap_or_default(),
            )
            .section(FAILED_SETUP, failed_setup)
            .section("What has landed since this work began", &opened.landed)
            .section(
                "The earlier work on this task, which is in your folder",
                &opened.own_diff,
            );
        let Ask { agent, form, .. } = &self.assignment.ask;
        let answers_in_prose = agent.output_schema.is_none() && form.is_none();
        let may_write =
            WRITING.iter().any(|tool| agent.has_tool(tool)) && !is_the_built_in_reviewer(agent);
        if is_first && answers_in_prose && may_write {
            return prompt.then(SUBJECT_REQUEST);
        }
        prompt
    }

    fn worktree(&self) -> Option<Worktree> {
        self.pool
            .leased_to(&self.work.owner)
            .filter(Worktree::exists)
    }

    async fn converse(
        &self,
        key: &StepKey,
        opened: &OpenedWorktree,
        prompt: Prompt,
    ) -> Result<Option<Executed>, Halt> {
        let workdirs = &self.queue.judge.workdirs;
        let saved = self
            .queue
            .run
            .recorder
            .store()
            .last(&Log::saved_work(key))
            .await?;
        let workdir = match (saved, self.worktree()) {
            // The conversation has ended, and is only read.
            (Some(_), _) => workdirs.main.clone(),
            (None, _) if let Some(files) = &opened.files => workdirs.ordered(WorktreeOrder {
                purpose: WorktreePurpose::Work(self.work.owner.clone()),
                files: files.clone(),
                branch: self.queue.branch(),
                head: opened.start.clone(),
            }),
            (None, Some(worktree)) => workdirs.of(&worktree).await?,
            (None, None) => return Ok(None),
        };
        let ask = Ask {
            key: key.clone(),
            prompt,
            workdir: &workdir,
            ..self.assignment.ask.clone()
        };
        let assignment = Assignment {
            ask,
            checks: &[],
            timeout: self.assignment.timeout,
        };
        self.runner.executor.execute(assignment).await.map(Some)
    }

    /// The commit's message comes from `report`.
    async fn save(
        &self,
        key: &StepKey,
        opened: &OpenedWorktree,
        outcome: &Outcome,
        report: &str,
    ) -> Result<SavedWork, Halt> {
        let (run, task) = (&self.queue.run, self.assignment.ask.task);
        let saving = async {
            let trailers = [("Muster-Run", run.id()), ("Muster-Task", task)];
            let message = |files: &[String]| {
                run.secrets.redact_for_others(commit_message(
                    report,
                    self.work.description,
                    files,
                    self.work.issue,
                    &trailers,
                ))
            };
            let (owner, start) = (&self.work.owner, &opened.start);
            let saved = if opened.files.is_some() {
                self.take_what_was_handed_in(key, start, message).await?
            } else {
                let worktree = self.pool.lease(owner);
                let saved = self.pool.save(&worktree, owner, start, message).await?;
                self.queue
                    .judge
                    .warn_of_unsaved(&worktree, &outcome.written)
                    .await?;
                saved
            };
            if let Some(conflict) = &opened.conflict {
                let files = saved.commit.as_ref().unwrap_or(start);
                self.queue
                    .keep_what_was_dropped(task, conflict, start, files)
                    .await?;
            }
            Ok(saved)
        };
        run.durable.once(&Log::saved_work(key), saving).await
    }

    /// The work that a worker has saved, with its message and under its owner's ref.
    async fn take_what_was_handed_in(
        &self,
        key: &StepKey,
        start: &str,
        message: impl FnOnce(&[String]) -> String,
    ) -> Result<SavedWork, Halt> {
        let handed_in = self
            .queue
            .run
            .recorder
            .store()
            .last(&Log::handed_in(key))
            .await?;
        let mut saved =
            handed_in.ok_or_else(|| Halt::failed("no worker has handed this work in"))?;
        if let Some(draft) = saved.commit.take() {
            let (repository, git) = (&self.pool.repository, &self.pool.repository.git);
            let (tree, files) =
                tokio::try_join!(git.tree_of(&draft), git.files_touched(start, &draft))?;
            saved.commit = repository.commit(&tree, start, &message(&files)).await?;
        }
        let name = RunRefs::work_of(&self.work.owner);
        self.pool.keep(&name, saved.commit.as_deref()).await?;
        Ok(saved)
    }

    fn fault_in(
        &self,
        key: &StepKey,
        opened: &OpenedWorktree,
        saved: &SavedWork,
    ) -> Result<Option<String>, Halt> {
        if saved.left_out.is_empty() {
            return Ok(None);
        }
        let files = self
            .queue
            .run
            .secrets
            .redact_for_others(saved.left_out.join(", "));
        let fault = format!("no commit can hold the changes in {}", brief(&files, 1000));
        if opened.files.is_some() {
            // The worker has said where it keeps them.
            return Ok(Some(fault));
        }
        let kept = self.pool.set_aside(&self.work.owner, key.as_str())?;
        Ok(Some(format!(
            "{fault}. The worktree is kept in {}",
            kept.display()
        )))
    }
}
