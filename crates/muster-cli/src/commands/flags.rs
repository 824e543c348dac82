//! The flags that pick a team and set its checks, gates and budget.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use muster::{Budget, Effort, Engine, Error, ReviewPolicy, Team};

use super::input::read_file_or_stdin;
use crate::failure::Failure;
use crate::terminal::note;

#[derive(Args, Clone)]
pub struct TeamFlags {
    /// The team file [default: muster.yaml, or else the built-in team]
    #[arg(short = 't', long = "team", value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// provider/model, in place of the team file's own; repeat it for fallbacks
    #[arg(long)]
    pub model: Vec<String>,
    /// How much models reason: none, minimal, low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL", value_parser = effort)]
    effort: Option<Effort>,
    /// Let commands do all that you can
    #[arg(long)]
    no_sandbox: bool,
}

impl TeamFlags {
    pub fn load(&self, engine: &Engine) -> Result<Team, Failure> {
        let team = engine
            .load_team(self.file.as_deref())
            .map_err(with_file_hint)?;
        if self.file.is_none()
            && let Some(above) = team_file_above()
        {
            let above = above.display();
            note(&format!(
                "the repository's {above} is not read from this folder; `-t {above}` uses it"
            ));
        }
        Ok(self.add_to(with_models(team, &self.model)))
    }

    /// All but the models.
    pub fn add_to(&self, mut team: Team) -> Team {
        if let Some(effort) = self.effort {
            team = team.effort(effort);
        }
        if self.no_sandbox {
            team = team.without_sandbox();
        }
        team
    }
}

pub fn with_models(team: Team, models: &[String]) -> Team {
    match models.split_first() {
        Some((first, fallbacks)) => fallbacks.iter().fold(team.model(first), Team::fallback),
        None => team,
    }
}

fn effort(text: &str) -> Result<Effort, &'static str> {
    text.parse()
        .map_err(|_| "use none, minimal, low, medium, high, xhigh or max")
}

pub fn tokens(text: &str) -> Result<u64, &'static str> {
    Budget::tokens_in(text).ok_or("give a number such as 12000, 12,000 or 200k")
}

fn review_policy(text: &str) -> Result<ReviewPolicy, &'static str> {
    text.parse().map_err(|_| "use always, auto or never")
}

/// The way to the nearest team file further up in this repository, where this folder has none.
fn team_file_above() -> Option<PathBuf> {
    const NAME: &str = "muster.yaml";
    let here = std::env::current_dir().ok()?;
    let to_the_root = here
        .ancestors()
        .position(|folder| folder.join(".git").exists())?;
    let mut folders = here.ancestors().take(to_the_root + 1);
    let steps_up = folders.position(|folder| folder.join(NAME).is_file())?;
    (steps_up > 0).then(|| Path::new(&"../".repeat(steps_up)).join(NAME))
}

/// The only misuse in loading a team is a file whose name is nearly the default.
fn with_file_hint(error: Error) -> Failure {
    match error {
        Error::Usage(_) => Failure::from(error).hint("-t FILE reads a team file of any name"),
        _ => error.into(),
    }
}

/// A team, with the gates and budgets that it runs under.
#[derive(Args, Clone)]
pub struct RunFlags {
    #[command(flatten)]
    pub team: TeamFlags,
    #[command(flatten)]
    pub limits: LimitFlags,
    #[command(flatten)]
    pub fleet: FleetFlags,
}

impl RunFlags {
    pub fn load_team(&self, engine: &Engine) -> Result<Team, Failure> {
        let team = self.limits.add_to(self.team.load(engine)?);
        Ok(self.fleet.add_to(team))
    }
}

/// Which machines do the work.
#[derive(Args, Clone, Default)]
pub struct FleetFlags {
    /// Have the workers on this Temporal server do the work
    #[arg(long, value_name = "HOST:PORT")]
    pub temporal: Option<String>,
    /// Have them fetch the repository from this git remote, by its name or URL, so that they share no folder; implies --worktrees
    #[arg(long, value_name = "URL", requires = "temporal")]
    pub remote: Option<String>,
}

