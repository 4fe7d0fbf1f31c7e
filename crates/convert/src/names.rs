//! The names under which RabbitMQ carries what one protocol has and the other lacks.

pub(crate) const EXCHANGE: &[u8] = b"x-exchange";
pub(crate) const ROUTING_KEY: &[u8] = b"x-routing-key";
pub(crate) const BASIC_TYPE: &[u8] = b"x-basic-type";
/// The annotation for the header `CC`.
pub(crate) const CC_ANNOTATION: &[u8] = b"x-cc";
/// The annotation for the header `x-death`.
pub(crate) const DEATHS_ANNOTATION: &[u8] = b"x-opt-deaths";
/// The `type` of a 0-9-1 message whose body is sections of AMQP 1.0.
pub(crate) const ENCODED_BODY_TYPE: &[u8] = b"amqp-1.0";
/// What precedes a queue's name in an address.
pub(crate) const QUEUE_ADDRESS: &str = "/queues/";
