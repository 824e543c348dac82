use std::io::{BufRead, BufReader};
use std::time::Duration;

use muster_testkit::{Script, Turn};
use serde_json::{Value, json};

use crate::desk::{Background, Desk, Ran, assert_has, signal, until};

pub struct Served<'a> {
    desk: &'a Desk,
    pub url: String,
    pub process: Background,
}

impl<'a> Served<'a> {
    pub fn start(desk: &'a Desk) -> Self {
        let (mut process, mut url) = (Background(desk.spawn(&["serve"])), String::new());
        BufReader::new(process.0.stdout.as_mut().unwrap())
            .read_line(&mut url)
            .unwrap();
        Self {
            desk,
            url: url.trim().to_owned(),
            process,
        }
    }

    /// Each update of a run's view, as it arrives.
    fn view_updates(&self, run: &str) -> impl Iterator<Item = Value> {
        let (address, token) = self.url.split_once("/#token=").unwrap();
        let header = format!("Authorization: Bearer {token}");
        let route = format!("{address}/api/runs/{run}/view");
        let mut command = self.desk.program("curl", &["-sN", "-H", &header, &route]);
        let mut curl = Background(command.spawn().unwrap());
        let lines = BufReader::new(curl.0.stdout.take().unwrap()).lines();
        lines.filter_map(move |line| {
            let _lives_as_long_as_the_lines = &curl;
            serde_json::from_str(line.ok()?.strip_prefix("data: ")?).ok()
        })
    }

    /// The status and the body.
    fn without_token(&self, path: &str, options: &[&str]) -> (u16, String) {
        let address = format!("{}{path}", self.url.split("/#").next().unwrap());
        let mut curl = self
            .desk
            .program("curl", &["-s", "-w", "%{http_code}", &address]);
        let mut body = Ran::from(curl.args(options).output().unwrap()).stdout;
        (body.split_off(body.len() - 3).parse().unwrap(), body)
    }

    pub fn ask(&self, path: &str, options: &[&str]) -> (u16, String) {
        let header = format!(
            "Authorization: Bearer {}",
            self.url.split("#token=").nth(1).unwrap()
        );
        self.without_token(path, &[&["-H", &header], options].concat())
    }

    pub fn json(&self, path: &str, options: &[&str]) -> Value {
        let (status, body) = self.ask(path, options);
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }
}

#[test]
#[ignore = "needs curl"]
fn every_described_route_exists_and_needs_the_token_and_our_own_host_and_origin() {
    let desk = Desk::doing([]);
    let served = Served::start(&desk);
    desk.write("large", vec![b' '; (1 << 20) + 1]);

    for (path, methods) in served.json("/api/openapi.json", &[])["paths"]
        .as_object()
        .unwrap()
    {
        for method in ["GET", "POST"]
            .into_iter()
            .filter(|method| methods[method.to_lowercase()].is_object())
        {
            let path = format!("{}?conversation=c&task=t", path.replace("{id}", "nothing"));
            let (status, body) = served.ask(&path, &["-X", method]);
            assert!(
                status == 200 || body.contains("no run") || body.contains("nothing to do"),
                "{path}: {status} {body}"
            );
            assert_eq!(served.without_token(&path, &["-X", method]).0, 401);
            assert_eq!(
                served
                    .without_token(&path, &["-X", method, "-H", "Authorization: Bearer guess"])
                    .0,
                401
            );
            for foreign in [
                "Host: other.test",
                "Origin: http://other.test",
                "Origin: null",
                "Origin: http://127.0.0.1:1",
            ] {
                assert_eq!(served.ask(&path, &["-X", method, "-H", foreign]).0, 403);
            }
        }
    }
    assert_eq!(served.ask("/api/runs", &["--data-binary", "@large"]).0, 413);
    assert_has(&served.without_token("/", &["-I"]).1, "default-src 'none'");
}

