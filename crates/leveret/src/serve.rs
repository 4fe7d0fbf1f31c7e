//! `leveret serve`: runs the broker until a signal or a fault of the machine ends it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use leveret_config::{Config, ListenerOverride, Loaded};
use leveret_connectors::Attempts;
use leveret_http::{Api, Listeners, start_broker};
use leveret_links::Links;
use leveret_node::{Error, FeatureLevel, Handle, Protocol, RecoveryAction};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tracing::{error, info, warn};

use crate::signals::Signals;
use crate::{allocator, logging, readiness};

#[derive(clap::Args)]
pub struct Arguments {
    /// Where messages and declarations are kept [default: ./leveret-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Where to listen for AMQP. A port alone keeps the configured address, and TLS if there is only that [default: port 5672 of every interface]
    #[arg(long, value_name = "[HOST:]PORT")]
    amqp: Option<ListenerOverride>,
    /// Where to listen for HTTP. A port alone keeps the configured address, and TLS if there is only that [default: port 15672 of every interface]
    #[arg(long, value_name = "[HOST:]PORT")]
    http: Option<ListenerOverride>,
    /// A file in the syntax of rabbitmq.conf. Flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    allocator::configure();
    let Loaded { mut config, warnings } =
        leveret_config::load(arguments.config.as_deref(), &|name| std::env::var(name).ok())?;
    config.data_dir = arguments.data_dir.unwrap_or(config.data_dir);
    arguments.amqp.into_iter().for_each(|given| config.override_amqp(given));
    arguments.http.into_iter().for_each(|given| config.override_http(given));

    let _log = logging::start(&config.log);
    warnings.iter().for_each(|warning| warn!("{warning}"));
    stop_on_panic();
    allow_every_descriptor();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve(config))
}

async fn serve(config: Config) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    let (failed, mut failures) = mpsc::unbounded_channel();
    let broker = Handle::new(config, FeatureLevel::HIGHEST, move |error| drop(failed.send(error)));
    let (api, _listeners) = start(&broker).await.inspect_err(|_| broker.stop())?;
    info!(version = env!("CARGO_PKG_VERSION"), "Leveret is ready");
    // Testcontainers and many scripts wait for these words of RabbitMQ's.
    for listener in broker.listeners().iter().filter(|listener| listener.protocol == Protocol::AmqpTls) {
        info!("started TLS (SSL) listener on {}", listener.address);
    }
    info!("Server startup complete");
    readiness::report_ready();

    let failure = loop {
        let failure = tokio::select! {
            failure = failures.recv() => failure,
            () = signals.stop_requested() => None,
            () = broker.shutdown_requested() => None,
        };
        match failure.as_ref().and_then(|failure| Some((failure, broker.begin_recovery(failure)?))) {
            Some((damage, action)) => recover_from_damage(&api, damage, action, &mut failures).await?,
            None => break failure,
        }
    };
    info!("stopping");
    readiness::report_stopping();
    api.links().close().await;
    // Requests under way are answered meanwhile, among them the one that asked for this.
    tokio::task::spawn_blocking(move || broker.stop()).await?;
    match failure.or_else(|| failures.try_recv().ok()) {
        Some(error) => {
            Err(error).context("the broker has stopped, so as to confirm nothing that it cannot keep")
        }
        None => {
            info!("stopped");
            Ok(())
        }
    }
}

async fn start(broker: &Handle) -> anyhow::Result<(Api, Listeners)> {
    start_broker(broker).await?;
    let attempts = Arc::new(Attempts::default());
    let api = Api::new(broker.clone(), attempts.clone(), Links::start(broker.clone()))?;
    let listeners = Listeners::open(&api)?;
    tokio::spawn(leveret_connectors::supervise(broker.clone(), attempts));
    Ok((api, listeners))
}

async fn recover_from_damage(
    api: &Api,
    damage: &Error,
    action: RecoveryAction,
    failures: &mut UnboundedReceiver<Error>,
) -> anyhow::Result<()> {
    match action {
        RecoveryAction::Resync => {
            error!(%damage, "the files are kept as damaged-…, and this node fetches the data from the others")
        }
        RecoveryAction::StepDown => {
            error!(%damage, "another node must lead; once all are back, empty this data directory")
        }
    }
    api.stop_app().await?;
    // Other threads may have met the same damage.
    while failures.try_recv().is_ok() {}
    if action == RecoveryAction::Resync {
        api.handle().schedule_resync()?;
    }
    Ok(api.start_app().await?)
}

/// A thread that panicked may have left the engine half changed. The journal is the truth: start again.
fn stop_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

/// Raises the limit on file descriptors: each connection needs one, and the soft limit is often only 1024.
pub fn allow_every_descriptor() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        warn!(%error, limit = limit.current, "cannot raise the limit on open files");
    }
}
