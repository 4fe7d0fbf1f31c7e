//! When a shovel or a federation upstream may begin to run in Leveret. While RabbitMQ still runs it, both would act.

use serde_json::Value;

use super::survey::{Survey, text_of};
use crate::rabbitmq::management::QueueName;

pub(crate) const FEDERATION: &str = "rabbitmq_federation";
pub(crate) const SHOVEL: &str = "rabbitmq_shovel";
const CLEANUP_MODE: &str = "resource-cleanup-mode";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Start {
    Now,
    /// It fetches from another broker, so it waits until RabbitMQ no longer runs this plugin.
    After(&'static str),
    /// With the reason.
    Never(&'static str),
}

/// `Now` for any other parameter.
pub(crate) fn start_of(survey: &Survey, parameter: &Value) -> Start {
    let (component, value) = (text_of(parameter, "component"), &parameter["value"]);
    let after = |plugin, prefixes: &[&str]| {
        let has_stopped = prefixes.iter().all(|prefix| survey.runs_plugin(prefix) == Some(false));
        match survey.plugins {
            None => {
                Start::Never("RabbitMQ does not tell whether it still runs it. Set it in Leveret afterwards")
            }
            Some(_) if has_stopped => Start::Now,
            Some(_) => Start::After(plugin),
        }
    };
    if names_rabbitmq(survey, parameter) {
        // A URI without a host has no password checked, so it is for an administrator to write.
        return Start::Never(
            "it names RabbitMQ by its address, and would go on using that. Set it in Leveret, with amqp:///VHOST",
        );
    } else if component.starts_with("federation-upstream") {
        let plugins = [FEDERATION, "rabbitmq_exchange_federation", "rabbitmq_queue_federation"];
        return after(plugins[0], &plugins);
    } else if component != "shovel" {
        return Start::Now;
    }
    let ends = ["src-delete-after", "delete-after"].map(|key| &value[key]);
    let source =
        QueueName { vhost: text_of(parameter, "vhost").into(), name: text_of(value, "src-queue").into() };
    if ends.into_iter().any(|end| !end.is_null() && end != "never") {
        Start::Never("it deletes itself when it is done, and would do its work twice")
    } else if !has_local_source(parameter) {
        after(SHOVEL, &[SHOVEL])
    } else if survey.rabbitmq.queues.get(&source).is_some_and(|queue| queue.is_stream()) {
        Start::Never("it reads a stream, and would send its copy on again. Set it in Leveret afterwards")
    } else {
        // Each message is in one broker at a time, so it is shovelled once.
        Start::Now
    }
}

/// Whether RabbitMQ deletes the queues that it has at this upstream, with their messages, when its links end. A member of
/// a set may override its upstream's mode.
pub(crate) fn drops_upstream_queues(parameter: &Value) -> bool {
    let value = &parameter["value"];
    let overrides = |member: &Value| !member[CLEANUP_MODE].is_null() && member[CLEANUP_MODE] != "never";
    match text_of(parameter, "component") {
        "federation-upstream" => value[CLEANUP_MODE] != "never",
        "federation-upstream-set" => value.as_array().is_some_and(|members| members.iter().any(overrides)),
        _ => false,
    }
}

/// Whether this link has RabbitMQ's own host and port in one of its URIs.
pub(crate) fn names_rabbitmq(survey: &Survey, link: &Value) -> bool {
    ["uri", "src-uri", "dest-uri"].iter().any(|key| survey.own_addresses.have_any(&link["value"][key]))
}

/// Whether this shovel takes what applications publish to RabbitMQ itself.
pub(crate) fn has_local_source(shovel: &Value) -> bool {
    is_local(&shovel["value"]["src-uri"]) || shovel["value"]["src-protocol"] == "local"
}

/// Whether each URI lacks a host, and so names the broker that runs the shovel.
fn is_local(uris: &Value) -> bool {
    let lacks_host = |uri: &Value| {
        let authority = uri.as_str().and_then(|uri| uri.split_once("://")?.1.split(['/', '?']).next());
        authority.is_some_and(|authority| authority.is_empty() || authority.ends_with('@'))
    };
    uris.as_array().map_or_else(|| lacks_host(uris), |all| all.iter().all(lacks_host))
}

/// Without its value, which may hold a password.
pub(crate) fn describe(parameter: &Value) -> String {
    let [component, name, vhost] = ["component", "name", "vhost"].map(|key| text_of(parameter, key));
    format!("{component} {}", QueueName { vhost: vhost.into(), name: name.into() })
}
