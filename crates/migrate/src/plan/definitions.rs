//! Which of RabbitMQ's definitions are imported.
//!
//! A Leveret without queues takes them all. Any other keeps what it has under the same name, so that neither a second
//! run nor a second source undoes what applications and operators rely on.

use std::collections::{HashMap, HashSet};

use leveret_model::GUEST;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::cluster_name;
use super::links::{self, Start};
use super::queues::ends_with_its_client;
use super::survey::{Selection, Survey, text_of};
use crate::error::Error;
use crate::rabbitmq::management::QueueName;

/// Each list of an export, what one of its items is called, and the fields that name it.
const KINDS: [(&str, &str, &[&str]); 10] = [
    ("vhosts", "virtual host", &["name"]),
    ("users", "user", &["name"]),
    ("permissions", "permission", &["user", "vhost"]),
    ("topic_permissions", "topic permission", &["user", "exchange", "vhost"]),
    ("global_parameters", "global parameter", &["name"]),
    ("parameters", "parameter", &["component", "name", "vhost"]),
    ("policies", "policy", &["name", "vhost"]),
    ("exchanges", "exchange", &["name", "vhost"]),
    ("queues", "queue", &["name", "vhost"]),
    (
        "bindings",
        "binding",
        &["source", "destination_type", "destination", "routing_key", "arguments", "vhost"],
    ),
];
/// The fields whose difference is worth a remark. An import itself compares queues and exchanges.
const COMPARED: [&str; 9] =
    ["password_hash", "configure", "write", "read", "value", "pattern", "definition", "priority", "apply-to"];
/// They belong to RabbitMQ's data directory.
const OWN_PARAMETERS: [&str; 2] = ["internal_cluster_id", "imported_definition_hash"];

