//! Reaching Temporal, as a client that starts runs and as a conductor that starts conversations.

use std::collections::HashMap;
use std::time::Duration;

use muster::Environment;
use muster::cluster::{Dispatcher, Fleet, Order, Progress};
use temporalio_client::tonic::Request;
use temporalio_client::{
    Client, ClientOptions, Connection, ConnectionOptions, NamespacedClient,
    WorkflowIdConflictPolicy, WorkflowStartOptions,
};
use temporalio_common::envconfig::{LoadClientConfigProfileOptions, load_client_config_profile};
use temporalio_common::protos::temporal::api::enums::v1::{DescribeTaskQueueMode, TaskQueueType};
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeTaskQueueRequest;

use crate::workflows::{ConversationWorkflow, RunWorkflow};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// About two minutes of a server that is away. After that the conductor's own activity is tried again.
const DISPATCH_TRIES: u32 = 60;

/// A task queue, with a connection to its server.
#[derive(Clone)]
pub struct Queue {
    pub client: Client,
    pub name: String,
    /// Server, namespace and queue, as a run stores them.
    pub address: String,
}

impl Queue {
    /// What `address` leaves out comes from Temporal's own variables and profile, as do TLS and the API key.
    pub async fn connect(address: &str) -> Result<Self, String> {
        let mut parts = address
            .splitn(3, ' ')
            .filter(|part| !part.is_empty())
            .map(str::to_owned);
        let bad_settings = |error| format!("Temporal's settings cannot be used: {error}");
        let mut profile =
            load_client_config_profile(LoadClientConfigProfileOptions::default(), None)
                .map_err(bad_settings)?;
        let server = parts
            .next()
            .or(profile.address.take())
            .unwrap_or_else(|| "localhost:7233".to_owned());
        if server.contains('@') {
            return Err(
                "Temporal's address is HOST:PORT; a key goes in TEMPORAL_API_KEY".to_owned(),
            );
        }
        let namespace = parts
            .next()
            .or(profile.namespace.take())
            .unwrap_or_else(|| "default".to_owned());
        let name = parts.next().unwrap_or_else(|| {
            Environment::inherited()
                .get("TEMPORAL_TASK_QUEUE")
                .unwrap_or("muster")
                .to_owned()
        });
        profile.address = Some(server.clone());

        let unreachable =
            |why: &dyn std::fmt::Display| format!("Temporal at {server} cannot be reached: {why}");
        let connecting =
            Connection::connect(ConnectionOptions::try_from(profile).map_err(bad_settings)?);
        let connection = tokio::time::timeout(CONNECT_TIMEOUT, connecting)
            .await
            .map_err(|error| unreachable(&error))?;
        let connection = connection.map_err(|error| unreachable(root_cause(&error)))?;
        let client = Client::new(connection, ClientOptions::new(&namespace).build())
            .map_err(|error| unreachable(&error))?;
        Ok(Self {
            client,
            address: format!("{server} {namespace} {name}"),
            name,
        })
    }

    fn starting(&self, id: String) -> WorkflowStartOptions {
        WorkflowStartOptions::new(&self.name, id)
            .id_conflict_policy(WorkflowIdConflictPolicy::UseExisting)
            // A worker then gets the first task with the answer, and it never goes through a queue.
            .enable_eager_workflow_start(true)
            .build()
    }
}

fn root_cause<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    error.source().map_or(error, root_cause)
}

#[muster::async_trait]
impl Dispatcher for Queue {
    async fn dispatch(&self, order: &Order) -> Result<Progress, String> {
        let id = format!("muster/{}/{}", order.run, order.assignment);
        let mut problem = String::new();
        for _ in 0..DISPATCH_TRIES {
            problem = match self
                .client
                .start_workflow(
                    ConversationWorkflow::run,
                    order.clone(),
                    self.starting(id.clone()),
                )
                .await
            {
                Ok(started) => match started.get_result(Default::default()).await {
                    Ok(progress) => return Ok(progress),
                    Err(error) => error.to_string(),
                },
                Err(error) => error.to_string(),
            };
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
        Err(format!("Temporal cannot be used: {problem}"))
    }

    /// A worker asks for workflow tasks however busy it is. Temporal lists one that has died for five more minutes.
    #[expect(
        deprecated,
        reason = "the default mode sees only the first of a queue's partitions"
    )]
    async fn workers(&self) -> Result<Vec<String>, String> {
        let request = DescribeTaskQueueRequest {
            namespace: self.client.namespace(),
            task_queue: Some(TaskQueue {
                name: self.name.clone(),
                ..TaskQueue::default()
            }),
            api_mode: DescribeTaskQueueMode::Enhanced.into(),
            task_queue_types: vec![TaskQueueType::Workflow.into()],
            report_pollers: true,
            ..DescribeTaskQueueRequest::default()
        };
        let described = self
            .client
            .connection()
            .workflow_service()
            .describe_task_queue(Request::new(request))
            .await;
        let described = described.map_err(|error| format!("Temporal cannot be used: {error}"))?;
        let versions = described.into_inner().versions_info.into_values();
        let queues = versions.flat_map(|version| version.types_info.into_values());
        let pollers = queues.flat_map(|queue| queue.pollers);
        Ok(pollers.map(|poller| poller.identity).collect())
    }
}

/// Gives an engine's runs to workers.
pub struct Temporal {
    server: Option<String>,
    queues: tokio::sync::Mutex<HashMap<String, Queue>>,
}

impl Temporal {
    /// New runs go to `server`. With none they stay in this process, and stored runs can still be sent on.
    pub fn new(server: Option<String>) -> Self {
        Self {
            server,
            queues: Default::default(),
        }
    }

    async fn queue(&self, address: &str) -> Result<Queue, String> {
        let mut queues = self.queues.lock().await;
        if let Some(known) = queues.get(address) {
            return Ok(known.clone());
        }
        let queue = Queue::connect(address).await?;
        queues.extend([address, &queue.address].map(|name| (name.to_owned(), queue.clone())));
        Ok(queue)
    }
}

#[muster::async_trait]
impl Fleet for Temporal {
    async fn address(&self) -> Result<Option<String>, String> {
        let Some(server) = &self.server else {
            return Ok(None);
        };
        Ok(Some(self.queue(server).await?.address))
    }

    async fn wake(&self, address: &str, run: &str) -> Result<(), String> {
        let queue = self.queue(address).await?;
        let options = queue.starting(format!("muster/{run}"));
        let signalled = queue
            .client
            .signal_with_start_workflow(
                RunWorkflow::run,
                run.to_owned(),
                RunWorkflow::wake,
                (),
                options,
            )
            .await;
        signalled
            .map(drop)
            .map_err(|error| format!("Temporal did not take the run: {error}"))
    }
}
