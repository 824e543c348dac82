use std::process::ExitCode;

use clap::Args;

use super::RunArgument;
use crate::failure::Outcome;
use crate::terminal::note;

#[derive(Args)]
pub struct Merge {
    #[command(flatten)]
    run: RunArgument,
}

impl Merge {
    pub async fn run(self) -> Outcome {
        let engine = crate::engines::for_reading()?;
        let merged = engine.merge(&self.run.id(&engine).await?).await?;
        note(&match merged.kept {
            Some(why) => format!("merged {}, and kept it: {why}", merged.branch),
            None => format!("merged {}, and removed it", merged.branch),
        });
        if merged.commits_of_the_base > 0 {
            note(&format!(
                "{} commit(s) of the run's base came along, which the checkout did not have",
                merged.commits_of_the_base
            ));
        }
        Ok(ExitCode::SUCCESS)
    }
}
