//! Importing the files that a node starts with. Only those that have changed are imported, since the
//! others would undo new passwords and bring back deleted users.

use std::collections::HashSet;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine as _};
use leveret_engine::Engine;
use leveret_model::{GUEST, HashAlgorithm};
use leveret_node::Handle;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Document;
use super::import::{Plan, Source};
use super::topology::{DestinationType, Resource};
use crate::Error;
use crate::route::run_blocking;

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct NodeFiles {
    /// Empty for a single node, whose name can change with each container.
    pub node: String,
    pub skip_if_unchanged: bool,
    /// The content of each file.
    pub files: Vec<Value>,
}

/// Held from reading a plan's inputs to its import, so that two nodes do not both import the same new file.
static IMPORTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// What a plan depends on. It is made outside the engine's lock.
#[derive(Clone)]
struct PlanInputs {
    /// For each file.
    is_wanted: Vec<bool>,
    vhosts: HashSet<String>,
    hashing: HashAlgorithm,
}

/// Spacing and the order of an object's keys make no difference.
fn digest(file: &mut Value) -> String {
    file.sort_all_objects();
    BASE64_STANDARD_NO_PAD.encode(Sha256::digest(file.to_string()))
}

impl NodeFiles {
    pub async fn import(mut self, handle: &Handle) -> Result<(), Error> {
        let (own, digests): (_, Vec<_>) = run_blocking(move || {
            let digests = self.files.iter_mut().map(digest).collect();
            Ok((Arc::new(self), digests))
        })
        .await?;
        let _turn = IMPORTING.lock().await;
        let plan_inputs = handle.read(|engine| own.plan_inputs(engine, &digests))?;
        let (files, inputs) = (Arc::clone(&own), plan_inputs.clone());
        let mut plan = run_blocking(move || files.plan(&inputs)).await?;
        plan.note_files(own.node.clone(), digests.iter().cloned().collect());
        plan.apply(handle).await.map_err(|error| plan_inputs.explain(error))?.log();
        let imported = plan_inputs.is_wanted.iter().filter(|is_wanted| **is_wanted).count();
        tracing::info!(
            node = own.node,
            imported,
            unchanged = digests.len() - imported,
            "definition files compared"
        );
        Ok(())
    }

    fn plan_inputs(&self, engine: &Engine, digests: &[String]) -> PlanInputs {
        let is_wanted = |digest: &String| {
            !self.skip_if_unchanged || engine.catalog().imported_files().is_new(&self.node, digest)
        };
        PlanInputs {
            is_wanted: digests.iter().map(is_wanted).collect(),
            vhosts: engine.catalog().vhosts().map(|vhost| vhost.name.to_string()).collect(),
            hashing: engine.settings().password_hashing,
        }
    }

    fn plan(&self, plan_inputs: &PlanInputs) -> Result<Plan, Error> {
        let documents = self.files.iter().map(Document::deserialize).collect::<Result<Vec<_>, _>>()?;
        let keeps_guest = documents.iter().any(|document| document.names_user(GUEST));
        let temporary: HashSet<_> = documents.iter().flat_map(temporary_resources).collect();
        let mut plan = Plan::new(plan_inputs.hashing, Source::Start, keeps_guest);
        for (document, &is_wanted) in documents.into_iter().zip(&plan_inputs.is_wanted) {
            let part =
                if is_wanted { document } else { temporary_part(document, &temporary, &plan_inputs.vhosts) };
            plan.add(part, None)?;
        }
        Ok(plan)
    }
}

impl PlanInputs {
    fn explain(&self, error: Error) -> Error {
        if !error.is_stopped() && self.is_wanted.contains(&false) && self.is_wanted.contains(&true) {
            return error.within("with only the changed files (see definitions.skip_if_unchanged)");
        }
        error
    }
}

fn temporary_resources(document: &Document) -> impl Iterator<Item = Resource> {
    let queues = document.queues.iter().filter(|it| it.is_temporary());
    let exchanges = document.exchanges.iter().filter(|it| it.is_temporary());
    (queues.map(|it| (DestinationType::Queue, it.vhost.clone(), it.name.clone())))
        .chain(exchanges.map(|it| (DestinationType::Exchange, it.vhost.clone(), it.name.clone())))
}

/// What even an unchanged file declares again, since a restart may have taken it: the queues and
/// exchanges that are not durable or delete themselves, with their bindings.
fn temporary_part(document: Document, temporary: &HashSet<Resource>, vhosts: &HashSet<String>) -> Document {
    let Document { mut queues, mut exchanges, mut bindings, .. } = document;
    queues.retain(|it| it.is_temporary() && vhosts.contains(&it.vhost));
    exchanges.retain(|it| it.is_temporary() && vhosts.contains(&it.vhost));
    bindings.retain(|it| vhosts.contains(&it.vhost) && it.ends().iter().any(|end| temporary.contains(end)));
    Document { queues, exchanges, bindings, ..Document::default() }
}
