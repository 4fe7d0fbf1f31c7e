//! From a request's method, path and body to what the engine is asked.

use leveret_convert::amqp10::Value;
use leveret_convert::arguments_table;
use leveret_model::{
    Arguments, BindingRequest, Conditions, DestinationKind, ExchangeDeclaration, Name, QueueDeclaration,
    QueueRef, SessionRequest, text,
};

use super::{Operation, Plan, Refusal, bindings};
use crate::address::unescape;

/// Room for two names and a key of 255 bytes each, all escaped, and to spare.
const MAX_TARGET_BYTES: usize = 8 << 10;

pub(super) fn parse<'a>(
    method: &[u8],
    target: &[u8],
    body: Value<'a>,
    vhost: &Name,
) -> Result<(Operation, Plan<'a>), Refusal> {
    if target.len().max(method.len()) > MAX_TARGET_BYTES {
        return Err(Refusal::bad_request(format!("the path has more than {MAX_TARGET_BYTES} bytes")));
    }
    let (method, target) = (text(method), text(target));
    let (path, query) = target.split_once('?').unwrap_or((&target, ""));
    let (operation, request) = match (&*method, &path.split('/').collect::<Vec<_>>()[..]) {
        ("GET", ["", "queues", queue]) => {
            let name = name(queue)?;
            (Operation::GetQueue(name.clone()), SessionRequest::DescribeQueue(QueueRef::Named(name)))
        }
        ("PUT", ["", "queues", ""]) => {
            return Err(Refusal::bad_request("declare queue with empty name not allowed"));
        }
        ("PUT", ["", "queues", queue]) => {
            let declaration = queue_declaration(unreserved(name(queue)?, "queue", vhost)?, body)?;
            let describe = SessionRequest::DescribeQueue(QueueRef::Named(declaration.name.clone()));
            return Ok((
                Operation::PutQueue,
                Plan::Two(SessionRequest::DeclareQueue(declaration.into()), describe),
            ));
        }
        ("DELETE", ["", "queues", queue, "messages"]) => {
            (Operation::PurgeQueue, SessionRequest::PurgeQueue(QueueRef::Named(name(queue)?)))
        }
        ("DELETE", ["", "queues", queue]) => (
            Operation::DeleteQueue,
            SessionRequest::DeleteQueue(QueueRef::Named(name(queue)?), Conditions::default()),
        ),
        ("PUT", ["", "exchanges", exchange]) => {
            let declaration = exchange_declaration(not_default(name(exchange)?)?, body)?;
            (Operation::PutExchange, SessionRequest::DeclareExchange(declaration.into()))
        }
        ("DELETE", ["", "exchanges", exchange]) => {
            let name = unreserved(not_default(name(exchange)?)?, "exchange", vhost)?;
            (Operation::Change, SessionRequest::DeleteExchange { name, if_unused: false })
        }
        ("POST", ["", "bindings"]) => {
            (Operation::Change, SessionRequest::Bind(checked(binding(body)?)?.into()))
        }
        ("GET", ["", "bindings"]) => {
            let ends = bindings::parse_query(query)?;
            (Operation::GetBindings(ends.clone()), SessionRequest::ListBindings(ends.into()))
        }
        ("DELETE", ["", "bindings", segment]) => match bindings::parse_segment(segment)? {
            (ends, "") => (Operation::Change, SessionRequest::Unbind(checked(ends)?.into())),
            (ends, digest) => {
                let ends = checked(ends)?;
                (
                    Operation::FindAndUnbind(ends.clone(), digest.into()),
                    SessionRequest::ListBindings(ends.into()),
                )
            }
        },
        ("PUT", ["", "auth", "tokens"]) => {
            let Value::Binary(secret) = body else { return Err(Refusal::bad_request("a token is binary")) };
            return Ok((Operation::Change, Plan::NewSecret(secret)));
        }
        _ => return Err(Refusal::bad_request(format!("there is no request {method} {path}"))),
    };
    Ok((operation, Plan::One(request)))
}

fn name(segment: &str) -> Result<Name, Refusal> {
    let malformed = || Refusal::bad_request(format!("failed to normalize URI: bad escape in '{segment}'"));
    let name = Name::from(&*unescape(segment.as_bytes()).ok_or_else(malformed)?);
    check_one_line(&name).map(|()| name)
}

