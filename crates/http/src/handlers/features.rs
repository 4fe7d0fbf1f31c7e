//! RabbitMQ's feature flags and deprecated features, which clients read to learn what they may use.

use schemars::JsonSchema;
use serde::Serialize;

use crate::Error;
use crate::listing::listed_by;
use crate::reply::{Done, List};
use crate::request::Request;

const FLAGS: [(&str, &str); 8] = [
    ("classic_queue_type_delivery_support", "Classic queues deliver as other queues do"),
    ("detailed_queues_endpoint", "The route /api/queues/detailed"),
    ("drop_unroutable_metric", "Counts of unroutable messages that were dropped"),
    ("empty_basic_get_metric", "Counts of gets from empty queues"),
    ("quorum_queue", "Queues of type quorum"),
    ("stream_queue", "Queues of type stream"),
    ("user_limits", "Limits on a user's connections and channels"),
    ("virtual_host_metadata", "Descriptions and tags of virtual hosts"),
];

/// The other flags of RabbitMQ 4.2. Upgrade scripts enable them by name, and stop at one that is unknown.
const FLAGS_WITHOUT_EFFECT: [&str; 20] = [
    "classic_mirrored_queue_version",
    "direct_exchange_routing_v2",
    "feature_flags_v2",
    "implicit_default_bindings",
    "khepri_db",
    "listener_records_in_ets",
    "maintenance_mode_status",
    "message_containers",
    "message_containers_deaths_v2",
    "quorum_queue_non_voters",
    "rabbit_exchange_type_local_random",
    "rabbitmq_4.0.0",
    "rabbitmq_4.1.0",
    "rabbitmq_4.2.0",
    "restart_streams",
    "stream_filtering",
    "stream_sac_coordinator_unblock_group",
    "stream_single_active_consumer",
    "stream_update_config_command",
    "tracking_records_in_ets",
];

const DEPRECATED: [(&str, &str); 3] = [
    ("global_qos", "A prefetch that a channel's consumers share"),
    ("queue_master_locator", "The argument x-queue-master-locator, which has no effect"),
    ("transient_nonexcl_queues", "Queues that are neither durable nor exclusive"),
];

#[derive(Serialize, JsonSchema)]
pub(crate) struct Feature {
    name: &'static str,
    desc: &'static str,
    doc_url: &'static str,
    provided_by: &'static str,
    #[serde(flatten)]
    standing: FeatureState,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(tag = "state", rename_all = "lowercase")]
enum FeatureState {
    Enabled { stability: &'static str },
    Permitted { deprecation_phase: &'static str },
}

listed_by!(name: Feature);

fn list(features: &[(&'static str, &'static str)], standing: FeatureState) -> List<Feature> {
    features
        .iter()
        .map(|&(name, desc)| Feature { name, desc, doc_url: "", provided_by: "leveret", standing })
        .collect()
}

fn all_flags() -> Vec<(&'static str, &'static str)> {
    let others =
        FLAGS_WITHOUT_EFFECT.map(|name| (name, "Reported for tools that enable it. It has no effect"));
    let mut all = [&FLAGS[..], &others].concat();
    all.sort_unstable();
    all
}

pub(crate) async fn flags(_: Request) -> Result<List<Feature>, Error> {
    Ok(list(&all_flags(), FeatureState::Enabled { stability: "required" }))
}

pub(crate) async fn enable(request: Request) -> Result<Done, Error> {
    let flag = request.segment("flag");
    match flag == "all" || all_flags().iter().any(|&(name, _)| name == flag) {
        true => Ok(Done),
        false => Err(Error::bad_request(format_args!("there is no feature flag '{flag}'"))),
    }
}

pub(crate) async fn deprecated(_: Request) -> Result<List<Feature>, Error> {
    Ok(list(&DEPRECATED, FeatureState::Permitted { deprecation_phase: "permitted_by_default" }))
}

pub(crate) async fn none(_: Request) -> Result<List<Feature>, Error> {
    Ok(List(Vec::new()))
}
