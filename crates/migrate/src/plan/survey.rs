//! What both brokers have, within the virtual hosts that the operator has chosen.

use std::collections::HashMap;

use leveret_ctl::Route;
use leveret_model::{Access, Pattern, Permission};
use serde_json::Value;

use crate::error::Error;
use crate::leveret::{Leveret, QueueMigration};
use crate::rabbitmq::management::{ListedQueue, Management, QueueName, queues_route};
use crate::rabbitmq::own_addresses::OwnAddresses;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "What to move", about = None, long_about = None)]
pub(crate) struct Selection {
    /// Only this virtual host, and its users. May be repeated
    #[arg(long = "vhost", value_name = "NAME")]
    pub vhosts: Vec<String>,
    /// Only the messages of the queues and streams whose names match. Definitions are imported all the same
    #[arg(long, value_name = "REGEX", value_parser = Pattern::new)]
    queues: Option<Pattern>,
}

impl Selection {
    pub fn has_vhost(&self, vhost: &str) -> bool {
        self.vhosts.is_empty() || self.vhosts.iter().any(|chosen| chosen == vhost)
    }

    pub fn has_pattern(&self) -> bool {
        self.queues.is_some()
    }

    pub fn has_queue(&self, queue: &QueueName) -> bool {
        self.has_vhost(&queue.vhost)
            && self.queues.as_ref().is_none_or(|it| it.matches(queue.name.as_bytes()))
    }
}

/// One broker.
pub(crate) struct Side {
    /// Its export.
    pub definitions: Value,
    /// The name under which the migration is logged in.
    pub user: String,
    /// An export lacks it, unless it was set.
    pub cluster_name: String,
    pub queues: HashMap<QueueName, ListedQueue>,
}

impl Side {
    fn new(definitions: Value, login: &Value, cluster: &Value, queues: Vec<ListedQueue>) -> Self {
        let queues = queues.into_iter().map(|queue| (queue.name.clone(), queue)).collect();
        Self {
            definitions,
            user: login["name"].as_str().unwrap_or_default().into(),
            cluster_name: text_of(cluster, "name").into(),
            queues,
        }
    }

    pub fn list(&self, kind: &str) -> &[Value] {
        self.definitions[kind].as_array().map_or(&[], Vec::as_slice)
    }
}

pub(crate) struct Survey {
    pub rabbitmq: Side,
    pub leveret: Side,
    pub migrations: HashMap<QueueName, QueueMigration>,
    pub max_message_size: u64,
    /// Whether someone has chosen Leveret's cluster name. Otherwise it is that of one of its nodes.
    pub is_leveret_named: bool,
    /// Those that run in RabbitMQ, if it tells.
    pub plugins: Option<Vec<String>>,
    pub own_addresses: OwnAddresses,
    /// Those of the migration's user in RabbitMQ, by virtual host. A user from another backend has none here.
    permissions: HashMap<String, Permission>,
}

impl Survey {
    pub async fn take(management: &Management, leveret: &Leveret) -> Result<Self, Error> {
        let migrations = leveret.migrations().await?;
        let [definitions, login, cluster, nodes] =
            ["definitions", "whoami", "cluster-name", "nodes"].map(|path| move || Route::new([path]));
        // The queues first, so that the export has each of them that still exists.
        let queues = management.get(queues_route()).await?;
        let rabbitmq = Side::new(
            management.get(definitions()).await?,
            &management.get(login()).await?,
            &management.get(cluster()).await?,
            queues,
        );
        let queues = leveret.get(queues_route()).await?;
        let ours = Side::new(
            leveret.get(definitions()).await?,
            &leveret.get(login()).await?,
            &leveret.get(cluster()).await?,
            queues,
        );
        let nodes: Vec<Value> = leveret.get(nodes()).await?;
        let own = rabbitmq.list("permissions").iter().filter(|it| it["user"] == *rabbitmq.user);
        let compile = |it: &Value| {
            let [vhost, configure, write, read] =
                ["vhost", "configure", "write", "read"].map(|key| text_of(it, key));
            Some((vhost.into(), Permission::new(vhost, &rabbitmq.user, configure, write, read).ok()?))
        };
        Ok(Self {
            own_addresses: OwnAddresses::new(&management.overview().await?, management.0.host()),
            permissions: own.filter_map(compile).collect(),
            is_leveret_named: nodes.iter().all(|it| it["name"] != *ours.cluster_name),
            leveret: ours,
            rabbitmq,
            max_message_size: migrations.max_message_size,
            migrations: migrations.queues.into_iter().map(|it| (it.name(), it)).collect(),
            plugins: management.plugins().await?,
        })
    }

    /// False only if it is known that RabbitMQ would refuse it.
    pub fn may(&self, access: Access, vhost: &str, queue: &str) -> bool {
        self.permissions.get(vhost).is_none_or(|it| it.pattern(access).permits(queue.as_bytes()))
    }

    /// The id that outlasts a change of the cluster's name.
    pub fn cluster_id(&self) -> Option<&str> {
        self.rabbitmq.list("global_parameters").iter().find(|it| it["name"] == "internal_cluster_id")?["value"].as_str()
    }

    pub fn runs_plugin(&self, prefix: &str) -> Option<bool> {
        Some(self.plugins.as_ref()?.iter().any(|plugin| plugin.starts_with(prefix)))
    }
}

pub(crate) fn text_of<'a>(item: &'a Value, key: &str) -> &'a str {
    item[key].as_str().unwrap_or_default()
}
