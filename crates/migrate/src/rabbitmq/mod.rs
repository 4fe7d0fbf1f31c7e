//! Reading RabbitMQ. Nothing here changes one of its definitions.

pub(crate) mod address;
pub(crate) mod connections;
pub(crate) mod management;
pub(crate) mod own_addresses;
pub(crate) mod reading;
pub(crate) mod stream_protocol;
