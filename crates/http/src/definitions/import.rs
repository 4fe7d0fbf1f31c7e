//! Turning documents into one import, which the engine applies wholly or not at all.

use std::collections::HashSet;

use leveret_model::{
    Actor, Command, Definitions, ErrorKind, GUEST, HashAlgorithm, ImportOutcome, Origin, PolicyKind,
    Preconditions, Requester,
};
use leveret_node::Handle;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeSet;
use tracing::warn;

use super::settings::{GlobalMeaning, Meaning, OPERATOR_POLICIES_LOCKED};
use super::topology::{Binding, DestinationType, Resource};
use super::{Document, remarks, webhooks};
use crate::Error;
use crate::route::run_blocking;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ImportOutcome")]
pub(crate) struct Outcome {
    /// A sentence for each thing that could not be carried over.
    pub skipped: Vec<String>,
    /// A sentence for each other thing that does not hold as defined, such as a queue that existed.
    pub remarks: Vec<String>,
}

impl Outcome {
    pub(super) fn log(&self) {
        for remark in self.skipped.iter().chain(&self.remarks) {
            warn!(remark, "not imported as defined");
        }
    }
}

/// Who has sent a document.
pub(crate) struct Importer {
    /// `None` for the broker's owner.
    pub user: Option<String>,
    pub origin: Origin,
    /// Whether a policy may take away what keeps messages from being dropped.
    pub is_forcing: bool,
    pub is_dry_run: bool,
    pub may_set_operator_policies: bool,
    pub max_messages: Option<u64>,
}

/// Into one virtual host, or wherever the document says.
pub(crate) async fn import(
    handle: &Handle,
    document: Document,
    vhost: Option<String>,
    importer: Importer,
) -> Result<Outcome, Error> {
    let hashing = handle.read(|engine| engine.settings().password_hashing)?;
    let is_dry_run = importer.is_dry_run;
    let plan = run_blocking(move || {
        // Whoever imports as guest is using that account, and must not be locked out by it.
        let keeps_guest = importer.user.as_deref() == Some(GUEST) || document.names_user(GUEST);
        let mut plan = Plan::new(hashing, Source::Request(importer), keeps_guest);
        plan.add(document, vhost.as_deref()).map(|()| plan)
    })
    .await?;
    let outcome = plan.apply(handle).await?;
    if !is_dry_run {
        outcome.log();
    }
    Ok(outcome)
}

pub(super) enum Source {
    Request(Importer),
    /// The files of `load_definitions`, where a refusal stops the start.
    Start,
}

pub(super) struct Plan {
    definitions: Definitions,
    hashing: HashAlgorithm,
    source: Source,
    keeps_guest: bool,
    skipped: Vec<String>,
    remarks: Vec<String>,
    /// Their bindings are left out with them.
    skipped_resources: HashSet<Resource>,
}

fn naming<T>(kind: &str, name: &str, outcome: Result<T, Error>) -> Result<T, Error> {
    outcome.map_err(|error| error.within(format_args!("{kind} '{name}'")))
}

impl Plan {
    pub fn new(hashing: HashAlgorithm, source: Source, keeps_guest: bool) -> Self {
        let importer = match &source {
            Source::Request(importer) => importer.user.clone(),
            Source::Start => None,
        };
        Self {
            definitions: Definitions { importer, ..Definitions::default() },
            hashing,
            source,
            keeps_guest,
            skipped: Vec::new(),
            remarks: Vec::new(),
            skipped_resources: HashSet::new(),
        }
    }

    /// Has the import note that it stands for this node's definition files.
    pub fn note_files(&mut self, node: String, digests: BTreeSet<String>) {
        self.definitions.files = Some((node, digests));
    }

    pub async fn apply(mut self, handle: &Handle) -> Result<Outcome, Error> {
        self.definitions.is_forced =
            !matches!(self.source, Source::Request(Importer { is_forcing: false, .. }));
        self.definitions.is_dry_run =
            matches!(self.source, Source::Request(Importer { is_dry_run: true, .. }));
        self.check_webhooks(handle)?;
        let differing = remarks::differing(handle, &self.definitions).await?;
        let (origin, max_messages) = match self.source {
            Source::Request(importer) => (importer.origin, importer.max_messages),
            _ => Default::default(),
        };
        let command =
            Command::Import(self.definitions.into()).given(Preconditions { version: None, max_messages });
        let imported = handle.execute(Requester { actor: Actor::Operator, origin }, command).await?;
        let ImportOutcome { skipped, remarks } = imported.map_err(|error| match error.kind {
            ErrorKind::NotAllowed if max_messages.is_some() => error.into(),
            _ => Error::invalid(error),
        })?;
        let on_differing = remarks::on_differing(differing, &remarks);
        Ok(Outcome {
            skipped: [self.skipped, skipped].concat(),
            remarks: [remarks, on_differing, self.remarks].concat(),
        })
    }

