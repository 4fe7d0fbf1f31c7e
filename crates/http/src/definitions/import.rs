//! Turning documents into one import, which the core applies wholly or not at all.

use std::collections::HashSet;

use leveret_core::{Definitions, HashAlgorithm, PolicyKind};
use leveret_server::Handle;
use schemars::JsonSchema;
use serde::Serialize;
use tracing::warn;

use super::Document;
use super::settings::{GlobalMeaning, Meaning};
use super::topology::DestinationType;
use crate::Error;
use crate::route::aside;

/// The exchanges of RabbitMQ's log and its event plugin.
const LACKING_EXCHANGES: [&str; 2] = ["amq.rabbitmq.log", "amq.rabbitmq.event"];

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ImportOutcome")]
pub(crate) struct Outcome {
    /// A sentence for each thing that could not be carried over.
    pub skipped: Vec<String>,
    /// A sentence for each other thing that does not hold as defined, such as a queue that existed.
    remarks: Vec<String>,
}

/// Into one virtual host, or wherever the documents say.
pub(crate) async fn import(
    handle: &Handle,
    documents: Vec<Document>,
    vhost: Option<String>,
) -> Result<Outcome, Error> {
    let hashing = handle.read(|broker| broker.settings().password_hashing)?;
    let Plan { definitions, skipped, .. } = aside(move || {
        let mut plan = Plan { hashing, ..Plan::default() };
        documents.into_iter().try_for_each(|document| plan.add(document, vhost.as_deref()))?;
        Ok(plan)
    })
    .await?;
    let remarks = handle.call(|broker| broker.import(&definitions)).await?.map_err(Error::invalid)?;
    for remark in skipped.iter().chain(&remarks) {
        warn!(remark, "not imported as defined");
    }
    Ok(Outcome { skipped, remarks })
}

#[derive(Default)]
struct Plan {
    definitions: Definitions,
    hashing: HashAlgorithm,
    skipped: Vec<String>,
    /// By virtual host and name. Their bindings are left out with them.
    skipped_queues: HashSet<(String, String)>,
}

fn naming<T>(kind: &str, name: &str, outcome: Result<T, Error>) -> Result<T, Error> {
    outcome.map_err(|error| error.within(format_args!("{kind} '{name}'")))
}

impl Plan {
    fn add(&mut self, mut document: Document, vhost: Option<&str>) -> Result<(), Error> {
        if let Some(vhost) = vhost {
            document.vhost_fields().for_each(|field| vhost.clone_into(field));
            if document.users.is_some() || document.vhosts.is_some() || document.permissions.is_some() {
                self.skipped
                    .push("accounts and global parameters: an import into one vhost takes none".into());
            }
        } else if document.vhost_fields().any(|field| field.is_empty()) {
            let reason = "an entry names no vhost. Import the export of one vhost at /api/definitions/VHOST";
            return Err(Error::bad_request(reason));
        } else {
            self.add_accounts(&mut document)?;
        }
        self.add_settings(&document)?;
        self.add_topology(document);
        Ok(())
    }

    fn add_accounts(&mut self, document: &mut Document) -> Result<(), Error> {
        let all = &mut self.definitions;
        for vhost in document.vhosts.take().unwrap_or_default() {
            all.vhosts.push(naming("vhost", &vhost.name.clone(), vhost.spec())?);
        }
        for user in document.users.take().unwrap_or_default() {
            all.users.push(naming("user", &user.name.clone(), user.replacement(self.hashing))?);
        }
        for permission in document.permissions.iter().flatten() {
            all.permissions.push(naming("permission for", &permission.user, permission.compile())?);
        }
        for permission in document.topic_permissions.iter().flatten() {
            all.topic_permissions.push(naming(
                "topic permission for",
                &permission.user,
                permission.compile(),
            )?);
        }
        for parameter in document.global_parameters.iter().flatten() {
            match naming("global parameter", &parameter.name, parameter.meaning())? {
                GlobalMeaning::ClusterName(name) => all.cluster_name = Some(name),
                GlobalMeaning::ClusterId => {}
                GlobalMeaning::Plain(value) => all.global_parameters.push((parameter.name.clone(), value)),
            }
        }
        Ok(())
    }

    fn add_settings(&mut self, document: &Document) -> Result<(), Error> {
        let all = &mut self.definitions;
        for policy in &document.policies {
            all.policies.push(naming("policy", &policy.name, policy.compile(PolicyKind::Ordinary))?);
        }
        for parameter in &document.parameters {
            let (component, name, vhost) = (&parameter.component, &parameter.name, &parameter.vhost);
            match naming(component, name, parameter.meaning())? {
                Meaning::OperatorPolicy(policy) => all.policies.push(policy),
                Meaning::Limits(limits) => all.vhost_limits.push((vhost.clone(), limits)),
                Meaning::Lacking(why) => {
                    self.skipped.push(format!("{component} '{name}' in vhost '{vhost}': {why}"))
                }
                Meaning::Unsafe(why) => return naming(component, name, Err(Error::bad_request(why))),
                Meaning::Plain(parameter) => all.parameters.push(parameter),
            }
        }
        Ok(())
    }

    fn add_topology(&mut self, document: Document) {
        let all = &mut self.definitions;
        all.exchanges
            .extend(document.exchanges.into_iter().filter(|it| !it.is_built_in()).map(|it| it.spec()));
        for queue in document.queues {
            let why = if queue.is_stream() {
                "Leveret has no streams"
            } else if queue.name.starts_with("amq.") {
                "the name is reserved"
            } else {
                all.queues.push(queue.spec());
                continue;
            };
            self.skipped
                .push(format!("queue '{}' in vhost '{}', and its bindings: {why}", queue.name, queue.vhost));
            self.skipped_queues.insert((queue.vhost, queue.name));
        }
        for binding in document.bindings {
            let (source, destination, vhost) = (&binding.source, &binding.destination, &binding.vhost);
            if LACKING_EXCHANGES.contains(&source.as_str()) {
                self.skipped
                    .push(format!("binding to '{destination}' in vhost '{vhost}': Leveret has no {source}"));
            } else if binding.destination_type == DestinationType::Exchange
                || !self.skipped_queues.contains(&(vhost.clone(), destination.clone()))
            {
                all.bindings.push(binding.spec());
            }
        }
    }
}
