//! The request that each method of an open channel stands for.

use bytes::BytesMut;
use leveret_model::{
    BindingRequest, Conditions, Credit, CreditScope, DeliveryTag, DestinationKind, Disposition, Envelope,
    Error, ErrorKind, ExchangeDeclaration, LinkRequest, LinkSource, Name, Operation, Publish,
    QueueDeclaration, QueueRef, SessionRequest, SourceId, StoredPublish, Subscription, Table, TagRange,
};

use crate::handshake::Capabilities;
use crate::inbound::Content;
use crate::links::decode_source_ids;
use crate::method::{BasicPublish, BasicQos, Method};

fn not_implemented(what: impl Into<String>) -> Error {
    ErrorKind::NotImplemented.because(what)
}

#[inline(always)]
pub(crate) fn publish<'a>(method: BasicPublish<'a>, content: Content<'a>) -> Operation<'a> {
    if method.immediate {
        return Operation::Session(SessionRequest::Fail(not_implemented("immediate=true")));
    }
    let Publish { envelope, is_plain, .. } =
        Publish::new(method.exchange, method.routing_key, content.properties, content.body);
    let envelope = Envelope { body_owner: content.shared_body, ..envelope };
    Operation::Publish(Publish { envelope, mandatory: method.mandatory, is_plain })
}

