//! Getting a known number of messages from one queue.
//!
//! A consumer's prefetch is exactly the number that is wanted, and it is cancelled before anything is acked. So no
//! delivery crosses the cancel, an ack brings no new one, and between two readings the queue has no consumer of ours.

use std::time::Duration;

use leveret_client::{Connection, Delivery, Error, Event};
use leveret_model::{
    Credit, CreditScope, DeliveryTag, Disposition, QueueRef, Reply, STREAM_OFFSET, SessionRequest,
    Subscription, TableBuf, TagRange, Value,
};
use tokio::time::timeout;

/// After this long without a delivery, it asks whether there is still something to wait for.
const SILENCE: Duration = Duration::from_millis(250);
const MAX_SILENCES: u32 = 240;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Depth {
    pub ready: u64,
    pub consumers: u64,
}

fn find(queue: &str) -> SessionRequest {
    SessionRequest::FindQueue(QueueRef::Named(queue.into()))
}

/// Exact for a queue. For a stream, `ready` is seconds old.
pub(crate) async fn depth(connection: &mut Connection, queue: &str) -> Result<Depth, Error> {
    match connection.ask(&find(queue)).await? {
        Reply::Queue { ready, consumers, .. } => Ok(Depth { ready, consumers }),
        _ => Err(Error::Protocol("it has not answered queue.declare".into())),
    }
}

/// Returns once the queue has been given the ack, with what it has then.
pub(crate) async fn ack_through(
    connection: &mut Connection,
    queue: &str,
    tag: DeliveryTag,
) -> Result<Depth, Error> {
    connection.request(&SessionRequest::Settle(TagRange::Through(tag), Disposition::Accepted))?;
    depth(connection, queue).await
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Manner {
    Consume,
    /// For an auto-delete queue, which the end of a consumer would delete.
    Get,
    /// From this offset, or from the first.
    Stream(Option<u64>),
}

pub(crate) struct Reading<'a> {
    connection: &'a mut Connection,
    queue: &'a str,
    is_stream: bool,
    /// The consumer's tag, until its cancel has been sent.
    consumer: Option<leveret_model::Name>,
    missing: usize,
    is_over: bool,
}

impl<'a> Reading<'a> {
    pub async fn begin(
        connection: &'a mut Connection,
        queue: &'a str,
        manner: Manner,
        count: usize,
    ) -> Result<Self, Error> {
        let name = QueueRef::Named(queue.into());
        let consumer = if manner == Manner::Get {
            let get = SessionRequest::Get { queue: name, no_ack: false };
            (0..count).try_for_each(|_| connection.request(&get))?;
            // Its reply marks the end.
            connection.request(&find(queue))?;
            None
        } else {
            connection
                .ask(&SessionRequest::SetCredit(CreditScope::NewConsumers, Credit(count as u32)))
                .await?;
            let argument = match manner {
                Manner::Stream(None) => (STREAM_OFFSET, Value::text("first")),
                Manner::Stream(Some(offset)) => (STREAM_OFFSET, Value::Integer(offset.cast_signed())),
                // An application's consumer that comes meanwhile is served first.
                _ => ("x-priority", Value::Integer(i32::MIN.into())),
            };
            let arguments = TableBuf::of([argument]).as_table().into();
            let subscription = Subscription {
                queue: name,
                tag: None,
                no_ack: false,
                exclusive: false,
                arguments,
                has_grants: false,
            };
            let Reply::Subscribed { tag, .. } =
                connection.ask(&SessionRequest::Subscribe(subscription.into())).await?
            else {
                return Err(Error::Protocol("it has not answered basic.consume".into()));
            };
            Some(tag)
        };
        let is_stream = matches!(manner, Manner::Stream(_));
        Ok(Self { connection, queue, is_stream, consumer, missing: count, is_over: false })
    }

    /// The next deliveries, or `None` once no more can come.
    pub async fn next(&mut self) -> Result<Option<Vec<Delivery>>, Error> {
        if self.is_over {
            return Ok(None);
        }
        let mut deliveries = Vec::new();
        for event in self.next_events().await? {
            match event {
                Event::Deliver(delivery) => deliveries.push(delivery),
                Event::Reply(Reply::Cancelled(_) | Reply::Queue { .. }) => self.is_over = true,
                Event::Cancelled => {
                    return Err(Error::Unsupported("the queue has ended the consumer".into()));
                }
                _ => {}
            }
        }
        let more_than_asked = || Error::Protocol("it has sent more than the prefetch allows".into());
        self.missing = self.missing.checked_sub(deliveries.len()).ok_or_else(more_than_asked)?;
        // A stream sends all that it has for the credit at once, and so before the reply to a cancel.
        if self.missing == 0 || (self.is_stream && !deliveries.is_empty()) {
            self.cancel()?;
        }
        Ok(Some(deliveries))
    }

    /// Messages may have expired since they were counted, or have gone to another consumer.
    async fn next_events(&mut self) -> Result<Vec<Event>, Error> {
        for _ in 0..MAX_SILENCES {
            if let Ok(events) = timeout(SILENCE, self.connection.next_events()).await {
                return events;
            }
            if self.consumer.is_some() {
                let Depth { ready, consumers } = depth(self.connection, self.queue).await?;
                if ready == 0 || (consumers > 1 && !self.is_stream) {
                    // What the queue had already given out is on its way, and must not cross the cancel.
                    match timeout(SILENCE, self.connection.next_events()).await {
                        Ok(events) => return events,
                        Err(_) => self.cancel()?,
                    }
                }
            }
        }
        Err(Error::TimedOut((SILENCE * MAX_SILENCES).as_secs()))
    }

    fn cancel(&mut self) -> Result<(), Error> {
        self.consumer.take().map_or(Ok(()), |tag| self.connection.request(&SessionRequest::Cancel(tag)))?;
        self.connection.flush();
        Ok(())
    }
}
