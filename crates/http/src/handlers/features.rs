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
    ("stream_queue", "Reported for frameworks that do not start without it. Leveret has no streams"),
    ("user_limits", "Limits on a user's connections and channels"),
    ("virtual_host_metadata", "Descriptions and tags of virtual hosts"),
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
    standing: Standing,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(tag = "state", rename_all = "lowercase")]
enum Standing {
    Enabled { stability: &'static str },
    Permitted { deprecation_phase: &'static str },
}

listed_by!(name: Feature);

fn list(features: &[(&'static str, &'static str)], standing: Standing) -> List<Feature> {
    features
        .iter()
        .map(|&(name, desc)| Feature { name, desc, doc_url: "", provided_by: "leveret", standing })
        .collect()
}

pub(crate) async fn flags(_: Request) -> Result<List<Feature>, Error> {
    Ok(list(&FLAGS, Standing::Enabled { stability: "required" }))
}

pub(crate) async fn enable(request: Request) -> Result<Done, Error> {
    let flag = request.segment("flag");
    match flag == "all" || FLAGS.iter().any(|&(name, _)| name == flag) {
        true => Ok(Done),
        false => Err(Error::bad_request(format_args!("there is no feature flag '{flag}'"))),
    }
}

pub(crate) async fn deprecated(_: Request) -> Result<List<Feature>, Error> {
    Ok(list(&DEPRECATED, Standing::Permitted { deprecation_phase: "permitted_by_default" }))
}

pub(crate) async fn none(_: Request) -> Result<List<Feature>, Error> {
    Ok(List(Vec::new()))
}