/// A publish that has come with its id at a link's source.
#[inline(never)]
pub(crate) fn forward(publish: Operation<'_>, id: SourceId) -> Operation<'_> {
    let Operation::Publish(message) = &publish else { return publish };
    let request =
        LinkRequest::Forward(StoredPublish::new(message, &mut BytesMut::new()), LinkSource::Remote(id));
    Operation::Session(SessionRequest::Link(request.into()))
}

/// Returns the request, and whether the client wants no reply to it.
#[inline]
pub(crate) fn request(method: Method<'_>, client: Capabilities) -> Result<(SessionRequest, bool), Error> {
    use DestinationKind::{Exchange, Queue};
    use SessionRequest as Request;
    let nacked = |requeue| if requeue { Disposition::Failed } else { Disposition::Rejected };
    Ok(match method {
        Method::BasicAck(it) => {
            (Request::Settle(tags(it.delivery_tag, it.multiple), Disposition::Accepted), true)
        }
        Method::BasicNack(it) => {
            (Request::Settle(tags(it.delivery_tag, it.multiple), nacked(it.requeue)), true)
        }
        Method::BasicReject(it) => (Request::Settle(tags(it.delivery_tag, false), nacked(it.requeue)), true),
        Method::ChannelOpen(_) => return Err(ErrorKind::InvalidSession.because("second 'channel.open' seen")),
        Method::ChannelFlow(it) if !it.active => return Err(not_implemented("active=false")),
        Method::ChannelFlow(_) | Method::AccessRequest(_) => (Request::Echo, false),
        // Some clients answer the broker's basic.cancel, although it asks for no answer.
        Method::BasicCancelOk(_) => (Request::Echo, true),
        Method::ExchangeDeclare(it) if it.passive => (Request::FindExchange(it.exchange.into()), it.no_wait),
        Method::ExchangeDeclare(it) => {
            let declaration = ExchangeDeclaration {
                name: it.exchange.into(),
                kind: it.kind.into(),
                durable: it.durable,
                auto_delete: it.auto_delete,
                internal: it.internal,
                arguments: it.arguments.into(),
            };
            (Request::DeclareExchange(declaration.into()), it.no_wait)
        }
        Method::ExchangeDelete(it) => {
            (Request::DeleteExchange { name: it.exchange.into(), if_unused: it.if_unused }, it.no_wait)
        }
        Method::ExchangeBind(it) => (
            Request::Bind(binding(it.source, Exchange, it.destination, it.routing_key, it.arguments)),
            it.no_wait,
        ),
        Method::ExchangeUnbind(it) => (
            Request::Unbind(binding(it.source, Exchange, it.destination, it.routing_key, it.arguments)),
            it.no_wait,
        ),
        Method::QueueDeclare(it) if it.passive => (Request::FindQueue(queue(it.queue)), it.no_wait),
        Method::QueueDeclare(it) => {
            let declaration = QueueDeclaration {
                name: it.queue.into(),
                durable: it.durable,
                exclusive: it.exclusive,
                auto_delete: it.auto_delete,
                arguments: it.arguments.into(),
            };
            (Request::DeclareQueue(declaration.into()), it.no_wait)
        }
        Method::QueueBind(it) => {
            (Request::Bind(binding(it.exchange, Queue, it.queue, it.routing_key, it.arguments)), it.no_wait)
        }
        Method::QueueUnbind(it) => {
            (Request::Unbind(binding(it.exchange, Queue, it.queue, it.routing_key, it.arguments)), false)
        }
        Method::QueuePurge(it) => (Request::PurgeQueue(queue(it.queue)), it.no_wait),
        Method::QueueDelete(it) => {
            let conditions = Conditions { if_unused: it.if_unused, if_empty: it.if_empty };
            (Request::DeleteQueue(queue(it.queue), conditions), it.no_wait)
        }
        Method::BasicQos(it) => (credit(it, client)?, false),
        Method::BasicConsume(it) => {
            let subscription = Subscription {
                queue: queue(it.queue),
                tag: non_empty(it.consumer_tag),
                no_ack: it.no_ack,
                exclusive: it.exclusive,
                arguments: it.arguments.into(),
                has_grants: false,
            };
            (Request::Subscribe(subscription.into()), it.no_wait)
        }
        Method::BasicCancel(it) => (Request::Cancel(it.consumer_tag.into()), it.no_wait),
        Method::BasicGet(it) => (Request::Get { queue: queue(it.queue), no_ack: it.no_ack }, false),
        Method::BasicRecover(it) if it.requeue => (Request::Recover, false),
        Method::BasicRecoverAsync(it) if it.requeue => (Request::Recover, true),
        Method::BasicRecover(_) | Method::BasicRecoverAsync(_) => {
            return Err(not_implemented("requeue=false"));
        }
        Method::ConfirmSelect(it) => (Request::EnableConfirms, it.no_wait),
        Method::TxSelect(_) => (Request::EnableTransactions, false),
        Method::TxCommit(_) => (Request::Commit, false),
        Method::TxRollback(_) => (Request::Rollback, false),
        Method::LinkClaim(it) if client.is_link => {
            (Request::Link(LinkRequest::Claim(it.name.into()).into()), false)
        }
        Method::LinkSync(_) if client.is_link => (Request::AwaitDurable, false),
        Method::LinkForget(it) if client.is_link => {
            (Request::Link(LinkRequest::Forget(decode_source_ids(it.ids.0)).into()), true)
        }
        _ => return Err(ErrorKind::InvalidCommand.because("unimplemented method")),
    })
}

#[inline]
fn tags(tag: u64, multiple: bool) -> TagRange {
    match (tag, multiple) {
        (0, true) => TagRange::All,
        (_, true) => TagRange::Through(DeliveryTag(tag)),
        (_, false) => TagRange::One(DeliveryTag(tag)),
    }
}

fn non_empty(name: &[u8]) -> Option<Name> {
    (!name.is_empty()).then(|| name.into())
}

fn queue(name: &[u8]) -> QueueRef {
    non_empty(name).map_or(QueueRef::LastDeclared, QueueRef::Named)
}

fn binding(
    source: &[u8],
    destination_kind: DestinationKind,
    destination: &[u8],
    routing_key: &[u8],
    arguments: Table<'_>,
) -> Box<BindingRequest> {
    let destination = match destination_kind {
        DestinationKind::Queue => non_empty(destination),
        DestinationKind::Exchange => Some(destination.into()),
    };
    let (source, routing_key, arguments) = (source.into(), routing_key.into(), arguments.into());
    Box::new(BindingRequest { source, destination, destination_kind, routing_key, arguments })
}

fn credit(qos: BasicQos, client: Capabilities) -> Result<SessionRequest, Error> {
    let scope = match qos {
        BasicQos { prefetch_size: size @ 1.., .. } => {
            return Err(not_implemented(format!("prefetch_size!=0 ({size})")));
        }
        BasicQos { global: true, .. } => CreditScope::Session,
        _ if client.qos_reaches_consumers => CreditScope::AllConsumers,
        _ => CreditScope::NewConsumers,
    };
    Ok(SessionRequest::SetCredit(scope, Credit::from_prefetch(qos.prefetch_count)))
}
