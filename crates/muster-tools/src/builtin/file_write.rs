//! `file_write` and `file_edit`. Both work out the new content first, so that the intent can hold its digest.

use std::io::{self, Read};
use std::path::Path;

use cap_std::fs::MetadataExt;
use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;

use super::on_a_file_thread;
use super::text_form::{
    BYTE_ORDER_MARK, as_crlf, in_the_form_of, is_not_utf8, refuse_wide_encoding,
};
use crate::workspace::file_error;
use crate::{Call, FileChange, FileVersion, Output, Prepared, Session, ToolError, digest};

const EDIT_BYTES: usize = 16 << 20;
/// Enough of a file to tell how it is saved.
const SAMPLE_BYTES: usize = 1 << 20;

/// Create or overwrite a file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub(super) struct WriteParams {
    /// Relative path.
    path: String,
    /// The whole content.
    content: String,
}

/// Replace exact text in an existing file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub(super) struct EditParams {
    /// Relative path.
    path: String,
    /// Must occur once, unless replace_all.
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

struct Draft {
    /// The digest of the content that it replaces.
    before: Option<String>,
    content: Vec<u8>,
    /// What the model is told once it is written.
    report: String,
}

pub(super) async fn prepare_write(params: WriteParams, call: Call) -> Result<Prepared, ToolError> {
    let WriteParams {
        path: given,
        content,
    } = params;
    prepare(given.clone(), call, move |session, path| {
        if session.is_stale(path) {
            let advice = "Read it again, then write or edit";
            return Err(format!(
                "`{given}` was changed by another agent or program since you read it. {advice}"
            )
            .into());
        }
        if session.warns_of_unseen_change(path) {
            return Err(format!(
                "`{given}` was changed by another agent or program while you worked, so nothing \
                 was written. Read it as it is now, and keep their change"
            )
            .into());
        }
        let failed = |error| file_error(&given, &error);
        let before = session.workspace.digest_of(path).map_err(failed)?;
        let start = match before {
            Some(_) => read_start(session, path, SAMPLE_BYTES).map_err(failed)?,
            None => Vec::new(),
        };
        refuse_wide_encoding(&start, &given)?;
        if is_not_utf8(&start) && content.contains('\u{fffd}') {
            return Err(format!(
                "`{given}` is not UTF-8, and each \u{fffd} would replace a character of it; use file_edit"
            ).into());
        }
        let (content, notes) = in_the_form_of(&start, content);
        let report = format!("Wrote {given} ({} bytes). {}", content.len(), notes.join(" "));
        Ok(Draft {
            before,
            report: report.trim_end().to_owned(),
            content: content.into_bytes(),
        })
    })
    .await
}

pub(super) async fn prepare_edit(params: EditParams, call: Call) -> Result<Prepared, ToolError> {
    prepare(params.path.clone(), call, move |session, path| {
        let old = read_start(session, path, EDIT_BYTES + 1)
            .map_err(|error| file_error(&params.path, &error))?;
        require_editable(&old, &params)?;
        let (content, count) = edited(&old, &params)?;
        Ok(Draft {
            before: Some(digest(&old)),
            content,
            report: format!("Replaced {count} in {}.", params.path),
        })
    })
    .await
}

async fn prepare(
    given: String,
    call: Call,
    make_draft: impl FnOnce(&Session, &Path) -> Result<Draft, ToolError> + Send + 'static,
) -> Result<Prepared, ToolError> {
    let path = call.session.workspace.resolve_for_writing(&given)?;
    let guard = call.session.workspace.lock_for_writing(&path).await;
    on_a_file_thread(call, move |call| {
        let old = call.session.workspace.require_writable(&path);
        let old = old.map_err(|error| file_error(&given, &error))?;
        let mut draft = make_draft(&call.session, &path)?;
        // Writing through the link could change a file outside the workspace, as in pnpm's store.
        if old.is_some_and(|old| old.nlink() > 1) {
            let note = " It was a hard link, and its other names keep the old content.";
            draft.report.push_str(note);
        }
        let change = FileChange {
            path: path.to_string_lossy().into_owned(),
            before: draft.before.clone(),
            after: digest(&draft.content),
        };
        let action = on_a_file_thread(call, move |call| write(draft, &call.session, &path, &given));
        Ok(Prepared {
            change: Some(change),
            action: Box::pin(action),
            guard: Some(guard),
        })
    })
    .await
}

fn write(draft: Draft, session: &Session, path: &Path, given: &str) -> Result<Output, ToolError> {
    let workspace = &session.workspace;
    // The guard holds only in this process, and a command or another worker may have written meanwhile.
    let _folder_lock = workspace.lock_folder_of(path)?;
    if workspace.digest_of(path)? != draft.before {
        let advice = "Nothing was written; try again";
        return Err(
            format!("`{given}` was changed by another agent at the same moment. {advice}").into(),
        );
    }
    let was_stale = session.is_stale(path);
    let stamp = workspace
        .write(path, &draft.content)
        .map_err(|error| file_error(given, &error))?;
    let mut output = Output::text(draft.report);
    // An edit shows the agent nothing of what others changed, so a stale file stays stale.
    if !was_stale {
        output.seen.push(FileVersion::new(path, stamp));
    }
    Ok(output)
}

