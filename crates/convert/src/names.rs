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
/// What precedes an exchange's name in an address.
pub(crate) const EXCHANGE_ADDRESS: &str = "/exchanges/";
/// The annotation and the header with the time of arrival.
pub(crate) const RECEIVED_TIME_ANNOTATION: &[u8] = b"x-opt-rabbitmq-received-time";
pub(crate) const RECEIVED_TIME_HEADER: &[u8] = b"timestamp_in_ms";
/// The headers for ids that do not fit their properties.
pub(crate) const MESSAGE_ID_HEADER: &str = "x-message-id";
pub(crate) const CORRELATION_ID_HEADER: &str = "x-correlation-id";
/// The header with the routing key for MQTT's response topic.
pub(crate) const REPLY_TOPIC_HEADER: &str = "x-reply-to-topic";
/// The header or the annotation that says why a stream's message comes as raw bytes.
pub(crate) const CONVERSION_ERROR: &str = "x-conversion-error";
