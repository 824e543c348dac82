use muster_testkit::{Script, Turn};

use crate::desk::{Desk, MUSTER, assert_has, until};

/// A tmux server of the test's own.
struct Window<'a>(&'a Desk);

impl Window<'_> {
    fn tmux(&self, arguments: &str) -> String {
        self.0
            .shell(&format!(
                "LC_ALL=C.UTF-8 tmux -u -f /dev/null -S ../tmux {arguments}"
            ))
            .stdout
    }

    fn showing(&self, text: &str) -> String {
        until(|| self.tmux("capture-pane -p").contains(text));
        self.tmux("capture-pane -p -e")
    }
}

impl Drop for Window<'_> {
    fn drop(&mut self) {
        self.tmux("kill-server");
    }
}

#[test]
#[ignore = "needs tmux"]
fn a_terminal_has_live_rows_and_asks_at_gates_in_place() {
    let desk = Desk::new(Script::new(|seen| match (&*seen.prompt, seen.turn) {
        ("等待", 0) => Turn::bash("until [ -f seen ]; do sleep 0.05; done"),
        _ => "finished".into(),
    }));
    desk.write("muster.yaml", "{approve: bash, limits: {tokens: 500000}, agents: {dev: {tools: bash}}, tasks: [{id: 等待}, {id: next, depends_on: 等待}]}");
    let window = Window(&desk);
    window.tmux(&format!(
        "new-session -d -x 90 -y 24 'NO_COLOR=1 {MUSTER} run; echo exit $?; sleep 600'"
    ));

    assert_has(&window.showing("\n>"), "command: until [ -f seen ]");
    window.tmux("send-keys y Enter");
    let working = window.showing("1 pending, 1 running");
    desk.write("seen", "");
    let ended = window.showing("exit 0");

    assert!(
        working.contains("等待 dev")
            && working.contains("of 500k tokens")
            && !working.contains('\u{1b}'),
        "{working}"
    );
    assert!(
        ended.contains("[next] done") && !ended.contains("running"),
        "{ended}"
    );
}

#[test]
#[ignore = "needs tmux"]
fn a_resumed_run_asks_at_its_gate_and_words_do_not_cancel_a_team_files_plan() {
    let desk = Desk::doing([]);
    desk.write("muster.yaml", "{approve: plan, tasks: [{id: a}]}");
    desk.muster(&["run"]).exits(3);
    let window = Window(&desk);
    window.tmux(&format!(
        "new-session -d -x 90 -y 24 '{MUSTER} resume --quiet; echo exit $?; sleep 600'"
    ));

    assert_has(&window.showing("\n>"), "to cancel the run");
    window.tmux("send-keys 'make it shorter' Enter");
    window.showing("choices above.\n>");
    window.tmux("send-keys y Enter");

    window.showing("exit 0");
}

#[test]
#[ignore = "needs tmux"]
fn typed_lines_reach_the_agents_and_never_the_shell() {
    let desk = Desk::doing([Turn::bash("until [ -f seen ]; do sleep 0.05; done")]);
    desk.write(
        "muster.yaml",
        "{agents: {dev: {tools: bash}}, tasks: [{id: job}]}",
    );
    let window = Window(&desk);
    window.tmux("new-session -d -x 90 -y 24 'PS1=shell: bash --norc'");
    window.tmux(&format!("send-keys '{MUSTER} run' Enter"));
    window.showing("acting");

    window.tmux("send-keys 'use tabz' BSpace s Enter");
    window.showing("you to all: use tabs");
    window.tmux("send-keys '@jbo hurry' Enter");
    window.showing("has no task `jbo`");
    window.tmux("send-keys 'touch typed'");
    window.showing("tell> touch typed");
    window.tmux("send-keys C-z");
    window.showing("Stopped");
    window.tmux("send-keys 'fg; stty -a | grep -o .icanon; echo exit $?' Enter");
    window.showing("acting");
    desk.write("seen", "");
    let ended = window.showing("exit 0");
    window.tmux("send-keys Enter 'touch last' Enter");
    until(|| desk.path("last").exists());

    assert_has(&desk.script.requests()[1].prompt, "use tabs");
    assert_has(&ended, "not sent: touch typed");
    assert_has(&ended, "\n icanon");
    assert!(!desk.path("typed").exists());
}

#[test]
#[ignore = "needs tmux"]
fn a_gate_rings_and_waits_for_a_half_typed_message() {
    let desk = Desk::doing([
        Turn::bash("until [ -f seen ]; do sleep 0.05; done"),
        Turn::bash("touch made"),
    ]);
    desk.write(
        "muster.yaml",
        "{agents: {dev: {tools: bash}}, tasks: [{id: job}], approve: bash}",
    );
    let window = Window(&desk);
    window.tmux(&format!(
        "new-session -d -x 90 -y 24 '{MUSTER} run; echo exit $?; sleep 600'"
    ));
    window.showing("\n>");
    window.tmux("send-keys y Enter");
    window.showing("acting");

    window.tmux("send-keys n");
    window.showing("tell> n");
    desk.write("seen", "");
    window.showing("a gate waits");
    window.tmux("send-keys o Enter");
    window.showing("command: touch made");
    window.showing("\n>\n");
    window.tmux("send-keys '@job be brief' Enter");
    window.showing("be brief\n>\n");
    window.tmux("send-keys always Enter");
    window.showing("exit 0");

    assert!(desk.path("made").exists());
    assert_has(&desk.script.requests()[2].prompt, "be brief");
    assert_eq!(window.tmux("display -p '#{window_bell_flag}'"), "1\n");
}