impl FleetFlags {
    pub fn add_to(&self, team: Team) -> Team {
        match self.remote {
            Some(_) => team.worktrees(),
            None => team,
        }
    }
}

/// What a run may do without a person, and may spend.
#[derive(Args, Clone)]
pub struct LimitFlags {
    /// Wait for a person at `plan`, between `rounds`, or at each call of the named tool
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    approve: Vec<String>,
    /// Commands that need no approval, such as "cargo test*"; repeat it for more
    #[arg(long, value_name = "PATTERN")]
    allow: Vec<String>,
    /// The budget in tokens, such as 200k
    #[arg(long, value_name = "N", value_parser = tokens)]
    max_tokens: Option<u64>,
    /// The budget in US dollars
    #[arg(long, value_name = "USD")]
    max_cost: Option<f64>,
    /// Sit out an outage or a usage limit for this long before pausing, such as 8h
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
}

impl LimitFlags {
    pub fn add_to(&self, mut team: Team) -> Team {
        for kind in &self.approve {
            team = team.approve(kind);
        }
        for pattern in &self.allow {
            team = team.allow(pattern);
        }
        if let Some(tokens) = self.max_tokens {
            team = team.max_tokens(tokens);
        }
        if let Some(dollars) = self.max_cost {
            team = team.max_cost(dollars);
        }
        if let Some(longest) = self.wait {
            team = team.wait(longest);
        }
        team
    }
}

/// What a run must hold to before it is done, besides what its team file says.
#[derive(Args, Clone, Default)]
pub struct CheckFlags {
    /// A command that must succeed on the finished work, run by muster itself; repeat it for more
    #[arg(long = "check", value_name = "COMMAND")]
    pub checks: Vec<String>,
    /// Run no check on the finished work, not even the project's test command
    #[arg(long, conflicts_with = "checks")]
    pub no_check: bool,
    /// Which changes a reviewer reads: always, auto or never [default: auto, which is those that lose a test, and a backlog's]
    #[arg(long, value_name = "WHEN", value_parser = review_policy)]
    pub review: Option<ReviewPolicy>,
    /// Files that no agent may change, delete or add, as in .gitignore; repeat it for more
    #[arg(long, value_name = "PATTERN")]
    pub protect: Vec<String>,
}

impl CheckFlags {
    pub fn add_to(&self, mut team: Team) -> Team {
        if self.no_check {
            team = team.without_checks();
        }
        if let Some(when) = self.review {
            team = team.review(when);
        }
        for command in &self.checks {
            team = team.check(command);
        }
        for pattern in &self.protect {
            team = team.protect(pattern);
        }
        team
    }
}

/// Where a run's tasks work.
#[derive(Args)]
pub struct WorktreeFlags {
    /// Give each task a git worktree, and land the work on one branch
    #[arg(long)]
    worktrees: bool,
    /// The commit that worktrees start from [default: HEAD]; implies --worktrees
    #[arg(long, value_name = "REF")]
    base: Option<String>,
}

impl WorktreeFlags {
    pub fn add_to(&self, team: Team) -> Team {
        match &self.base {
            Some(base) => team.base(base),
            None if self.worktrees => team.worktrees(),
            None => team,
        }
    }
}

#[derive(Args)]
pub struct BacklogFlag {
    /// Make a task of each open item of a Markdown checklist, or of a JSON array of {number, title, body}; - is standard input
    #[arg(long, value_name = "FILE")]
    backlog: Option<PathBuf>,
}

impl BacklogFlag {
    pub fn add_to(&self, team: Team) -> Result<Team, Failure> {
        let Some(file) = &self.backlog else {
            return Ok(team);
        };
        let text = read_file_or_stdin(file).map_err(Failure::usage)?;
        team.backlog(&text)
            .map_err(|error| Failure::usage(format!("{}: {error}", file.display())))
    }
}
