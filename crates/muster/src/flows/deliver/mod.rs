//! `deliver`: criteria, plan and review, a person's approval, build and verify, a person's acceptance.

mod git;
mod papers;
mod round;
mod site;
mod verdict;
mod worktree;

use std::collections::BTreeSet;

pub use self::papers::Papers;
use self::papers::{bullets, last_words, quote, report_of};
use self::round::Round;
use self::site::Site;
pub(super) use self::verdict::expect as expect_verdict;
use self::verdict::{
    APPROVED, BLOCKED, FINAL_ACCEPT, ON_PLANNING, ON_REVIEW, PLAN_READY, Said, Verdicts,
};
use super::Steps;
use super::steps::Tolerate;
use crate::agent::{Ask, Prompt};
use crate::run::Place;
use crate::{Choice, Delivery, GateKind, Halt};

const FROM_NOTHING: &str = "With no git commit to start from, the work starts in an empty folder.";
const SHOWN_FILES: usize = 4;
const SHOWN_FILE_BYTES: u64 = 4000;

struct Deliver<'a> {
    steps: &'a Steps,
    delivery: &'a Delivery,
    site: Site<'a>,
    criteria: Vec<String>,
    /// What people have said at gates, which holds for every later round.
    guidance: Vec<String>,
    plan: String,
    review: Option<Said>,
    plan_round: u32,
    build_round: u32,
    review_log: String,
    verify_report: String,
}

pub(super) async fn deliver(steps: &Steps, delivery: &Delivery) -> Result<String, Halt> {
    let mut work = Deliver {
        criteria: settle_criteria(steps, delivery).await?,
        site: Site::open(&steps.run, &delivery.task).await?,
        guidance: Vec::new(),
        plan: String::new(),
        review: None,
        plan_round: 0,
        build_round: 0,
        review_log: "# Review log\n\n".to_owned(),
        verify_report: "# Verification report\n\n".to_owned(),
        steps,
        delivery,
    };
    work.site.write(
        "task.md",
        &format!(
            "# Task\n\n{}\n\n## Success criteria\n\n{}",
            delivery.task,
            bullets(&work.criteria)
        ),
    )?;
    work.agree_on_a_plan(String::new()).await?;
    let mut to_mend = String::new();
    loop {
        let round = work.build_until_accepted(to_mend).await?;
        let prompt = format!("Accept this delivery?\n\n{}", work.account(&round));
        let decision = steps
            .gate(
                &format!("delivery/{}", round.number),
                GateKind::Delivery,
                prompt,
            )
            .await?;
        if decision.is_approval() {
            let summary = work.summary(&round);
            work.site.write("summary.md", &summary)?;
            return Ok(summary);
        }
        let message = decision
            .message
            .ok_or_else(|| Halt::cancelled("the delivery was rejected"))?;
        to_mend = "The person rejected the delivery. Follow their newest guidance.".to_owned();
        work.guidance.push(message);
    }
}

async fn settle_criteria(steps: &Steps, delivery: &Delivery) -> Result<Vec<String>, Halt> {
    let checks = delivery
        .checks
        .iter()
        .map(|check| format!("This command succeeds: `{check}`"));
    let criteria: Vec<String> = delivery.criteria.iter().cloned().chain(checks).collect();
    if !criteria.is_empty() {
        return Ok(criteria);
    }
    let prompt = format!(
        "What must be true for this task to count as done?\n\n{}",
        delivery.task
    );
    let decision = steps.gate("criteria", GateKind::Criteria, prompt).await?;
    let given = decision
        .message
        .filter(|_| decision.choice != Choice::Rejected);
    given
        .map(|criteria| vec![criteria])
        .ok_or_else(|| Halt::cancelled("no criteria were given"))
}

