//! MQTT's sessions and retained messages. A subscription is a binding to an ordinary queue, so there is no queueing here.

pub(crate) mod connect;
pub(crate) mod ending;
mod publish;
mod queues;
pub(super) mod requests;
mod retained;
mod subscriptions;
pub(super) mod vhost;
pub(crate) mod views;
