use std::process::ExitCode;

use clap::Args;
use muster::Engine;
use muster_web::Dashboard;
use tokio::signal::unix::{SignalKind, signal};

use super::start::Terms;
use crate::failure::{Failure, Outcome};
use crate::terminal::{note, print};

#[derive(Args)]
pub struct Serve {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    #[command(flatten)]
    terms: Terms,
}

impl Serve {
    pub async fn run(self) -> Outcome {
        let (engine, port) = (crate::traces::traced(Engine::builder()).build()?, self.port.unwrap_or_default());
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let taken = |error| {
            Failure::usage(format!("port {port} cannot be used: {error}")).hint("without --port, a free one is taken")
        };
        let dashboard = Dashboard::bind(port).await.map_err(taken)?;
        print(&dashboard.url())?;
        note("Open that address. Whoever has it can start and steer runs. Ctrl-C stops the server.");
        tokio::select! {
            served = dashboard.serve(engine, move |engine| self.terms.load(engine)) => served?,
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        note("stopped; runs that were going here are interrupted, and `muster resume RUN` goes on");
        Ok(ExitCode::SUCCESS)
    }
}