impl Deliver<'_> {
    /// Planner and reviewer go round until they agree, and then a person approves or sends the plan back.
    async fn agree_on_a_plan(&mut self, mut objections: String) -> Result<(), Halt> {
        let mut rounds_left = self.delivery.plan_rounds;
        loop {
            let (planner, reviewer) = self.plan_once(&objections).await?;
            let key = format!("plan/round/{}", self.plan_round);
            rounds_left -= 1;
            objections = reviewer
                .as_ref()
                .map_or_else(String::new, |said| said.words.clone());
            let trouble = match &reviewer {
                Some(said) if said.is(APPROVED) => None,
                Some(Said {
                    verdict: Some(_), ..
                }) if rounds_left > 0 => continue,
                Some(Said {
                    verdict: Some(_), ..
                }) => Some(format!(
                    "the plan was not approved in {} rounds",
                    self.delivery.plan_rounds
                )),
                _ => Some(format!(
                    "the {} gave no verdict",
                    reviewer.as_ref().unwrap_or(&planner).agent
                )),
            };
            rounds_left = self.delivery.plan_rounds;
            if let Some(trouble) = trouble
                && self
                    .escalate(
                        &key,
                        &trouble,
                        last_words([&planner].into_iter().chain(&reviewer)),
                    )
                    .await?
                    == Choice::Answered
            {
                continue;
            }
            let prompt = format!(
                "Carry out this plan? It is also in {}.{}\n\n{}",
                self.site.folder.join("plan.md").display(),
                if self.site.worktree.is_none() {
                    format!(" {FROM_NOTHING}")
                } else {
                    String::new()
                },
                self.plan
            );
            let decision = self.steps.gate(&key, GateKind::Plan, prompt).await?;
            self.guidance.extend(decision.message.clone());
            match (decision.is_approval(), decision.message) {
                (true, _) => return Ok(()),
                (false, Some(_)) => {
                    objections =
                        "The person rejected the plan. Follow their newest guidance.".to_owned()
                }
                (false, None) => return Err(Halt::cancelled("the plan was rejected")),
            }
        }
    }

    async fn plan_once(&mut self, objections: &str) -> Result<(Said, Option<Said>), Halt> {
        self.plan_round += 1;
        let key = format!("plan/round/{}", self.plan_round);
        let request = if self.plan_round == 1 {
            "Write the plan."
        } else {
            "Write the whole plan again, and meet every objection."
        };
        let prompt = self
            .briefing_with_files(self.site.reading_place())
            .section(
                "Note",
                if self.site.worktree.is_none() {
                    FROM_NOTHING
                } else {
                    ""
                },
            )
            .section("Objections", objections)
            .then(self.reminder())
            .then(request);
        let planner = self
            .ask(
                &key,
                "planner",
                self.site.reading_place(),
                prompt,
                ON_PLANNING,
            )
            .await?;
        self.plan.clone_from(&planner.words);
        self.site.write("plan.md", &self.plan)?;
        self.review = None;
        if planner.is(PLAN_READY) {
            let prompt = self
                .briefing()
                .section("Earlier objections", objections)
                .then("Review the plan.");
            self.review = Some(
                self.ask(
                    &key,
                    "reviewer",
                    self.site.reading_place(),
                    prompt,
                    ON_REVIEW,
                )
                .await?,
            );
        }
        self.review_log.push_str(&format!(
            "## Round {}\n\n{}",
            self.plan_round,
            quote(self.review.as_ref().unwrap_or(&planner))
        ));
        self.site.write("review-log.md", &self.review_log)?;
        Ok((planner, self.review.clone()))
    }

    /// Rounds of building until the planner accepts one, or a person takes one as it stands.
    async fn build_until_accepted(&mut self, mut to_mend: String) -> Result<Round, Halt> {
        let mut rounds_left = self.delivery.verify_rounds;
        loop {
            self.build_round += 1;
            let round = self.build_once(self.build_round, &to_mend).await?;
            self.verify_report.push_str(&report_of(&round));
            self.site.write("verify-report.md", &self.verify_report)?;
            rounds_left -= 1;
            to_mend = round.objections();
            let trouble = match round.speakers().last().unwrap_or(&round.executor) {
                said if said.is(FINAL_ACCEPT) => return Ok(round.clone()),
                said if said.is(BLOCKED) => "the executor is blocked".to_owned(),
                Said {
                    verdict: None,
                    agent,
                    ..
                } => format!("the {agent} gave no verdict"),
                _ if rounds_left > 0 => {
                    self.steps.between_rounds("build", round.number, &to_mend)?;
                    continue;
                }
                _ => format!(
                    "the work was not accepted in {} rounds",
                    self.delivery.verify_rounds
                ),
            };
            let words = last_words(round.speakers()) + &round.failed_checks();
            if self
                .escalate(&format!("build/round/{}", round.number), &trouble, words)
                .await?
                == Choice::Approved
            {
                return Ok(round);
            }
            rounds_left = self.delivery.verify_rounds;
            if round.executor.is(BLOCKED) {
                self.agree_on_a_plan(format!(
                    "The executor could not go on:\n{}",
                    round.executor.words
                ))
                .await?;
            }
        }
    }

    /// An answer becomes guidance, an approval a risk, and a rejection cancels the run.
    async fn escalate(
        &mut self,
        key: &str,
        trouble: &str,
        last_words: String,
    ) -> Result<Choice, Halt> {
        let prompt = format!(
            "The team needs you: {trouble}.\n\n{}\n\nAnswer with guidance for more rounds, approve things as they stand, or reject to cancel.",
            last_words.trim()
        );
        let decision = self
            .steps
            .gate(&format!("{key}/escalation"), GateKind::Escalation, prompt)
            .await?;
        match decision.choice {
            Choice::Rejected => {
                return Err(Halt::cancelled(format!(
                    "{trouble}, and a person ended the run"
                )));
            }
            Choice::Approved => self.steps.run.risk(&format!(
                "a person accepted {key} as it stood, although {trouble}"
            )),
            Choice::Answered => {}
        }
        self.guidance.extend(decision.message);
        Ok(decision.choice)
    }

    /// What every agent is told.
    fn briefing(&self) -> Prompt {
        let mut head = format!(
            "Task: {}\n\n## Success criteria\n{}",
            self.delivery.task,
            bullets(&self.criteria)
        );
        if !self.guidance.is_empty() {
            head.push_str(&format!(
                "\n## Guidance from the person in charge, oldest first\n{}",
                bullets(&self.guidance)
            ));
        }
        Prompt::new(head.trim_end()).section("The plan", &self.plan)
    }

    /// After long material, a model follows best what it read last.
    fn reminder(&self) -> String {
        format!(
            "The task, again: {}",
            crate::types::text::brief(&self.delivery.task, 400)
        )
    }

    /// The briefing, with the short files that the task names, which saves the turns of reading them.
    fn briefing_with_files(&self, place: &Place) -> Prompt {
        let words = self
            .delivery
            .task
            .split(|c: char| c.is_whitespace() || "`'\":,;()".contains(c));
        let names = words
            .map(|word| word.trim_end_matches('.'))
            .filter(|word| word.contains('.') && !word.starts_with('.'));
        let names: BTreeSet<&str> = names.take(100).collect();
        let files = names
            .into_iter()
            .filter_map(|name| Some((name, place.workspace.start_of(name, 2 * SHOWN_FILE_BYTES)?)));
        let short = files
            .filter(|(_, text)| (text.len() as u64) < SHOWN_FILE_BYTES)
            .take(SHOWN_FILES);
        short.fold(self.briefing(), |prompt, (name, text)| {
            prompt.section(
                format_args!("{name}, as it is now"),
                format!("```\n{}\n```", text.trim_end()),
            )
        })
    }

    async fn ask(
        &self,
        round: &str,
        role: &'static str,
        place: &Place,
        prompt: Prompt,
        verdicts: Verdicts,
    ) -> Result<Said, Halt> {
        let (key, agent, prompt) = (
            format!("{round}/{role}"),
            self.steps.agent(role)?,
            prompt.then(verdict::instruction(verdicts)),
        );
        let ask = || Ask {
            place,
            form: verdicts
                .first()
                .map(|(first, _)| super::Form::Verdict((*first).to_owned())),
            ..Ask::new(&self.steps.run, String::new(), &key, agent, prompt.clone())
        };
        Ok(Said::new(
            role,
            self.steps
                .converse(&key, Tolerate::TheAgentsFailure, ask)
                .await?,
            verdicts,
        ))
    }
}
