use std::process::ExitCode;

use clap::Args;
use muster::{Engine, Error};
use muster_web::{Dashboard, Shutdown};

use super::flags::{CheckFlags, RunFlags};
use crate::failure::{Failure, Outcome};
use crate::follow::StopSignals;
use crate::terminal::{note, print};

#[derive(Args)]
pub struct Serve {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    checks: CheckFlags,
}

impl Serve {
    pub async fn run(self) -> Outcome {
        let engine = crate::engines::for_running(&self.flags.fleet)?.build()?;
        // A bad team is better reported now than at the first run.
        let _team = self.flags.load_team(&engine)?;
        let mut signals = StopSignals::take_over()?;
        let port = self.port.unwrap_or_default();
        let taken = |error| {
            Failure::usage(format!("port {port} cannot be used: {error}"))
                .hint("without --port, a free one is taken")
        };
        let dashboard = Dashboard::bind(port).await.map_err(taken)?;
        print(&dashboard.url())?;
        note(
            "Open that address. Whoever has it can start and steer runs. Ctrl-C stops the server.",
        );
        let load_team = move |engine: &Engine| {
            let team = self.flags.load_team(engine);
            let team = team.map_err(|failure| Error::Usage(failure.to_string()))?;
            Ok(self.checks.add_to(team))
        };
        let shutdown = Shutdown::default();
        tokio::select! {
            served = dashboard.serve(engine, shutdown.clone(), load_team) => served?,
            () = signals.received() => {}
        }
        tokio::select! {
            () = shutdown.interrupt_all() => {}
            () = signals.received() => {}
        }
        note("stopped; runs that were going here are interrupted, and `muster resume RUN` goes on");
        Ok(ExitCode::SUCCESS)
    }
}
