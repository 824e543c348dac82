//! What `show` and the closing lines take from a run's view.

use std::time::Duration;

use muster_testkit::{Script, Turn};

use crate::desk::{Background, Desk, assert_has, until};

#[test]
fn a_plan_can_be_sent_back_only_where_an_agent_wrote_it() {
    let desk = Desk::new(Script::turns([r#"[{"id": "a"}]"#]));

    let planned = desk.muster(&["run", "Go", "--approve", "plan"]).exits(3);
    desk.write("muster.yaml", "tasks: [{id: a}]");
    let listed = desk.muster(&["run", "--approve", "plan"]).exits(3);

    assert_has(&planned.stderr, "-m 'TEXT'  # have the plan written again");
    assert_has(&listed.stderr, "# cancel the run");
    assert!(!listed.stderr.contains("TEXT"), "{}", listed.stderr);
}

#[test]
fn a_killed_run_shows_its_task_as_stopped_and_what_its_call_holds() {
    let desk = Desk::doing([Turn::text("late").after(Duration::from_secs(600))]);
    desk.write("muster.yaml", "tasks: [{id: a}]");
    let owner = Background(desk.spawn(&["run", "--max-tokens", "900000"]));
    until(|| !desk.script.requests().is_empty());
    assert!(!desk.muster(&["show"]).stdout.contains("held"));
    drop(owner);

    let shown = desk.muster(&["show"]).exits(0).stdout;

    assert_has(&shown, "a  stopped");
    assert_has(&shown, "held for lost calls");
}
