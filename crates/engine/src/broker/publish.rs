//! From a client's publish to a message that is handed to its queues, or returned.

use leveret_amqp091::method::{BasicPublish, BasicReturn};
use leveret_amqp091::{ArrayBuf, Content, Exception, Properties, ReplyCode, Table, TableBuf, Value, frame};

use super::enqueue::Limits;
use super::leases::LEASE_EXCHANGE;
use super::{Broker, Handled, Refusal, reply_to};
use crate::arguments::MAX_TTL_MS;
use crate::connection::Wait;
use crate::connection::channel::{Assurance, Publisher};
use crate::fate::Outcome;
use crate::ids::{BatchNumber, ChannelId, ExchangeId, VhostId};
use crate::interceptors::intercept;
use crate::message::{DEATHS, Envelope, MORE_KEYS, STAMPS};
use crate::name::text;
use crate::notice::Dropped;
use crate::quotas::Quotas;
use crate::receipt::{self, Receipt, ReceiptRequest};
use crate::routing::unroutable::OnUnroutable;
use crate::stamp;
use crate::undelivered::{Reason, Undelivered};

pub(super) const CC: &str = "CC";
const BCC: &str = "BCC";

/// How a publisher hears that its message reached no queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum IfUnroutable {
    Return,
    Nack,
    /// It does not.
    Silence,
}

/// Where a routed message has gone.
#[derive(Clone, Copy, Debug)]
pub(super) struct Placed {
    /// The queues and requesters that it has reached, with the queues that had its key.
    pub takers: usize,
    pub duplicates: usize,
    pub is_kept_as_undelivered: bool,
}

pub(super) fn parse_expiration(expiration: &[u8]) -> Result<u64, Exception> {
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
#[inline]
pub(super) fn more_keys(headers: Option<Table<'_>>, quotas: &Quotas) -> Result<Option<TableBuf>, Exception> {
    let Some(headers) = headers else { return Ok(None) };
    let (mut keys, mut count) = (None, 0);
    for entry in headers.entries().filter(|entry| entry.name == CC.as_bytes() || entry.name == BCC.as_bytes())
    {
        let Value::Array(array) = entry.value else {
            let (name, kind) = (text(entry.name), entry.type_name());
            let reason = format!("invalid message: {{unacceptable_type_in_header,\"{name}\",{kind}}}");
            return Err(ReplyCode::PreconditionFailed.because(reason));
        };
        count += array.texts().count();
        if count > quotas.max_cc_keys as usize {
            let reason =
                format!("CC and BCC have more keys than publish.max_cc_keys ({})", quotas.max_cc_keys);
            return Err(ReplyCode::PreconditionFailed.because(reason));
        }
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
        owes_receipt: properties.headers.map(receipt::address).transpose()?.flatten().is_some(),
        is_receipt: false,
        is_stamped: properties.headers.is_some_and(|headers| headers.get(stamp::HEADER).is_some()),
        copies_log2: 0,
    })
}

/// The properties as consumers are to see them: without the BCC header.
pub(super) fn without_blind_copies(properties: Properties<'_>) -> Vec<u8> {
    without_header(properties, BCC)
}

