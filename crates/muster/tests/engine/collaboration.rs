use std::path::Path;
use std::sync::{Arc, Mutex};

use macro_rules_attribute::apply;
use muster::{Decision, GateKind, Job, Mail, Memory, MemoryStore, RunStatus, ToolError};
use muster_testkit::{Script, Turn};
use serde_json::json;

use crate::stage::{Stage, assert_has, assert_status, instructions, team, test_on_both_runtimes};

/// The task `first` makes these calls, and every other turn is an answer.
fn first_calls(calls: Turn) -> Stage {
    Stage::new(Script::new(move |seen| match seen.turn {
        0 if seen.prompt.starts_with("first") => calls.clone(),
        _ => Turn::text(format!("{} did", seen.system)),
    }))
}

#[apply(test_on_both_runtimes)]
async fn messages_reach_one_agent_all_others_or_a_topics_subscribers_once() {
    let stage = first_calls(
        Turn::call("send_message", json!({"to": "b", "content": "<direct>"}))
            .and_call("send_message", json!({"to": "*", "content": "<all>"}))
            .and_call(
                "send_message",
                json!({"topic": "news", "content": "<topic>"}),
            ),
    );
    let yaml = "
agents: {a: {instructions: a, tools: send_message}, b: {instructions: b}, c: {instructions: c, subscribe: news}}
tasks: [{id: first, agent: a}, {id: b1, agent: b, depends_on: first}, {id: b2, agent: b, depends_on: b1}, {id: c1, agent: c, depends_on: first}]";

    stage.run(yaml).await;

    let readers = |content| {
        let mut readers: Vec<String> = stage
            .asked(content)
            .into_iter()
            .map(|seen| seen.system)
            .collect();
        readers.sort();
        readers.concat()
    };
    assert_eq!(
        [readers("<direct>"), readers("<all>"), readers("<topic>")],
        ["b", "bc", "c"]
    );
}

#[apply(test_on_both_runtimes)]
async fn a_program_can_publish_and_subscribe() {
    let stage = first_calls(Turn::call(
        "send_message",
        json!({"topic": "out", "content": "to the program"}),
    ));
    let yaml = "{agents: {a: {tools: send_message, subscribe: in}}, tasks: [{id: first}]}";
    let run = stage
        .engine()
        .start(team(yaml), Job::tasks())
        .await
        .unwrap();

    let mut heard = run.control().subscribe("out");
    run.control()
        .publish(Mail::on("in", "from the program"))
        .unwrap();
    run.finish().await.unwrap();

    assert_eq!(heard.next().await.unwrap().content, "to the program");
    assert_eq!(heard.next().await, None);
    assert_has(&stage.last().prompt, "from the program");
}

#[apply(test_on_both_runtimes)]
async fn a_question_needs_no_slot_meets_the_gates_and_cannot_go_in_a_circle() {
    let stage = Stage::new(Script::new(|seen| match (instructions(seen), seen.turn) {
        ("a", 0) => Turn::call("ask_agent", json!({"agent": "b", "question": "Well?"})),
        ("b", 0) => Turn::call("ask_agent", json!({"agent": "a", "question": "You first"})),
        ("b", 1) => Turn::bash("touch ../home/out"),
        _ => Turn::text(seen.results.join(" | ")),
    }));
    let yaml = "{limits: {agents: 1}, approve: bash, tasks: [{id: job, agent: a}],
        agents: {a: {instructions: a, tools: ask_agent}, b: {instructions: b, tools: [ask_agent, bash]}}}";

    let paused = stage.run(yaml).await;
    let output = stage
        .decide(&paused, Decision::approve())
        .await
        .output
        .unwrap();

    assert_eq!(paused.gates[0].kind, GateKind::Tool);
    assert!(
        output.contains("cycle") && output.contains("denied"),
        "{output}"
    );
}

#[apply(test_on_both_runtimes)]
async fn the_blackboard_has_notes_and_results_in_a_bounded_digest() {
    let note = |turn: Turn, n: usize| {
        turn.and_call(
            "memory_write",
            json!({"key": format!("k{n}"), "value": "v".repeat(500)}),
        )
    };
    let read = |agent: &str| json!({"key": "k0", "agent": agent});
    let stage = Stage::new(Script::new(move |seen| {
        match (instructions(seen), seen.turn) {
            ("a", 0) => (0..60).fold(Turn::default(), note),
            ("b", 0) => Turn::call("memory_read", read("a")).and_call("memory_read", read("b")),
            _ => "finished".into(),
        }
    }));
    let yaml = "{shared_memory: true, agents: {a: {instructions: a}, b: {instructions: b}},
        tasks: [{id: one, agent: a}, {id: between, agent: b, depends_on: one}, {id: two, agent: b, depends_on: between}]}";

    stage.run(yaml).await;

    let last = stage.last();
    assert_has(&last.prompt, "- a/task:one: finished");
    assert!(!last.prompt.contains("b/task:between"));
    assert!(last.prompt.len() < 4500);
    assert_eq!(
        last.results,
        [
            format!("a/k0: {}\n", "v".repeat(500)),
            "There is no such note.".to_owned()
        ]
    );
}

#[apply(test_on_both_runtimes)]
async fn an_agent_recalls_its_own_relevant_work_until_it_is_forgotten() {
    let stage = Stage::new(Script::new(|seen| {
        Turn::text(format!(
            "<{}>",
            seen.prompt.chars().take(2).collect::<String>()
        ))
    }));
    let prompt_for = async |agent: &str, task: &str| {
        assert_status(
            &stage
                .job(
                    "agents: {a: {memory: true}, b: {memory: true}}",
                    Job::agent(agent, task),
                )
                .await,
            RunStatus::Done,
        );
        stage.last().prompt
    };
    prompt_for("a", "设计数据库的索引").await;
    prompt_for("a", "Tuning caches").await;

    let chinese = prompt_for("a", "检查数据库").await;
    assert!(
        chinese.contains("<设计>") && !chinese.contains("<Tu>"),
        "{chinese}"
    );
    assert_has(&prompt_for("a", "\"cache* NEAR( OR -x: ^").await, "<Tu>");
    assert_eq!(prompt_for("b", "caches").await, "caches");
    for memory in stage.engine().memories().await.unwrap() {
        assert!(stage.engine().forget(&memory.id).await.unwrap());
    }
    assert_eq!(prompt_for("a", "caches").await, "caches");
}

#[apply(test_on_both_runtimes)]
async fn a_program_can_keep_memories_itself() {
    struct Notebook(Arc<Mutex<Vec<Memory>>>);
    #[muster::async_trait]
    impl MemoryStore for Notebook {
        async fn keep(&self, memory: Memory) -> Result<(), ToolError> {
            self.0.lock().unwrap().push(memory);
            Ok(())
        }
        async fn recall(
            &self,
            _: &Path,
            agent: &str,
            _: &str,
            _: usize,
        ) -> Result<Vec<String>, ToolError> {
            Ok(vec![format!("{agent} once knew this")])
        }
    }
    let (stage, kept) = (Stage::doing([]), Arc::new(Mutex::new(Vec::new())));
    let engine = stage
        .builder()
        .memory(Notebook(kept.clone()))
        .build()
        .unwrap();

    engine
        .run(team("agents: {a: {memory: true}}"), Job::agent("a", "Go"))
        .await
        .unwrap();

    assert_has(&stage.last().prompt, "a once knew this");
    assert_eq!(kept.lock().unwrap()[0].text, "Task: Go\nResult: done");
}
