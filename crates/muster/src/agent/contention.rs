//! The two steps of a conversation at which, on a fleet, another worker may be after the same thing.

use muster_tools::{Session, lock};

use super::transcript::{Transcript, Why};
use super::{Conversation, Entry};
use crate::run::{Change, Context};
use crate::{Halt, collaboration};

/// Reads a conversation. A worker also takes its next place, which shuts out any worker that had it before.
pub(super) async fn take_up(
    run: &Context,
    log: &str,
    session: &Session,
) -> Result<Transcript, Halt> {
    loop {
        let mut transcript = Transcript::default();
        for entry in run.log::<Entry>(log).await? {
            if let Entry::Result { seen, .. } = &entry {
                session.remember_seen(seen);
            }
            transcript.apply(entry);
        }
        if !run.seat.is_worker() || transcript.outcome.is_some() {
            return Ok(transcript);
        }
        if run
            .commit_unless_taken(Change::default().entry(log, transcript.entries, &Entry::TakenUp))
            .await?
        {
            transcript.apply(Entry::TakenUp);
            return Ok(transcript);
        }
    }
}

impl Conversation<'_> {
    pub(super) async fn read_mail(&self) -> Result<(), Halt> {
        let (run, agent, room) = (
            self.run,
            &self.ask.agent.name,
            self.prompt_room(self.window()) / 2,
        );
        if !run.seat.is_worker() {
            if let Some((text, delivered)) = run.bus.collect(agent, room) {
                self.record(
                    Entry::Said {
                        text,
                        why: Why::Mail,
                    },
                    delivered,
                );
            }
            return Ok(());
        }
        // The same agent may be at work elsewhere, so the store decides who gets a message. A loser looks again next turn.
        if run
            .team
            .agents
            .iter()
            .any(|agent| agent.has_tool("send_message"))
        {
            run.recorder.flush().await;
            if let Some((text, delivered)) = collaboration::Bus::read(&*run.engine.journal, &run.id)
                .await?
                .collect(agent, room)
            {
                let entry = Entry::Said {
                    text,
                    why: Why::Mail,
                };
                if run
                    .commit_unless_taken(delivered.entry(
                        &self.log,
                        self.read(|transcript| transcript.entries),
                        &entry,
                    ))
                    .await?
                {
                    lock(&self.transcript).apply(entry);
                }
            }
        }
        Ok(())
    }
}
