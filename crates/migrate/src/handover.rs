//! What the operator is asked to do about the links that RabbitMQ still runs. A plugin is named only once disabling it
//! costs no message.

use std::time::Instant;

use serde_json::Value;

use crate::output::some_of;
use crate::plan::links::{
    FEDERATION, SHOVEL, describe, drops_upstream_queues, has_local_source, names_rabbitmq,
};
use crate::plan::survey::{Selection, Survey, text_of};
use crate::rabbitmq::management::{ConnectedClient, STATISTICS_AGE};

#[derive(Default)]
pub(crate) struct Handover {
    /// The links that are not imported yet, each with the plugin that runs it.
    pub waiting: Vec<(String, &'static str)>,
    /// Why Leveret would refuse one of them.
    pub refusal: Option<String>,
    /// Of all virtual hosts, since a plugin stops in all.
    dropping_upstreams: Vec<String>,
    /// The chosen shovels that take from RabbitMQ itself, or connect to it. Each would keep the run from ending.
    local_shovels: Vec<String>,
    /// RabbitMQ's shovel from an exchange has an exclusive queue, whose messages end with it.
    has_exchange_shovel: bool,
    shovel_connections: Vec<String>,
    is_whole_broker: bool,
    /// Since when nothing in RabbitMQ could bring its shovels another message.
    idle_since: Option<Instant>,
}

impl Handover {
    pub fn note_survey(&mut self, survey: &Survey, selection: &Selection) {
        let parameters = survey.rabbitmq.list("parameters");
        let runs_shovels = survey.runs_plugin(SHOVEL) != Some(false);
        let shovels = || parameters.iter().filter(|it| runs_shovels && it["component"] == "shovel");
        let chosen = || shovels().filter(|it| selection.has_vhost(text_of(it, "vhost")));
        let reads_exchange = |shovel: &Value| !shovel["value"]["src-exchange"].is_null();
        // Without a list of plugins, only its connections tell that a shovel runs.
        let is_known_to_run = survey.plugins.is_some();
        self.dropping_upstreams =
            parameters.iter().filter(|it| drops_upstream_queues(it)).map(describe).collect();
        let is_local = |shovel: &Value| has_local_source(shovel) || names_rabbitmq(survey, shovel);
        self.local_shovels = chosen().filter(|it| is_known_to_run && is_local(it)).map(describe).collect();
        self.has_exchange_shovel = chosen().any(reads_exchange);
        self.shovel_connections = shovels().map(|it| format!("Shovel {}", text_of(it, "name"))).collect();
        self.is_whole_broker = selection.vhosts.is_empty();
    }

    /// `has_more` says whether RabbitMQ has messages that are delayed, or in an exclusive queue.
    pub fn note_senders(&mut self, clients: &[ConnectedClient], has_more: bool) {
        let is_idle = !has_more && clients.iter().all(|it| self.shovel_connections.contains(&it.name));
        self.idle_since = is_idle.then(|| self.idle_since.unwrap_or_else(Instant::now));
    }

    /// The plugins whose end the run waits for.
    pub fn plugins(&self) -> Vec<&'static str> {
        let is_awaited = |plugin: &&str| {
            self.waiting.iter().any(|(_, it)| it == plugin)
                || (*plugin == SHOVEL && !self.local_shovels.is_empty())
        };
        [FEDERATION, SHOVEL].into_iter().filter(is_awaited).collect()
    }

    /// The next step towards the end of this plugin's links. It follows "waiting for".
    pub fn advice(&self, plugin: &str) -> String {
        let is_drained = match self.idle_since {
            Some(since) => !self.has_exchange_shovel || since.elapsed() > STATISTICS_AGE,
            None => !self.has_exchange_shovel && self.local_shovels.is_empty(),
        };
        let has_waiting = self.waiting.iter().any(|(_, it)| *it == plugin);
        match &self.refusal {
            Some(refusal) => format!("you to correct a link in RabbitMQ ({refusal})"),
            None if plugin == FEDERATION && !self.dropping_upstreams.is_empty() => format!(
                "resource-cleanup-mode `never` on {}. Set it while the link has no backlog and nothing is published \
                 upstream, as RabbitMQ deletes its queue there at that change too",
                some_of(&self.dropping_upstreams)
            ),
            None if plugin == SHOVEL && !is_drained => {
                "RabbitMQ's shovels to pass on the last messages of its clients".into()
            }
            None if !has_waiting && !self.is_whole_broker => {
                format!("you to delete in RabbitMQ: {}", some_of(&self.local_shovels))
            }
            None => format!("`rabbitmq-plugins disable {plugin}`"),
        }
    }
}
