use std::process::ExitCode;

use clap::Args;
use muster_web::Dashboard;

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
        let (engine, port) = (
            crate::engines::owning(self.terms.temporal.as_deref())?.build()?,
            self.port.unwrap_or_default(),
        );
        self.terms.load(&engine)?;
        let stop = crate::follow::told_to_stop()?;
        let taken = |error| {
            Failure::usage(format!("port {port} cannot be used: {error}"))
                .hint("without --port, a free one is taken")
        };
        let dashboard = Dashboard::bind(port).await.map_err(taken)?;
        print(&dashboard.url())?;
        note(
            "Open that address. Whoever has it can start and steer runs. Ctrl-C stops the server.",
        );
        tokio::select! {
            served = dashboard.serve(engine, move |engine| self.terms.load(engine)) => served?,
            () = stop => {}
        }
        note("stopped; runs that were going here are interrupted, and `muster resume RUN` goes on");
        Ok(ExitCode::SUCCESS)
    }
}
