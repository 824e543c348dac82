//! Goals and prompts, from an argument or from standard input.

use std::io::Read;

const STDIN_BYTES: u64 = 4 << 20;

/// The argument itself, or standard input where it is `-`.
pub fn text_or_stdin(argument: &str) -> Result<String, String> {
    if argument == "-" {
        read_stdin()
    } else {
        Ok(argument.to_owned())
    }
}

pub fn read_stdin() -> Result<String, String> {
    let mut bytes = Vec::new();
    let mut limited = std::io::stdin().take(STDIN_BYTES + 1);
    if let Err(error) = limited.read_to_end(&mut bytes) {
        return Err(format!("standard input cannot be read: {error}"));
    }
    if bytes.len() as u64 > STDIN_BYTES {
        return Err("standard input is over the limit of 4 MiB".to_owned());
    }
    let text = String::from_utf8(bytes).map_err(|_| "standard input is not UTF-8 text")?;
    let text = text.trim_start_matches('\u{feff}').trim();
    Ok(text.replace("\r\n", "\n"))
}
