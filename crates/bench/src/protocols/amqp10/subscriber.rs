//! One consuming connection, with a link from each of its queues. Credit is given back with the acks, so that it works
//! as a prefetch does.

use std::time::Duration;

use anyhow::{Result, ensure};
use leveret_convert::amqp10::{Descriptor, Section, Value};

use super::connection::{Attach, Credit, Role};
use super::frames::{EMPTY_FRAME, Frame, code, write_frame};
use super::{Connection, address};
use crate::checker::{Deliveries, Fault, Unacked};
use crate::client::Transport;
use crate::plan::{Acks, Plan};
use crate::protocols::Subscriber;
use crate::session::Session;

/// The credit that stands for no prefetch limit.
const AMPLE_CREDIT: u64 = 1 << 20;

/// Its counts are of deliveries.
struct Link {
    subscription: usize,
    handle: u32,
    remote_handle: u32,
    first_delivery_count: u32,
    received: u64,
    acked: u64,
    granted: u64,
}

pub struct Amqp10Subscriber {
    connection: Connection,
    /// Sorted by the broker's handle.
    links: Vec<Link>,
    credit: u64,
    /// How much of a link's credit is given back at once, at the least.
    least_grant: u64,
    is_settled: bool,
    unacked: Unacked,
    last_id: Option<u32>,
    last_heartbeat: Duration,
}

impl Amqp10Subscriber {
    pub fn connect(session: &Session, plan: &Plan, index: usize, has_backlog: bool) -> Result<Self> {
        let (mut connection, is_settled) = (Connection::open(session)?, plan.acks == Acks::Automatic);
        let mut links = Vec::new();
        for (handle, (subscription, queue)) in (0..).zip(plan.subscriptions_of(index)) {
            let (address, role) = (&address(session, queue), Role::Receiver);
            connection.attach(Attach { name: address, handle, role, address, is_settled, is_paired: false });
            let (remote_handle, first_delivery_count) = connection.await_attach()?;
            links.push(Link {
                subscription,
                handle,
                remote_handle,
                first_delivery_count,
                received: 0,
                acked: 0,
                granted: 0,
            });
        }
        links.sort_by_key(|link| link.remote_handle);
        let (credit, least_grant) = match plan.prefetch {
            prefetch @ 1.. if !is_settled => (prefetch.into(), 1),
            _ => (AMPLE_CREDIT, AMPLE_CREDIT / 2),
        };
        let unacked = Unacked::new(plan.acks, 0);
        let (last_id, last_heartbeat) = (None, Duration::ZERO);
        let mut subscriber =
            Self { connection, links, credit, least_grant, is_settled, unacked, last_id, last_heartbeat };
        subscriber.grant_credit();
        if !has_backlog {
            subscriber.transport().flush()?;
        }
        Ok(subscriber)
    }

    fn grant_credit(&mut self) {
        for link in &mut self.links {
            let limit = if self.is_settled { link.received } else { link.acked } + self.credit;
            if limit - link.granted >= self.least_grant {
                link.granted = limit;
                let delivery_count = link.first_delivery_count.wrapping_add(link.received as u32);
                let credit = (limit - link.received) as u32;
                self.connection.grant(0, Credit { handle: link.handle, delivery_count, credit });
            }
        }
    }

    /// A consumer without acks seldom has anything else to say, and would be taken for dead.
    fn keep_alive(&mut self, now: Duration) {
        let interval = self.connection.decoder.idle_timeout_ms.map(|ms| Duration::from_millis(ms.into()) / 2);
        if interval.is_some_and(|interval| now >= self.last_heartbeat + interval) {
            self.connection.transport.out.extend_from_slice(&EMPTY_FRAME);
            self.last_heartbeat = now;
        }
    }
}

impl Subscriber for Amqp10Subscriber {
    fn transport(&mut self) -> &mut Transport {
        &mut self.connection.transport
    }

    fn read(&mut self, deliveries: &mut Deliveries<'_>) -> Result<()> {
        while let Some(frame) = self.connection.next_event()? {
            let (handle, id, message) = match frame {
                Frame::Transfer { handle, id, message } => (handle, id, message),
                Frame::Flow(_) => continue,
                other => return Err(other.unexpected()),
            };
            let found = self.links.binary_search_by_key(&handle, |link| link.remote_handle);
            let link = &mut self.links[found.map_err(|_| Fault("a delivery has an unknown link".into()))?];
            deliveries.accept(link.subscription, body(message))?;
            link.received += 1;
            ensure!(
                link.received <= link.granted,
                Fault("more deliveries arrived than the credit allows".into())
            );
            let due = self.last_id.replace(id).map_or(id, |last| last.wrapping_add(1));
            ensure!(id == due, Fault(format!("a delivery has the id {id}, and {due} was due")));
            if self.unacked.add() {
                self.ack_rest();
            }
        }
        self.grant_credit();
        self.keep_alive(deliveries.now);
        Ok(())
    }

    fn ack_rest(&mut self) {
        let (count @ 1.., Some(last)) = (self.unacked.take(), self.last_id) else { return };
        let (is_receiver, is_settled, first) = (true, true, last.wrapping_sub(count as u32 - 1));
        write_frame(&mut self.connection.transport.out, code::DISPOSITION, |out| {
            let fields =
                [Value::Bool(is_receiver), Value::UInt(first), Value::UInt(last), Value::Bool(is_settled)];
            fields.into_iter().for_each(|field| out.value(field));
            out.describe(Descriptor::Code(code::ACCEPTED)).list(|_| {});
        });
        self.links.iter_mut().for_each(|link| link.acked = link.received);
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.connection.close()
    }
}

/// The data section, which must end the message. Anything else gives no bytes, which the checker reports as corrupt.
#[inline]
fn body(mut message: &[u8]) -> &[u8] {
    while let Ok(section) = Section::read(&mut message) {
        if let (Section::Data, Value::Binary(data)) = section {
            return if message.is_empty() { data } else { &[] };
        }
    }
    &[]
}
