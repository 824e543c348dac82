//! How a text file is saved, which a change to its text has to keep.

use memchr::{memchr_iter, memmem};

pub(super) const BYTE_ORDER_MARK: &str = "\u{feff}";

/// An error where a file that starts so has several bytes for each ASCII character.
pub(super) fn refuse_wide_encoding(start: &[u8], given: &str) -> Result<(), String> {
    let encoding = match start {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "UTF-32",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "UTF-16",
        _ => return Ok(()),
    };
    Err(format!(
        "`{given}` is {encoding}, and file tools take only UTF-8; use a command such as `iconv -f {encoding} -t UTF-8`"
    ))
}

pub(super) fn as_crlf(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', "\r\n")
}

/// `start` may end inside a character.
pub(super) fn is_not_utf8(start: &[u8]) -> bool {
    std::str::from_utf8(start).is_err_and(|error| error.error_len().is_some())
}

/// `content` as the file that began with `start` was saved, and notes on that for the model.
pub(super) fn in_the_form_of(start: &[u8], mut content: String) -> (String, Vec<&'static str>) {
    let mut notes = Vec::new();
    if start.contains(&0) || content.is_empty() {
        return (content, notes);
    }
    let lines = memchr_iter(b'\n', start).count();
    let crlf_lines = memmem::find_iter(start, "\r\n").count();
    let spells_out_mixed_ends = crlf_lines < lines && content.contains("\r\n");
    if crlf_lines * 2 > lines && !spells_out_mixed_ends {
        content = as_crlf(&content);
        notes.push("It keeps its CRLF line ends; file_edit can replace them.");
    }
    if start.starts_with(BYTE_ORDER_MARK.as_bytes()) && !content.starts_with(BYTE_ORDER_MARK) {
        content.insert_str(0, BYTE_ORDER_MARK);
        notes.push("It keeps its byte order mark.");
    }
    if is_not_utf8(start) && !content.is_ascii() {
        notes.push("It was in another encoding, and is now UTF-8.");
    }
    (content, notes)
}
