//! Publisher confirms.

use leveret_amqp091::ReplyCode;
use leveret_amqp091::method::{BasicAck, BasicNack, ConfirmSelect, ConfirmSelectOk};

use super::{Broker, Handled};
use crate::connection::OwedAck;
use crate::connection::channel::Mode;
use crate::ids::{BatchNumber, ChannelId, ConnectionId};

impl Broker {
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
    pub(super) fn confirm(&mut self, at: ChannelId, taken: bool, stamp: BatchNumber) {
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
