use std::process::ExitCode;

use clap::Args;

use super::RunArgument;
use crate::failure::Outcome;
use crate::terminal::note;

#[derive(Args)]
pub struct Undo {
    #[command(flatten)]
    run: RunArgument,
}

impl Undo {
    pub async fn run(self) -> Outcome {
        let engine = crate::engines::for_reading()?;
        let undone = engine.undo(&self.run.id(&engine).await?).await?;
        note(&format!(
            "took back the changes to {} file(s); files that git ignores stay as they are\nto have them again: git cherry-pick --no-commit {}",
            undone.files, undone.kept_as
        ));
        Ok(ExitCode::SUCCESS)
    }
}
