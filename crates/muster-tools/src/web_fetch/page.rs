//! A download as text.

use encoding_rs::{Encoding, UTF_8};

use super::Download;
use crate::ToolError;

/// Parsing takes time in the square of how deep tags nest.
const MOST_TAGS: usize = 50_000;
/// So wide that no line of code is wrapped.
const LINE_WIDTH: usize = 2000;
const CUT: &str = "\n[the page is too large, and the rest of it was not read]";

pub(super) fn text_of(download: &Download) -> Result<String, ToolError> {
    let Download {
        url, content_type, ..
    } = download;
    let charset = content_type.split("charset=").nth(1).unwrap_or_default();
    let encoding = Encoding::for_label(charset.trim_matches(['"', ';']).as_bytes());
    let (text, ..) = encoding.unwrap_or(UTF_8).decode(&download.body);
    if text.contains('\0') {
        return Err(format!("{url} is not text: its type is `{content_type}`").into());
    }
    let mut is_cut = download.is_cut;
    let mut text = if content_type.contains("html") {
        let end = text.match_indices('<').nth(MOST_TAGS).map(|(at, _)| at);
        is_cut |= end.is_some();
        markdown_of(&text[..end.unwrap_or(text.len())])?
    } else {
        text.into_owned()
    };
    if is_cut {
        text.push_str(CUT);
    }
    Ok(text)
}

fn markdown_of(html: &str) -> Result<String, html2text::Error> {
    html2text::config::plain()
        .raw_mode(true)
        .allow_width_overflow()
        .string_from_read(html.as_bytes(), LINE_WIDTH)
}
