use muster_testkit::{Script, Turn};

use crate::desk::{Desk, assert_has};

#[test]
fn the_fullest_log_holds_no_key_and_no_prompt() {
    let mut desk = Desk::new(Script::in_order([
        Turn::bash("echo PRIVATE-command"),
        Turn::text("PRIVATE-reply"),
    ]));
    for (name, value) in &mut desk.variables {
        if name.ends_with("_KEY") {
            *value = "PRIVATE-key".to_owned();
        }
    }
    let everything = "trace,hyper_util=trace,reqwest=trace,rmcp=trace";
    desk.variables.push(("MUSTER_LOG", everything.to_owned()));

    let ran = desk
        .muster(&["agent", "PRIVATE-prompt", "--quiet"])
        .exits(0);

    assert_eq!(ran.stdout, "PRIVATE-reply\n");
    assert_has(&ran.stderr, "DEBUG muster");
    assert!(!ran.stderr.contains("PRIVATE"), "{}", ran.stderr);
    for line in ran.stderr.lines() {
        let target = line.split_whitespace().find(|word| word.contains("::"));
        assert!(
            target.is_none_or(|target| target.starts_with("muster")),
            "{line}"
        );
    }
}

#[test]
fn a_filter_that_means_nothing_is_reported_and_stops_nothing() {
    let desk = Desk::doing([]);

    for filter in ["muster=loud", "verbose"] {
        let ran = desk
            .shell(&format!("MUSTER_LOG={filter} muster runs"))
            .exits(0);
        assert_has(&ran.stderr, "MUSTER_LOG is ignored");
    }
}
