use std::io::{self, BufRead, BufReader, Read};

use schemars::JsonSchema;
use serde::Deserialize;

use super::RESULT_BYTES;
use super::text_form::{is_not_utf8, refuse_wide_encoding};
use crate::image_file::{MOST_IMAGE_BYTES, media_type_of};
use crate::workspace::{file_error, stamp_of};
use crate::{Call, FileVersion, ImageFile, Output, ToolError};

const DEFAULT_LINES: usize = 2000;

/// Read a file or an image. Do this before you change or fix it.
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
    let seen = vec![FileVersion::new(&path, stamp_of(&metadata))];
    let mut file = BufReader::new(file);
    let start = file.fill_buf().map_err(failed)?;
    refuse_wide_encoding(start, &params.path)?;
    if media_type_of(start).is_some() {
        let image = read_image(file).map_err(failed)?;
        return Ok(Output {
            text: image.caption(),
            is_error: false,
            seen,
            images: vec![image],
        });
    }
    let first = params.offset.unwrap_or(1).max(1);
    let limit = params
        .limit
        .filter(|limit| *limit > 0)
        .unwrap_or(DEFAULT_LINES);
    let (bytes, note) = read_lines(file, first, limit).map_err(failed)?;
    if bytes.contains(&0) {
        return Err(format!(
            "`{}` is not a UTF-8 text file ({} bytes)",
            params.path,
            metadata.len()
        )
        .into());
    }
    let warning = if is_not_utf8(&bytes) {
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
        seen,
        ..Output::text(text)
    })
}

fn read_image(file: impl Read) -> io::Result<ImageFile> {
    let mut bytes = Vec::new();
    file.take(MOST_IMAGE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    ImageFile::read(&bytes).map_err(io::Error::other)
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
