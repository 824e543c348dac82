//! Whether the commands say of a run what is so, and take their arguments alike.

use std::time::Duration;

use muster_testkit::{Script, Seen, Turn};
use serde_json::{Value, json};

use crate::dashboard::Served;
use crate::desk::{Background, Desk, assert_has, until};
use crate::page::{delivering, obedient, with_team};
use crate::repositories::{COMMIT, output_of};

const SIGNALS: &str = "../signals";

/// In `tasks`, `SIGNALS` is a folder that all commands can write.
fn in_worktrees(brain: impl Fn(&Seen) -> Turn + Send + Sync + 'static, tasks: Value) -> Desk {
    let desk = Desk::new(Script::new(brain));
    let team = json!({"worktrees": true, "agents": {"dev": {"tools": "bash"}}, "sandbox": {"write": [SIGNALS]}, "tasks": tasks});
    desk.write("../signals/.keep", "");
    let signals = desk.path(SIGNALS).canonicalize().unwrap();
    desk.write(
        "muster.yaml",
        team.to_string()
            .replace("SIGNALS", signals.to_str().unwrap()),
    );
    desk.commit_all();
    desk
}

/// `quick` joins the queue once the check of `slow` has begun there.
pub fn after_a_wait_in_the_queue() -> Desk {
    let desk = in_worktrees(
        obedient,
        json!([
            {"id": "slow", "description": "touch slow", "checks": "test -f SIGNALS/begun || { touch SIGNALS/begun; sleep 4; }"},
            {"id": "quick", "description": "until [ -f SIGNALS/begun ]; do sleep 0.02; done; touch quick"},
        ]),
    );
    desk.muster(&["run"]).exits(0);
    desk
}

#[test]
fn show_counts_the_merge_queue_as_a_wait_and_prints_its_checks() {
    let desk = after_a_wait_in_the_queue();

    let shown = desk.muster(&["show"]).stdout;

    assert_has(
        shown.lines().find(|line| line.contains("quick")).unwrap(),
        ", waited 0:",
    );
    assert_has(
        &desk.muster(&["show", "--task", "checks/landing"]).stdout,
        "sleep 4; } (passed)",
    );
}

#[test]
#[ignore = "needs curl"]
fn a_conflict_names_its_file_and_the_other_task_and_an_unchanged_task_has_no_others_check() {
    let brain = |seen: &Seen| match seen.prompt.contains("It could not land") {
        true if seen.turn == 0 => Turn::bash("echo both > page"),
        _ => obedient(seen),
    };
    let after_the_first = "until [ -f SIGNALS/checked ]; do sleep 0.02; done";
    let desk = in_worktrees(
        brain,
        json!([
            {"id": "first", "description": "echo 1 > page", "checks": "touch SIGNALS/checked"},
            {"id": "idle", "description": "true", "depends_on": "first"},
            {"id": "second", "description": format!("{after_the_first}; echo 2 > page; sleep 1")},
        ]),
    );
    let run = desk.muster(&["run", "--json"]).exits(0).json();
    let served = Served::start(&desk);
    let read = |part: &str| {
        served.json(
            &format!("/api/runs/{}/{part}", run["run"].as_str().unwrap()),
            &[],
        )
    };

    assert_has(
        &read("landings").to_string(),
        "in page, with the work of first",
    );
    assert_eq!(read("changes?task=idle")["checks"], json!([]));
    assert_eq!(read("changes?task=first")["checks"][0]["passed"], true);
}

#[test]
fn what_is_shown_of_a_follow_up_is_all_that_merge_takes() {
    let desk = Desk::new(Script::new(|seen| {
        let file = ["three", "two", "one"]
            .into_iter()
            .find(|name| seen.body.to_string().contains(&format!("Add {name}")))
            .unwrap();
        match seen.body.to_string().contains(&format!("touch {file}")) {
            false => Turn::bash(format!("touch {file}")),
            true => Turn::text(format!("Add {file}\nRISK: {file} is empty")),
        }
    }));
    desk.write("start", "");
    desk.commit_all();
    desk.muster(&["agent", "Add one", "--worktrees"]).exits(0);
    desk.muster(&["followup", "-m", "Add two"]).exits(0);
    let last = desk
        .muster(&["followup", "-m", "Add three", "--json"])
        .exits(0)
        .json();
    let branch = last["branch"].as_str().unwrap();
    desk.shell(&format!(
        "git switch -q {branch}; touch four; git add .; {COMMIT} -m 'By hand'; git switch -q -"
    ))
    .exits(0);

    for (is_merged, files) in [(false, "4 files changed"), (true, "3 files changed")] {
        assert_has(&desk.muster(&["diff", "--stat"]).stdout, files);
        let text = desk.muster(&["show", "--markdown"]).stdout;
        for part in [files, "one is empty", "two is empty", "three is empty"] {
            assert_eq!(
                text.split("## Changes")
                    .last()
                    .unwrap()
                    .matches(part)
                    .count(),
                1,
                "{text}"
            );
        }
        let shown = desk.muster(&["show"]).stdout;
        assert_has(&shown, files);
        assert_eq!(shown.contains("merge it with"), !is_merged);
        let runs = desk.muster(&["runs"]).stdout;
        assert_eq!(
            runs.matches(" merged ").count(),
            3 * usize::from(is_merged),
            "{runs}"
        );
        assert_has(&runs, "unchecked");
        desk.muster(&["merge"]).exits(0);
    }
    assert_eq!(
        output_of(&desk, "git log --format=%s -4 | xargs"),
        "By hand Add three Add two Add one"
    );
    assert_has(
        &desk.muster(&["undo"]).exits(2).stderr,
        "was merged, so `git revert`",
    );
    assert_has(
        &desk
            .muster(&["followup", "-m", "Add three"])
            .exits(0)
            .stderr,
        "risks:\n  - three is empty (agent agent)\nrun",
    );
}

