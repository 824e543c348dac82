//! `watch` and `pr`, where workers that share no folder fetch from the forge.

use muster_testkit::Script;
use serde_json::json;

use super::server::Server;
use super::shop::{Shop, WATCH, obedient};
use crate::services::Cluster;

#[test]
#[ignore = "needs scripts/forges"]
fn issues_are_spread_over_the_workers_and_a_conflict_is_settled_there() {
    let mut shop = Shop::on(Server::gitea());
    let mut cluster = Cluster::with_a_remote(Script::new(obedient));
    cluster.add_machine("", "--slots 1");
    cluster.add_machine("", "--slots 1");
    let of_the_cluster =
        |(name, _): &&(&str, String)| ["MUSTER_JOURNAL", "TEMPORAL_ADDRESS"].contains(name);
    shop.desk.variables.extend(
        cluster
            .desk
            .variables
            .iter()
            .filter(of_the_cluster)
            .cloned(),
    );
    let signals = shop.desk.path("../signals").canonicalize().unwrap();
    let agents = json!({"dev": {"tools": "bash"}});
    let team = json!({"model": "claude-sonnet-5-6", "agents": agents, "checks": "true", "sandbox": {"write": [signals]}});
    shop.desk.write("muster.yaml", team.to_string());
    let on_workers = |command: &str| {
        shop.desk
            .shell(&format!("muster {command} --temporal $TEMPORAL_ADDRESS"))
            .exits(0)
    };
    let watch = format!("{} --once", WATCH.join(" "));
    // Each holds its worker's one slot until the other has begun.
    for (own, other) in [("page", "other"), ("other", "page")] {
        let folder = signals.display();
        let meet =
            format!("touch {folder}/{own}; until [ -e {folder}/{other} ]; do sleep 0.05; done");
        shop.issue(
            &format!("Add {own}"),
            &format!("RUN {meet}; echo $MACHINE > {own}"),
        );
    }

    on_workers(&watch);
    let machines =
        shop.on_the_forge("show muster/issue-1:page muster/issue-2:other | sort | xargs");
    shop.commit_on("main", "echo theirs > page");
    on_workers(&watch);
    on_workers("agent 'RUN touch third' --remote origin");
    shop.desk.muster(&["pr"]).exits(0);

    assert_eq!(machines, "0 1");
    assert_eq!(
        shop.on_the_forge("show muster/issue-1:page | tail -n +2"),
        "theirs"
    );
    assert_eq!(shop.pulls().len(), 3);
    assert!(shop.desk.script.requests().is_empty());
}
