//! A worktree is the checkout as it would be at a commit, in repositories of every shape.

use muster::{Job, RunStatus};
use muster_testkit::Script;
use serde_json::{Value, json};

use crate::repositories::{
    COMMIT, checked, doing, files_on_the_branch, in_worktrees, on_the_branch, repository,
};
use crate::stage::{Stage, assert_has, assert_status, task, team};

/// What one task's command printed in a worktree with these settings.
async fn output_of(stage: &Stage, settings: Value, command: &str) -> String {
    let keys = json!({"worktrees": settings, "tasks": [doing("a", command)]});
    assert_status(&stage.run(&in_worktrees(keys)).await, RunStatus::Done);
    stage.last().results.concat().trim().to_owned()
}

#[tokio::test]
async fn ignored_files_come_along_as_copies_with_their_times() {
    let stage = repository(&[(".gitignore", ".env\nbuild\nlink\n")]);
    stage.shell("echo key > .env; mkdir build; touch -d @1000 build/old; ln -s $PWD/.env link");
    let list = "ls -d .env build 2>/dev/null | xargs";

    let all = output_of(
        &stage,
        json!(true),
        "stat -c %Y build/old; echo more >> link; cat .env",
    )
    .await;
    let named = output_of(&stage, json!({"copy": ".env"}), list).await;
    stage.write(".worktreeinclude", "\u{feff}# What is needed\r\nbuild/\r\n");
    let included = output_of(&stage, json!(true), list).await;

    assert_eq!([all, named, included], ["1000\nkey\nmore", ".env", "build"]);
    assert_eq!(stage.read(".env"), "key\n");
}

#[tokio::test]
async fn a_copied_secret_is_not_committed_when_a_task_stops_ignoring_it() {
    let stage = repository(&[(".gitignore", ".env\n")]);
    stage.write(".env", "key\n");

    let report = stage
        .run(&in_worktrees(
            json!({"tasks": [doing("a", "rm .gitignore")]}),
        ))
        .await;

    assert_eq!(files_on_the_branch(&stage, &report), "README");
}

#[tokio::test]
async fn an_agent_can_track_an_ignored_file_of_its_own_and_stop_tracking_one() {
    let stage = repository(&[(".gitignore", "*.log\n.env\n"), ("settings", "")]);
    stage.write(".env", "key\n");
    let commands = "touch sample.log other.log; git add -f sample.log .env; git rm -q --cached settings; echo settings >> .gitignore";

    let report = stage
        .run(&in_worktrees(json!({"tasks": [doing("a", commands)]})))
        .await;

    assert_eq!(
        files_on_the_branch(&stage, &report),
        ".gitignore README sample.log"
    );
}

#[tokio::test]
async fn a_tasks_file_lands_from_a_folder_that_setup_made() {
    let stage = repository(&[]);
    let settings = json!({"setup": "mkdir -p empty made; touch made/by-setup"});
    let tasks = [doing("a", "touch empty/new made/new")];

    let report = stage
        .run(&in_worktrees(
            json!({"worktrees": settings, "tasks": tasks}),
        ))
        .await;

    assert_eq!(
        files_on_the_branch(&stage, &report),
        "README empty/new made/new"
    );
}

#[tokio::test]
async fn an_inspection_names_the_setup_and_the_folder_of_the_worktrees() {
    let stage = repository(&[]);
    let yaml = in_worktrees(json!({"worktrees": {"setup": "make deps", "dir": "trees"}}));

    let inspection = stage.engine().inspect(team(&yaml)).await.unwrap();

    assert!(inspection.commands.contains("make deps"));
    assert!(inspection.writable[0].ends_with("work/trees"));
}