#[test]
#[ignore = "needs curl"]
fn waiting_runs_come_first_a_raised_budget_goes_on_and_events_resume() {
    let desk = Desk::doing([]);
    let run = desk
        .muster(&["agent", "Waits", "--max-tokens", "10", "--json"])
        .exits(3)
        .json()["run"]
        .clone();
    desk.muster(&["agent", "Newer"]).exits(0);
    let (served, path) = (
        Served::start(&desk),
        format!("/api/runs/{}", run.as_str().unwrap()),
    );

    assert_eq!(served.json("/api/runs", &[])[0]["run"], run);
    served.json(
        &format!("{path}/answer"),
        &["-d", r#"{"message": "900000"}"#],
    );
    let stream = served
        .ask(&format!("{path}/events"), &["-H", "Last-Event-ID: 3"])
        .1;

    let sent: Vec<Value> = stream
        .lines()
        .filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
        .collect();
    assert!(stream.starts_with("id: 4\n"));
    assert_eq!(
        sent,
        desk.muster(&["events", run.as_str().unwrap()]).json_lines()[3..]
    );
    assert_eq!(served.json(&path, &[])["output"], "done");
}

#[test]
#[ignore = "needs curl"]
fn a_run_that_another_process_owns_can_be_cancelled() {
    let desk = Desk::doing([Turn::text("late").after(Duration::from_secs(600))]);
    let (served, owner) = (Served::start(&desk), desk.spawn(&["agent", "Go"]));
    until(|| !desk.script.requests().is_empty());
    let path = format!(
        "/api/runs/{}",
        served.json("/api/runs", &[])[0]["run"].as_str().unwrap()
    );

    assert_eq!(
        served.ask(&format!("{path}/resume"), &["-X", "POST"]).0,
        409
    );
    assert_eq!(
        served.json(&format!("{path}/cancel"), &["-X", "POST"])["status"],
        "cancelled"
    );
    Ran::from(owner.wait_with_output().unwrap()).exits(1);
}

#[test]
#[ignore = "needs curl"]
fn a_server_that_is_stopped_stores_when_its_runs_were_interrupted() {
    let desk = Desk::doing([Turn::text("late").after(Duration::from_secs(600))]);
    desk.write("muster.yaml", "tasks: [{id: slow}]");
    let mut served = Served::start(&desk);
    served.json("/api/runs", &["--json", r#"{"goal": "Go"}"#]);
    until(|| !desk.script.requests().is_empty());

    signal(&served.process.0, rustix::process::Signal::INT);

    assert!(served.process.0.wait().unwrap().success());
    let events = desk.muster(&["events"]).json_lines();
    assert_eq!(events.last().unwrap()["status"], "interrupted");
}

#[test]
#[ignore = "needs curl"]
fn the_view_comes_whole_and_then_only_what_changes_even_with_no_event() {
    let desk = Desk::new(Script::new(|seen| match &*seen.prompt {
        prompt if prompt.starts_with("slow") => Turn::text("late").after(Duration::from_secs(600)),
        _ => "done".into(),
    }));
    desk.write(
        "muster.yaml",
        "tasks: [{id: quick}, {id: slow, depends_on: quick}]",
    );
    let served = Served::start(&desk);
    let owner = Background(desk.spawn(&["run"]));
    until(|| desk.script.requests().len() == 2);
    let runs = served.json("/api/runs", &[]);
    let mut updates = served.view_updates(runs[0]["run"].as_str().unwrap());

    let whole = updates.next().unwrap();
    drop(owner);
    let killed = updates.next().unwrap();
    desk.muster(&["cancel"]).exits(0);
    let last = updates.last().unwrap();

    assert_eq!(whole["tasks"][0]["status"], "done");
    assert_eq!(whole["tasks"][1]["activity"], "thinking");
    assert_eq!(killed["status"], "interrupted");
    assert_eq!(killed["tasks"].as_array().unwrap().len(), 1);
    assert_eq!(killed["tasks"][0]["activity"], "stopped");
    assert_eq!(last["tasks"][0]["status"], "cancelled");

    let schemas = &served.json("/api/openapi.json", &[])["components"]["schemas"];
    let keys = |object: &Value| Vec::from_iter(object.as_object().unwrap().keys().cloned());
    assert_eq!(keys(&whole), keys(&schemas["ViewUpdate"]["properties"]));
}

#[test]
#[ignore = "needs curl"]
fn a_run_is_told_followed_up_and_rerun_through_the_api() {
    let desk = Desk::new(Script::new(|seen| match seen.prompt.starts_with("Plan") {
        true => r#"[{"id": "next"}]"#.into(),
        false => "done".into(),
    }));
    desk.write("muster.yaml", "tasks: [{id: a}, {id: b}]");
    let served = Served::start(&desk);
    let post = |path: &str, body: Value| served.json(path, &["-d", &body.to_string()]);
    let path_of = |run: Value| format!("/api/runs/{}", run["run"].as_str().unwrap());
    let once = |path: &str, status: &str| {
        until(|| served.json(path, &[])["status"] == status);
        served.json(path, &[])
    };
    let path = path_of(post("/api/runs", json!({"approve": ["plan"]})));
    once(&path, "paused");

    post(
        &format!("{path}/tell"),
        json!({"task": "b", "message": "<words>"}),
    );
    let too_early = served.ask(
        &format!("{path}/followup"),
        &["-d", r#"{"message": "More"}"#],
    );
    post(&format!("{path}/approve"), json!({}));
    let first = once(&path, "done");
    let plan = post(&format!("{path}/rerun/plan"), json!({"tasks": ["b"]}));
    let rerun = path_of(post(&format!("{path}/rerun"), json!({"tasks": ["b"]})));
    let followup = path_of(post(
        &format!("{path}/followup"),
        json!({"message": "More"}),
    ));

    assert_eq!(too_early.0, 409);
    let requests = desk.script.requests();
    assert_eq!(
        requests[..2]
            .iter()
            .filter(|seen| seen.prompt.contains("<words>"))
            .count(),
        1
    );
    assert_eq!(
        [&plan["tasks"][0]["reused"], &plan["tasks"][1]["reused"]],
        [true, false]
    );
    assert_eq!(once(&rerun, "paused")["parent"], first["run"]);
    assert_eq!(once(&followup, "paused")["parent"], first["run"]);
}

pub const HOSTILE: &str = "**Bold** </script><script>document.title='owned'</script> ![x](http://127.0.0.1:1/x.png) [y](javascript:alert(1))";

#[test]
fn show_html_writes_one_file_in_which_a_reply_cannot_end_its_element() {
    let desk = Desk::new(Script::turns([HOSTILE]));

    let page = desk
        .shell("muster agent Go >&2; muster show --html")
        .exits(0)
        .stdout;

    assert_has(&page, "\\u003c/script>\\u003cscript>document.title");
    assert_eq!(page.matches("</script>").count(), 2);
}
