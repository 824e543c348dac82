use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory};

use crate::failure::Outcome;

#[derive(Args)]
pub struct Man {
    /// Where muster.1 and a page for each command go
    folder: PathBuf,
}

impl Man {
    pub fn run(self) -> Outcome {
        std::fs::create_dir_all(&self.folder)?;
        clap_mangen::generate_to(crate::Cli::command(), &self.folder)?;
        Ok(ExitCode::SUCCESS)
    }
}
