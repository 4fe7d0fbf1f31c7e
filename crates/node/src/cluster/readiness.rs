//! A node of a cluster is ready only once its definition files are imported. Otherwise that import
//! could overwrite what a script has done after waiting for the node.

use std::time::Duration;

use tokio::time::timeout;

use crate::Handle;

const PENDING: &str = "this node has not imported its definitions yet";
/// How long a client waits that connects between the election and the import.
const IMPORT_TIMEOUT: Duration = Duration::from_secs(10);

impl Handle {
    pub(crate) fn awaits_definitions(&self) -> bool {
        *self.definitions_pending().borrow()
    }

    pub fn note_definitions_imported(&self) {
        self.definitions_pending().send_replace(false);
        self.cluster().inspect(|cluster| cluster.refresh_leader_route());
    }

    pub(super) fn unreadiness(&self) -> Option<&'static str> {
        self.awaits_definitions().then_some(PENDING)
    }

    /// Why this node of a cluster cannot serve clients now.
    pub fn refusal(&self) -> Option<String> {
        self.cluster()?.leader_route().refusal().or_else(|| self.unreadiness().map(Into::into))
    }

    /// Waits until this node's definitions are imported. The error is a text for the client.
    pub async fn await_definitions(&self) -> Result<(), String> {
        let Some(cluster) = self.cluster().filter(|_| self.awaits_definitions()) else { return Ok(()) };
        cluster.await_leader_route().await.refusal().map_or(Ok(()), Err)?;
        let mut is_pending = self.definitions_pending().subscribe();
        timeout(IMPORT_TIMEOUT, is_pending.wait_for(|is_pending| !is_pending))
            .await
            .map(drop)
            .map_err(|_| PENDING.into())
    }
}
