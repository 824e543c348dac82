mod agent;
mod cancel;
mod check;
mod debate;
mod decide;
mod deliver;
mod diff;
mod doctor;
mod events;
mod flags;
mod followup;
mod init;
mod input;
mod man;
mod mcp;
mod memory;
mod merge;
mod message;
mod plan;
mod pr;
mod prune;
mod rerun;
mod resume;
mod roleplay;
mod run;
mod runs;
mod serve;
mod show;
mod start;
mod tell;
mod transcript;
mod undo;
mod watch;
mod worker;

use clap::{Args, CommandFactory, Subcommand};
use muster::{Decision, Engine};

pub use self::flags::FleetFlags;
use crate::failure::{Failure, Outcome};

#[derive(Subcommand)]
pub enum Command {
    /// Take a goal to a result, or run a team file's tasks
    Run(run::Run),
    /// Give one prompt to one agent
    Agent(agent::Agent),
    /// Plan a goal, and print it as a team file for `run -t`
    Plan(plan::Plan),
    /// Plan, review, approve, execute, verify and accept a change
    Deliver(deliver::Deliver),
    /// Argue for and against a motion, then judge it
    Debate(debate::Debate),
    /// Plan, do the work, and criticise it
    Roleplay(roleplay::Roleplay),
    /// Go on with a run from where it stopped
    Resume(resume::Resume),
    /// Tell a run's agents something while they work
    Tell(tell::Tell),
    /// Start a run that goes on from one that has ended
    Followup(followup::Followup),
    /// Run again only the tasks that have changed
    Rerun(rerun::Rerun),
    /// Approve an open gate, and go on
    Approve(decide::Decide),
    /// Reject an open gate, and go on
    Reject(decide::Decide),
    /// Answer an open gate in words, with a new budget or with `always`, and go on
    Answer(decide::Answer),
    /// End a run for good
    Cancel(cancel::Cancel),
    /// List the runs, newest first
    Runs(runs::Runs),
    /// Show a run's tasks, costs, gates and result
    Show(show::Show),
    /// Print a run's changes as a patch
    Diff(diff::Diff),
    /// Merge a done run's branch into the checkout, and remove it
    Merge(merge::Merge),
    /// Push a done run's branch, and open or update its pull request
    Pr(pr::Pr),
    /// Take each issue with a label to a pull request, and look after that
    Watch(watch::Watch),
    /// Take back what a run changed in this folder
    Undo(undo::Undo),
    /// Print a run's events as JSON lines
    Events(events::Events),
    /// Validate a team file, and say what it could reach
    Check(check::Check),
    /// List or forget what agents remember of this folder
    Memory(memory::Memory),
    /// Write a commented team file
    Init(init::Init),
    /// Check the store, the sandbox and the keys, and with --model what that model can do
    Doctor(doctor::Doctor),
    /// Delete old runs that have ended, with their merged branches
    Prune(prune::Prune),
    /// Watch and steer runs in a browser
    Serve(serve::Serve),
    /// Serve muster to another agent, over MCP on standard input and output
    Mcp(mcp::Mcp),
    /// Work on the runs that are started with --temporal
    Worker(worker::Worker),
    /// Print the JSON Schema of a team file, for editors
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages
    #[command(hide = true)]
    Man(man::Man),
}

impl Command {
    pub async fn run(self) -> Outcome {
        match self {
            Self::Run(command) => command.run().await,
            Self::Agent(command) => command.run().await,
            Self::Plan(command) => command.run().await,
            Self::Deliver(command) => command.run().await,
            Self::Debate(command) => command.run().await,
            Self::Roleplay(command) => command.run().await,
            Self::Resume(command) => command.run().await,
            Self::Tell(command) => command.run().await,
            Self::Followup(command) => command.run().await,
            Self::Rerun(command) => command.run().await,
            Self::Approve(command) => command.run(Decision::approve()).await,
            Self::Reject(command) => command.run(Decision::reject()).await,
            Self::Answer(command) => command.run().await,
            Self::Cancel(command) => command.run().await,
            Self::Runs(command) => command.run().await,
            Self::Show(command) => command.run().await,
            Self::Diff(command) => command.run().await,
            Self::Merge(command) => command.run().await,
            Self::Pr(command) => command.run().await,
            Self::Watch(command) => command.run().await,
            Self::Undo(command) => command.run().await,
            Self::Events(command) => command.run().await,
            Self::Check(command) => command.run().await,
            Self::Memory(command) => command.run().await,
            Self::Init(command) => command.run(),
            Self::Doctor(command) => command.run().await,
            Self::Prune(command) => command.run().await,
            Self::Serve(command) => command.run().await,
            Self::Worker(command) => command.run().await,
            Self::Mcp(command) => command.run().await,
            Self::Schema => print_and_succeed(&format!("{:#}", muster::Team::file_schema())),
            Self::Completions { shell } => print_and_succeed(&completion_script(shell)),
            Self::Man(command) => command.run(),
        }
    }
}

fn completion_script(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Cli::command(), "muster", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

fn print_and_succeed(text: &str) -> Outcome {
    crate::terminal::print(text)?;
    Ok(std::process::ExitCode::SUCCESS)
}

#[derive(Args)]
struct RunArgument {
    /// A run's id, or the start of it [default: this folder's newest run]
    run: Option<String>,
}

impl RunArgument {
    async fn id(self, engine: &Engine) -> Result<String, Failure> {
        match self.run {
            Some(run) => Ok(run),
            None => Ok(engine.latest().await?),
        }
    }
}
