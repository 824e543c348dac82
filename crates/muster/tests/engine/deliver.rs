use muster::{Decision, Delivery, GateKind, Job, Report, RunStatus};
use muster_testkit::{Script, Seen, Turn};

use crate::stage::{Stage, assert_has, assert_status};

pub const FOLDER: &str = "runs/fix-the-value";

/// Agents who agree to everything, and an executor who runs `command`.
pub fn agreeable(seen: &Seen, command: &str) -> Turn {
    match [
        "PLAN_READY",
        "APPROVED",
        "EXECUTION_DONE",
        "PASS",
        "FINAL_ACCEPT",
    ]
    .into_iter()
    .find(|v| asks_for(seen, v))
    {
        Some("EXECUTION_DONE") if seen.turn == 0 => Turn::bash(command),
        verdict => Turn::text(format!("My words.\n\n**{}**\n", verdict.unwrap())),
    }
}

pub fn asks_for(seen: &Seen, verdict: &str) -> bool {
    seen.prompt.contains(&format!("{verdict} if "))
}

pub fn delivery() -> Delivery {
    Delivery::new("Fix the value!").check("sh test.sh")
}

pub fn repository(brain: impl Fn(&Seen) -> Turn + Send + Sync + 'static) -> Stage {
    let stage = Stage::new(Script::new(brain));
    stage.write("value", "wrong\n");
    stage.write(
        "test.sh",
        "grep right value || ! echo the value is $(cat value)\n",
    );
    stage.commit_all();
    stage
}

fn add_submodule(stage: &Stage, answer: &str) {
    stage.write("library/answer", format!("{answer}\n"));
    stage.shell(
        "cd library; git init -q; git add .; git -c user.name=test -c user.email=test@localhost commit -qm start",
    );
    stage.commit_all();
}

pub async fn past_the_plan(stage: &Stage, delivery: Delivery) -> Report {
    let at_plan = stage.job("{}", Job::deliver(delivery)).await;
    assert_eq!(at_plan.gates[0].kind, GateKind::Plan);
    stage.decide(&at_plan, Decision::approve()).await
}

#[tokio::test]
async fn a_delivery_ends_as_a_branch_whose_checks_passed_and_leaves_the_checkout_alone() {
    let stage = repository(|seen| agreeable(seen, "echo right > value; touch ../../../escaped"));
    stage.shell("printf '#!/bin/sh\\ntouch %s/hooked\\n' $PWD | tee .git/hooks/post-checkout > .git/hooks/pre-commit; chmod +x .git/hooks/*");

    let at_delivery = past_the_plan(&stage, delivery()).await;
    let done = stage.decide(&at_delivery, Decision::approve()).await;

    for part in [
        "1 file changed",
        "passed: `sh test.sh`",
        "git merge muster/fix-the-value",
        "## Risks\n\n- your pre-commit hook does not see",
    ] {
        assert_has(&at_delivery.gates[0].prompt, part);
    }
    assert_eq!(
        done.output.unwrap().trim(),
        stage.read(&format!("{FOLDER}/summary.md")).trim()
    );
    assert_eq!(
        stage.shell("git show muster/fix-the-value:value; cat value; git status --short"),
        "right\nwrong"
    );
    assert_eq!(
        stage.shell(&format!("ls {FOLDER} | xargs")),
        "deliverable plan.md review-log.md summary.md task.md verify-report.md"
    );
    assert!(
        stage
            .asked("PLAN_READY if")
            .iter()
            .chain(&stage.asked("APPROVED if"))
            .all(|s| s.tools == ["file_read", "grep", "glob"])
    );
}