fn with_one_page() -> Desk {
    let desk = in_worktrees(
        |seen: &Seen| match seen.turn {
            _ if seen.prompt.starts_with("Plan the goal") => r#"[{"id": "more"}]"#.into(),
            _ if !seen.tools.iter().any(|tool| tool == "bash") => "Done".into(),
            0 => Turn::bash("mktemp page-XXXXXX"),
            _ if seen.prompt.contains("more") => "Add another page".into(),
            _ => "Add a page\nRISK: the first page is empty".into(),
        },
        json!([{"id": "a"}]),
    );
    desk.muster(&["run"]).exits(0);
    desk
}

#[test]
fn a_run_is_merged_while_the_persons_branch_has_its_work_however_it_came_there() {
    for (git, is_merged) in [
        ("git merge -q muster/a", true),
        (
            "git commit -q --allow-empty -m Other; git cherry-pick muster/a",
            true,
        ),
        ("muster merge; git reset -q --hard HEAD~", false),
        ("git switch -q muster/a", false),
    ] {
        let desk = with_one_page();
        desk.shell(&format!(
            "git config user.name a; git config user.email a@localhost; {git}"
        ))
        .exits(0);

        assert_eq!(
            desk.muster(&["show", "--json"]).json()["merged"],
            is_merged,
            "{git}"
        );
        assert_eq!(
            desk.muster(&["runs", "--json"]).json()[0]["merged"],
            is_merged,
            "{git}"
        );
        let next = desk
            .muster(&["followup", "Go on", "--json"])
            .exits(0)
            .json();
        assert_eq!(
            next["risks"].to_string().contains("from run"),
            !is_merged,
            "{git}"
        );
    }
}

#[test]
fn a_later_run_that_takes_a_merged_runs_branch_name_keeps_its_work() {
    let desk = with_one_page();
    let first = desk.muster(&["show", "--json"]).json();
    desk.muster(&["merge"]).exits(0);
    let second = desk.muster(&["run", "--json"]).exits(0).json();
    assert_eq!(first["branch"], second["branch"]);

    desk.muster(&["merge", first["run"].as_str().unwrap()])
        .exits(0);

    assert_eq!(
        output_of(
            &desk,
            "ls page-* | wc -l; git rev-list --count HEAD..muster/a"
        ),
        "1\n1"
    );
}

#[test]
fn a_task_that_is_cancelled_in_a_command_says_so_with_a_risk() {
    let team = "{agents: {dev: {tools: bash}}, tasks: [{id: cut, description: touch begun; sleep 600}, {id: later, depends_on: cut}]}";
    for is_killed_first in [false, true] {
        let desk = with_team(obedient, team);
        let mut owner = Some(Background(desk.spawn(&["run"])));
        until(|| desk.path("begun").exists());
        owner.take_if(|_| is_killed_first);

        desk.muster(&["cancel"]).exits(0);

        let report = desk.muster(&["show", "--json"]).json();
        assert_eq!(
            [0, 1].map(|index| &report["tasks"][index]["status"]),
            ["cancelled", "skipped"]
        );
        let [risk] = &report["risks"].as_array().unwrap()[..] else {
            panic!("{report}")
        };
        assert_has(risk.as_str().unwrap(), "sleep 600");
    }
}

#[test]
fn a_rejected_delivery_keeps_its_check_and_hands_on_the_criteria_of_its_gate() {
    let desk = delivering();
    desk.shell("muster deliver 'Mend the value' --worktrees")
        .exits(3);
    desk.muster(&["answer", "The value is right"]).exits(3);
    desk.muster(&["resume", "--check", "grep right value"])
        .exits(3);
    desk.muster(&["approve"]).exits(3);

    assert_has(
        &desk.muster(&["reject"]).exits(1).stderr,
        "check passed: grep right value",
    );

    assert!(
        !desk
            .muster(&["show", "--markdown"])
            .stdout
            .contains("Not checked")
    );
    desk.muster(&["followup", "Once more"]).exits(3);
    assert_has(
        &desk.script.requests().last().unwrap().prompt,
        "this still holds: The value is right",
    );
}

