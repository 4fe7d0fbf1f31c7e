//! Starting and stopping the broker within a process that goes on.

use leveret_server::Handle;
use tracing::info;

use crate::definitions::load_definitions;
use crate::route::aside;
use crate::{Api, Error};

/// Recovers the data directory, imports the configured definitions, and only then lets clients in.
/// After a failure the broker is to be stopped.
pub async fn start_broker(handle: &Handle) -> Result<(), Error> {
    let recovering = handle.clone();
    aside(move || recovering.recover().map_err(Error::unavailable)).await?;
    if let Some(path) = &handle.config().definitions_path {
        load_definitions(handle, path).await.map_err(Error::unavailable)?;
    }
    handle.open_ports().map_err(Error::unavailable)
}

async fn stop_broker(handle: Handle) -> Result<(), Error> {
    aside(move || {
        handle.stop();
        Ok(())
    })
    .await
}

impl Api {
    pub(crate) async fn start_app(&self) -> Result<(), Error> {
        let handle = self.handle().clone();
        self.to_the_end(async move {
            if handle.read(|_| ()).is_ok() {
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

    pub(crate) async fn stop_app(&self) -> Result<(), Error> {
        self.to_the_end(stop_broker(self.handle().clone())).await?;
        info!("the broker is stopped, until start_app");
        Ok(())
    }

    /// One at a time, and in a task of its own: a client that hangs up must not leave it half done.
    async fn to_the_end(
        &self,
        work: impl Future<Output = Result<(), Error>> + Send + 'static,
    ) -> Result<(), Error> {
        let turn = self.transition.clone().lock_owned().await;
        let task = tokio::spawn(async move {
            let _turn = turn;
            work.await
        });
        task.await.map_err(|_| leveret_server::Stopped)?
    }
}
