//! Telling when the work has changed what it is judged by.

use super::Commit;

const TEST_WORDS: [&str; 7] = [
    "test", "tests", "spec", "specs", "conftest", "fixtures", "testdata",
];
const LISTED_TESTS: usize = 20;

/// Lines that were only added raise none, or people would learn to ignore these.
pub(super) fn risks_of(commit: &Commit, checks: &[String]) -> Vec<String> {
    let mut risks = Vec::new();
    for (how, paths) in [("edited", &commit.rewritten), ("deleted", &commit.deleted)] {
        let tests = paths.iter().filter(|path| decides_a_check(path, checks));
        for path in tests.take(LISTED_TESTS) {
            risks.push(format!(
                "the executor {how} {path}, which the tests or checks rely on"
            ));
        }
    }
    risks
}

/// Whether a file looks like a test, is named by a check, or tells a check's program what to run.
fn decides_a_check(path: &str, checks: &[String]) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let stem = name.split('.').next().unwrap_or(name);
    let runner_of = |word: &str| match word {
        "make" => "Makefile",
        "npm" | "pnpm" | "yarn" => "package.json",
        "just" => "justfile",
        "pytest" => "pytest.ini",
        "tox" => "tox.ini",
        _ => "",
    };
    let mut words = checks
        .iter()
        .flat_map(|check| check.split(|c: char| c.is_whitespace() || ";&|()<>'\"=".contains(c)));
    path.to_lowercase()
        .split(['/', '.', '_', '-'])
        .any(|part| TEST_WORDS.contains(&part))
        || stem.ends_with("Test")
        || stem.ends_with("Tests")
        || words.any(|word| word.rsplit('/').next() == Some(name) || runner_of(word) == name)
}