/// The engine would take these characters out, as AMQP 0-9-1 asks.
fn check_one_line(name: &Name) -> Result<(), Refusal> {
    if name.iter().any(|byte| b"\r\n".contains(byte)) {
        let reason = format!("Bad name '{name}': line feed and carriage return characters not allowed");
        return Err(Refusal::bad_request(reason));
    }
    Ok(())
}

fn not_default(exchange: Name) -> Result<Name, Refusal> {
    if exchange.is_empty() {
        return Err(Refusal::forbidden("operation not permitted on the default exchange"));
    }
    Ok(exchange)
}

fn unreserved(name: Name, kind: &str, vhost: &Name) -> Result<Name, Refusal> {
    if name.starts_with(b"amq.") {
        let reason = format!("{kind} '{name}' in vhost '{vhost}' starts with reserved prefix 'amq.'");
        return Err(Refusal::forbidden(reason));
    }
    Ok(name)
}

fn checked(binding: BindingRequest) -> Result<BindingRequest, Refusal> {
    let destination = binding.destination.clone().unwrap_or_default();
    not_default(binding.source.clone())?;
    if binding.destination_kind == DestinationKind::Exchange {
        not_default(destination.clone())?;
    }
    check_one_line(&binding.source).and(check_one_line(&destination)).map(|()| binding)
}

/// Gives each of the body's entries to `set`, which returns false for one that it does not know.
fn read_fields<'a>(
    body: Value<'a>,
    kind: &str,
    mut set: impl FnMut(&[u8], Value<'a>) -> bool,
) -> Result<(), Refusal> {
    let Value::Map(map) = body else { return Err(Refusal::bad_request("the body is not a map")) };
    match map.pairs().find(|&(key, value)| !key.as_text().is_some_and(|name| set(name, value))) {
        Some((key, _)) => Err(Refusal::bad_request(format!(
            "bad {kind} '{:.255}'",
            text(key.as_text().unwrap_or_default())
        ))),
        None => Ok(()),
    }
}

fn set_arguments(arguments: &mut Arguments, value: Value<'_>) -> bool {
    if let Value::Map(map) = value {
        *arguments = arguments_table(map).as_table().into();
    }
    matches!(value, Value::Map(_) | Value::Null)
}

fn queue_declaration(name: Name, body: Value<'_>) -> Result<QueueDeclaration, Refusal> {
    let mut queue = QueueDeclaration { name, durable: true, ..QueueDeclaration::default() };
    read_fields(body, "queue property", |name, value| {
        match (name, value) {
            (b"durable", Value::Bool(flag)) => queue.durable = flag,
            (b"exclusive", Value::Bool(flag)) => queue.exclusive = flag,
            (b"auto_delete", Value::Bool(flag)) => queue.auto_delete = flag,
            _ => return name == b"arguments" && set_arguments(&mut queue.arguments, value),
        }
        true
    })?;
    Ok(queue)
}

fn exchange_declaration(name: Name, body: Value<'_>) -> Result<ExchangeDeclaration, Refusal> {
    let mut exchange =
        ExchangeDeclaration { name, kind: "direct".into(), durable: true, ..Default::default() };
    read_fields(body, "exchange property", |name, value| {
        match (name, value) {
            (b"type", Value::String(kind)) => exchange.kind = kind.into(),
            (b"durable", Value::Bool(flag)) => exchange.durable = flag,
            (b"auto_delete", Value::Bool(flag)) => exchange.auto_delete = flag,
            (b"internal", Value::Bool(flag)) => exchange.internal = flag,
            _ => return name == b"arguments" && set_arguments(&mut exchange.arguments, value),
        }
        true
    })?;
    Ok(exchange)
}

fn binding(body: Value<'_>) -> Result<BindingRequest, Refusal> {
    let mut binding = BindingRequest::default();
    read_fields(body, "binding field", |name, value| {
        match (name, value) {
            (b"source", Value::String(source)) => binding.source = source.into(),
            (b"binding_key", Value::String(key)) => binding.routing_key = key.into(),
            (b"destination_queue", Value::String(queue)) => {
                (binding.destination, binding.destination_kind) =
                    (Some(queue.into()), DestinationKind::Queue);
            }
            (b"destination_exchange", Value::String(exchange)) => {
                (binding.destination, binding.destination_kind) =
                    (Some(exchange.into()), DestinationKind::Exchange);
            }
            _ => return name == b"arguments" && set_arguments(&mut binding.arguments, value),
        }
        true
    })?;
    if binding.destination.is_none() {
        return Err(Refusal::bad_request("missing 'destination_queue' or 'destination_exchange'"));
    }
    Ok(binding)
}
