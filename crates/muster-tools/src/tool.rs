//! The typed tool trait, and the untyped form in which the engine holds any tool.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{FileVersion, ImageFile, Session, schema_for};

/// Any error. Its message goes to the model as the call's result, and the run goes on.
pub type ToolError = Box<dyn std::error::Error + Send + Sync>;

/// What running a tool does to the world, which decides what happens to a call that a crash cut.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// Changes nothing. A cut call runs again.
    ReadOnly,
    /// Twice is the same as once. A cut call runs again, with the same [`Call::key`].
    Repeatable,
    /// Must not run twice. A cut call's outcome is reported as unknown.
    #[default]
    Once,
}

/// One call of a tool.
#[derive(Clone)]
pub struct Call {
    key: String,
    pub(crate) session: Arc<Session>,
}

impl Call {
    /// For the engine.
    #[doc(hidden)]
    pub fn new(key: String, session: Arc<Session>) -> Self {
        Self { key, session }
    }

    /// Unique to this call and the same after a resume: pass it on as an idempotency key.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The folder that the agent works in.
    pub fn workspace(&self) -> &std::path::Path {
        self.session.workspace.root()
    }
}

/// A tool with typed arguments. The doc comments on [`Tool::Params`] are what the model reads about it.
pub trait Tool: Send + Sync + 'static {
    /// Matches `[A-Za-z0-9_-]{1,64}`.
    const NAME: &'static str;
    /// See [`Effect`].
    const EFFECT: Effect = Effect::Once;
    /// The arguments. A call whose JSON does not fit goes back to the model with the reason.
    type Params: DeserializeOwned + JsonSchema + Send;

    /// Does the work.
    fn run(
        &self,
        params: Self::Params,
        call: Call,
    ) -> impl Future<Output = Result<String, ToolError>> + Send;
}

/// A write to one file, described so that a later look at the file tells whether it happened.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    /// Relative to the workspace.
    pub path: String,
    /// The digest of the old content; `None` for a new file.
    pub before: Option<String>,
    /// The digest of the new content.
    pub after: String,
}

/// What a tool gave.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Output {
    /// For the model.
    pub text: String,
    /// Whether the call failed.
    pub is_error: bool,
    /// Files whose present content the agent now knows.
    pub seen: Vec<FileVersion>,
    /// For a model that takes them.
    pub images: Vec<ImageFile>,
}

impl Output {
    /// A success.
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// A failure.
    pub fn error(text: impl ToString) -> Self {
        Self {
            is_error: true,
            ..Self::text(text.to_string())
        }
    }
}

/// A call's work, which does nothing until it is awaited.
pub type Action = BoxFuture<'static, Result<Output, ToolError>>;

/// A call with valid arguments that has changed nothing yet, so that the engine can store its intent first.
pub struct Prepared {
    /// The write that it is about to make.
    pub change: Option<FileChange>,
    /// Does it.
    pub action: Action,
    /// Keeps other writers off the file. Dropped once the result is recorded.
    pub guard: Option<tokio::sync::OwnedMutexGuard<()>>,
}

type Prepare = dyn Fn(Value, Call) -> BoxFuture<'static, Result<Prepared, ToolError>> + Send + Sync;

/// Any tool, with its types erased.
#[derive(Clone)]
pub struct AnyTool {
    /// Its name.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
    /// See [`Effect`].
    pub effect: Effect,
    /// Whether its calls are [`FileChange`]s, which keep their order within a reply.
    pub changes_files: bool,
    prepare: Arc<Prepare>,
}

impl AnyTool {
    /// From a typed tool.
    pub fn new<T: Tool>(tool: T) -> Self {
        let tool = Arc::new(tool);
        Self::from_fn(T::NAME, T::EFFECT, move |params: T::Params, call| {
            let tool = tool.clone();
            async move { tool.run(params, call).await.map(Output::text) }
        })
    }

    /// From a function of typed arguments.
    pub fn from_fn<P, F>(
        name: &str,
        effect: Effect,
        run: impl Fn(P, Call) -> F + Send + Sync + 'static,
    ) -> Self
    where
        P: DeserializeOwned + JsonSchema + Send + 'static,
        F: Future<Output = Result<Output, ToolError>> + Send + 'static,
    {
        let run = Arc::new(run);
        Self::in_two_steps(name, effect, move |params, call| {
            let run = run.clone();
            std::future::ready(Ok(Prepared {
                change: None,
                action: Box::pin(async move { run(params, call).await }),
                guard: None,
            }))
        })
    }

    pub(crate) fn in_two_steps<P, F>(
        name: &str,
        effect: Effect,
        prepare: impl Fn(P, Call) -> F + Send + Sync + 'static,
    ) -> Self
    where
        P: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<Prepared, ToolError>> + Send + 'static,
    {
        let (description, parameters) = schema_for::<P>();
        let prepare: Arc<Prepare> =
            Arc::new(move |arguments, call| match parse_arguments(arguments) {
                Ok(params) => Box::pin(prepare(params, call)),
                Err(error) => Box::pin(std::future::ready(Err(error))),
            });
        Self {
            name: name.to_owned(),
            description,
            parameters,
            effect,
            changes_files: false,
            prepare,
        }
    }

    /// Checks the arguments and works out what the call will do.
    pub async fn prepare(&self, arguments: Value, call: Call) -> Result<Prepared, ToolError> {
        (self.prepare)(arguments, call).await
    }
}

/// Reads a call's arguments, with an error that names the one at fault.
pub fn parse_arguments<P: DeserializeOwned>(arguments: Value) -> Result<P, ToolError> {
    serde_path_to_error::deserialize(arguments)
        .map_err(|error| format!("bad arguments: {error}").into())
}
