//! Times as they are stored, and as they stand in JSON.

use std::time::{Duration, SystemTime};

serde_with::serde_conv!(
    pub(crate) Rfc3339,
    SystemTime,
    |time: &SystemTime| humantime::format_rfc3339_millis(*time).to_string(),
    |text: String| humantime::parse_rfc3339(&text)
);

pub(crate) fn time_of(millis: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis.unsigned_abs())
}

pub(crate) fn now_millis() -> i64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |since| since.as_millis() as i64)
}
