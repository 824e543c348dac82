//! What becomes of a tool call's result: what the model is shown, and the event for people.

use std::mem::take;
use std::path::PathBuf;

use muster_model::{Image, ToolCall};
use muster_tools::{FileVersion, Output, excerpt, output_excerpt};

use super::calls::Pending;
use super::conversation::Conversation;
use super::images;
use super::project_notes::nested_notes;
use crate::store::WriteBatch;
use crate::store::records::ConversationRecord;
use crate::team::AddedTask;
use crate::types::Halt;
use crate::workspace::Taken;

const RESULT_BYTES: usize = 64_000;
const LEAST_RESULT_BYTES: usize = 1000;

impl Conversation<'_> {
    /// `None` unless the folder's files travel in the journal. Hold it until its writes are recorded.
    pub(super) async fn checkpoint(&self) -> Result<Option<Taken<'_>>, Halt> {
        match &self.ask.workdir.checkpoints {
            // Boxed, so that work on one machine does not have room for it.
            Some(checkpoints) => Box::pin(checkpoints.take()).await.map(Some),
            None => Ok(None),
        }
    }

    /// As [`Self::checkpoint`], as the conversation ends.
    pub(super) async fn last_checkpoint(&self) -> Result<Option<Taken<'_>>, Halt> {
        match &self.ask.workdir.checkpoints {
            Some(checkpoints) => Box::pin(checkpoints.take_last()).await.map(Some),
            None => Ok(None),
        }
    }

    /// For a checkpoint that goes with no result of muster's own, so that only a person can hear of a refusal.
    pub(super) fn writes_of(&self, files: &mut Option<Taken<'_>>) -> WriteBatch {
        let Some(files) = files else {
            return WriteBatch::default();
        };
        if let Some(refusal) = &files.refusal {
            self.run
                .risks
                .record(&format!("in {}, {refusal}", self.ask.task));
        }
        take(&mut files.writes)
    }

    /// Stores the result of a call that may have changed files, together with those changes.
    pub(super) async fn record_result_with_files(
        &self,
        pending: &Pending<'_>,
        mut output: Output,
    ) -> Result<(), Halt> {
        let mut files = self.checkpoint().await?;
        if let Some(refusal) = files.as_mut().and_then(|files| files.refusal.take()) {
            output.text.push_str(&format!("\n[Refused: {refusal}.]"));
            output.is_error = true;
        }
        self.record_result(pending, output, self.writes_of(&mut files));
        Ok(())
    }

    pub(super) fn record_result(&self, pending: &Pending<'_>, output: Output, writes: WriteBatch) {
        self.record_result_with_tasks(pending, output, Vec::new(), writes);
    }

    pub(super) fn record_result_with_tasks(
        &self,
        pending: &Pending<'_>,
        output: Output,
        added: Vec<AddedTask>,
        writes: WriteBatch,
    ) {
        let Output {
            mut text,
            is_error,
            seen,
            images,
        } = output;
        let mut images: Vec<Image> = images.into_iter().map(images::image_of).collect();
        if !images.is_empty() && !self.has_room_for(&images) {
            images.clear();
            text.push_str(images::NO_ROOM);
        }
        self.session.remember_seen(&seen);
        let event = self.call_ended(pending.call, is_error, pending.started);
        let (notes, notes_text) = self.notes_beside(pending.call, &seen);
        let hint = self.hint_for(pending.call, &text);
        let result = ConversationRecord::Result {
            call: pending.index,
            text: self.fit_result(pending.call, text) + &notes_text + &hint,
            notes,
            added,
            images,
            is_error,
            seen,
            background: self.session.background_processes(),
        };
        self.record(result, writes.event(event));
    }

    /// One reply's results may take half of what a request holds, and the turn before them the rest.
    fn has_room_for(&self, more: &[Image]) -> bool {
        self.read(|transcript| {
            let so_far = transcript.open.results.iter().flatten();
            images::fit(so_far.flat_map(|result| &result.images).chain(more), 2)
        })
    }

    fn hint_for(&self, call: &ToolCall, output: &str) -> String {
        let is_confined =
            call.name == "bash" || self.tooling.toolbox.in_worktrees.contains_key(&call.name);
        if !is_confined {
            return String::new();
        }
        let output = self.run.secrets.redact(output.to_owned());
        self.run
            .risks
            .note_denials(self.ask.workdir, &self.session, &output)
    }

    /// The project's notes for the folder of a file that was read, the first time.
    fn notes_beside(&self, call: &ToolCall, seen: &[FileVersion]) -> (Vec<PathBuf>, String) {
        let Some(file) = seen.first().filter(|_| call.name == "file_read") else {
            return Default::default();
        };
        let (notes, text) = self.read(|transcript| {
            nested_notes(&self.session.workspace, file.path(), &transcript.notes)
        });
        (notes, self.run.secrets.redact(text))
    }

    /// All the results of one reply must fit the window together.
    fn fit_result(&self, call: &ToolCall, text: String) -> String {
        if text.is_empty() {
            return "(no output)".to_owned();
        }
        let calls = self.read(|transcript| transcript.open.calls.len()).max(1);
        let limit =
            (self.prompt_room(self.window()) / calls).clamp(LEAST_RESULT_BYTES, RESULT_BYTES);
        let text = self.run.secrets.redact(text);
        if text.len() <= limit {
            text
        } else if call.name == "bash" {
            output_excerpt(&text, limit).into_owned()
        } else {
            excerpt(&text, limit).into_owned()
        }
    }
}
