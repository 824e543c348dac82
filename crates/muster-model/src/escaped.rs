//! Tool results as JSON. Every request repeats all earlier results, and escaping them is the largest cost of a long
//! conversation, so a result that is sent again and again is escaped once.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use crate::ToolResult;

/// Keeping the JSON doubles a result's memory, which short conversations would gain nothing from.
const SENDS_BEFORE_KEEPING: u8 = 4;

/// A cache, which is no part of a result's value.
#[derive(Debug, Default)]
pub(crate) struct Escaped {
    sends: AtomicU8,
    json: OnceLock<Option<Box<RawValue>>>,
}

impl Clone for Escaped {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Escaped {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

pub(crate) enum ResultText<'a> {
    Plain(&'a ToolResult),
    /// Where the protocol has no flag for an error.
    Flagged(&'a ToolResult),
}

impl Serialize for ResultText<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let ToolResult { text, escaped, .. } = match self {
            Self::Flagged(result) if result.is_error => {
                return to.collect_str(&format_args!("error: {}", result.text));
            }
            Self::Flagged(result) | Self::Plain(result) => result,
        };
        if escaped.json.get().is_none()
            && escaped.sends.fetch_add(1, Relaxed) < SENDS_BEFORE_KEEPING
        {
            return text.serialize(to);
        }
        match escaped.json.get_or_init(|| to_raw_value(text).ok()) {
            Some(json) => json.serialize(to),
            None => text.serialize(to),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_is_the_same_json_however_often_it_is_sent() {
        let good = ToolResult::new("1", "a\n\"好\"", false);
        let bad = ToolResult::new("2", "no\n", true);
        for _ in 0..10 {
            let texts = [
                ResultText::Flagged(&good),
                ResultText::Plain(&bad),
                ResultText::Flagged(&bad),
            ];
            assert_eq!(
                serde_json::to_string(&texts).unwrap(),
                r#"["a\n\"好\"","no\n","error: no\n"]"#
            );
        }
    }
}
