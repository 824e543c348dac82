//! Workers that share no folder, each in a mount namespace of its own.

use std::time::Duration;

use muster_testkit::{Script, Seen, Turn};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::desk::{OUTSIDE_AGENT, assert_has, signal, until};
use crate::services::Cluster;

const ON_WORKERS: &str = "--temporal --remote origin --json --quiet";

fn branch_of(report: &Value) -> &str {
    report["branch"].as_str().unwrap()
}

/// Does the commands that its prompt has between `<` and `>`, one in each turn, and says what it heard.
fn obeying(seen: &Seen) -> Turn {
    let list = seen
        .prompt
        .split_once('<')
        .and_then(|(_, rest)| rest.split_once(">>>"));
    let mut commands = list.into_iter().flat_map(|(list, _)| list.split(" THEN "));
    match commands.nth(seen.turn) {
        _ if seen.prompt.starts_with("Review the change") => "APPROVED".into(),
        Some(command) => Turn::bash(command),
        None => Turn::text(format!("Do it\n\n{}", seen.results.join("\n"))),
    }
}

fn backlog_brain(seen: &Seen) -> Turn {
    let is = |item: &str| seen.prompt.lines().take(3).any(|line| line.contains(item));
    match seen.turn {
        0 if seen.prompt.starts_with("Review the change") => {
            Turn::bash("cat unpushed; test ! -e planted")
        }
        _ if seen.prompt.starts_with("Review the change") => {
            Turn::text(format!("It has {}\nAPPROVED", seen.results[0]))
        }
        0 if seen.prompt.contains("Conflicts that are in your folder") => {
            Turn::bash("grep -q '<<<<' list && printf 'left\\nright\\n' > list")
        }
        // Neither lands until both have begun.
        0 if is("Add left") => Turn::bash(
            "touch planted $LEDGER/left; until [ -e $LEDGER/right ]; do sleep 0.05; done; echo left > list",
        ),
        0 if is("Add right") => Turn::bash(
            "touch planted $LEDGER/right; until [ -e $LEDGER/left ]; do sleep 0.05; done; echo right > list",
        ),
        0 if is("Renew") => Turn::bash("touch planted; echo new | tee app > expected"),
        _ => "Do the item".into(),
    }
}

/// A folder that all machines' commands can write, so that a test can count them and hold them back.
fn add_a_ledger(cluster: &mut Cluster) -> Value {
    cluster.desk.write("../ledger/log", "");
    let ledger = cluster.desk.path("../ledger").canonicalize().unwrap();
    cluster
        .desk
        .variables
        .push(("LEDGER", ledger.display().to_string()));
    json!({"write": [ledger]})
}

