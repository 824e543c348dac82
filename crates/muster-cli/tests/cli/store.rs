use muster_testkit::{Script, Turn};

use crate::desk::{Desk, Ran, assert_has};

#[test]
fn many_processes_share_a_brand_new_store_that_only_its_owner_can_read() {
    let desk = Desk::doing([]);

    let children: Vec<_> = (0..12).map(|_| desk.spawn(&["agent", "Go"])).collect();
    children
        .into_iter()
        .for_each(|child| drop(Ran::from(child.wait_with_output().unwrap()).exits(0)));

    assert_eq!(
        desk.muster(&["runs", "--json"])
            .json()
            .as_array()
            .unwrap()
            .len(),
        12
    );
    assert_eq!(
        desk.shell("stat -c %a ../state ../state/journal.db").stdout,
        "700\n600\n"
    );
}

#[test]
fn a_store_that_cannot_grow_stops_the_run_and_loses_nothing() {
    let desk = Desk::new(Script::new(|seen| match seen.turn {
        ..30 => Turn::bash(format!("echo {0} >> log; seq {0} 2000", seen.turn)),
        _ => "done".into(),
    }));

    let stopped = desk.shell("ulimit -f 400; muster agent Go").exits(1);
    let before = desk.read("log").lines().count();
    desk.muster(&["resume"]).exits(0);

    assert_has(&stopped.stderr, "the disk may be full");
    assert!((1..30).contains(&before));
    assert_eq!(
        desk.read("log"),
        (0..30).map(|turn| format!("{turn}\n")).collect::<String>()
    );
}

#[test]
fn a_damaged_or_newer_store_is_named_and_left_as_it_is() {
    let desk = Desk::doing([]);
    desk.muster(&["agent", "Go"]).exits(0);
    let mut bytes = std::fs::read(desk.path("../state/journal.db")).unwrap();

    // SQLite's header has `user_version` in the four bytes from 60.
    for (place, words) in [(63, "upgrade muster"), (0, "is damaged")] {
        bytes[place] = 99;
        desk.write("../state/journal.db", &bytes);
        assert_has(&desk.muster(&["agent", "Go"]).exits(1).stderr, words);
        assert!(std::fs::read(desk.path("../state/journal.db")).unwrap() == bytes);
    }
}
