//! How long the dashboard takes to open a run of 2,000 tasks. It needs `npm ci` and Chromium.

use std::io::{BufRead, BufReader};

use muster_testkit::Script;
use serde_json::json;

use crate::desk::{Background, binary};
use crate::{desk_with, team};

pub fn measure() {
    for (ending, failures, code) in [("done", 0, 0), ("failed", 20, 1)] {
        let script = Script::new(|seen| match seen.prompt.contains("block") {
            true => "There is no way.\nBLOCKED".into(),
            false => "done".into(),
        });
        let task =
            |id| json!({"id": id, "description": if id < failures { "block" } else { "work" }});
        let desk = desk_with(script, &team(50, (0..2000).map(task)));
        desk.muster(&["run", "--quiet"]).exits(code);
        let (mut server, mut url) = (Background(desk.spawn(&["serve"])), String::new());
        let mut output = BufReader::new(server.0.stdout.take().unwrap());
        output.read_line(&mut url).unwrap();
        let scenes = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/workloads/page.js");
        let mut node = desk.program("node", &[scenes, ending, url.trim(), &binary()]);
        let timed = node.output().unwrap();
        assert!(timed.status.success(), "{timed:?}");
        print!("{}", String::from_utf8_lossy(&timed.stdout));
    }
}
