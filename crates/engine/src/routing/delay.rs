//! The `x-delayed-message` exchange type, and the header that asks it for a delay.

use leveret_model::{Envelope, MAX_TTL_MS, Properties, TableBuf, Value};

use crate::catalog::arguments::duration;

const DELAY: &str = "x-delay";

/// Zero if the message asks for no delay. As in RabbitMQ's plugin, any kind of number will do.
pub(crate) fn requested_ms(envelope: &Envelope<'_>) -> u64 {
    let ms = envelope.headers().get(DELAY).and_then(|value| match value {
        Value::Float(ms) => Some(ms as u64),
        Value::Decimal { scale, digits } => Some(u64::from(digits) / 10_u64.checked_pow(scale.into())?),
        _ => duration::milliseconds(value),
    });
    ms.unwrap_or(0).min(MAX_TTL_MS.unsigned_abs())
}

/// The properties of a message whose delay is over. The plugin negates the header, and clients read that
/// as the delay that was served. It also keeps the message from being delayed again.
pub(crate) fn served(envelope: &Envelope<'_>) -> Vec<u8> {
    let others = envelope.headers().entries().filter(|entry| entry.name != DELAY.as_bytes());
    let headers =
        others.collect::<TableBuf>().with(DELAY, Value::Integer(-requested_ms(envelope).cast_signed()));
    Properties { headers: Some(headers.as_table()), ..Properties::trusted(envelope.properties) }.encode()
}