#[test]
fn a_backlog_with_a_conflict_a_lost_test_and_an_unpushed_commit_ends_as_on_one_machine() {
    let mut cluster = Cluster::with_a_remote(Script::new(backlog_brain));
    let sandbox = add_a_ledger(&mut cluster);
    let desk = &cluster.desk;
    desk.write(
        "muster.yaml",
        json!({"sandbox": sandbox, "checks": ["cmp app expected", "test ! -e planted"]})
            .to_string(),
    );
    desk.write(
        "TODO.md",
        "- [ ] Add left\n- [ ] Add right\n- [ ] Renew the app\n",
    );
    desk.write(".gitignore", ".env\nplanted\n");
    desk.write(".env", "PASSWORD=never-leaves-this-machine\n");
    desk.shell("echo old | tee app > expected; echo first > list")
        .exits(0);
    cluster.push();
    cluster
        .desk
        .shell("echo only here > unpushed; git add unpushed; git commit -qm unpushed")
        .exits(0);
    for _ in 0..3 {
        cluster.add_machine("test ! -e work/app", "--slots 1");
    }
    let desk = &cluster.desk;

    let on_workers = cluster
        .client(&format!("run --backlog TODO.md {ON_WORKERS}"))
        .exits(0)
        .json();
    desk.shell("rm $LEDGER/left $LEDGER/right").exits(0);
    let here = desk
        .shell("muster run --backlog TODO.md --worktrees --model claude-sonnet-5-6 --json")
        .exits(0)
        .json();

    let summary = |report: &Value| {
        let branch = branch_of(report);
        let commits = desk.shell(&format!(
            "git rev-parse {branch}^{{tree}} {branch}~3; git log --format='%an %cn %s' {branch}"
        ));
        let proofs = report["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|task| task["proof"].clone());
        (
            commits.exits(0).stdout,
            Vec::from_iter(proofs),
            report["proof"].clone(),
        )
    };
    assert_eq!(summary(&on_workers), summary(&here));
    assert_eq!(on_workers["tasks"][2]["proof"], "tests_changed");
    assert_eq!(
        on_workers["tasks"][2]["evidence"]["reasons"],
        "It has only here"
    );
    assert_eq!(on_workers["risks"], here["risks"]);
    let run = on_workers["run"].as_str().unwrap();
    assert_has(
        &cluster.client(&format!("diff {run}")).exits(0).stdout,
        "+left\n+right",
    );
    desk.shell("! grep -rq never-leaves ../machines && test -z \"$(find ../machines -name .env)\"")
        .exits(0);

    // So that the merge has checks to run, which add events.
    desk.shell("touch later; git add later; git commit -qm later")
        .exits(0);
    cluster.client(&format!("merge {run}")).exits(0);
    assert_eq!(desk.read("list"), "left\nright\n");
    cluster.client(&format!("show {run}")).exits(0);
    desk.shell(&format!(
        "! git rev-parse -q --verify {}",
        branch_of(&on_workers)
    ))
    .exits(0);
    let packs =
        "SELECT count(*) FROM muster.entries WHERE key LIKE 'packs/%' OR key LIKE 'files/%'";
    assert_ne!(cluster.query(packs), "0");
    cluster.client("prune --older-than 0s --force").exits(0);
    assert_eq!(cluster.query(packs), "0");
    assert_eq!(
        desk.shell("git for-each-ref refs/muster refs/heads/muster; ls .git | grep muster")
            .stdout,
        ""
    );
}

#[test]
fn through_every_fault_no_command_runs_twice_no_stored_change_is_lost_and_each_task_lands_once() {
    const TASKS: usize = 36;
    const CALLS: usize = 3;
    let brain = |seen: &Seen| {
        let (task, call) = (seen.prompt.lines().next().unwrap(), seen.turn);
        let command = format!(
            "echo {task}-{call} >> $LEDGER/log; echo {call} >> file-{task}; sleep 0.3; echo stored"
        );
        match call < CALLS {
            true => Turn::bash(command),
            false => Turn::text(format!("Do {task}\n\n{}", json!(seen.results))),
        }
        .after(Duration::from_millis(200))
    };
    let mut cluster = Cluster::with_a_remote(Script::new(brain));
    let sandbox = add_a_ledger(&mut cluster);
    let tasks = Value::from_iter((0..TASKS).map(|id| json!({"id": id})));
    let team = json!({"agents": {"dev": {"tools": "bash"}}, "limits": {"agents": 4}, "sandbox": sandbox, "checks": "true", "tasks": tasks});
    cluster.desk.write("muster.yaml", team.to_string());
    cluster.push();
    // Each fault meets the only worker, and so the conductor too.
    cluster.add_machine("", "--slots 5");
    cluster
        .client("run --temporal --remote origin --detach")
        .exits(0);
    let wait_for_more = |cluster: &Cluster| {
        let count = || cluster.desk.read("../ledger/log").lines().count();
        let before = count();
        until(|| count() >= before + 14);
    };

    wait_for_more(&cluster);
    cluster.workers.clear();
    cluster.add_machine("", "--slots 5");
    wait_for_more(&cluster);
    signal(&cluster.workers[0].0, Signal::STOP);
    cluster.add_machine("", "--slots 5");
    wait_for_more(&cluster);
    signal(&cluster.workers[0].0, Signal::CONT);
    wait_for_more(&cluster);
    for mut worker in cluster.workers.drain(..) {
        signal(&worker.0, Signal::TERM);
        assert!(worker.0.wait().unwrap().success());
    }
    cluster.add_machine("", "--slots 5");
    cluster.add_machine("", "--slots 5");
    wait_for_more(&cluster);
    cluster.script("restart postgres");
    cluster.script("restart temporal");
    let report = cluster.client("resume --json --quiet").exits(0).json();

    let (branch, log) = (branch_of(&report), cluster.desk.read("../ledger/log"));
    for task in 0..TASKS {
        let output = report["tasks"][task]["output"].as_str().unwrap();
        let results: Vec<String> = serde_json::from_str(output.lines().last().unwrap()).unwrap();
        let file = cluster
            .desk
            .shell(&format!("git show {branch}:file-{task}"))
            .stdout;
        for (call, result) in results.iter().enumerate() {
            let times = log
                .lines()
                .filter(|line| *line == format!("{task}-{call}"))
                .count();
            let kept = file.lines().filter(|line| line.parse() == Ok(call)).count();
            let is_stored = result.starts_with("stored");
            assert!(is_stored || result.contains("unknown"), "{result}");
            assert!(
                times <= 1 && kept <= times && (kept == 1 || !is_stored),
                "call {call} of {task}: {times} {kept} {result}"
            );
        }
        assert_eq!(
            (results.len(), &report["tasks"][task]["attempts"]),
            (CALLS, &json!(1))
        );
    }
    let landed = cluster.desk.shell(&format!(
        "git log --format='%(trailers:key=Muster-Task,valueonly)' main..{branch} | sort -n | xargs"
    ));
    let each_once = Vec::from_iter((0..TASKS).map(|task| task.to_string())).join(" ");
    assert_eq!(landed.stdout.trim(), each_once);
    assert_has(&report["risks"].to_string(), "unknown outcome");
}

#[test]
fn a_successor_has_the_stored_files_and_is_told_what_is_gone() {
    let mut cluster = Cluster::with_a_remote(Script::new(obeying));
    cluster.desk.write(
        "muster.yaml",
        "{agents: {dev: {tools: bash}}, approve: bash, allow: ['sh first']}",
    );
    cluster.desk.write("first", "echo new > new; ln -s new link; chmod +x first; rm old; echo log > late.log; echo cache > ignored");
    cluster
        .desk
        .shell("echo old > old; echo ignored > .gitignore")
        .exits(0);
    cluster.push();
    cluster.add_machine("", "");
    let commands = "sh first THEN cat ignored; echo late.log >> .gitignore THEN git status --short; ls; exit 0";

    cluster
        .client(&format!("agent '<{commands}>>>' {ON_WORKERS}"))
        .exits(3);
    cluster.client("approve").exits(3);
    cluster.stop_machine(0);
    cluster.add_machine("", "");
    let report = cluster.client("approve --json").exits(0).json();

    let last = cluster.desk.script.requests().pop().unwrap();
    // A pause alone takes nothing away.
    assert_eq!(last.results[1].trim(), "cache");
    assert_eq!(
        last.results[2].trim(),
        "M .gitignore\n M first\n D old\n?? link\n?? new\nfirst\nlate.log\nlink\nmuster.yaml\nnew"
    );
    assert_eq!(
        last.prompt.matches("Ignored files that you made").count(),
        1
    );
    assert_has(
        last.prompt.split("your folder is now").nth(1).unwrap(),
        "state-1",
    );
    let files = cluster.desk.shell(&format!(
        "git ls-tree --format='%(objectmode) %(path)' {} | xargs",
        branch_of(&report)
    ));
    assert_eq!(
        files.stdout,
        "100644 .gitignore 100755 first 120000 link 100644 muster.yaml 100644 new\n"
    );
}

#[test]
fn what_cannot_travel_is_refused_and_a_cancelled_run_keeps_what_was_stored() {
    let mut cluster = Cluster::with_a_remote(Script::new(obeying));
    let sandbox = add_a_ledger(&mut cluster);
    cluster
        .desk
        .write("muster.yaml", json!({"sandbox": sandbox}).to_string());
    cluster.desk.write(".gitattributes", "*.bin filter=lfs\n");
    cluster.desk.shell("truncate -s 40M large").exits(0);
    cluster.push();
    cluster.add_machine("", "");
    let commands = [
        "echo stored > data; touch large",
        "truncate -s 40M data big; echo small > small; mv muster.yaml model.bin",
        "cat data; ls",
        "touch $LEDGER/waiting; sleep 600",
    ];

    let id = cluster
        .client(&format!(
            "agent '<{}>>>' --temporal --remote origin --detach",
            commands.join(" THEN ")
        ))
        .exits(0)
        .stdout;
    until(|| cluster.desk.path("../ledger/waiting").exists());
    cluster.client("cancel").exits(0);

    let results = cluster.desk.script.requests().pop().unwrap().results;
    assert_has(
        &results[1],
        "one call may change 32 MB of files, so its changes to big, data were taken back",
    );
    assert_has(
        &results[1],
        "Git LFS cannot travel between workers, so the changes to model.bin",
    );
    assert_eq!(results[2].trim(), "stored\ndata\nlarge\nmuster.yaml\nsmall");
    assert!(!results[0].contains("Refused"), "{}", results[0]);
    let kept = format!(
        "git show $(git for-each-ref --format='%(refname)' refs/muster/{}/work) --format= --name-only | xargs",
        id.trim()
    );
    assert_eq!(cluster.desk.shell(&kept).stdout, "data small\n");
    let away = "cd ..; mv work moved; muster prune --older-than 0s 2>&1; mv moved work";
    assert_has(&cluster.desk.shell(away).stdout, "only the journal");
    assert_eq!(cluster.query("SELECT count(*) FROM muster.runs"), "1");
}

#[test]
fn work_passes_by_the_workers_that_cannot_do_it_and_fails_with_their_reasons_where_none_can() {
    let mut cluster = Cluster::with_a_remote(Script::new(obeying));
    let tasks = Value::from_iter(
        (0..3).map(|id| json!({"id": id, "description": format!("<echo $MACHINE > {id}>>>")})),
    );
    let setup = "test $MACHINE = 3 || { echo no compiler here; exit 1; }";
    cluster.desk.write("muster.yaml", json!({"agents": {"dev": {"tools": "bash"}}, "worktrees": {"setup": setup}, "tasks": tasks}).to_string());
    cluster.push();
    cluster.add_machine("mount -t tmpfs none remote.git", "");
    cluster.add_machine("", "--remote https://example.com/another");
    cluster.add_machine("", "");

    let failed = cluster.client(&format!("run {ON_WORKERS}")).exits(1).json();
    let remote = cluster.desk.path("../remote.git").canonicalize().unwrap();
    cluster.add_machine(
        "",
        &format!(
            "--slots 1 --remote https://example.com/another --remote file://{}",
            remote.display()
        ),
    );
    let report = cluster
        .client("resume --retry-failed --json")
        .exits(0)
        .json();

    for reason in [
        "no worker can run it",
        "the base cannot be fetched",
        "is not among the remotes",
        "no compiler here",
    ] {
        assert_has(failed["error"].as_str().unwrap(), reason);
    }
    assert_has(&cluster.log_of(0), "the base cannot be fetched");
    let branch = branch_of(&report);
    assert_eq!(
        cluster
            .desk
            .shell(&format!(
                "git show {branch}:0 {branch}:1 {branch}:2 | xargs"
            ))
            .stdout,
        "3 3 3\n"
    );
    let refusals = [
        (
            "deliver Go --temporal --remote origin",
            "needs a folder that workers share",
        ),
        (
            "run --temporal --remote upstream",
            "has no remote `upstream`",
        ),
        (
            "worker --remote https://me:hidden@example.com/a",
            "must have no login",
        ),
    ];
    for (command, words) in refusals {
        let said = cluster.client(command).exits(2).stderr;
        assert!(said.contains(words) && !said.contains("hidden"), "{said}");
    }
}

#[test]
fn a_worker_reuses_its_worktrees_within_its_disk_and_keeps_its_credentials_from_commands() {
    let mut cluster = Cluster::with_a_remote(Script::new(obeying));
    cluster.desk.write(
        "app/muster.yaml",
        "worktrees: {setup: 'echo set up >> installed'}",
    );
    cluster.desk.write(".gitignore", "installed\n");
    cluster.push();
    let credentials = "echo https://me:hidden@example.com > $HOME/.git-credentials
        git config --global http.extraHeader 'Authorization: Bearer hidden'
        export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=http.extraHeader GIT_CONFIG_VALUE_0='Authorization: Bearer hidden'";
    cluster.add_machine(credentials, "");
    let run = |cluster: &Cluster, command: &str| {
        let agent = format!(
            "agent '<{command}>>>' --temporal $TEMPORAL_ADDRESS --model claude-sonnet-5-6 --remote origin --json"
        );
        let report = cluster
            .desk
            .shell(&format!("cd app; muster {agent}"))
            .exits(0)
            .json();
        // Until the worker has let go of the site.
        cluster
            .desk
            .shell("flock ../machines/*/state-*/remotes/*/1.lock true || true");
        report
    };

    let first = run(
        &cluster,
        "env; git config --list; cat ~/.git-credentials ~/.gitconfig; echo built >> installed; touch one",
    );
    let second = run(&cluster, "cat installed; ls");
    let followup = cluster.client(&format!(
        "followup {} -m More --json",
        first["run"].as_str().unwrap()
    ));

    let output = first["output"].as_str().unwrap();
    assert!(
        output.contains("MACHINE=0") && !output.contains("hidden"),
        "{output}"
    );
    assert_has(
        second["output"].as_str().unwrap(),
        "set up\nbuilt\ninstalled\nmuster.yaml",
    );
    assert_eq!(
        cluster
            .desk
            .shell(&format!("git diff --name-only main {}", branch_of(&first)))
            .stdout,
        "app/one\n"
    );
    let followup = followup.exits(0).json();
    assert_eq!(followup["parent"], first["run"]);

    cluster.stop_machine(0);
    cluster.add_machine("", "--disk 0");
    cluster
        .client(&format!("agent '<touch two>>>' {ON_WORKERS}"))
        .exits(0);
    until(|| {
        cluster
            .desk
            .shell("ls -d ../machines/1/state-1/remotes/*/")
            .code
            != Some(0)
    });
}

#[test]
fn a_rerun_keeps_landed_work_and_an_outside_agent_hands_its_files_in() {
    let brain = |seen: &Seen| match seen.prompt.contains("[1]") {
        _ if seen.prompt.starts_with('<') => obeying(seen),
        true => "done".into(),
        false => "run cat first | tee second | wc -l".into(),
    };
    let mut cluster = Cluster::with_a_remote(Script::new(brain));
    let coder =
        json!({"acp": {"command": "python3", "args": [OUTSIDE_AGENT]}, "model": "openai/scripted"});
    let tasks = json!([
        {"id": "a", "agent": "dev", "description": "<echo $MACHINE > first>>>"},
        {"id": "b", "agent": "coder", "depends_on": "a"},
    ]);
    cluster.desk.write(
        "muster.yaml",
        json!({"agents": {"dev": {"tools": "bash"}, "coder": coder}, "tasks": tasks}).to_string(),
    );
    cluster.push();
    cluster.add_machine("", "");

    cluster.client(&format!("run {ON_WORKERS}")).exits(0);
    cluster.stop_machine(0);
    cluster.add_machine("", "");
    let rerun = cluster.client("rerun --task b --json").exits(0).json();
    let elsewhere =
        "mv ../work ../moved; git clone -q ../remote.git ../clone; cd ../clone; muster merge";
    let merged = cluster.desk.shell(&format!(
        "{elsewhere} {} >&2; cat second; mv ../moved ../work",
        rerun["run"].as_str().unwrap()
    ));

    assert_eq!(rerun["tasks"][0]["reused"], true);
    assert_eq!(merged.stdout, "0\n", "{}", merged.stderr);
}

#[test]
fn a_worker_that_was_given_up_while_it_set_up_hands_nothing_in() {
    let brain = |seen: &Seen| match seen.turn {
        0 => Turn::bash("echo work > file"),
        _ => "Do it".into(),
    };
    let mut cluster = Cluster::with_a_remote(Script::new(brain));
    let sandbox = add_a_ledger(&mut cluster);
    // Only the first setup of a task's worktree waits.
    let setup = "test $MUSTER_SLOT = 0 || test -e $LEDGER/waiting || { touch $LEDGER/waiting; until [ -e $LEDGER/go ]; do sleep 0.05; done; }";
    cluster.desk.write(
        "muster.yaml",
        json!({"sandbox": sandbox, "worktrees": {"setup": setup}}).to_string(),
    );
    cluster.push();
    cluster.add_machine("", "");
    cluster
        .client("agent Go --temporal --remote origin --detach")
        .exits(0);
    until(|| cluster.desk.path("../ledger/waiting").exists());

    // What a successor writes first.
    cluster.query(r#"INSERT INTO muster.entries SELECT run, key, max(seq) + 1, 0, '\"taken_over\"' FROM muster.entries WHERE key LIKE 'files/%' GROUP BY 1, 2"#);
    cluster.desk.write("../ledger/go", "");
    let report = cluster.client("resume --json").exits(0).json();

    // It began no turn in the worktree that it had filled, so no call's outcome is unknown.
    assert_eq!(report["risks"], json!([]));
    assert_has(&cluster.log_of(0), "is tried again");
    assert_eq!(
        cluster
            .desk
            .shell(&format!("git show {}:file", branch_of(&report)))
            .stdout,
        "work\n"
    );
}

#[test]
fn a_guessed_install_that_fails_and_a_repository_that_stayed_behind_pass_for_nothing() {
    let mut cluster = Cluster::with_a_remote(Script::new(obeying));
    cluster.desk.write("package.json", "{}");
    cluster.desk.write("package-lock.json", "{}");
    cluster
        .desk
        .write("muster.yaml", "{approve: bash, allow: ['git init*']}");
    cluster.push();
    let npm = |code: u8| {
        format!(
            "bin=$PWD/machine/tools/bin; mkdir -p $bin; echo 'exit {code}' > $bin/npm; chmod +x $bin/npm; PATH=$bin:$PATH"
        )
    };
    cluster.add_machine(&npm(1), "");

    let failed = cluster
        .client(&format!(
            "agent '<git init -q nested THEN touch file>>>' {ON_WORKERS}"
        ))
        .exits(1)
        .json();
    cluster.add_machine(&npm(0), "");
    cluster.client("resume --retry-failed").exits(3);
    cluster.stop_machine(1);
    cluster.add_machine(&npm(0), "");
    let moved = cluster.client("approve --json").exits(1).json();

    assert_has(
        failed["error"].as_str().unwrap(),
        "no worker can run it: muster guessed that `npm install",
    );
    assert_has(
        &moved.to_string(),
        "nested (a git repository of its own), which another worker had",
    );
}

#[test]
fn a_check_that_used_earlier_output_is_not_taken_for_the_final_one_after_a_hand_over() {
    let mut cluster = Cluster::with_a_remote(Script::new(obeying));
    let sandbox = add_a_ledger(&mut cluster);
    // With `a`, it passes only on what the check of the base has left.
    let check = "if [ -e a ]; then touch $LEDGER/waiting; until [ -e $LEDGER/go ]; do sleep 0.05; done; test -e built; else touch built; fi";
    let tasks = json!([
        {"id": "a", "description": "<touch a>>>"},
        {"id": "summary", "description": "Change nothing", "depends_on": "a"},
    ]);
    let team = json!({"sandbox": sandbox, "agents": {"dev": {"tools": "bash"}}, "checks": check, "tasks": tasks});
    cluster.desk.write("muster.yaml", team.to_string());
    cluster.desk.write(".gitignore", "built\n");
    cluster.push();
    cluster.add_machine("", "");
    cluster
        .client("run --temporal --remote origin --detach")
        .exits(0);
    until(|| cluster.desk.path("../ledger/waiting").exists());

    signal(&cluster.workers[0].0, Signal::TERM);
    cluster.add_machine("", "");
    until(|| cluster.desk.path("../machines/1/state-1/remotes").exists());
    cluster.desk.write("../ledger/go", "");

    let report = cluster.client("resume --json").exits(1).json();
    assert_eq!(report["checks"][0]["outcome"], "failed");
}

#[test]
fn work_does_not_land_without_an_ignored_file_that_was_added_on_a_worker_that_died() {
    let mut cluster = Cluster::with_a_remote(Script::new(obeying));
    add_a_ledger(&mut cluster);
    cluster.desk.write(".gitignore", "*.log\n");
    cluster.push();
    let stalls_as_it_saves = r#"bin=$PWD/machine/tools/bin; mkdir -p $bin
        printf '#!/bin/sh\ncase "$*" in *--modified) touch $LEDGER/waiting; exec sleep 600;; esac\nexec %s "$@"' "$(command -v git)" > $bin/git
        chmod +x $bin/git; PATH=$bin:$PATH"#;
    cluster.add_machine(stalls_as_it_saves, "");
    let agent = "agent '<touch code sample.log; git add -f sample.log>>>' --temporal --remote origin --detach";
    cluster.client(agent).exits(0);
    until(|| cluster.desk.path("../ledger/waiting").exists());
    let ended = "SELECT count(*) FROM muster.entries WHERE key LIKE 'talk/%' AND body LIKE '{\\\"ended\\\"%'";
    until(|| cluster.query(ended) == "1");

    cluster.workers.clear();
    cluster.add_machine("", "");

    let report = cluster.client("resume --json").exits(1).stdout;
    assert_has(
        &report,
        "sample.log (git ignores it), which another worker had",
    );
}