#[tokio::test]
async fn a_failing_check_overrules_the_verifier_until_the_cap_escalates() {
    let stage = repository(|seen| {
        agreeable(
            seen,
            if seen.prompt.contains("say right") {
                "echo right > value"
            } else {
                "true"
            },
        )
    });

    let stuck = past_the_plan(&stage, delivery().verify_rounds(2)).await;
    assert!(stage.asked("FINAL_ACCEPT if").is_empty());
    let guided = stage.decide(&stuck, Decision::answer("say right")).await;

    assert_eq!(
        (stuck.gates[0].kind, guided.gates[0].kind),
        (GateKind::Escalation, GateKind::Delivery)
    );
    assert_has(
        &stage.asked("EXECUTION_DONE if")[2].prompt,
        "the value is wrong",
    );
    assert_has(&guided.gates[0].prompt, "was overruled");
}

#[tokio::test]
async fn editing_the_tests_and_uncommitted_changes_are_risks() {
    let stage = repository(|seen| agreeable(seen, "echo true > test.sh"));
    stage.write("value", "half edited\n");

    let at_delivery = past_the_plan(&stage, delivery()).await;
    let done = stage.decide(&at_delivery, Decision::approve()).await;

    let risks = at_delivery.risks.join("\n");
    assert!(
        risks.contains("uncommitted changes") && risks.contains("edited test.sh"),
        "{risks}"
    );
    assert_has(
        &stage.asked("Verify the work")[0].prompt,
        "- lost: sh test.sh",
    );
    assert_has(&at_delivery.gates[0].prompt, "- lost: sh test.sh");
    assert_eq!(
        (done.proof, done.evidence.review),
        (
            Some(muster::Proof::TestsChanged),
            Some(muster::ReviewVerdict::Approved)
        )
    );
}

#[tokio::test]
async fn with_no_criteria_it_asks_first_and_a_rejected_delivery_goes_back() {
    let stage = Stage::new(Script::new(|seen| agreeable(seen, "echo round >> made")));

    let asking = stage
        .job("{}", Job::deliver(Delivery::new("../../写 a poem; $(now)")))
        .await;
    assert!(asking.gates[0].kind == GateKind::Criteria && stage.script.requests().is_empty());
    let at_plan = stage.decide(&asking, Decision::answer("It rhymes")).await;
    let at_delivery = stage.decide(&at_plan, Decision::approve()).await;
    let again = stage
        .decide(&at_delivery, Decision::reject().with_message("Longer"))
        .await;

    assert_has(&stage.last().prompt, "- It rhymes");
    assert_has(&stage.asked("EXECUTION_DONE if")[2].prompt, "- Longer");
    assert_eq!(
        stage.read("runs/写-a-poem-now/deliverable/made"),
        "round\nround\n"
    );
    assert_status(
        &stage.decide(&again, Decision::reject()).await,
        RunStatus::Cancelled,
    );
}

#[tokio::test]
async fn a_verdict_in_the_middle_of_prose_is_asked_for_again_and_then_escalates() {
    let stage = repository(|seen| match asks_for(seen, "APPROVED") {
        true => "I would say APPROVED\nif only it were better.".into(),
        false => agreeable(seen, "true"),
    });

    let report = stage.job("{}", Job::deliver(delivery())).await;

    assert_eq!(
        stage
            .asked("APPROVED if")
            .iter()
            .map(|seen| seen.has_schema)
            .collect::<Vec<_>>(),
        [false, true]
    );
    assert_has(&report.gates[0].prompt, "the reviewer gave no verdict");
}

#[tokio::test]
async fn disagreement_escalates_and_accepting_it_is_a_risk() {
    let stage = repository(|seen| {
        if asks_for(seen, "APPROVED") {
            "Too vague.\nNEEDS_REVISION".into()
        } else {
            agreeable(seen, "true")
        }
    });

    let stuck = stage
        .job("{}", Job::deliver(delivery().plan_rounds(2)))
        .await;
    let accepted = stage.decide(&stuck, Decision::approve()).await;

    assert_has(&stage.asked("PLAN_READY if")[1].prompt, "Too vague.");
    assert_has(&stuck.gates[0].prompt, "not approved in 2 rounds");
    assert_has(&accepted.risks[0], "as it stood");
}

