//! muster's own log, on standard error, for users who set `MUSTER_LOG`.

use std::io::{self, Write};

use muster::Environment;
use tracing_subscriber::filter::{ParseError, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::terminal::note;

/// The names of all of muster's crates start with this.
const OUR_CRATES: &str = "muster";

pub fn start() {
    let environment = Environment::inherited();
    let Some(setting) = environment.get("MUSTER_LOG") else {
        return;
    };
    let filter = match filter_for(setting) {
        Ok(filter) => filter,
        Err(error) => return note(&format!("MUSTER_LOG is ignored: {error}")),
    };
    if filter.iter().next().is_none() {
        return note("MUSTER_LOG is ignored: it takes a level such as `debug`, or `muster=debug`");
    }
    let format = tracing_subscriber::fmt::layer()
        .with_ansi(false)
        .with_writer(|| LogLine);
    let subscriber = tracing_subscriber::registry().with(filter).with(format);
    if subscriber.try_init().is_ok() {
        tracing::debug!(version = env!("CARGO_PKG_VERSION"), "started");
    }
}

/// Other crates may log keys or prompts, so no setting turns theirs on.
fn filter_for(setting: &str) -> Result<Targets, ParseError> {
    let asked: Targets = setting.parse()?;
    let mut filter = Targets::new();
    if let Some(level) = asked.default_level() {
        filter = filter.with_target(OUR_CRATES, level);
    }
    let ours = asked
        .into_iter()
        .filter(|(target, _)| target.starts_with(OUR_CRATES));
    Ok(filter.with_targets(ours))
}

/// Prints above the live rows. The formatter writes each event in one piece.
struct LogLine;

impl Write for LogLine {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        note(String::from_utf8_lossy(line).trim_end());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    #[test]
    fn no_setting_turns_on_another_crates_log() {
        for setting in [
            "trace",
            "muster=trace,rmcp=trace",
            "rmcp,5",
            "=trace,muster",
        ] {
            let filter = super::filter_for(setting).unwrap();

            assert!(filter.would_enable("muster_model::client", &Level::TRACE));
            assert!(!filter.would_enable("rmcp::service", &Level::ERROR));
        }
    }
}
