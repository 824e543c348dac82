use std::io::{self, BufRead, BufReader, Read};

use schemars::JsonSchema;
use serde::Deserialize;

use super::RESULT_BYTES;
use crate::workspace::{file_error, stamp_of};
use crate::{Call, FileVersion, Output, ToolError};

const DEFAULT_LINES: usize = 2000;

/// Read a file. Do this before you change or fix it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub(super) struct Params {
    /// Relative path.
    path: String,
    /// First line, from 1.
    offset: Option<usize>,
    /// Number of lines.
    limit: Option<usize>,
    line_numbers: Option<bool>,
}

pub(super) fn run(params: Params, call: Call) -> Result<Output, ToolError> {
    let workspace = &call.session.workspace;
    let path = workspace.resolve(&params.path)?;
    let failed = |error: io::Error| file_error(&params.path, &error);
    let (file, metadata) = workspace.open_file(&path).map_err(failed)?;
    let first = params.offset.unwrap_or(1).max(1);
    let limit = params
        .limit
        .filter(|limit| *limit > 0)
        .unwrap_or(DEFAULT_LINES);
    let (bytes, note) = read_lines(BufReader::new(file), first, limit).map_err(failed)?;
    if bytes.contains(&0) {
        return Err(format!(
            "`{}` is not a UTF-8 text file ({} bytes)",
            params.path,
            metadata.len()
        )
        .into());
    }
    let is_garbled = std::str::from_utf8(&bytes).is_err_and(|error| error.error_len().is_some());
    let warning = if is_garbled {
        "\n[not UTF-8: each \u{fffd} stands for bytes that file_write would lose]"
    } else {
        ""
    };
    let mut text = String::from_utf8_lossy(&bytes).into_owned();
    if params.line_numbers == Some(true) {
        text = numbered(&text, first);
    }
    let text = text + &note + warning;
    Ok(Output {
        seen: vec![FileVersion::new(&path, stamp_of(&metadata))],
        ..Output::text(text)
    })
}

fn numbered(text: &str, first: usize) -> String {
    let lines = text.split_inclusive('\n').zip(first..);
    lines
        .map(|(line, number)| format!("{number}\t{line}"))
        .collect()
}

/// The lines, and a note where they are not all that there is.
fn read_lines(mut file: impl BufRead, first: usize, limit: usize) -> io::Result<(Vec<u8>, String)> {
    for line in 1..first {
        if file.skip_until(b'\n')? == 0 {
            return Ok((
                Vec::new(),
                format!("[the file has only {} lines]", line - 1),
            ));
        }
    }
    let mut bytes = Vec::new();
    let mut lines = 0;
    while lines < limit {
        let start = bytes.len();
        if file
            .by_ref()
            .take((RESULT_BYTES + 1 - start) as u64)
            .read_until(b'\n', &mut bytes)?
            == 0
        {
            let note = if bytes.is_empty() {
                "[no text here]"
            } else {
                ""
            };
            return Ok((bytes, note.to_owned()));
        }
        if bytes.len() > RESULT_BYTES {
            if lines == 0 {
                return Ok((
                    bytes,
                    format!("\n[cut: line {first} is over {RESULT_BYTES} bytes long]"),
                ));
            }
            bytes.truncate(start);
            return Ok((bytes, more_from(first + lines)));
        }
        lines += 1;
    }
    let note = if file.fill_buf()?.is_empty() {
        String::new()
    } else {
        more_from(first + lines)
    };
    Ok((bytes, note))
}

fn more_from(line: usize) -> String {
    format!("[cut: there is more; read on with offset {line}]")
}
