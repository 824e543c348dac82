//! Staying with a run in this process: its progress, signals, and how it ends.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use muster::{Engine, Error, Report, Run, RunStatus};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::{FAILED, Failure, INTERRUPTED, Outcome, PAUSED};
use crate::terminal::{self, Progress, note, print, print_json};

const REDRAW: Duration = Duration::from_millis(100);

#[derive(Args, Clone, Copy)]
pub struct Output {
    /// Print the result as one JSON object
    #[arg(long, conflicts_with = "events")]
    pub json: bool,
    /// Print events as JSON lines as they happen, in place of the answer
    #[arg(long)]
    events: bool,
    /// Print no progress, only risks, gates and errors
    #[arg(long, short)]
    quiet: bool,
}

/// An engine for commands that own a run. On a terminal, it asks at gates in place.
pub fn engine(temporal: Option<&str>) -> Result<Engine, Failure> {
    let builder = crate::engines::owning(temporal)?;
    Ok(if is_interactive() {
        builder.on_gate(terminal::ask_at_gate)
    } else {
        builder
    }
    .build()?)
}

pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Takes the signals over before the run exists, so that none can come between its start and this.
pub struct Follower {
    output: Output,
    signals: [Signal; 3],
}

impl Follower {
    pub fn new(output: Output) -> Result<Self, Failure> {
        // With this one handled, a file size limit gives an error to report instead of killing the process.
        let too_large = SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw());
        Ok(Self {
            output,
            signals: [
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
                signal(too_large)?,
            ],
        })
    }

    pub async fn follow(
        self,
        engine: &Engine,
        starting: impl Future<Output = Result<Run, Error>>,
    ) -> Result<Report, Failure> {
        let Self {
            output,
            signals: [mut interrupt, mut terminate, _],
        } = self;
        // An MCP server can take long to start. A signal in the first moments waits until there is a run to name.
        let given_up = async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        };
        let mut run = tokio::select! {
        biased;
        run = starting => run?,
        () = given_up => return Err(Failure::interrupted()),
        };
        let (control, mut progress) = (run.control(), Progress::new(output.quiet, !output.events));
        let (mut prints_events, mut is_first, mut ticks) =
            (output.events, true, tokio::time::interval(REDRAW));
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                _ = interrupt.recv() => control.interrupt(),
                _ = terminate.recv() => control.interrupt(),
                _ = ticks.tick(), if progress.is_live() => progress.redraw(),
                event = run.next_event() => {
                    let Some(event) = event else { break };
                    if std::mem::take(&mut is_first) && progress.is_live() {
                        recall_earlier(engine, &event, &mut progress).await;
                    }
                    progress.show(&event);
                    // A reader that has gone is no reason to stop the work.
                    prints_events = prints_events && print_json(&event).is_ok();
                }
            }
        }
        Ok(run.finish().await?)
    }
}

/// A resumed run's counts and spending include what came before.
async fn recall_earlier(engine: &Engine, first: &muster::Event, progress: &mut Progress) {
    let mut after = 0;
    while after + 1 < first.seq
        && let Ok(page @ [.., last]) = engine.events(&first.run, after).await.as_deref()
    {
        page.iter()
            .filter(|event| event.seq < first.seq)
            .for_each(|event| progress.recall(event));
        after = last.seq;
    }
}

/// Prints the answer on stdout, and on stderr how the run stands and what to type next.
pub fn conclude(report: &Report, output: Output) -> Outcome {
    let printed = match &report.output {
        _ if output.json => print_json(report),
        Some(answer) if !output.events => print(answer.trim_end()),
        _ => Ok(()),
    };
    if !output.quiet || report.status != RunStatus::Done {
        note(&terminal::closing(report));
    }
    match printed {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::from(match report.status {
            RunStatus::Done => 0,
            RunStatus::Paused => PAUSED,
            // Workers go on with a run that this process was told to stop following.
            RunStatus::Interrupted | RunStatus::Running => INTERRUPTED,
            _ => FAILED,
        })),
    }
}

/// Takes SIGINT and SIGTERM over at once, and ends at the first of them.
pub fn told_to_stop() -> std::io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    })
}
