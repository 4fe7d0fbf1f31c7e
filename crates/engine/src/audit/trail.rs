//! Writing an entry of the trail, and reading it back. Its body is the CBOR array of its `Origin` and its
//! `AuditEvent`.

use bytes::BytesMut;
use leveret_model::{
    AuditEntry, AuditEvent, Envelope, Message, MessageId, QueueDefinition, QueueId, QueueType, Role, Table,
};

use crate::catalog::{Catalog, SYSTEM_VHOST};
use crate::journal::record::{Change, QueueEvent};
use crate::queue::arrival;
use crate::queue::table::Queues;
use crate::runtime::Context;

const QUEUE_NAME: &str = "audit trail";
/// An entry counts for its body and for 64 bytes of framing.
const OVERHEAD_LOG2: u8 = 6;
const LARGE_BYTES: usize = 512;
/// The annotations `{audit: void}`, by which a repair of the directory tells an entry from a client's message.
const MARK: &[u8] = b"\x05auditV";
const NO_PROPERTIES: &[u8] = &[0, 0];

/// `None` only until a start has declared it.
pub(crate) fn queue(catalog: &Catalog) -> Option<QueueId> {
    catalog[SYSTEM_VHOST].queue(QUEUE_NAME.as_bytes())
}

pub(crate) fn declaration(id: QueueId) -> Change {
    let (name, kind) = (QUEUE_NAME.into(), QueueType::Classic);
    Change::QueueDeclared(QueueDefinition::internal(id, SYSTEM_VHOST, name, kind, Role::AuditTrail))
}

/// A full trail drops the entries of the source that has the most, so a flood pushes out only its own kind. Failed
/// logins are one source, as anyone can make up their user. Entries that are cheap to make in bulk, because they
/// are large or cost no message, are kept apart from the rest.
fn source(cx: &Context, event: &AuditEvent, bytes: usize) -> u64 {
    if &*event.action == AuditEvent::FAILED_LOGIN {
        return 1;
    }
    let (action, has_messages) = (crc32fast::hash(event.action.as_bytes()), event.messages > Some(0));
    let kind = u64::from(action) << 2 | u64::from(has_messages) << 1 | u64::from(bytes > LARGE_BYTES);
    let (origin, salt) = (&cx.audit.origin, &cx.storage.salt);
    let of_user = salt.hash(kind, origin.who());
    origin.backend.as_ref().map_or(of_user, |backend| salt.hash(of_user.0, backend)).0 << 1
}

pub(crate) fn charge(source: u64, size: u32) -> QueueEvent {
    QueueEvent::Charged { source, size, overhead_log2: OVERHEAD_LOG2 }
}

pub(crate) fn is_entry(message: &Envelope<'_>) -> bool {
    message.annotations.as_bytes() == MARK
}

pub(crate) fn append(queues: &mut Queues, cx: &mut Context, trail: QueueId, event: &AuditEvent) {
    let body = minicbor::to_vec((&cx.audit.origin, event)).expect("a vector takes any number of bytes");
    let envelope = Envelope {
        properties: NO_PROPERTIES,
        annotations: Table::trusted(MARK),
        body: &body,
        persistent: true,
        ..Envelope::default()
    };
    let (id, source) = (MessageId::new(queues.last_sequence() + 1, true), source(cx, event, body.len()));
    queues.reserve_sequence(id.sequence());
    let queue = &mut queues[trail];
    arrival::add(queue, cx, id, &envelope);
    queue.record(&mut cx.storage.journal, id, charge(source, body.len() as u32));
    let message = Message::new(&envelope, cx.now, &mut BytesMut::new());
    cx.storage.journal.write_own_message(id, message.clone());
    cx.storage.cache.insert_until_synced(id, message);
    cx.scheduler.schedule(trail);
}

pub(crate) fn entry(id: MessageId, message: &Message) -> Option<AuditEntry> {
    let (origin, event) = minicbor::decode(message.envelope().body).ok()?;
    Some(AuditEntry { id: id.sequence(), time: message.arrival(), origin, event })
}