#[tokio::test]
async fn guidance_for_a_blocked_executor_goes_back_to_planning_and_a_used_slug_gets_a_suffix() {
    let stage = repository(|seen| {
        if asks_for(seen, "BLOCKED") {
            "No password.\nBLOCKED".into()
        } else {
            agreeable(seen, "")
        }
    });
    stage.write(&format!("{FOLDER}/mine"), "");

    let blocked = past_the_plan(&stage, delivery()).await;
    let replanned = stage
        .decide(&blocked, Decision::answer("Use the mock"))
        .await;

    assert_has(&blocked.gates[0].prompt, "No password.");
    assert_has(&replanned.gates[0].prompt, &format!("{FOLDER}-2/plan.md"));
    assert_has(&stage.asked("PLAN_READY if")[1].prompt, "Use the mock");
}

#[tokio::test]
async fn work_that_the_branch_does_not_hold_is_a_risk() {
    let stage = repository(
        |seen| match asks_for(seen, "EXECUTION_DONE") && seen.turn == 1 {
            true => Turn::call(
                "file_write",
                r#"{"path": "local.cfg", "content": "needed"}"#,
            ),
            false => agreeable(seen, "git init -q inner; touch inner/code"),
        },
    );
    stage.write(".gitignore", "*.cfg\n");
    stage.commit_all();

    let at_delivery = past_the_plan(
        &stage,
        Delivery::new("Fix the value!").check("echo right > value"),
    )
    .await;

    for part in [
        "local.cfg is not on the branch",
        "inner (a git repository of its own)",
        "those changes: value",
    ] {
        assert_has(&at_delivery.gates[0].prompt, part);
    }
}

#[tokio::test]
async fn a_worktree_that_was_deleted_at_a_gate_is_checked_out_again() {
    for removal in [
        "rm -rf runs".to_owned(),
        format!("git worktree remove {FOLDER}/deliverable"),
    ] {
        let stage = repository(|seen| agreeable(seen, "echo right > value"));
        let at_plan = stage.job("{}", Job::deliver(delivery())).await;
        stage.shell(&format!(
            "{removal}; git worktree add -q ../home/deliverable"
        ));

        let at_delivery = stage.decide(&at_plan, Decision::approve()).await;

        assert_has(&at_delivery.gates[0].prompt, "was deleted during the run");
        assert_status(
            &stage.decide(&at_delivery, Decision::approve()).await,
            RunStatus::Done,
        );
        assert_eq!(
            stage.shell("git diff --name-only main muster/fix-the-value; git status --short"),
            "value"
        );
    }
}

#[tokio::test]
async fn submodules_and_a_branch_named_muster_are_no_obstacle() {
    let stage = repository(|seen| agreeable(seen, "cp library/answer value"));
    add_submodule(&stage, "right");
    stage.shell("git branch muster");

    let at_delivery = past_the_plan(&stage, delivery().check("test -f library/answer")).await;

    assert_has(&at_delivery.gates[0].prompt, "## Risks\n\nnone");
    assert_eq!(
        stage.shell("git diff --name-only main muster-fix-the-value"),
        "value"
    );
    assert_eq!(
        stage.read(&format!("{FOLDER}/deliverable/library/answer")),
        "right\n"
    );
}

#[tokio::test]
async fn a_workspace_that_the_repository_above_it_ignores_is_a_plain_folder() {
    let stage = Stage::new(Script::new(|seen| agreeable(seen, "true")));
    stage.shell("cd ..; git init -q; echo '*' > .gitignore; git -c user.name=test -c user.email=test@localhost commit -qm start --allow-empty");

    let at_plan = stage.job("{}", Job::deliver(delivery())).await;

    assert_has(&at_plan.gates[0].prompt, "starts in an empty folder");
    assert_eq!(stage.shell("git branch --list 'muster*'"), "");
}