pub(super) fn without_header(properties: Properties<'_>, name: &str) -> Vec<u8> {
    let visible =
        |headers: Table<'_>| headers.entries().filter(|entry| entry.name != name.as_bytes()).collect();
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
        Publisher { assurance, may_copy, last_exchange }: Publisher,
    ) -> Handled {
        if publish.immediate {
            return Err(ReplyCode::NotImplemented.because("immediate=true").into());
        }
        if publish.exchange == LEASE_EXCHANGE {
            return self.renew(at, publish, content);
        }
        self.check_alarm(at.connection)?;
        let vhost = self.clear_publish(at, publish.exchange, publish.routing_key)?;
        let exchange = match self.state.exchanges.get(&last_exchange) {
            Some(last) if *last.definition.name == *publish.exchange => last_exchange,
            _ => {
                let found = self.publishable_exchange(vhost, publish.exchange)?;
                self.clients.channel(at).last_exchange = found;
                found
            }
        };
        let properties = Properties::trusted(content.properties);
        if let Some(claimed) = properties.user_id {
            self.permit_user_id(&self.clients.connections[&at.connection].user, claimed)?;
        }
        let envelope = envelope(publish, content, &properties)?;
        if envelope.owes_receipt {
            self.clear_publish(at, b"", receipt::address_of(&envelope))?;
        }
        let is_plain = !(may_copy || envelope.is_stamped || self.settings.interceptors.any());

        let notes = more_keys(properties.headers, &self.settings.quotas)?;
        let asks_for_reply = properties.reply_to == Some(reply_to::PSEUDO_QUEUE.as_bytes());
        let has_deaths = properties.headers.is_some_and(|headers| headers.get(DEATHS).is_some());
        if is_plain && notes.is_none() && !asks_for_reply && !has_deaths {
            return self.accept(at, exchange, &envelope, publish.mandatory, assurance);
        }

        let (caller, mut notes) = (self.caller(at), notes.unwrap_or_default());
        self.permit_more_keys(&caller, publish.exchange, notes.as_table())?;
        self.note_untrusted_death(&caller, properties.headers.unwrap_or_default(), &mut notes);
        let stamps = may_copy.then(|| self.stamps_of_held_original(at, &envelope)).flatten();
        let address = asks_for_reply.then(|| self.reply_address(at)).transpose()?;
        let properties = Properties { reply_to: address.as_deref().or(properties.reply_to), ..properties };

        let properties = without_blind_copies(properties);
        stamps.iter().for_each(|stamps| notes.push(STAMPS, Value::text(stamps)));
        let properties = intercept(properties, &self.settings, self.now);
        let is_stamped = envelope.is_stamped || stamps.is_some();
        let envelope = Envelope { properties: &properties, notes: notes.as_table(), is_stamped, ..envelope };
        let envelope = Envelope {
            persistent: envelope.persistent || (is_stamped && self.is_copy_of_stored(&envelope)),
            ..envelope
        };
        self.accept(at, exchange, &envelope, publish.mandatory, assurance)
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
        assurance: Assurance,
    ) -> Handled {
        if assurance == Assurance::Commit {
            return self.stage_publish(at, envelope, mandatory);
        }
        // Without confirms nobody would hear of a refusal, so it is the receipt that ends as undelivered.
        if envelope.owes_receipt
            && assurance == Assurance::Confirm
            && self.lacks_receipt_queue(self.vhost_of(at), envelope)
        {
            self.refuse_without_receipt_queue(at, envelope, mandatory);
            return Ok(());
        }
        self.route(exchange, envelope);
        self.router.check().map_err(Exception::from)?;
        let prospect = self.screened_prospect(envelope).ok_or(Refusal::Wait(Wait::Key))?;
        let is_unroutable = self.targets.is_empty() && self.duplicates.is_empty();
        let nacks = is_unroutable
            && assurance == Assurance::Confirm
            && self.on_unroutable(exchange) == OnUnroutable::Nack;
        if self.must_wait(prospect, envelope) || (is_unroutable && self.is_congested(envelope.persistent)) {
            return Err(Refusal::Wait(Wait::Capacity));
        }
        let if_unroutable = match (mandatory, nacks) {
            (true, _) => IfUnroutable::Return,
            (false, true) => IfUnroutable::Nack,
            (false, false) => IfUnroutable::Silence,
        };
        if prospect.refused && envelope.is_stamped && assurance == Assurance::None {
            self.keep_refused_copy(self.vhost_of(at), envelope);
        }
        let placed = self.place(at, exchange, envelope, if_unroutable, prospect.stored, Limits::Apply);
        if assurance == Assurance::Confirm {
            // The ack of a duplicate vouches for the first copy.
            let reports_on_disk = prospect.stored
                || envelope.owes_receipt
                || placed.duplicates > 0
                || placed.is_kept_as_undelivered;
            let stamp = if reports_on_disk { self.storage.log.await_all() } else { BatchNumber::default() };
            self.confirm(at, !prospect.refused && (placed.takers > 0 || !nacks), stamp);
        }
        Ok(())
    }

    #[cold]
    fn refuse_without_receipt_queue(&mut self, at: ChannelId, envelope: &Envelope<'_>, mandatory: bool) {
        self.note_drop(self.vhost_of(at), Dropped::Publish, receipt::address_of(envelope), 1);
        let publishes = &mut self.clients.channel(at).publishes;
        publishes.received += 1;
        publishes.without_receipt_queue += 1;
        if mandatory {
            self.give_back(at, envelope);
        }
        self.confirm(at, false, BatchNumber::default());
    }

    pub(super) fn on_unroutable(&self, exchange: ExchangeId) -> OnUnroutable {
        self.state.exchanges[&exchange].on_unroutable.unwrap_or(self.settings.on_unroutable)
    }

    pub(super) fn note_unroutable(&mut self, exchange: ExchangeId, envelope: &Envelope<'_>) {
        let exchange = self.state.exchanges.get_mut(&exchange).expect("the exchange has just been found");
        exchange.unroutable.note(envelope.routing_key, self.now);
    }

    /// Gives a client's routed message to its queues, to a waiting requester, or back to the client.
    #[inline]
    pub(super) fn place(
        &mut self,
        at: ChannelId,
        exchange: ExchangeId,
        envelope: &Envelope<'_>,
        if_unroutable: IfUnroutable,
        stored: bool,
        limits: Limits,
    ) -> Placed {
        let placed = self.hand_over(exchange, envelope, if_unroutable, stored, limits);
        let is_mandatory = if_unroutable == IfUnroutable::Return;
        self.clients.channel(at).publishes.count(placed.takers, is_mandatory);
        if self.state.traced_vhosts > 0 {
            self.trace_publish(&self.caller(at), at.number, envelope);
        }
        if placed.takers == 0 && is_mandatory {
            self.give_back(at, envelope);
        }
        placed
    }

    #[cold]
    pub(super) fn give_back(&mut self, at: ChannelId, envelope: &Envelope<'_>) {
        let returned = BasicReturn {
            reply_code: ReplyCode::NoRoute as u16,
            reply_text: ReplyCode::NoRoute.name().as_bytes(),
            exchange: envelope.exchange,
            routing_key: envelope.routing_key,
        };
        self.clients.line(at).send_message(BatchNumber::default(), returned, envelope);
    }

    #[inline]
    pub(super) fn hand_over(
        &mut self,
        id: ExchangeId,
        envelope: &Envelope<'_>,
        if_unroutable: IfUnroutable,
        stored: bool,
        limits: Limits,
    ) -> Placed {
        let exchange = self.state.exchanges.get_mut(&id).expect("the exchange has just been found");
        exchange.counts.published_in += 1;
        exchange.counts.published_out += self.targets.len() as u64;
        let vhost = exchange.definition.vhost;
        self.counts.message_size_bytes.observe(envelope.body.len() as u64, 1);
        let replied = reply_to::is_reply(envelope) && self.deliver_reply(vhost, envelope);
        self.enqueue(envelope, stored, limits);
        let duplicates = self.duplicates.len();
        let takers = self.targets.len() + duplicates + usize::from(replied);
        let is_kept_as_undelivered = match takers {
            0 => self.end_unroutable(vhost, id, envelope, if_unroutable),
            _ => duplicates > 0 && self.drop_duplicates(envelope),
        };
        Placed { takers, duplicates, is_kept_as_undelivered }
    }

    /// Returns whether the message is kept as undelivered.
    #[cold]
    fn end_unroutable(
        &mut self,
        vhost: VhostId,
        exchange: ExchangeId,
        envelope: &Envelope<'_>,
        told: IfUnroutable,
    ) -> bool {
        self.note_unroutable(exchange, envelope);
        let is_kept = envelope.persistent
            && told == IfUnroutable::Silence
            && self.on_unroutable(exchange) != OnUnroutable::Drop;
        if is_kept {
            self.keep(vhost, envelope, &Undelivered::at_exchange(Reason::Unroutable, envelope.exchange));
        }
        if let Some(request) = ReceiptRequest::of(envelope, self.now, 0) {
            let (message_id, outcome) = (envelope.message_id(), Outcome::Unroutable.name());
            self.send_receipt(vhost, &request, Receipt { message_id, outcome, ..Receipt::default() });
        }
        is_kept
    }
}