#[test]
fn a_budget_gate_takes_200k_and_not_0() {
    let brain = |seen: &Seen| match seen.prompt.contains("slow") {
        true => Turn::text("late").after(Duration::from_secs(600)),
        false => Turn::text("soon"),
    };
    let desk = with_team(brain, "tasks: [{id: first}, {id: slow, depends_on: first}]");
    let first = desk
        .muster(&["run", "--max-tokens", "1", "--json"])
        .exits(3)
        .json();
    assert_has(&desk.muster(&["answer", "0"]).exits(2).stderr, "above 0");

    let _owner = Background(desk.spawn(&["answer", first["run"].as_str().unwrap(), "200k"]));

    until(|| desk.script.requests().len() == 2);
    assert_has(&desk.muster(&["events"]).stdout, r#""max_tokens":200000"#);
}

#[test]
fn a_budgets_refusal_counts_no_call_that_is_under_way() {
    let brain = |seen: &Seen| match seen.turn {
        0 => Turn::bash("until [ -f go ]; do sleep 0.02; done"),
        _ => Turn::text("late").after(Duration::from_secs(600)),
    };
    let team = json!({
        "agents": {"dev": {"tools": "bash", "max_output_tokens": 1024}},
        "limits": {"tokens": 12_000},
        "tasks": [{"id": "small"}, {"id": "large", "description": "word ".repeat(20_000)}],
    });
    let desk = with_team(brain, &team.to_string());
    let _owner = Background(desk.spawn(&["run", "--quiet"]));
    let report = || desk.muster(&["show", "--json"]).json();
    until(|| !desk.script.requests().is_empty() && report()["gates"] != json!([]));
    desk.write("go", "");
    until(|| desk.script.requests().len() == 2);

    let refusal = desk.muster(&["answer", "-m", "1"]).exits(2).stderr;

    let usage = &report()["usage"];
    let spent = usage["input_tokens"].as_u64().unwrap() + usage["output_tokens"].as_u64().unwrap();
    assert_has(&refusal, &format!(" {spent} tokens are spent already"));
}

#[test]
fn words_need_no_flag_and_a_runs_id_alone_is_not_taken_for_them() {
    let desk = with_team(obedient, "{approve: plan, tasks: [{id: a}]}");
    let run = desk.muster(&["run", "--json"]).exits(3).json();
    let run = run["run"].as_str().unwrap();

    desk.muster(&["tell", "Be brief"]).exits(0);
    desk.muster(&["tell", run, "Be kind"]).exits(0);
    assert_has(
        &desk.muster(&["tell", run]).exits(2).stderr,
        "your words are missing",
    );
    desk.muster(&["approve"]).exits(0);
    desk.muster(&["followup", &run[..5]]).exits(2);
    desk.muster(&["followup", &format!("{run:.9}_")]).exits(2);

    let sent = desk.script.requests().pop().unwrap().body.to_string();
    assert!(
        sent.contains("Be brief") && sent.contains("Be kind"),
        "{sent}"
    );
}

#[test]
fn a_run_goes_on_with_another_model_and_keeps_it() {
    let brain = |seen: &Seen| match seen.body["model"] == "down" {
        true => Turn::error(402, "insufficient_quota"),
        false => obedient(seen),
    };
    let desk = with_team(
        brain,
        "{agents: {dev: {model: openai/down, tools: bash}}, approve: bash, tasks: [{id: a, description: 'true'}]}",
    );
    desk.muster(&["run"]).exits(3);
    desk.muster(&["resume", "--model", "nobody/knows"]).exits(2);

    desk.muster(&["resume", "--model", "anthropic/up"]).exits(3);
    desk.muster(&["approve"]).exits(0);

    assert_eq!(desk.script.requests().last().unwrap().body["model"], "up");
}

#[test]
fn the_built_in_reviewer_writes_no_subject_and_its_findings_reach_the_pull_request() {
    let desk = Desk::new(Script::new(|seen| match &*seen.prompt {
        prompt if prompt.starts_with("Plan the goal") => {
            r#"[{"id": "look", "agent": "reviewer"}]"#.into()
        }
        prompt if prompt.contains("Your task: look") => {
            assert!(!prompt.contains("commit's subject"), "{prompt}");
            "The total is off by one.".into()
        }
        _ => "All is well.".into(),
    }));
    desk.write("start", "");
    desk.commit_all();

    desk.muster(&["run", "Look at it", "--worktrees"]).exits(0);

    assert_has(
        &desk.muster(&["show", "--markdown"]).stdout,
        "reviewer found\n\n> The total is off by one",
    );
}
