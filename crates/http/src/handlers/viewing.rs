//! The audit trail's entries for single messages that an operator has seen or sent. They name no body.

use leveret_model::{
    AUDITED_IDS, ArrayBuf, AuditEvent, Envelope, Message, MessageHolder, TableBuf, Value, Via,
};

use crate::Error;
use crate::request::Request;

pub(super) const VIEWED: &str = "messages.viewed";

/// Call it before the messages are shown. It writes nothing for none.
pub(super) fn audit<'a, 'm, Messages: ExactSizeIterator<Item = &'m Message>>(
    request: &'a Request,
    action: &str,
    holder: &MessageHolder,
    messages: Messages,
) -> impl Future<Output = Result<(), Error>> + Send + use<'a, Messages> {
    let event = event(request, action, holder, messages.map(|it| it.envelope().message_id()));
    async move { if let Some(event) = event { request.audit(event).await } else { Ok(()) } }
}

/// For messages with these ids, if there are any.
pub(super) fn event<'m>(
    request: &Request,
    action: &str,
    holder: &MessageHolder,
    ids: impl ExactSizeIterator<Item = Option<&'m [u8]>>,
) -> Option<AuditEvent> {
    let count = ids.len() as u64;
    let ids: ArrayBuf = ids.flatten().take(AUDITED_IDS).map(Value::Text).collect();
    let event = AuditEvent::new(action, holder.kind(), holder.name().as_bytes())
        .within(request.vhost().as_bytes())
        .with_messages(count)
        .with_details(&TableBuf::of([("ids", ids.as_value())]));
    (count > 0).then_some(event)
}

/// Only for the console, since programs may publish by HTTP all day.
pub(super) async fn audit_publish(request: &Request, message: &Envelope<'_>) -> Result<(), Error> {
    if request.origin().via != Via::Console {
        return Ok(());
    }
    let details = TableBuf::of_present([
        ("routing_key", Some(Value::Text(message.routing_key))),
        ("message_id", message.message_id().map(Value::Text)),
    ]);
    let event = AuditEvent::new("messages.published", "exchange", message.exchange)
        .within(request.vhost().as_bytes());
    request.audit(event.with_messages(1).with_details(&details)).await
}
