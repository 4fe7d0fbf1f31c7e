//! Transactions. Publishes and settlements wait on the channel, and a commit makes all of them in one
//! batch, or none.

use std::hash::BuildHasher;

use bytes::BytesMut;
use foldhash::fast::FixedState;
use leveret_amqp091::method::{TxCommitOk, TxRollbackOk, TxSelectOk};
use leveret_amqp091::{Exception, ReplyCode};

use super::enqueue::Limits;
use super::publish::IfUnroutable;
use super::resources::Resource;
use super::{Broker, Handled, Refusal, reply_to};
use crate::connection::Wait;
use crate::connection::channel::{Mode, Transaction, Verdict};
use crate::ids::{ChannelId, ExchangeId, Map, QueueId, Set};
use crate::message::{Envelope, Message};
use crate::name::text;
use crate::receipt;
use crate::routing::unroutable::OnUnroutable;

/// A transaction may hold this much, and no more than half of the clients' memory, since a commit copies it.
/// A single message is always allowed.
const MAX_TRANSACTION_BYTES: usize = 256 << 20;
const STAGING_OVERHEAD_BYTES: usize = 128;
/// A commit cannot be sliced, so its routing may take only this many times the steps of one message.
const MAX_TRANSACTION_ROUTINGS: u64 = 5;

fn failed(resource: Resource<'_>, condition: &str) -> Exception {
    resource.unmet(&format!("{condition}, so nothing of the transaction was committed"))
}

impl Broker {
    fn transaction(&mut self, at: ChannelId) -> Result<&mut Transaction, Exception> {
        match &mut self.clients.channel(at).mode {
            Mode::Transacted(transaction) => Ok(transaction),
            _ => Err(ReplyCode::PreconditionFailed.because("channel is not transactional")),
        }
    }

    pub(super) fn select_transactions(&mut self, at: ChannelId) -> Handled {
        let mode = &mut self.clients.channel(at).mode;
        match mode {
            Mode::Confirming { .. } => {
                return Err(ReplyCode::PreconditionFailed
                    .because("cannot switch from confirm to tx mode")
                    .into());
            }
            Mode::Plain => *mode = Mode::Transacted(Box::default()),
            Mode::Transacted(_) | Mode::Closing => {}
        }
        self.reply_at_once(at, TxSelectOk {});
        Ok(())
    }

    pub(super) fn stage_publish(
        &mut self,
        at: ChannelId,
        envelope: &Envelope<'_>,
        mandatory: bool,
    ) -> Handled {
        let message = Message::new(envelope, self.now, &mut BytesMut::new());
        let bytes = message.encoded_len() + STAGING_OVERHEAD_BYTES;
        let max_bytes = MAX_TRANSACTION_BYTES.min(self.settings.client_memory_bytes / 2);
        let transaction = self.transaction(at)?;
        if transaction.bytes + bytes > max_bytes && !transaction.publishes.is_empty() {
            let reason = format!("the transaction is larger than {max_bytes} bytes; commit more often");
            return Err(ReplyCode::PreconditionFailed.because(reason).into());
        }
        transaction.bytes += bytes;
        transaction.publishes.push((message, mandatory));
        self.clients.held_bytes += bytes;
        Ok(())
    }

    pub(super) fn commit_transaction(&mut self, at: ChannelId) -> Handled {
        if !self.transaction(at)?.publishes.is_empty()
            && (self.is_congested(true) || self.is_congested(false) || self.is_flooded())
        {
            return Err(Refusal::Wait(Wait::Capacity));
        }
        // A failed check closes the channel, which undoes the settlements.
        let publishes = std::mem::take(&mut self.transaction(at)?.publishes);
        // Random exchanges must choose alike in the check, in its repetitions and in the commit.
        let seed = FixedState::default().hash_one((at, self.clients.channel(at).publishes.received));
        let Some(exchanges) = self.check_publishes(at, &publishes, seed)? else {
            self.transaction(at)?.publishes = publishes;
            return Err(Refusal::Wait(Wait::Key));
        };
        self.check_acks(at)?;
        let Transaction { settlements, bytes, .. } = std::mem::take(self.transaction(at)?);
        self.clients.held_bytes -= bytes;
        for (index, ((message, mandatory), exchange)) in (0..).zip(publishes.into_iter().zip(exchanges)) {
            let envelope = message.envelope();
            self.router.reseed(seed.wrapping_add(index));
            self.route(exchange, &envelope);
            // The check has looked the keys up. If an earlier copy in this commit has ended a key's window, the
            // index may be asked anew. A commit cannot wait for that, so the key then counts as free.
            self.screen(&envelope);
            let stored = self.any_target_stores(&envelope);
            let if_unroutable = if mandatory { IfUnroutable::Return } else { IfUnroutable::Silence };
            self.place(at, exchange, &envelope, if_unroutable, stored, Limits::Checked);
        }
        for (delivery, verdict) in settlements {
            self.settle(at, &[delivery], verdict);
        }
        self.reply(at, TxCommitOk {});
        Ok(())
    }

