//! What runs in the broker, in the JSON shapes of RabbitMQ's API.

pub(crate) mod amqp10;
pub(crate) mod audit;
pub(crate) mod clients;
pub(crate) mod cluster;
pub(crate) mod federation;
pub(crate) mod guarantees;
pub(crate) mod message;
pub(crate) mod mqtt;
pub(crate) mod node;
pub(crate) mod peeked;
pub(crate) mod repair;
pub(crate) mod routing;
pub(crate) mod shovels;
pub(crate) mod status;
pub(crate) mod stream_page;
pub(crate) mod streams;
pub(crate) mod topology;

use leveret_engine::DeliveryCounts;
use leveret_model::{Name, Time};
use schemars::JsonSchema;
use serde::Serialize;

use crate::rates::{Delivered, Figures, Measure, Published, Rates, Subject};

/// The release of RabbitMQ whose API this is. Tools choose routes and features by it.
pub(crate) const RABBITMQ_VERSION: &str = "4.2.5";
pub(crate) const PRODUCT: &str = "Leveret";
pub(crate) const PRODUCT_VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, JsonSchema)]
#[schemars(inline, bound = "", rename = "MessageStats")]
#[serde(bound = "")]
pub(crate) struct MessageStats<Incoming: Measure = Published> {
    #[serde(flatten)]
    pub incoming: Figures<Incoming>,
    #[serde(flatten)]
    pub outgoing: Figures<Delivered>,
}

impl<Incoming: Measure> MessageStats<Incoming> {
    fn new(
        rates: &Rates,
        subjects: &[Subject],
        incoming: impl Into<Incoming>,
        outgoing: DeliveryCounts,
    ) -> Option<Self> {
        rates
            .are_wanted()
            .then(|| Self { incoming: rates.of(subjects, incoming), outgoing: rates.of(subjects, outgoing) })
    }
}

/// RFC 3339, in UTC.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(inline, extend("format" = "date-time"))]
pub(crate) struct Moment(#[schemars(with = "String")] pub Time);

pub(crate) fn text(name: Option<Name>) -> Option<String> {
    name.as_ref().map(Name::to_string)
}