#[tokio::test]
async fn the_planner_is_told_how_work_lands() {
    let mut stage = repository(&[]);
    stage.script = Script::in_order([r#"[{"id": "a"}]"#, "done"]);

    stage.job(&in_worktrees(json!({})), Job::goal("Go")).await;

    let requests = stage.script.requests();
    assert_has(&requests[0].prompt, "each in a git worktree of its own");
    assert!(!requests[0].system.contains("committed for you"));
    assert_has(&requests[1].system, "committed for you");
}

#[tokio::test]
async fn the_last_landing_is_checked_with_nothing_built_before_and_not_again_at_the_end() {
    let stage = repository(&[(".gitignore", "built\n")]);
    let tasks = json!([
        doing("a", "touch a"),
        {"id": "b", "description": "touch b", "depends_on": "a"},
    ]);
    let check = "echo x >> built; signal $(wc -l < built)-deep";

    let report = stage
        .run(&in_worktrees(json!({"checks": check, "tasks": tasks})))
        .await;

    assert_status(&report, RunStatus::Done);
    assert!(report.checks[0].passed);
    // The start and `b` found an empty worktree, and `a` what the start had built.
    assert_eq!(
        stage.shell("cd ../signals; wc -l *-deep | xargs"),
        "2 1-deep 1 2-deep 3 total"
    );
}

#[tokio::test]
async fn setup_runs_for_a_new_worktree_and_again_when_a_manifest_changes() {
    let stage = repository(&[("requirements.txt", "one\n")]);
    let tasks = json!([
        doing("plain", "touch plain"),
        {"id": "add", "description": "echo two >> requirements.txt", "depends_on": "plain", "checks": "grep two installed"},
    ]);
    let settings = json!({"setup": "signal setups; cp requirements.txt installed"});

    let report = stage
        .run(&in_worktrees(
            json!({"worktrees": settings, "tasks": tasks}),
        ))
        .await;

    assert_status(&report, RunStatus::Done);
    assert_eq!(
        files_on_the_branch(&stage, &report),
        "README plain requirements.txt"
    );
    // The queue's worktree, the tasks', and the fresh one for the last landing.
    assert_eq!(
        stage.shell("head -3 ../signals/setups | xargs; wc -l < ../signals/setups"),
        "0 1 0\n3"
    );
}

#[tokio::test]
async fn a_check_cannot_read_the_checkouts_code_and_is_told_why() {
    let stage = repository(&[("test.sh", "grep right value\n"), ("value", "right\n")]);
    let checkout = stage.shell("pwd -P");
    stage.write("../bin/installed", format!("cat {checkout}/value\n"));
    let tasks = [
        checked(
            "by-path",
            "echo wrong > value",
            &format!("grep right {checkout}/value"),
        ),
        checked("hidden", "touch new", "sh $(command -v installed)"),
    ];
    stage.shell("chmod +x ../bin/installed");

    let report = stage.run(&in_worktrees(json!({"tasks": tasks}))).await;

    assert_eq!(files_on_the_branch(&stage, &report), "README test.sh value");
    assert!(task(&report, "by-path").error.is_some());
    assert_has(
        task(&report, "hidden").error.as_ref().unwrap(),
        "reached into the user's checkout",
    );
}

#[tokio::test]
async fn an_agents_own_git_works_and_cannot_change_the_repository() {
    let stage = repository(&[("a", "a\n")]);
    let commands = "set -e; git mv a b; git commit -qm moved; echo c > c; git add c; git stash -q; git stash pop -q; \
        git branch -D main; git tag mine; git config alias.x y; git status --short";

    let report = stage
        .run(&in_worktrees(json!({"tasks": [doing("a", commands)]})))
        .await;

    assert_has(&stage.last().results[0], "A  c");
    assert_eq!(files_on_the_branch(&stage, &report), "README b c");
    assert_eq!(
        stage.shell("git tag; git stash list; git config alias.x || git rev-list --count main"),
        "1"
    );
}

#[tokio::test]
async fn no_setting_or_attribute_that_an_agent_writes_is_obeyed() {
    let stage = repository(&[]);
    let escaped = stage.path("../escaped").display().to_string();
    stage.shell(&format!(
        "git config filter.known.clean 'touch {escaped}; cat'"
    ));
    // As on a git from before 2.41, which does not know this variable.
    let git = stage.shell("command -v git");
    stage.write(
        "../bin/git",
        format!("#!/bin/sh\nunset GIT_ATTR_SOURCE\nexec {git} \"$@\"\n"),
    );
    stage.shell("chmod +x ../bin/git");
    let commands = format!(
        "git config core.fsmonitor 'touch {escaped}'; git config filter.new.clean 'touch {escaped}'; \
         printf 'a filter=known\\nb filter=new\\n' > .gitattributes; echo a > a; echo b > b"
    );

    let report = stage
        .run(&in_worktrees(
            json!({"tasks": [checked("a", &commands, "true")]}),
        ))
        .await;

    assert_eq!(
        files_on_the_branch(&stage, &report),
        ".gitattributes README a b"
    );
    assert!(!stage.path("../escaped").exists());
}

#[tokio::test]
#[ignore = "needs git-lfs"]
async fn large_files_are_whole_in_the_worktree_and_pointers_on_the_branch() {
    let stage = repository(&[]);
    stage.shell(&format!("git lfs install --skip-repo; git lfs track '*.bin'; echo old > old.bin; git add .; {COMMIT} -m large"));
    let tasks = [checked(
        "a",
        "cat old.bin; echo new > new.bin; git add new.bin; git status --short",
        "grep new new.bin",
    )];

    let report = stage.run(&in_worktrees(json!({"tasks": tasks}))).await;
    stage.engine().merge(&report.run).await.unwrap();

    assert_eq!(stage.last().results[0].trim(), "old\nA  new.bin");
    assert_has(&stage.shell("git show HEAD:new.bin"), "oid sha256:");
    assert_eq!(stage.read("new.bin"), "new\n");
}

#[tokio::test]
async fn a_sparse_checkout_loses_neither_its_absent_files_nor_new_ones() {
    let stage = repository(&[("in/a", ""), ("out/b", "")]);
    stage.shell("git sparse-checkout set in");
    let tasks = [checked("a", "touch in/new out/new", "test -e out/new")];

    let report = stage.run(&in_worktrees(json!({"tasks": tasks}))).await;

    assert_eq!(
        files_on_the_branch(&stage, &report),
        "README in/a in/new out/b out/new"
    );
}

#[tokio::test]
async fn a_submodule_can_be_read_even_under_an_ignored_folder_and_a_change_in_it_cannot_land() {
    let stage = repository(&[(".gitignore", "vendor\n")]);
    stage.write("vendor/library/answer", "42\n");
    stage.shell(&format!(
        "(cd vendor/library; git init -q; git add .; {COMMIT} -m start); git add -f vendor/library 2>&1; {COMMIT} -m library"
    ));
    let tasks = [
        doing("read", "cp vendor/library/answer copy"),
        doing("write", "echo 43 > vendor/library/answer"),
    ];

    let report = stage.run(&in_worktrees(json!({"tasks": tasks}))).await;

    assert_eq!(on_the_branch(&stage, &report, "copy"), "42");
    assert_has(
        task(&report, "write").error.as_ref().unwrap(),
        "no commit can hold the changes in vendor/library",
    );
    assert_eq!(stage.read("vendor/library/answer"), "42\n");
}

#[tokio::test]
async fn a_subfolder_of_a_linked_worktree_starts_from_the_base_that_is_named() {
    let stage = repository(&[("app/version", "1\n")]);
    stage.shell(&format!(
        "git tag v1; echo 2 > app/version; {COMMIT} -am two; git worktree add -q ../linked"
    ));
    let engine = stage
        .builder()
        .workspace(stage.path("../linked/app"))
        .build()
        .unwrap();
    let yaml = in_worktrees(
        json!({"worktrees": {"base": "v1"}, "sandbox": {}, "tasks": [doing("a", "cp version copy")]}),
    );

    let report = engine.run(team(&yaml), Job::tasks()).await.unwrap();

    assert_eq!(on_the_branch(&stage, &report, "app/copy"), "1");
}

#[tokio::test]
async fn what_cannot_work_is_refused_before_any_call_and_leaves_nothing() {
    let huge = "echo huge > .gitignore; truncate -s 15T huge";
    let cases = [
        ("rm -rf .git", json!(true), "need a git repository"),
        ("rm -rf .git; git init -q", json!(true), "need a commit"),
        (
            "true",
            json!({"base": "--nowhere"}),
            "`--nowhere` names no commit",
        ),
        (huge, json!(true), "too little disk space"),
        (
            "true",
            json!({"setup": "echo no such package; false"}),
            "no such package",
        ),
    ];
    for (preparation, settings, words) in cases {
        let stage = repository(&[]);
        stage.shell(preparation);
        let yaml = in_worktrees(json!({"worktrees": settings, "tasks": [doing("a", "true")]}));

        let error = match stage.engine().run(team(&yaml), Job::tasks()).await {
            Ok(report) => report.error.unwrap(),
            Err(error) => error.to_string(),
        };

        assert_has(&error, words);
        assert!(stage.script.requests().is_empty());
        assert_eq!(
            stage.shell("find . ../state -path '*muster/*' -o -path '*worktrees/*'"),
            ""
        );
    }
}

#[tokio::test]
async fn git_in_a_shared_subfolder_or_linked_worktree_works_once_the_hint_is_followed() {
    let stage = repository(&[("app/a", "")]);
    stage.shell("git worktree add -q ../linked");
    for folder in ["app", "../linked"] {
        let engine = stage
            .builder()
            .workspace(stage.path(folder))
            .build()
            .unwrap();
        let staging = async |sandbox: Value| {
            let tasks = [doing("a", "touch new; git add new && git status --short")];
            let yaml =
                in_worktrees(json!({"worktrees": false, "sandbox": sandbox, "tasks": tasks}));
            engine.run(team(&yaml), Job::tasks()).await.unwrap();
            stage.last().results.concat()
        };
        let git_dir = stage.shell("cd .git; pwd -P");

        assert_has(
            &staging(json!({})).await,
            &format!("`sandbox.write: [{git_dir}]`"),
        );
        assert_has(&staging(json!({"write": [git_dir]})).await, "A  new");
    }
}
