use muster::{Error, Job, Team};
use muster_testkit::Script;

use crate::stage::{MODEL, Stage, assert_has};

const CLEAN: &str = "agents:\n  développeur:\n    instructions: |\n      One.\n      Two.\ntasks:\n  - id: '1.10'\n    description: 写代码\n  - id: '2'\n    description: Check\n    depends_on: ['1.10']\n";

async fn sent_for(file: &[u8]) -> Vec<(String, String)> {
    let stage = Stage::new(Script::turns(["fine"]));
    stage.write("muster.yaml", file);
    let engine = stage.engine();
    engine
        .run(engine.load_team(None).unwrap().model(MODEL), Job::tasks())
        .await
        .unwrap();
    stage
        .script
        .requests()
        .into_iter()
        .map(|seen| (seen.system, seen.prompt))
        .collect()
}

async fn refusal_of(file: &[u8]) -> String {
    let stage = Stage::new(Script::turns(["fine"]));
    stage.write("t.yaml", file);
    let engine = stage.engine();
    let error = match engine.load_team(Some("t.yaml".as_ref())) {
        Ok(team) => engine
            .run(team.fallback(MODEL), Job::goal("Go"))
            .await
            .unwrap_err(),
        Err(error) => error,
    };
    assert!(stage.script.requests().is_empty() && engine.runs().await.unwrap().is_empty());
    let hint = if let Error::Team(error) = &error {
        error.hint.clone()
    } else {
        None
    };
    format!("{error} {}", hint.unwrap_or_default())
}

#[tokio::test]
async fn a_file_as_people_save_it_runs_like_a_clean_one() {
    let other_spellings = r#"{"agents": [{"name": "développeur", "systemPrompt": "One.\nTwo."}], "tasks": [
        {"title": "1.10", "description": "写代码"}, {"id": 2, "description": "Check", "dependsOn": "1.10", "maxRetries": 1}]}"#;
    let variants = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        format!("# A team\n---\n{CLEAN}limits:\n  # agents: 2\n"),
        CLEAN.replace('\'', ""),
        CLEAN.replace("['1.10']", "1.10"),
        other_spellings.to_owned(),
    ];
    let expected = sent_for(CLEAN.as_bytes()).await;

    assert_eq!(
        expected[1],
        (
            "One.\nTwo.".to_owned(),
            "Check\n\n## Result of task 1.10\nfine".to_owned()
        )
    );
    for variant in variants {
        assert_eq!(sent_for(variant.as_bytes()).await, expected, "{variant}");
    }
}

#[tokio::test]
async fn a_fault_is_named_with_its_line_before_any_call() {
    for (file, place, words) in [
        ("goal: x\nagnets: {}", "t.yaml:2:1", "did you mean `agents`"),
        (
            "agents:\n  a:\n    tools: [bsh]",
            "t.yaml:3:13",
            "did you mean `bash`",
        ),
        (
            "tasks:\n- id: a\n  agent: reveiwer",
            "t.yaml:3:10",
            "did you mean `reviewer`",
        ),
        (
            "tasks:\n- id: build\n- id: b\n  depends_on: [biuld]",
            "t.yaml:4:16",
            "did you mean `build`",
        ),
        ("tasks:\n- id: a\n- id: a", "t.yaml:3:7", "same id"),
        (
            "tasks:\n- {id: a, depends_on: b}\n- {id: b, depends_on: a}",
            "t.yaml:2:",
            "`a` → `b` → `a`",
        ),
        ("tasks:\n- {id: a, timeout: 20}", "t.yaml:2:", "give a unit"),
        ("limits:\n  agents: 0", "t.yaml:2:11", "at least 1"),
        ("\nmodel: nobody/x", "t.yaml:2:8", "no known provider"),
        ("model: anthropic/x", "t.yaml:1:8", "ANTHROPIC_API_KEY"),
        (
            "sandbox: false",
            "t.yaml:1:",
            "no team file can turn the sandbox off",
        ),
    ] {
        let message = refusal_of(file.as_bytes()).await;
        assert_has(&message, place);
        assert_has(&message, words);
    }
}

#[tokio::test]
async fn a_huge_or_unreadable_file_gets_a_short_refusal() {
    let laughs: String = (1..30)
        .map(|n| format!("      k{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect();
    let laughs = format!("agents:\n  a:\n    output_schema:\n      k0: &a0 x\n{laughs}");
    let long_key = format!("{}: 1", "k".repeat(1000));

    assert_has(&refusal_of(&vec![b'#'; (32 << 20) + 1]).await, "32 MiB");
    assert_has(&refusal_of(b"\xff\xfeg\0o\0").await, "UTF-8");
    for file in [laughs, long_key] {
        assert!(refusal_of(file.as_bytes()).await.len() < 500);
    }
}

#[tokio::test]
async fn a_key_pasted_into_the_file_is_never_repeated() {
    for provider in [
        "base_url: 'http://h', api_key_env: sk-secret-1",
        "base_url: 'http://me:sk-secret-1@h'",
    ] {
        let message = refusal_of(format!("providers: {{lab: {{{provider}}}}}").as_bytes()).await;
        assert!(
            message.contains("api_key_env") && !message.contains("sk-secret"),
            "{message}"
        );
    }
}

#[tokio::test]
async fn an_inspection_says_what_a_team_could_reach() {
    let stage = Stage::new(Script::turns(["fine"])).with("LAB_KEY", "k");
    let yaml = "{model: lab/big, providers: {lab: {base_url: 'http://127.0.0.1:1/v1', api_key_env: LAB_KEY}},
        tasks: [{id: a, checks: make test}], sandbox: {network: false}}";

    let found = stage
        .engine()
        .inspect(Team::from_yaml(yaml).unwrap())
        .await
        .unwrap();

    assert_eq!(
        Vec::from_iter(found.models),
        [(
            "lab/big".into(),
            "http://127.0.0.1:1/v1/chat/completions".into()
        )]
    );
    assert!(
        found.variables.contains("LAB_KEY")
            && found.commands.contains("make test")
            && !found.network
    );
    assert_eq!(found.writable, [stage.path("").canonicalize().unwrap()]);
}

#[test]
fn a_team_file_under_a_near_name_is_not_passed_over() {
    let stage = Stage::doing([]);
    stage.write("muster.yml", "limits: {tokens: 100}");

    assert_has(
        &stage.engine().load_team(None).unwrap_err().to_string(),
        "muster.yml is not read",
    );
}

#[tokio::test]
async fn yes_and_no_are_words_except_in_a_switch() {
    let stage = Stage::new(Script::turns([r#""no""#]));

    let report = stage
        .run("{shared_memory: yes, agents: {a: {output_schema: {enum: [yes, no]}}}, tasks: [{id: y}, {id: n, depends_on: y}]}")
        .await;

    assert_eq!(report.tasks[1].structured, Some("no".into()));
    assert!(!stage.last().tools.is_empty());
    assert_has(
        &Team::from_yaml("shared_memory: maybe")
            .unwrap_err()
            .to_string(),
        "neither true nor false",
    );
}