fn read_start(session: &Session, path: &Path, most_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let (file, _) = session.workspace.open_file(path)?;
    file.take(most_bytes as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn require_editable(file: &[u8], params: &EditParams) -> Result<(), String> {
    let given = &params.path;
    refuse_wide_encoding(file, given)?;
    let is_in_another_encoding = is_not_utf8(file);
    let problem = if file.len() > EDIT_BYTES {
        "file_edit takes files of up to 16 MiB"
    } else if file.contains(&0) {
        "it has NUL bytes, so it is binary or UTF-16, and file_edit takes only text"
    } else if is_in_another_encoding && !params.new_string.is_ascii() {
        "it is not UTF-8, so file_edit can put only ASCII text into it"
    } else if is_in_another_encoding && may_split_a_character(file, &params.old_string) {
        "it is not UTF-8, and a match may be the second half of a character; start old_string elsewhere"
    } else {
        return Ok(());
    };
    Err(format!("`{given}`: {problem}"))
}

/// In Shift-JIS, GBK and Big5, a character's second byte can be ASCII, from `@` up.
fn may_split_a_character(file: &[u8], wanted: &str) -> bool {
    let follows_a_first_byte = |at: usize| file[..at].last().is_some_and(|byte| !byte.is_ascii());
    wanted.starts_with(|c| c >= '@') && memmem::find_iter(file, wanted).any(follows_a_first_byte)
}

fn edited(file: &[u8], params: &EditParams) -> Result<(Vec<u8>, usize), ToolError> {
    let EditParams {
        path,
        old_string: old,
        new_string: new,
        replace_all,
    } = params;
    if old.is_empty() {
        return Err("old_string is empty; use file_write to create a file".into());
    }
    // Models write LF. In a CRLF file that stands for CRLF, unless the text is only there with LF.
    let may_be_crlf = memchr::memchr(b'\n', file).is_some_and(|end| file[..end].ends_with(b"\r"))
        || old.contains('\n');
    let (crlf_old, crlf_new) = (as_crlf(old), as_crlf(new));
    let is_about_line_ends = crlf_old == crlf_new && old.contains('\r');
    let stands_for_crlf =
        may_be_crlf && !is_about_line_ends && memmem::find(file, crlf_old.as_bytes()).is_some();
    let (old, mut new) = if stands_for_crlf {
        (crlf_old, crlf_new)
    } else {
        (old.clone(), new.clone())
    };
    let takes_the_mark_along = old.starts_with(BYTE_ORDER_MARK) && old != BYTE_ORDER_MARK;
    if takes_the_mark_along && !new.starts_with(BYTE_ORDER_MARK) {
        new.insert_str(0, BYTE_ORDER_MARK);
    }
    let count = memmem::find_iter(file, old.as_bytes()).count();
    if count == 0 {
        let advice = nearest_line(file, &old).map_or_else(
            || "read the file and copy the text exactly".to_owned(),
            |line| {
                format!("it must be text that the file has now, such as the nearest line: `{line}`")
            },
        );
        return Err(format!("old_string is not in `{path}`; {advice}").into());
    }
    if count > 1 && *replace_all != Some(true) {
        return Err(format!(
            "old_string is in `{path}` {count} times; include more context, or set replace_all"
        )
        .into());
    }
    if count.saturating_mul(new.len()) > EDIT_BYTES {
        return Err("this edit would add over 16 MiB".into());
    }
    let mut content = Vec::with_capacity(file.len());
    let mut copied = 0;
    for start in memmem::find_iter(file, old.as_bytes()) {
        content.extend_from_slice(&file[copied..start]);
        content.extend_from_slice(new.as_bytes());
        copied = start + old.len();
    }
    content.extend_from_slice(&file[copied..]);
    Ok((content, count))
}

/// The line most like the first of `wanted`, which saves the model a read.
fn nearest_line(file: &[u8], wanted: &str) -> Option<String> {
    let wanted = wanted
        .lines()
        .map(str::trim)
        .find(|line| (1..=200).contains(&line.len()))?;
    let text = String::from_utf8_lossy(file);
    let lines = text
        .lines()
        .take(20_000)
        .map(str::trim)
        .filter(|line| line.len() <= 200);
    let nearest = lines
        .map(|line| (strsim::sorensen_dice(line, wanted), line))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    nearest
        .filter(|(likeness, _)| *likeness >= 0.5)
        .map(|(_, line)| line.to_owned())
}