    /// A webhook on a stream would never get a message. At a start it is skipped, so that the broker still starts.
    fn check_webhooks(&mut self, handle: &Handle) -> Result<(), Error> {
        for parameter in std::mem::take(&mut self.definitions.parameters) {
            match (webhooks::refusal(handle, &parameter, &self.definitions.queues)?, &self.source) {
                (None, _) => self.definitions.parameters.push(parameter),
                (Some(reason), Source::Start) => self.skipped.push(reason),
                (Some(reason), Source::Request(_)) => return Err(Error::bad_request(reason)),
            }
        }
        Ok(())
    }

    pub fn add(&mut self, mut document: Document, vhost: Option<&str>) -> Result<(), Error> {
        match self.source {
            _ if !document.is_foreign() => self.skipped.extend(remarks::on_unknown_lists(&document)),
            Source::Request(_) => return Err(Error::bad_request(remarks::on_foreign(&document))),
            Source::Start => self.skipped.push(remarks::on_foreign(&document)),
        }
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
        for mut user in document.users.take().unwrap_or_default() {
            if document.implies_md5() {
                user.assume_md5();
            }
            if let Some(reason) = user.drop_unknown_hash() {
                self.skipped.push(format!("password of user '{}': {reason}", user.name));
            }
            all.replaces_guest = !self.keeps_guest;
            all.permissions.extend(naming("user", &user.name, user.permissions())?);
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
        let is_locked_out =
            matches!(self.source, Source::Request(Importer { may_set_operator_policies: false, .. }));
        for policy in &document.policies {
            all.policies.push(naming("policy", &policy.name, policy.compile(PolicyKind::Ordinary))?);
            self.remarks.extend(remarks::on_policy(policy));
        }
        for parameter in &document.parameters {
            let (component, name, vhost) = (&parameter.component, &parameter.name, &parameter.vhost);
            match naming(component, name, parameter.meaning())? {
                Meaning::OperatorPolicy(_) if is_locked_out => self
                    .skipped
                    .push(format!("{component} '{name}' in vhost '{vhost}': {OPERATOR_POLICIES_LOCKED}")),
                Meaning::OperatorPolicy(policy) => all.policies.push(policy),
                Meaning::Limits(limits) => all.vhost_limits.push((vhost.clone(), limits)),
                Meaning::Refused(why) if matches!(self.source, Source::Start) => {
                    self.skipped.push(format!("{component} '{name}' in vhost '{vhost}': {why}"))
                }
                Meaning::Refused(why) => return naming(component, name, Err(Error::bad_request(why))),
                Meaning::Plain(parameter) => all.parameters.push(parameter),
            }
        }
        Ok(())
    }

    fn add_topology(&mut self, document: Document) {
        for exchange in document.exchanges.into_iter().filter(|it| !it.is_built_in()) {
            match exchange.lacking_type() {
                Some(kind) => self.skip(
                    (DestinationType::Exchange, exchange.vhost, exchange.name),
                    &format!("Leveret has no exchanges of type '{kind}'"),
                ),
                None => self.definitions.exchanges.push(exchange.spec()),
            }
        }
        for queue in document.queues {
            if queue.name.starts_with("amq.") {
                self.skip((DestinationType::Queue, queue.vhost, queue.name), "the name is reserved");
            } else {
                self.definitions.queues.push(queue.spec());
            }
        }
        let is_kept =
            |binding: &Binding| binding.ends().iter().all(|end| !self.skipped_resources.contains(end));
        self.definitions.bindings.extend(document.bindings.into_iter().filter(is_kept).map(Binding::spec));
    }

    fn skip(&mut self, resource: Resource, why: &str) {
        let (kind, vhost, name) = &resource;
        let kind = if *kind == DestinationType::Queue { "queue" } else { "exchange" };
        self.skipped.push(format!("{kind} '{name}' in vhost '{vhost}', and its bindings: {why}"));
        self.skipped_resources.insert(resource);
    }
}
