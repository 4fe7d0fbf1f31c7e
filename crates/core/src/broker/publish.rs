//! From a publish to a message in its queues, and the confirm or return that reports on it.

use leveret_amqp::method::{BasicAck, BasicNack, BasicPublish, BasicReturn, ConfirmSelect, ConfirmSelectOk};
use leveret_amqp::{ArrayBuf, Content, Exception, Properties, ReplyCode, Table, TableBuf, Value, frame};

use super::{Broker, Handled, Refusal, reply_to};
use crate::arguments::MAX_TTL_MS;
use crate::connection::channel::Mode;
use crate::connection::{OwedAck, Wait};
use crate::ids::{BatchNumber, ChannelId, ConnectionId, ExchangeId, MessageId, VhostId};
use crate::message::{Envelope, MORE_KEYS};
use crate::name::text;
use crate::record::{DeathReason, Event};

pub(super) const CC: &str = "CC";
const BCC: &str = "BCC";

/// What the queues in `targets` would do with a message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Prospect {
    pub stored: bool,
    pub refused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limits {
    Apply,
    /// A transaction has checked them for all its messages together.
    Checked,
}

fn parse_expiration(expiration: &[u8]) -> Result<u64, Exception> {
    let expiration = text(expiration);
    let unsigned = expiration.strip_prefix(['+', '-']).unwrap_or(&expiration);
    let leftover = unsigned.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let complaint = match expiration.parse::<i64>() {
        Ok(ttl_ms @ 0..=MAX_TTL_MS) => return Ok(ttl_ms.unsigned_abs()),
        _ if leftover.len() == unsigned.len() => "no_integer".into(),
        _ if !leftover.is_empty() => format!("{{leftover_string,\"{leftover}\"}}"),
        _ if expiration.starts_with('-') => format!("{{value_negative,{expiration}}}"),
        _ => format!("{{value_too_large,{expiration}}}"),
    };
    Err(ReplyCode::PreconditionFailed.because(format!("invalid expiration '{expiration}': {complaint}")))
}

/// The notes for a message whose headers give further routing keys.
pub(super) fn more_keys(headers: Table<'_>) -> Result<Option<TableBuf>, Exception> {
    let mut keys = None;
    for entry in headers.entries().filter(|entry| entry.name == CC.as_bytes() || entry.name == BCC.as_bytes())
    {
        let Value::Array(array) = entry.value else {
            let (name, kind) = (text(entry.name), entry.type_name());
            let reason = format!("invalid message: {{unacceptable_type_in_header,\"{name}\",{kind}}}");
            return Err(ReplyCode::PreconditionFailed.because(reason));
        };
        let keys = keys.get_or_insert_with(ArrayBuf::default);
        array.texts().for_each(|key| keys.push(Value::Text(key)));
    }
    Ok(keys.map(|keys| TableBuf::default().with(MORE_KEYS, keys.as_value())))
}

#[inline]
pub(super) fn envelope<'a>(
    publish: BasicPublish<'a>,
    content: Content<'a>,
    properties: &Properties<'_>,
) -> Result<Envelope<'a>, Exception> {
    Ok(Envelope {
        exchange: publish.exchange,
        routing_key: publish.routing_key,
        properties: content.properties,
        notes: Table::default(),
        body: content.body,
        body_owner: content.shared_body,
        ttl_ms: properties.expiration.map(parse_expiration).transpose()?,
        priority: properties.priority.unwrap_or(0),
        persistent: properties.delivery_mode == Some(Properties::PERSISTENT),
    })
}

/// The properties as consumers are to see them: without the BCC header.
pub(super) fn without_blind_copies(properties: Properties<'_>) -> Vec<u8> {
    let visible =
        |headers: Table<'_>| headers.entries().filter(|entry| entry.name != BCC.as_bytes()).collect();
    let headers: Option<TableBuf> = properties.headers.map(visible);
    Properties { headers: headers.as_ref().map(TableBuf::as_table), ..properties }.encode()
}

