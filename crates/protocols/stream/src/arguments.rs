//! The requests that create streams. Their arguments come as texts, and become a queue's.

use leveret_model::{Arguments, Name, StreamRequest, TableBuf, Value};

use crate::frame::Code;

/// As in RabbitMQ, any other argument is left out.
const NUMBERS: [&str; 4] =
    ["max-length-bytes", "stream-max-segment-size-bytes", "initial-cluster-size", "stream-filter-size-bytes"];
const TEXTS: [&str; 2] = ["max-age", "queue-leader-locator"];

pub(crate) fn create(stream: Name, given: &Arguments) -> Result<StreamRequest, Code> {
    check_name(&stream)?;
    Ok(StreamRequest::Create { stream, arguments: queue_arguments(given)? })
}

pub(crate) fn create_super_stream(
    name: Name,
    streams: Vec<Name>,
    binding_keys: Vec<Name>,
    given: &Arguments,
) -> Result<StreamRequest, Code> {
    streams.iter().chain([&name]).try_for_each(check_name)?;
    if streams.len() != binding_keys.len() {
        return Err(Code::PreconditionFailed);
    }
    let partitions = streams.into_iter().zip(binding_keys).collect();
    Ok(StreamRequest::CreateSuperStream { name, partitions, arguments: queue_arguments(given)? })
}

/// In AMQP 0-9-1 an empty name asks for a generated one, and a reserved one is a matter of access.
fn check_name(name: &Name) -> Result<(), Code> {
    if name.is_empty() || name.starts_with(b"amq.") { Err(Code::PreconditionFailed) } else { Ok(()) }
}

fn queue_arguments(given: &Arguments) -> Result<Arguments, Code> {
    let mut arguments = TableBuf::default();
    for name in NUMBERS {
        if let Some(text) = given.table().get(name).and_then(Value::as_text) {
            let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
            arguments.push(format!("x-{name}"), Value::Integer(number.ok_or(Code::PreconditionFailed)?));
        }
    }
    for name in TEXTS {
        if let Some(text) = given.table().get(name) {
            arguments.push(format!("x-{name}"), text);
        }
    }
    Ok(arguments.as_table().into())
}
