//! The settings and the connections behind one of a host's client objects.

use std::path::PathBuf;
use std::sync::Arc;

use bridge_client::local::Launcher;
use bridge_client::model::Name;
use bridge_client::{Client, ClientError, Overrides, Settings};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{OnceCell, mpsc};
use tokio_util::task::AbortOnDropHandle;

use crate::process_local::ProcessLocal;
use crate::{Error, Result, parse_json};

/// A second thread would use a tenth more CPU time, on wake-ups, and finish no more jobs.
/// The outbox is written on blocking threads, so it does not delay the renewal of a lease.
const RUNTIME_THREAD_COUNT: usize = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SessionOptions {
    agent: Option<Name>,
    instance: Option<Name>,
    workspace: Option<Name>,
    provider: Option<String>,
    db: Option<PathBuf>,
    url: Option<String>,
    token: Option<String>,
    config: Option<PathBuf>,
}

pub struct Session {
    settings: Settings,
    launcher: Launcher,
    connection: Mutex<Option<ProcessLocal<Arc<Connection>>>>,
}

impl Session {
    /// Resolves the settings, and makes no request. `executable` runs the node of a local store.
    pub fn new(options_json: String, executable: PathBuf) -> Result<Self> {
        let SessionOptions { agent, instance, workspace, provider, db, url, token, config } =
            parse_json(options_json).map_err(|error| ClientError::Settings(error.to_string()))?;
        let settings = Settings::load(Overrides {
            agent,
            instance,
            workspace,
            provider,
            db,
            url,
            token,
            config,
            session_directory: None,
        })?;
        Ok(Self { settings, launcher: Launcher::bundled(executable), connection: Mutex::default() })
    }

    /// Closes the connections once the calls in progress have ended. A later call reconnects.
    pub fn close(&self) {
        self.connection.lock().take();
    }

    /// Returns this process's connection. A forked child gets a new one.
    pub(crate) fn get_connection(&self) -> Result<Arc<Connection>> {
        let mut slot = self.connection.lock();
        if let Some(connection) = slot.as_ref().and_then(ProcessLocal::get) {
            return Ok(connection.clone());
        }
        let (call_sender, call_receiver) = mpsc::unbounded_channel();
        get_runtime()?.spawn(poll_calls(call_receiver));
        let connection = Arc::new(Connection {
            call_sender,
            settings: self.settings.clone(),
            launcher: self.launcher.clone(),
            client: OnceCell::new(),
        });
        *slot = Some(ProcessLocal::new(connection.clone()));
        Ok(connection)
    }
}

pub(crate) struct Connection {
    call_sender: mpsc::UnboundedSender<BoxFuture<'static, ()>>,
    settings: Settings,
    launcher: Launcher,
    /// The client, and for a gateway the task that sends its outbox.
    client: OnceCell<(Client, Option<AbortOnDropHandle<()>>)>,
}

impl Connection {
    /// Runs `call` in the background. It must not panic.
    pub fn spawn_call(&self, call: impl Future<Output = ()> + Send + 'static) {
        // The receiver lives as long as the sender.
        let _ = self.call_sender.send(Box::pin(call));
    }

    /// Creates the client on first use, because that can block to query a token's identity. If the
    /// query fails, the next call repeats it, so no message is queued under a default workspace.
    pub async fn get_client(&self) -> bridge_client::Result<&Client> {
        let create_client = || async {
            let (mut settings, launcher) = (self.settings.clone(), self.launcher.clone());
            let task = tokio::task::spawn_blocking(move || {
                settings.apply_token_identity()?;
                if settings.agent.is_none() {
                    let message = "no identity; give the option agent, or set AGENT_BRIDGE_AGENT";
                    return Err(ClientError::Settings(message.into()));
                }
                Client::new(&settings, launcher)
            });
            let client = task.await.map_err(ClientError::no_response)??;
            let drain_task = client.edge().ok().map(|edge| {
                AbortOnDropHandle::new(tokio::spawn(async move {
                    edge.keep_draining().await;
                }))
            });
            Ok::<_, ClientError>((client, drain_task))
        };
        Ok(&self.client.get_or_try_init(create_client).await?.0)
    }
}

/// Polls a connection's calls on one task, so that they start in the order in which the host made
/// them. Ends when the connection is dropped, which is after its last call has ended.
async fn poll_calls(mut receiver: mpsc::UnboundedReceiver<BoxFuture<'static, ()>>) {
    let mut calls = FuturesUnordered::new();
    loop {
        tokio::select! {
            call = receiver.recv() => match call {
                Some(call) => calls.push(call),
                None => return,
            },
            Some(()) = calls.next() => {}
        }
    }
}

/// Returns this process's runtime, which is started on first use and never stopped.
fn get_runtime() -> Result<Handle> {
    static RUNTIME: Mutex<Option<ProcessLocal<Runtime>>> = Mutex::new(None);
    let mut slot = RUNTIME.lock();
    if let Some(runtime) = slot.as_ref().and_then(ProcessLocal::get) {
        return Ok(runtime.handle().clone());
    }
    let runtime = Builder::new_multi_thread()
        .worker_threads(RUNTIME_THREAD_COUNT)
        .thread_name("agent-bridge")
        .enable_all()
        .build()
        .map_err(|cause| {
            Error::from_internal_failure(format!("the runtime did not start: {cause}"))
        })?;
    let handle = runtime.handle().clone();
    *slot = Some(ProcessLocal::new(runtime));
    Ok(handle)
}