impl Broker {
    #[inline]
    pub(super) fn publish(
        &mut self,
        at: ChannelId,
        publish: BasicPublish<'_>,
        content: Content<'_>,
    ) -> Handled {
        if publish.immediate {
            return Err(ReplyCode::NotImplemented.because("immediate=true").into());
        }
        self.check_alarm(at.connection)?;
        let vhost = self.clear_publish(at, publish.exchange, publish.routing_key)?;
        let exchange = self.publishable_exchange(vhost, publish.exchange)?;
        let properties = Properties::trusted(content.properties);
        if let Some(claimed) = properties.user_id {
            self.permit_user_id(&self.clients.connections[&at.connection].user, claimed)?;
        }
        let envelope = envelope(publish, content, &properties)?;
        let notes = properties.headers.map(more_keys).transpose()?.flatten();
        let asks_for_reply = properties.reply_to == Some(reply_to::PSEUDO_QUEUE.as_bytes());
        if notes.is_none() && !asks_for_reply {
            return self.accept(at, exchange, &envelope, publish.mandatory);
        }

        let address = asks_for_reply.then(|| self.reply_address(at)).transpose()?;
        let properties = Properties { reply_to: address.as_deref().or(properties.reply_to), ..properties };
        let (properties, notes) = (without_blind_copies(properties), notes.unwrap_or_default());
        let envelope = Envelope { properties: &properties, notes: notes.as_table(), ..envelope };
        self.accept(at, exchange, &envelope, publish.mandatory)
    }

    #[inline]
    pub(super) fn publishable_exchange(&self, vhost: VhostId, name: &[u8]) -> Result<ExchangeId, Exception> {
        let id = self.existing_exchange(vhost, name)?;
        if self.state.exchanges[&id].definition.internal {
            let reason = format!("cannot publish to internal {}", self.exchange_resource(vhost, name));
            return Err(ReplyCode::AccessRefused.because(reason));
        }
        Ok(id)
    }

    /// Whether a content header with these properties can be sent to a client.
    pub(super) fn fits_frame(&self, properties: &[u8]) -> bool {
        properties.len() + frame::CONTENT_HEADER_OVERHEAD <= self.settings.frame_max as usize
    }

    #[inline]
    fn accept(
        &mut self,
        at: ChannelId,
        exchange: ExchangeId,
        envelope: &Envelope<'_>,
        mandatory: bool,
    ) -> Handled {
        let confirming = match self.clients.channel(at).mode {
            Mode::Transacted(_) => return self.stage_publish(at, envelope, mandatory),
            Mode::Confirming { .. } => true,
            Mode::Plain | Mode::Closing => false,
        };
        self.route(exchange, envelope);
        let prospect = self.prospect(envelope);
        if self.is_congested(prospect.stored) {
            return Err(Refusal::Wait(Wait::Capacity));
        }
        self.place(at, exchange, envelope, mandatory, prospect.stored, Limits::Apply);
        if confirming {
            let stamp = if prospect.stored { self.storage.log.await_all() } else { BatchNumber::default() };
            self.confirm(at, !prospect.refused, stamp);
        }
        Ok(())
    }

    /// Leaves the queues in `targets`.
    #[inline]
    pub(super) fn route(&mut self, exchange: ExchangeId, envelope: &Envelope<'_>) {
        self.router.route(&self.state, &self.state.exchanges[&exchange], envelope, &mut self.targets);
    }

    #[inline]
    pub(super) fn prospect(&mut self, envelope: &Envelope<'_>) -> Prospect {
        let (mut prospect, size) = (Prospect { stored: false, refused: false }, envelope.body.len() as u64);
        for index in 0..self.targets.len() {
            let id = self.targets[index];
            let mut queue = &self.state.queues[&id];
            if queue.refuses(1, size) {
                // Deliveries are made after a run of publishes, so its consumers may still make room.
                self.dispatch(id);
                queue = &self.state.queues[&id];
            }
            let refuses = queue.refuses(1, size);
            prospect.refused |= refuses;
            prospect.stored |= queue.stores(envelope) && (!refuses || queue.dead_letters_refusals());
        }
        prospect
    }

    /// Whether messages must wait for the disk that they would go to.
    #[inline]
    pub(super) fn is_congested(&self, stored: bool) -> bool {
        if stored { self.storage.log.is_congested() } else { self.storage.bodies.is_congested() }
    }

    /// Gives a client's routed message to its queues, to a waiting requester, or back to the client.
    #[inline]
    pub(super) fn place(
        &mut self,
        at: ChannelId,
        exchange: ExchangeId,
        envelope: &Envelope<'_>,
        mandatory: bool,
        stored: bool,
        limits: Limits,
    ) {
        let takers = self.hand_over(exchange, envelope, stored, limits);
        self.clients.channel(at).publishes.count(takers, mandatory);
        if self.state.traced_vhosts > 0 {
            self.trace_publish(&self.caller(at), at.number, envelope);
        }
        if takers == 0 && mandatory {
            let returned = BasicReturn {
                reply_code: ReplyCode::NoRoute as u16,
                reply_text: ReplyCode::NoRoute.name().as_bytes(),
                exchange: envelope.exchange,
                routing_key: envelope.routing_key,
            };
            self.clients.line(at).send_message(BatchNumber::default(), returned, envelope);
        }
    }