#[tokio::test]
async fn a_delivery_that_was_merged_and_tidied_away_can_still_be_accepted() {
    let stage = repository(|seen| agreeable(seen, "echo right > value"));
    let at_delivery = past_the_plan(&stage, delivery()).await;
    stage.shell(
        "git merge muster/fix-the-value; git worktree remove runs/*/deliverable; git branch -d muster/fix-the-value",
    );

    let still_there = stage.resume(&at_delivery, muster::Resume::default()).await;
    let done = stage.decide(&still_there, Decision::approve()).await;

    assert_status(&done, RunStatus::Done);
    assert!(done.risks.is_empty() && !stage.path(FOLDER).join("deliverable").exists());
}

#[tokio::test]
async fn an_ignored_file_that_the_executor_adds_by_force_is_delivered() {
    let stage = repository(|seen| {
        agreeable(
            seen,
            "echo right > value; echo '*.log' | tee .gitignore > a.log; git add -f a.log",
        )
    });

    past_the_plan(&stage, delivery()).await;

    assert_eq!(stage.shell("git show muster/fix-the-value:a.log"), "*.log");
}

#[tokio::test]
async fn a_change_inside_a_submodule_is_a_risk() {
    let stage = repository(|seen| agreeable(seen, "echo right | tee value > library/answer"));
    add_submodule(&stage, "wrong");

    let at_delivery = past_the_plan(&stage, delivery()).await;

    assert_has(&at_delivery.gates[0].prompt, "library (a submodule)");
}

#[tokio::test]
async fn planner_and_reviewer_cannot_ask_an_agent_who_can_write() {
    let stage = repository(|seen| agreeable(seen, "echo right > value"));
    let yaml = "
agents:
  planner: {tools: [file_read, ask_agent]}
  reviewer: {tools: [file_read, ask_agent]}
  executor: {tools: [bash, ask_agent]}";

    let at_plan = stage.job(yaml, Job::deliver(delivery())).await;
    stage.decide(&at_plan, Decision::approve()).await;

    for verdict in ["PLAN_READY if", "APPROVED if", "FINAL_ACCEPT if"] {
        assert_eq!(stage.asked(verdict)[0].tools, ["file_read"]);
    }
    assert_eq!(
        stage.asked("EXECUTION_DONE if")[0].tools,
        ["bash", "ask_agent"]
    );
}

#[tokio::test]
async fn a_person_can_be_asked_between_rounds_of_building() {
    let stage = repository(|seen| agreeable(seen, "true"));
    let at_plan = stage.job("approve: rounds", Job::deliver(delivery())).await;
    let rounds_begun = || {
        let requests = stage.asked("EXECUTION_DONE if");
        requests.iter().filter(|seen| seen.turn == 0).count()
    };

    let after_one = stage.decide(&at_plan, Decision::approve()).await;
    assert_eq!(after_one.gates[0].kind, GateKind::Round);
    assert_has(&after_one.gates[0].prompt, "the value is wrong");
    assert_eq!(rounds_begun(), 1);

    let after_two = stage.decide(&after_one, Decision::approve()).await;
    assert_eq!(after_two.gates[0].kind, GateKind::Round);
    let rejected = stage.decide(&after_two, Decision::reject()).await;
    assert_status(&rejected, RunStatus::Cancelled);
    assert_eq!(rounds_begun(), 2);
}

#[tokio::test]
#[ignore = "needs make"]
async fn with_no_check_a_delivery_has_to_keep_the_projects_tests_passing() {
    for (change, gate) in [
        ("touch notes", GateKind::Delivery),
        ("rm value", GateKind::Escalation),
    ] {
        let stage = repository(move |seen| agreeable(seen, change));
        stage.write("Makefile", "test:\n\ttest -f value\n");
        stage.commit_all();

        let paused = past_the_plan(
            &stage,
            Delivery::new("Tidy up")
                .criterion("It is tidy")
                .verify_rounds(1),
        )
        .await;

        assert_eq!(paused.gates[0].kind, gate);
        assert_has(&paused.gates[0].prompt, "`make test`");
    }
}