type Key = (&'static str, Vec<String>);

#[derive(Default)]
pub(crate) struct Proposal {
    lists: Map<String, Value>,
    keys: Vec<Key>,
    /// How many of each kind Leveret does not have yet, or gets anew.
    pub counts: Vec<(&'static str, u64)>,
    /// Where Leveret keeps its own.
    pub kept: Vec<String>,
    pub left_out: Vec<String>,
    /// RabbitMQ's cluster name, if Leveret takes it for the sake of federation.
    pub adopted_name: Option<String>,
    /// The links that wait, each with the plugin that runs it in RabbitMQ.
    pub waiting_links: Vec<(String, &'static str)>,
    waiting_parameters: Vec<Value>,
}

impl Proposal {
    pub fn document(&self) -> Option<Value> {
        (!self.keys.is_empty()).then(|| self.lists.clone().into())
    }

    /// For a dry run. A link that Leveret would refuse must be found while RabbitMQ still runs it.
    pub fn document_with_waiting_links(&self) -> Option<Value> {
        let mut lists = self.lists.clone();
        lists.get_mut("parameters")?.as_array_mut()?.extend(self.waiting_parameters.iter().cloned());
        (!self.keys.is_empty() || !self.waiting_parameters.is_empty()).then(|| lists.into())
    }

    /// The same, once the rest has been imported.
    pub fn waiting_document(&self) -> Option<Value> {
        (!self.waiting_parameters.is_empty()).then(|| json!({"parameters": self.waiting_parameters}))
    }
}

/// It remembers what this run has dealt with, so that what an operator then deletes in Leveret stays deleted.
#[derive(Default)]
pub(crate) struct Importer {
    seen: HashSet<Key>,
}

fn key_of(kind: &'static str, fields: &[&str], item: &Value) -> Key {
    let field = |name: &&str| item[name].as_str().map_or_else(|| item[name].to_string(), String::from);
    (kind, fields.iter().map(field).collect())
}

fn differs(kind: &str, theirs: &Value, ours: &Value) -> bool {
    let tags_differ = kind == "users" && theirs["tags"].is_array() && theirs["tags"] != ours["tags"];
    let default_type = |vhost: &Value| {
        let named = vhost["metadata"]["default_queue_type"].as_str().or(vhost["default_queue_type"].as_str());
        named.filter(|name| *name != "undefined").unwrap_or("classic").to_owned()
    };
    tags_differ
        || default_type(theirs) != default_type(ours)
        || COMPARED.iter().any(|it| theirs[it] != ours[it])
}

impl Importer {
    pub fn propose(&self, survey: &Survey, selection: &Selection) -> Result<Proposal, Error> {
        let adopted_name = cluster_name::to_adopt(survey, selection)?;
        let mut proposal = Proposal { adopted_name: adopted_name.map(String::from), ..Proposal::default() };
        let replaces = self.seen.is_empty() && survey.leveret.queues.is_empty();
        let chosen = Chosen::new(survey, selection);
        for (kind, noun, fields) in KINDS {
            let ours: HashMap<_, _> =
                survey.leveret.list(kind).iter().map(|it| (key_of(kind, fields, it), it)).collect();
            let (mut items, mut count) = (Vec::new(), 0);
            let adopted_name = adopted_name.filter(|_| kind == "global_parameters");
            if let Some(name) = adopted_name {
                items.push(json!({"name": cluster_name::PARAMETER, "value": name}));
                proposal.keys.push((kind, vec![cluster_name::PARAMETER.into()]));
                count += 1;
            }
            for item in survey.rabbitmq.list(kind).iter().filter(|item| chosen.has(kind, item)) {
                let key = key_of(kind, fields, item);
                if self.seen.contains(&key)
                    || (adopted_name.is_some() && item["name"] == cluster_name::PARAMETER)
                {
                    continue;
                }
                // Replacing the migration's own login would lock it out.
                let is_own_login = kind == "users" && item["name"] == *survey.leveret.user;
                let is_topology = matches!(kind, "exchanges" | "queues");
                match (
                    ours.get(&key),
                    if kind == "parameters" { links::start_of(survey, item) } else { Start::Now },
                ) {
                    (Some(own), _) if !is_topology && (is_own_login || !replaces) => {
                        if differs(kind, item, own) {
                            proposal.kept.push(format!("{noun} '{}'", key.1.join("' '")));
                        }
                    }
                    (_, Start::After(plugin)) => {
                        proposal.waiting_links.push((links::describe(item), plugin));
                        proposal.waiting_parameters.push(item.clone());
                    }
                    (_, Start::Never(why)) => {
                        proposal.left_out.push(format!("{}: {why}", links::describe(item)))
                    }
                    (own, Start::Now) => {
                        count += u64::from(own.is_none() || !is_topology);
                        items.push(if kind == "queues" { with_type(survey, item) } else { item.clone() });
                        proposal.keys.push(key);
                    }
                }
            }
            if kind == "users" && !items.is_empty() {
                // An import of users without `guest` deletes that, which is right only if RabbitMQ has none.
                let is_guest = |user: &&Value| user["name"] == GUEST;
                let keeps_guest = !replaces || survey.rabbitmq.list(kind).iter().any(|it| is_guest(&it));
                let own = survey.leveret.list(kind).iter().find(is_guest);
                items.extend(own.filter(|_| keeps_guest && !items.iter().any(|it| is_guest(&it))).cloned());
            }
            proposal.counts.extend((count > 0).then_some((noun, count)));
            proposal.lists.insert(kind.into(), items.into());
        }
        proposal
            .lists
            .insert("rabbit_version".into(), text_of(&survey.rabbitmq.definitions, "rabbit_version").into());
        Ok(proposal)
    }

    pub fn note_imported(&mut self, proposal: Proposal) {
        self.seen.extend(proposal.keys);
    }
}

/// An older export leaves the type to the defaults of whoever imports it.
fn with_type(survey: &Survey, queue: &Value) -> Value {
    let listed = QueueName::deserialize(queue).ok().and_then(|name| survey.rabbitmq.queues.get(&name));
    let mut queue = queue.clone();
    if let Some((kind, arguments)) = listed.and_then(|it| it.kind()).zip(queue["arguments"].as_object_mut()) {
        arguments.insert("x-queue-type".into(), kind.name().into());
    }
    queue
}

struct Chosen<'a> {
    survey: &'a Survey,
    selection: &'a Selection,
    /// Those with a permission in a chosen virtual host.
    users: HashSet<&'a str>,
}

impl<'a> Chosen<'a> {
    fn new(survey: &'a Survey, selection: &'a Selection) -> Self {
        let permissions =
            ["permissions", "topic_permissions"].into_iter().flat_map(|kind| survey.rabbitmq.list(kind));
        let within = permissions.filter(|it| selection.has_vhost(text_of(it, "vhost")));
        Self { survey, selection, users: within.map(|it| text_of(it, "user")).collect() }
    }

    fn has(&self, kind: &str, item: &Value) -> bool {
        let (name, vhost, is_all) =
            (text_of(item, "name"), text_of(item, "vhost"), self.selection.vhosts.is_empty());
        match kind {
            "vhosts" => self.selection.has_vhost(name),
            "users" => is_all || self.users.contains(name),
            "global_parameters" => is_all && !OWN_PARAMETERS.contains(&name),
            _ if !self.selection.has_vhost(vhost) => false,
            "queues" => self.has_queue(vhost, name),
            "bindings" if item["destination_type"] == "queue" => {
                self.has_queue(vhost, text_of(item, "destination"))
            }
            _ => true,
        }
    }

    /// One that is not listed yet waits for the next survey.
    fn has_queue(&self, vhost: &str, name: &str) -> bool {
        let listed = self.survey.rabbitmq.queues.get(&QueueName { vhost: vhost.into(), name: name.into() });
        listed.is_some_and(|queue| queue.kind().is_some() && !ends_with_its_client(queue))
    }
}