    /// Returns the number of queues and requesters that the routed message has reached.
    #[inline]
    pub(super) fn hand_over(
        &mut self,
        exchange: ExchangeId,
        envelope: &Envelope<'_>,
        stored: bool,
        limits: Limits,
    ) -> usize {
        let exchange = self.state.exchanges.get_mut(&exchange).expect("the exchange has just been found");
        exchange.counts.published_in += 1;
        exchange.counts.published_out += self.targets.len() as u64;
        let vhost = exchange.definition.vhost;
        self.counts.message_size_bytes.observe(envelope.body.len() as u64, 1);
        let replied = reply_to::is_reply(envelope) && self.deliver_reply(vhost, envelope);
        self.enqueue(envelope, stored, limits);
        self.targets.len() + usize::from(replied)
    }

    /// Makes one arrival of the message in the queues in `targets`, except in those that are full.
    #[inline]
    pub(super) fn enqueue(&mut self, envelope: &Envelope<'_>, stored: bool, limits: Limits) {
        let id = MessageId::new(self.state.last_sequence + 1, stored);
        let (log, mut holders) = (&mut self.storage.log, 0);
        for target in &self.targets {
            let queue = self.state.queues.get_mut(target).expect("routing finds only queues that exist");
            if limits == Limits::Checked || !queue.refuses(1, envelope.body.len() as u64) {
                queue.add(log, id, envelope);
            } else if queue.dead_letters_refusals() {
                queue.count_death(DeathReason::MaxLength);
                queue.record(log, id, Event::Condemned(DeathReason::MaxLength));
            } else {
                continue;
            }
            holders += 1;
            self.agenda.is_pressing |= queue.has_expiring_messages();
            self.agenda.add(queue);
        }
        if holders > 0 {
            self.state.last_sequence = id.sequence();
            let message = self.storage.bodies.insert(id, envelope, self.now, holders);
            if stored {
                log.write_message(id, message.clone());
            }
        }
    }

    pub(super) fn select_confirms(&mut self, at: ChannelId, select: ConfirmSelect) -> Handled {
        let mode = &mut self.clients.channel(at).mode;
        match mode {
            Mode::Transacted(_) => {
                return Err(ReplyCode::PreconditionFailed
                    .because("cannot switch from tx to confirm mode")
                    .into());
            }
            Mode::Plain => *mode = Mode::Confirming { published: 0 },
            Mode::Confirming { .. } | Mode::Closing => {}
        }
        if !select.no_wait {
            self.reply_at_once(at, ConfirmSelectOk {});
        }
        Ok(())
    }

    /// Acks in a row become one, with `multiple`. A nack ends the row, so that none covers it.
    #[inline]
    fn confirm(&mut self, at: ChannelId, taken: bool, stamp: BatchNumber) {
        let connection = self.clients.connection(at.connection);
        let Some(channel) = connection.channels.get_mut(&at.number) else { return };
        let Mode::Confirming { published } = &mut channel.mode else { return };
        *published += 1;
        channel.publishes.received_for_confirm += 1;
        let tag = *published;
        match &mut connection.owed_ack {
            Some(owed) if taken && owed.channel == at.number => {
                (owed.tag, owed.count, owed.stamp) = (tag, owed.count + 1, owed.stamp.max(stamp));
            }
            _ => {
                self.send_owed_ack(at.connection);
                if taken {
                    let owed = OwedAck { channel: at.number, tag, count: 1, stamp };
                    self.clients.connection(at.connection).owed_ack = Some(owed);
                } else {
                    self.clients
                        .line(at)
                        .send(stamp, BasicNack { delivery_tag: tag, ..BasicNack::default() });
                }
            }
        }
    }

    pub(super) fn send_owed_ack(&mut self, connection: ConnectionId) {
        let Some(OwedAck { channel, tag, count, stamp }) =
            self.clients.connection(connection).owed_ack.take()
        else {
            return;
        };
        let (at, durable) = (ChannelId { connection, number: channel }, self.durable());
        self.clients.line(at).send(stamp, BasicAck { delivery_tag: tag, multiple: count > 1 });
        let channel = self.clients.channel(at);
        channel.publishes.confirmed += count;
        if stamp > durable {
            self.counts.await_confirms(stamp, self.now, count);
            while channel.awaited_confirms.pop_front_if(|(batch, _)| *batch <= durable).is_some() {}
            match channel.awaited_confirms.back_mut() {
                Some((batch, awaited)) if *batch == stamp => *awaited += count,
                _ => channel.awaited_confirms.push_back((stamp, count)),
            }
        }
    }
}
