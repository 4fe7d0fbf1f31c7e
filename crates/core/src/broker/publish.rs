//! From a publish to a message in its queues, and the confirm or return that reports on it.

use leveret_amqp::method::{BasicAck, BasicNack, BasicPublish, BasicReturn, ConfirmSelect, ConfirmSelectOk};
use leveret_amqp::{ArrayBuf, Content, Exception, Properties, ReplyCode, Table, TableBuf, Value};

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
fn more_keys(headers: Table<'_>) -> Result<Option<TableBuf>, Exception> {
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
        let vhost = self.vhost_of(at);
        let exchange = self.publishable_exchange(vhost, publish.exchange)?;
        let properties = Properties::trusted(content.properties);
        if let Some(claimed) = properties.user_id {
            self.check_user_id(at.connection, claimed)?;
        }
        let envelope = Envelope {
            exchange: publish.exchange,
            routing_key: publish.routing_key,
            properties: content.properties,
            notes: Table::default(),
            body: content.body,
            body_owner: content.shared_body,
            ttl_ms: properties.expiration.map(parse_expiration).transpose()?,
            priority: properties.priority.unwrap_or(0),
            persistent: properties.delivery_mode == Some(Properties::PERSISTENT),
        };
        let notes = properties.headers.map(more_keys).transpose()?.flatten();
        let asks_for_reply = properties.reply_to == Some(reply_to::PSEUDO_QUEUE.as_bytes());
        if notes.is_none() && !asks_for_reply {
            return self.accept(at, exchange, &envelope, publish.mandatory);
        }

        let address = asks_for_reply.then(|| self.reply_address(at)).transpose()?;
        let visible =
            |headers: Table<'_>| headers.entries().filter(|entry| entry.name != BCC.as_bytes()).collect();
        let headers: Option<TableBuf> = properties.headers.map(visible);
        let headers = headers.as_ref().map(TableBuf::as_table);
        let properties =
            Properties { headers, reply_to: address.as_deref().or(properties.reply_to), ..properties };
        let (properties, notes) = (properties.encode(), notes.unwrap_or_default());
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

    fn check_user_id(&mut self, connection: ConnectionId, claimed: &[u8]) -> Result<(), Exception> {
        let user = &self.clients.connection(connection).user;
        if **user == *claimed {
            return Ok(());
        }
        let reason =
            format!("user_id property set to '{}' but authenticated user was '{user}'", text(claimed));
        Err(ReplyCode::PreconditionFailed.because(reason))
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
        self.place(at, envelope, mandatory, prospect.stored, Limits::Apply);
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
        envelope: &Envelope<'_>,
        mandatory: bool,
        stored: bool,
        limits: Limits,
    ) {
        let replied = reply_to::is_reply(envelope) && self.deliver_reply(at, envelope);
        if !self.targets.is_empty() {
            self.enqueue(envelope, stored, limits);
        } else if mandatory && !replied {
            let returned = BasicReturn {
                reply_code: ReplyCode::NoRoute as u16,
                reply_text: ReplyCode::NoRoute.name().as_bytes(),
                exchange: envelope.exchange,
                routing_key: envelope.routing_key,
            };
            self.clients.line(at).send_message(BatchNumber::default(), returned, envelope);
        }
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
        let mode = connection.channels.get_mut(&at.number).map(|channel| &mut channel.mode);
        let Some(Mode::Confirming { published }) = mode else { return };
        *published += 1;
        let tag = *published;
        match &mut connection.owed_ack {
            Some(owed) if taken && owed.channel == at.number => {
                (owed.tag, owed.multiple, owed.stamp) = (tag, true, owed.stamp.max(stamp));
            }
            _ => {
                self.send_owed_ack(at.connection);
                if taken {
                    let owed = OwedAck { channel: at.number, tag, multiple: false, stamp };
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
        if let Some(OwedAck { channel, tag, multiple, stamp }) =
            self.clients.connection(connection).owed_ack.take()
        {
            let at = ChannelId { connection, number: channel };
            self.clients.line(at).send(stamp, BasicAck { delivery_tag: tag, multiple });
        }
    }
}
