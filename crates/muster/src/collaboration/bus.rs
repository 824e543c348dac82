//! Messages between agents. A message is stored with the result of the call that sent it, and its delivery with
//! the conversation that receives it, so a crash neither loses nor doubles one.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Mutex;

use muster_journal::{Journal, JournalError};
use muster_tools::lock;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::run::{Change, Context, decode};
use crate::team::{quoted, suggestion};
use crate::{EventKind, Mail, Team};

const CONTENT_BYTES: usize = 16_000;

impl Mail {
    fn recipients(&self, team: &Team) -> Result<Vec<String>, String> {
        let others = team.agents.iter().filter(|agent| agent.name != self.from);
        match (self.to.as_deref(), &self.topic) {
            _ if self.content.len() > CONTENT_BYTES => {
                Err("a message holds at most 16,000 bytes; write a file instead".to_owned())
            }
            (Some("*"), _) => Ok(others.map(|agent| agent.name.clone()).collect()),
            (Some(to), _) if team.find_agent(to).is_some() => Ok(vec![to.to_owned()]),
            (Some(to), _) => Err(format!(
                "there is no agent {}; {}",
                quoted(to),
                suggestion(to, team.agent_names())
            )),
            (None, Some(topic)) => Ok(others
                .filter(|agent| agent.subscribe.contains(topic))
                .map(|agent| agent.name.clone())
                .collect()),
            (None, None) => Err("give `to` or `topic`".to_owned()),
        }
    }

    fn as_read(&self) -> String {
        let topic = self.topic.as_ref().map_or_else(String::new, |topic| {
            format!(" on the topic {}", quoted(topic))
        });
        format!("Message from {}{topic}:\n{}", self.from, self.content)
    }
}

/// The messages on one topic, for as long as this is kept.
#[derive(Debug)]
pub struct Subscription(mpsc::UnboundedReceiver<Mail>);

impl Subscription {
    pub(crate) fn new(run: Option<&Context>, topic: String) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        if let Some(run) = run {
            run.recorder.listen(move |event| match &event.kind {
                EventKind::Message(mail) if mail.topic.as_ref() == Some(&topic) => {
                    sender.send(mail.clone()).is_ok()
                }
                _ => !sender.is_closed(),
            });
        }
        Self(receiver)
    }

    /// The next message, or `None` once the run has stopped.
    pub async fn next(&mut self) -> Option<Mail> {
        self.0.recv().await
    }

    /// Stops listening, as dropping it does.
    pub fn unsubscribe(self) {}
}

#[derive(Serialize, Deserialize)]
struct Sent {
    mail: Mail,
    recipients: Vec<String>,
}

/// For each agent, its waiting messages with their keys.
#[derive(Default)]
struct Inboxes(HashMap<String, VecDeque<(String, String)>>);

impl Inboxes {
    fn add(&mut self, key: &str, sent: Sent, is_delivered: impl Fn(&str) -> bool) {
        for agent in sent
            .recipients
            .into_iter()
            .filter(|agent| !is_delivered(agent))
        {
            self.0
                .entry(agent)
                .or_default()
                .push_back((key.to_owned(), sent.mail.as_read()));
        }
    }
}

const SENT: &str = "mail/sent/";

fn delivery_key(sent: &str, agent: &str) -> String {
    format!(
        "mail/delivered/{}/{}",
        sent.trim_start_matches(SENT),
        crate::run::segment(agent)
    )
}

pub(crate) struct Bus(Mutex<Inboxes>);

impl Bus {
    pub async fn read(journal: &dyn Journal, run: &str) -> Result<Self, JournalError> {
        let (sent, delivered): (Vec<_>, Vec<_>) = journal
            .logs_under(run, "mail/")
            .await?
            .into_iter()
            .partition(|e| e.key.starts_with(SENT));
        let delivered: HashSet<String> = delivered.into_iter().map(|entry| entry.key).collect();
        let mut inboxes = Inboxes::default();
        for entry in sent {
            inboxes.add(&entry.key, decode(&entry.body)?, |agent| {
                delivered.contains(&delivery_key(&entry.key, agent))
            });
        }
        Ok(Self(Mutex::new(inboxes)))
    }

    /// Queues a message. `store` gets its recipients and its change before any of them can collect it.
    pub fn send<T>(
        &self,
        team: &Team,
        mail: Mail,
        store: impl FnOnce(&[String], Change) -> T,
    ) -> Result<T, String> {
        let sent = Sent {
            recipients: mail.recipients(team)?,
            mail,
        };
        let mut inboxes = lock(&self.0);
        let key = crate::run::unique_key(SENT);
        let change = Change::default()
            .entry(&key, 0, &sent)
            .event(EventKind::Message(sent.mail.clone()));
        let stored = store(&sent.recipients, change);
        inboxes.add(&key, sent, |_| false);
        Ok(stored)
    }

    /// Takes an agent's waiting messages, as many as fit `room` and at least one, with the record of their delivery.
    pub fn collect(&self, agent: &str, room: usize) -> Option<(String, Change)> {
        let mut inboxes = lock(&self.0);
        let waiting = inboxes
            .0
            .get_mut(agent)
            .filter(|waiting| !waiting.is_empty())?;
        let (mut text, mut change) = (String::new(), Change::default());
        while let Some((key, message)) =
            waiting.pop_front_if(|(_, next)| text.is_empty() || text.len() + next.len() <= room)
        {
            text.extend([if text.is_empty() { "" } else { "\n\n" }, &message]);
            change = change.entry(delivery_key(&key, agent), 0, &());
        }
        Some((text, change))
    }
}
