//! Direct reply-to: replies that go straight to the session that asked, through no queue.

use bytes::BytesMut;
use leveret_model::{
    DIRECT_REPLY_TO, Delivery, Envelope, Error, Event, Message, MessageId, Name, Reply, SessionId, Time,
    VhostId,
};

use super::clients::Clients;
use super::session_state::Session;
use crate::catalog::vhost::Vhost;
use crate::runtime::Context;
use crate::state::connections::image::ReplyConsumer;

const ADDRESS_PREFIX: &str = "amq.rabbitmq.reply-to.";
/// A requester that has this much unread loses further replies, as there is no queue to keep them in.
const UNREAD_BYTES: usize = 64 << 20;

pub(super) fn is_pseudo_queue(name: &[u8]) -> bool {
    name == DIRECT_REPLY_TO.as_bytes() || name.starts_with(ADDRESS_PREFIX.as_bytes())
}

#[inline]
pub(super) fn is_reply(envelope: &Envelope<'_>) -> bool {
    envelope.exchange.is_empty() && envelope.routing_key.starts_with(ADDRESS_PREFIX.as_bytes())
}

/// Declaring an address asks whether its requester is still there.
pub(super) fn declare(clients: &Clients, vhost: &Vhost, name: &Name) -> Result<Reply, Error> {
    if **name != *DIRECT_REPLY_TO.as_bytes() && requester(clients, vhost.id(), name).is_none() {
        return Err(vhost.queue_resource(name).not_found());
    }
    Ok(Reply::Queue { name: name.clone(), ready: 0, consumers: 1, is_new: false })
}

pub(super) fn subscribe(
    clients: &mut Clients,
    cx: &mut Context,
    at: SessionId,
    tag: Name,
    no_ack: bool,
) -> Result<(), Error> {
    if clients.session(at).reply_consumer.is_some() {
        return Err(Error::invalid("reply consumer already set"));
    }
    if !no_ack {
        return Err(Error::invalid("reply consumer cannot acknowledge"));
    }
    let address = cx.random.name(ADDRESS_PREFIX);
    clients.reply_addresses.insert(address.clone(), at);
    clients.session(at).reply_consumer = Some(ReplyConsumer { tag, address });
    Ok(())
}

pub(super) fn cancel(clients: &mut Clients, at: SessionId) {
    if let Some(consumer) = clients.session(at).reply_consumer.take() {
        clients.reply_addresses.remove(&consumer.address);
    }
}

pub(super) fn address_of(session: &Session) -> Result<Name, Error> {
    let address = session.reply_consumer.as_ref().map(|consumer| consumer.address.clone());
    address.ok_or_else(|| Error::invalid("fast reply consumer does not exist"))
}

fn requester(clients: &Clients, vhost: VhostId, address: &[u8]) -> Option<SessionId> {
    clients
        .reply_addresses
        .get(address)
        .copied()
        .filter(|at| clients.connections[&at.connection].vhost == vhost)
}

/// Returns whether a requester got the reply.
pub(super) fn deliver(clients: &mut Clients, cx: &mut Context, vhost: VhostId, reply: &Envelope<'_>) -> bool {
    let Some(at) = requester(clients, vhost, reply.routing_key) else { return false };
    let connection = clients.connection(at.connection);
    let withheld_bytes = connection.forwarded.as_ref().map_or(0, |it| it.withheld_bytes);
    if connection.outbox.unsent_bytes() + withheld_bytes > UNREAD_BYTES {
        return false;
    }
    let session = clients.session(at);
    let Some(consumer_tag) = session.reply_consumer.as_ref().map(|consumer| consumer.tag.clone()) else {
        return false;
    };
    session.last_tag = session.next_tag();
    let delivery = Delivery {
        tag: session.last_tag,
        message_id: MessageId::default(),
        message: Message::new(reply, Time::default(), &mut BytesMut::new()),
        redelivered: false,
        // Annotating hides the request for a receipt.
        annotations: reply.owes_receipt.then(Box::default),
    };
    clients.send_at_once(
        cx,
        at.connection,
        Event::Deliver { session: at.number, consumer_tag: Some(consumer_tag), delivery },
    );
    true
}
