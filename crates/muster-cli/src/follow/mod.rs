//! Staying with a run in this process: its progress, signals, and how it ends.

mod signals;

use std::cell::RefCell;
use std::collections::HashSet;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use futures_util::TryStreamExt;
use muster::{Engine, Error, Event, EventKind, Report, Run, RunStatus, RunView, Until};
use tokio::sync::watch;
use tokio::time::MissedTickBehavior;

pub use self::signals::StopSignals;
use crate::commands::FleetFlags;
use crate::failure::{FAILED, Failure, INTERRUPTED, Outcome, PAUSED};
use crate::terminal::{self, Messages, Progress, is_interactive, note, print, print_json};

const REDRAW: Duration = Duration::from_millis(100);
/// A signal in the first moments of a start waits this long, so that there is a run to resume.
const START_GRACE: Duration = Duration::from_secs(1);

#[derive(Args, Clone, Copy)]
pub struct OutputFlags {
    /// Print the result as one JSON object
    #[arg(long, conflicts_with = "events")]
    pub json: bool,
    /// Print events as JSON lines as they happen, in place of the answer
    #[arg(long)]
    events: bool,
    /// Print no progress, only warnings, gates and errors
    #[arg(long, short)]
    quiet: bool,
}

/// Shows one run that this process starts or resumes. On a terminal, it asks at gates in place.
pub struct Follower {
    pub engine: Engine,
    output: OutputFlags,
    /// The live rows and the questions at gates both read it.
    view: watch::Sender<RunView>,
    /// A report can have more, such as a message that nobody read.
    risks_shown: RefCell<HashSet<muster::Risk>>,
}

impl Follower {
    pub fn new(fleet: &FleetFlags, output: OutputFlags) -> Result<Self, Failure> {
        let view = watch::Sender::new(RunView::new(""));
        let mut builder = crate::engines::for_running(fleet)?;
        if is_interactive() {
            let view = view.subscribe();
            builder = builder.on_gate(move |gate| terminal::ask_at_gate(gate, view.clone()));
        }
        Ok(Self {
            engine: builder.build()?,
            output,
            view,
            risks_shown: RefCell::default(),
        })
    }

    /// Takes the signals over before the run exists, so that none can kill it unawares.
    pub async fn start_and_follow(
        &self,
        starting: impl Future<Output = Result<Run, Error>>,
    ) -> Result<Report, Failure> {
        let mut signals = StopSignals::take_over()?;
        // An MCP server can take long to start.
        let given_up = async {
            tokio::time::sleep(START_GRACE).await;
            signals.received().await;
        };
        let run = tokio::select! {
            biased;
            run = starting => run?,
            () = given_up => return Err(Failure::interrupted()),
        };
        self.follow(run, signals).await
    }

    pub async fn follow(&self, mut run: Run, mut signals: StopSignals) -> Result<Report, Failure> {
        let control = run.control();
        let progress = Progress::new(self.output.quiet, !self.output.events);
        let needs_view = progress.is_live() || is_interactive();
        self.view.send_replace(RunView::new(run.id()));
        let mut prints_events = self.output.events;
        let mut messages = is_interactive().then(|| Messages::listen(progress.is_live()));
        let mut ticks = tokio::time::interval(REDRAW);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                () = signals.received() => control.interrupt(),
                _ = ticks.tick(), if progress.is_live() => progress.redraw(&self.view.borrow()),
                Some(line) = async { messages.as_mut()?.next().await } => {
                    self.tell(run.id(), &line).await;
                }
                event = run.next_event() => {
                    let Some(event) = event else { break };
                    if needs_view {
                        self.add_to_view(&event).await?;
                    }
                    progress.show(&event);
                    if opens_a_gate(&event) {
                        terminal::ring();
                    }
                    self.risks_shown.borrow_mut().extend(event.kind.risk());
                    // A reader that has gone is no reason to stop the work.
                    prints_events = prints_events && print_json(&event).is_ok();
                }
            }
        }
        terminal::ring();
        Ok(run.finish().await?)
    }

    /// `@task words` goes to one task, and any other line to all.
    async fn tell(&self, run: &str, line: &str) {
        let (task, text) = match line.strip_prefix('@') {
            Some(addressed) => {
                let parts = addressed.split_once(char::is_whitespace);
                let (task, text) = parts.unwrap_or((addressed, ""));
                (Some(task), text)
            }
            None => (None, line),
        };
        if let Err(error) = self.engine.tell(run, task, text).await {
            note(&format!("not sent: {line}\n  {error}"));
        }
    }

    /// The first event of a resumed run is not the run's first, and those before it are read from the store.
    async fn add_to_view(&self, event: &Event) -> Result<(), Error> {
        let known = self.view.borrow().seq;
        if known + 1 < event.seq {
            let mut view = self.view.borrow().clone();
            let mut stored = self.engine.follow(&event.run, known, Until::CaughtUp);
            while let Some(earlier) = stored.try_next().await?
                && earlier.seq < event.seq
            {
                view.apply(&earlier);
            }
            self.view.send_replace(view);
        }
        self.view.send_modify(|view| view.apply(event));
        Ok(())
    }

    /// Prints the answer on stdout, and on stderr how the run stands and what to type next.
    pub async fn conclude(&self, report: &Report) -> Outcome {
        let printed = match &report.output {
            _ if self.output.json => print_json(report),
            Some(answer) if !self.output.events => print(answer.trim_end()),
            _ => Ok(()),
        };
        if !self.output.quiet || report.status != RunStatus::Done {
            // Reading a large run's view takes time, and only its gates are wanted here.
            let mut gates = Vec::new();
            if !report.gates.is_empty() {
                let view = self.engine.view(&report.run).await?;
                gates.extend(view.gates().cloned());
            }
            note(&terminal::closing_lines(report, &gates, false));
        } else {
            if report.checks.is_empty()
                && let Some(line) = terminal::unchecked(report)
            {
                note(line);
            }
            let shown = self.risks_shown.borrow();
            for risk in report
                .risk_details
                .iter()
                .filter(|risk| !shown.contains(*risk))
            {
                note(&format!("RISK: {risk}"));
            }
        }
        match printed {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(exit_code(report.status)),
        }
    }
}

fn opens_a_gate(event: &Event) -> bool {
    matches!(
        event.kind,
        EventKind::Gate {
            decision: None,
            withdrawn: false,
            ..
        }
    )
}

fn exit_code(status: RunStatus) -> ExitCode {
    ExitCode::from(match status {
        RunStatus::Done => 0,
        RunStatus::Paused => PAUSED,
        // Workers go on with a run that this process was told to stop following.
        RunStatus::Interrupted | RunStatus::Running => INTERRUPTED,
        _ => FAILED,
    })
}
