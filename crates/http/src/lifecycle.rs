//! Starting and stopping the broker within a process that goes on.

use leveret_node::Handle;
use tracing::info;

use crate::definitions::DefinitionFiles;
use crate::route::run_blocking;
use crate::{Api, Error};

/// Recovers the data directory, imports the configured definitions, and only then lets clients in.
/// A cluster imports them once it has a leader. After a failure the broker is to be stopped.
pub async fn start_broker(handle: &Handle) -> Result<(), Error> {
    let recovering = handle.clone();
    run_blocking(move || recovering.recover().map_err(Error::unavailable)).await?;
    let definitions = handle.config().definitions_path.as_deref().map(DefinitionFiles::read).transpose();
    if let Some(files) = definitions.map_err(Error::unavailable)? {
        // A malformed file stops the start, and does not wait for a leader.
        files.check().map_err(Error::unavailable)?;
        match handle.cluster() {
            None => files.import(handle).await.map_err(Error::unavailable)?,
            Some(cluster) => drop(tokio::spawn(files.import_after_election(handle.clone(), cluster))),
        }
    }
    handle.open_ports().map_err(Error::unavailable)
}

async fn stop_broker(handle: Handle) -> Result<(), Error> {
    run_blocking(move || {
        handle.stop();
        Ok(())
    })
    .await
}

impl Api {
    pub async fn start_app(&self) -> Result<(), Error> {
        let handle = self.handle().clone();
        self.run_exclusively(async move {
            if handle.is_started() {
                return Ok(());
            }
            if let Err(error) = start_broker(&handle).await {
                return stop_broker(handle).await.and(Err(error));
            }
            info!("the broker is started again");
            Ok(())
        })
        .await
    }

    pub async fn stop_app(&self) -> Result<(), Error> {
        self.run_exclusively(stop_broker(self.handle().clone())).await?;
        info!("the broker is stopped, and the process goes on");
        Ok(())
    }

    /// Returns once this node has no clients, and leads only if no other node can.
    pub async fn drain(&self) -> Result<(), Error> {
        let handle = self.handle().clone();
        self.run_exclusively(async move {
            let draining = handle.clone();
            run_blocking(move || Ok(draining.drain()?)).await?;
            info!("this node is drained, and takes no clients until it is revived or started again");
            if let Some(cluster) = handle.cluster() {
                cluster.await_drained().await;
            }
            Ok(())
        })
        .await
    }

    pub async fn revive(&self) -> Result<(), Error> {
        let handle = self.handle().clone();
        self.run_exclusively(run_blocking(move || {
            handle.is_started().then_some(()).ok_or(leveret_node::Stopped)?;
            if handle.is_drained() {
                handle.open_ports().map_err(Error::unavailable)?;
                info!("this node is revived, and takes clients again");
            }
            Ok(())
        }))
        .await
    }

    /// Runs starts and stops one at a time, and in a task of their own, so that a client that hangs up cannot
    /// leave one half done.
    async fn run_exclusively(
        &self,
        work: impl Future<Output = Result<(), Error>> + Send + 'static,
    ) -> Result<(), Error> {
        let turn = self.transition.clone().lock_owned().await;
        let task = tokio::spawn(async move {
            let _turn = turn;
            work.await
        });
        task.await.map_err(|_| leveret_node::Stopped)?
    }
}