    /// Returns each message's exchange, if all would be confirmed together. `None` while the index is
    /// being asked for their keys.
    fn check_publishes(
        &mut self,
        at: ChannelId,
        publishes: &[(Message, bool)],
        seed: u64,
    ) -> Result<Option<Vec<ExchangeId>>, Exception> {
        let (vhost, mut exchanges) = (self.vhost_of(at), Vec::with_capacity(publishes.len()));
        let (mut arriving, mut are_keys_known) = (Map::<QueueId, (u64, u64)>::default(), true);
        let (mut keys, steps_before) = (Set::default(), self.meter.steps());
        let max_steps = MAX_TRANSACTION_ROUTINGS * u64::from(self.settings.quotas.max_routing_steps);
        for (index, (message, _)) in (0..).zip(publishes) {
            let envelope = message.envelope();
            let exchange = self.publishable_exchange(vhost, envelope.exchange)?;
            exchanges.push(exchange);
            if self.lacks_receipt_queue(vhost, &envelope) {
                return Err(failed(
                    self.queue_resource(vhost, receipt::address_of(&envelope)),
                    "is named for a receipt and does not exist",
                ));
            }
            self.router.reseed(seed.wrapping_add(index));
            self.route(exchange, &envelope);
            self.router.check()?;
            if envelope.is_stamped {
                // The commit will make this search, so its steps count too.
                self.wait_among(&self.targets, &envelope);
            }
            if self.meter.steps() - steps_before > max_steps {
                let reason =
                    format!("the transaction takes more than {max_steps} routing steps; commit more often");
                return Err(ReplyCode::PreconditionFailed.because(reason));
            }
            if self.targets.is_empty()
                && self.on_unroutable(exchange) == OnUnroutable::Nack
                && !reply_to::is_reply(&envelope)
            {
                let condition = format!("has no route for '{}'", text(envelope.routing_key));
                return Err(failed(self.exchange_resource(vhost, envelope.exchange), &condition));
            }
            are_keys_known &= self.screen(&envelope);
            for id in self.targets.iter().filter(|_| are_keys_known) {
                let (queue, (count, bytes)) = (&self.state.queues[id], arriving.entry(*id).or_default());
                // The duplicate of an earlier publish in this transaction takes no room.
                if queue.key_of(&self.storage, &envelope).is_some_and(|key| !keys.insert(key)) {
                    continue;
                }
                (*count, *bytes) = (*count + 1, *bytes + envelope.body.len() as u64);
                if queue.refuses(*count, *bytes) {
                    return Err(failed(self.queue_resource(vhost, &queue.definition.name), "is full"));
                }
            }
        }
        Ok(are_keys_known.then_some(exchanges))
    }

    /// Whoever has been given the message since may do its work too, so this transaction must not.
    fn check_acks(&self, at: ChannelId) -> Result<(), Exception> {
        let settlements = self.clients.connections[&at.connection].channels[&at.number].staged_settlements();
        for (late, _) in
            settlements.iter().filter(|(delivery, verdict)| delivery.is_late && *verdict == Verdict::Ack)
        {
            if let Some(queue) = self
                .state
                .queues
                .get(&late.queue)
                .filter(|it| !it.awaits_late_answer(late.place.id, (at, late.tag)))
            {
                let condition =
                    format!("has taken back the message of delivery {}, which timed out", late.tag);
                return Err(failed(
                    self.queue_resource(queue.definition.vhost, &queue.definition.name),
                    &condition,
                ));
            }
        }
        Ok(())
    }

    pub(super) fn roll_back(&mut self, at: ChannelId) -> Handled {
        let has_settled = !self.transaction(at)?.settlements.is_empty();
        self.undo_transaction(at);
        if has_settled {
            self.check_ack_timeout(at);
        }
        if self.transaction(at).is_ok() {
            self.reply_at_once(at, TxRollbackOk {});
        }
        Ok(())
    }

    /// The deliveries that it would have settled are held again, under their tags.
    pub(super) fn undo_transaction(&mut self, at: ChannelId) {
        let channel = self.clients.channel(at);
        if let Mode::Transacted(transaction) = &mut channel.mode {
            let Transaction { settlements, bytes, .. } = std::mem::take(&mut **transaction);
            if !settlements.is_empty() {
                channel.held.restore(settlements.into_iter().map(|(delivery, _)| delivery));
                self.meter.add_each(channel.held.len());
            }
            self.clients.held_bytes -= bytes;
        }
    }
}
