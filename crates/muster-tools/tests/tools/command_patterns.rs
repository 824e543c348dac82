use std::process::{Command, Stdio};

use muster_tools::CommandPatterns;

fn patterns(texts: &[&str]) -> CommandPatterns {
    CommandPatterns::new(&Vec::from_iter(texts.iter().map(|text| text.to_string()))).unwrap()
}

#[test]
fn a_line_is_allowed_only_where_each_of_its_commands_matches() {
    let allowed = patterns(&[
        "git status",
        "cargo test*",
        "echo *",
        "ls*",
        "CI=1 npm test",
        "cat docs/*.md",
    ]);

    for line in [
        "git status",
        "  git   'status'\n",
        "cargo test",
        "cargo test -p a -- --exact 'b c' 2>&1 | echo done",
        "cargo test --features=\"a b\" > /dev/null && git status; ls -la *.rs",
        "echo",
        "echo 'a; $(b) > c' \"d\\|e\" 12 größe",
        "echo one\necho two",
        "CI=1 npm test",
        "cat docs/a.md",
    ] {
        assert!(allowed.allow(line), "{line}");
    }
    for line in [
        "",
        "git status -s",
        "git",
        "'git status'",
        "cargo build",
        "echo a; touch b",
        "echo a & touch b",
        "echo a\ntouch b",
        "echo a | sh",
        "echo $(touch b)",
        "echo \"`touch b`\"",
        "echo $HOME",
        "echo <(touch b)",
        "echo a > b",
        "echo a >> b",
        "echo a >&b",
        "echo a 2>&1 > b",
        "echo a >/dev/null/../../b",
        "echo a >/dev/null b > c",
        "echo < b",
        "echo <<END\n$(touch b)\nEND",
        "echo a\\\n; touch b",
        "echo a\r\ntouch b",
        "(echo a)",
        "echo() { touch b; }; echo",
        "for a in b; do echo; done",
        "PATH=. git status",
        "CI=2 npm test",
        "ls=1 touch b",
        "ls/../script",
        "cat docs/a.md b",
        "echo 'unclosed",
    ] {
        assert!(!allowed.allow(line), "{line}");
    }
    assert!(!allowed.allow(&format!("echo {}", "(".repeat(1_000_000))));
}

#[test]
fn a_pattern_is_one_plain_command() {
    for text in ["", "a && b", "echo $HOME", "a > b"] {
        assert_eq!(CommandPatterns::new(&[text.to_owned()]).err(), Some(text));
    }
    assert!(patterns(&["*"]).allow("./any thing"));
}

#[test]
fn bash_runs_nothing_else_for_a_line_that_is_allowed() {
    let pieces = [
        " ",
        " ",
        " ",
        "ok",
        "ok",
        "ok ",
        "bad",
        "bad",
        "\n",
        ";",
        "&&",
        "|",
        "&",
        "'",
        "\"",
        "\\",
        "#",
        "$",
        "`",
        "(",
        ")",
        "{",
        "}",
        ">",
        "<",
        "=",
        "2>&1",
        ">/dev/null",
        "*",
        "~",
        "!",
        "[",
        "]",
        "-",
        "\t",
        ",",
        "1",
        "''",
        "\"\"",
    ];
    let allowed = patterns(&["ok *"]);
    let mut random = fastrand::Rng::with_seed(15);
    let mut script =
        "ok() { :; }; command_not_found_handle() { echo \"$LINE\" >> ran; }\n".to_owned();
    let mut count = 0;
    for _ in 0..30_000 {
        let length = random.usize(1..9);
        let tail: String = (0..length)
            .map(|_| random.choice(pieces).unwrap())
            .collect();
        let line = format!("ok{}{tail}", if random.bool() { " " } else { "" });
        if allowed.allow(&line) {
            count += 1;
            let quoted = line.replace('\'', r"'\''");
            script.push_str(&format!("LINE='{quoted}'; eval \"$LINE\"; wait\n"));
        }
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("script"), script).unwrap();

    let mut bash = Command::new("bash");
    bash.arg("script").current_dir(&folder).stdin(Stdio::null());
    bash.output().unwrap();

    assert!(count > 1000, "{count}");
    let ran = std::fs::read_to_string(folder.path().join("ran"));
    assert_eq!(folder.path().read_dir().unwrap().count(), 1, "{ran:?}");
}
