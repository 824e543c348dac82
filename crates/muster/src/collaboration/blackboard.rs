//! What the agents of one run have posted for each other, as `agent/key`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use crate::Post;
use muster_journal::{Journal, JournalError};
use muster_tools::{excerpt, lock};

use crate::run::{Change, decode};
use crate::types::text::brief;

const LOGS: &str = "blackboard/";
pub(super) const VALUE_BYTES: usize = 16_000;
const DIGEST_BYTES: usize = 4000;
const DIGEST_LINE_CHARS: usize = 300;

impl Post {
    fn name(&self) -> String {
        format!("{}/{}", self.agent, self.key)
    }
}

#[derive(Default)]
struct Posts {
    /// The present value of each name, oldest first.
    by_number: BTreeMap<u32, Post>,
    numbers: HashMap<String, u32>,
    /// The number of the last entry that was read from the journal.
    cursor: u64,
}

impl Posts {
    fn add(&mut self, post: Post) {
        let number = self
            .by_number
            .last_key_value()
            .map_or(0, |(last, _)| last + 1);
        if let Some(replaced) = self.numbers.insert(post.name(), number) {
            self.by_number.remove(&replaced);
        }
        self.by_number.insert(number, post);
    }
}

pub(crate) struct Blackboard(Mutex<Posts>);

impl Blackboard {
    pub async fn read(journal: &dyn Journal, run: &str) -> Result<Self, JournalError> {
        let blackboard = Self(Mutex::default());
        blackboard.refresh(journal, run).await?;
        Ok(blackboard)
    }

    pub async fn refresh(&self, journal: &dyn Journal, run: &str) -> Result<(), JournalError> {
        let cursor = lock(&self.0).cursor;
        let entries = journal.logs_since(run, LOGS, cursor).await?;
        let mut posts = lock(&self.0);
        for entry in entries {
            if entry.number > posts.cursor {
                posts.cursor = entry.number;
                posts.add(decode(&entry.body)?);
            }
        }
        Ok(())
    }

    /// Posts a value, and adds its entry to `change`.
    pub fn write(&self, agent: &str, key: &str, value: &str, change: Change) -> Change {
        let post = Post {
            agent: agent.to_owned(),
            key: key.to_owned(),
            value: excerpt(value, VALUE_BYTES).into_owned(),
        };
        let change = change.entry(crate::run::unique_key(LOGS), 0, &post);
        lock(&self.0).add(post);
        change
    }

    /// Whole values where `key` is given, as `key` or `agent/key`, and otherwise a digest.
    pub fn look_up(&self, agent: Option<&str>, key: Option<&str>) -> String {
        let posts = lock(&self.0);
        let of_agent = posts
            .by_number
            .values()
            .rev()
            .filter(|post| agent.is_none_or(|agent| agent == post.agent));
        let Some(key) = key else {
            return digest(of_agent);
        };
        let found = of_agent
            .filter(|post| post.key == key || post.name() == key)
            .take(20);
        found
            .map(|post| format!("{}: {}\n", post.name(), post.value))
            .collect()
    }

    pub fn posts(&self) -> Vec<Post> {
        lock(&self.0).by_number.values().cloned().collect()
    }

    pub fn digest(&self) -> String {
        self.look_up(None, None)
    }
}

/// The newest posts, each cut to a line, in a fixed size.
fn digest<'a>(newest_first: impl Iterator<Item = &'a Post>) -> String {
    let mut text = String::new();
    for post in newest_first {
        let line = format!(
            "- {}: {}\n",
            brief(&post.name(), 100),
            brief(&post.value, DIGEST_LINE_CHARS)
        );
        if text.len() + line.len() > DIGEST_BYTES {
            return text + "(older entries are left out; memory_read finds them)\n";
        }
        text.push_str(&line);
    }
    text
}
