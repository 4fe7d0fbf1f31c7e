//! Opening and closing channels.

use leveret_amqp091::method::{ChannelClose, ChannelCloseOk, ChannelFlow, ChannelFlowOk, ChannelOpenOk};
use leveret_amqp091::{Exception, ReplyCode};

use super::{Broker, Handled};
use crate::connection::channel::{CHANNEL_BYTES, Mode};
use crate::ids::ChannelId;
use crate::notice::Notice;
use crate::timers::Timer;

impl Broker {
    pub(super) fn open_channel(&mut self, at: ChannelId) {
        if let Err(exception) = self.admit_channel(at.connection) {
            return self.fail_connection(at.connection, exception);
        }
        self.clients.connection(at.connection).channels.insert(at.number, Box::default());
        self.clients.add_object(at.connection, CHANNEL_BYTES);
        self.clients.usage_of(at.connection).channels += 1;
        self.counts.churn.channels_opened += 1;
        self.reply_at_once(at, ChannelOpenOk::default());
    }

    pub(super) fn channel_flow(&mut self, at: ChannelId, flow: ChannelFlow) -> Handled {
        if !flow.active {
            return Err(ReplyCode::NotImplemented.because("active=false").into());
        }
        self.reply_at_once(at, ChannelFlowOk { active: true });
        Ok(())
    }

    /// The answer waits for the journal, so acks before a clean close are never undone.
    pub(super) fn close_channel(&mut self, at: ChannelId) -> Handled {
        self.release_channel(at);
        self.forget_channel(at);
        self.reply(at, ChannelCloseOk {});
        Ok(())
    }

    pub(super) fn fail_channel(&mut self, at: ChannelId, exception: Exception) {
        self.send_owed_ack(at.connection);
        self.release_channel(at);
        let text = exception.reply_text();
        let (class_id, method_id) = (exception.blames.class, exception.blames.method);
        let reply_code = exception.code as u16;
        self.reply(at, ChannelClose { reply_code, reply_text: text.as_bytes(), class_id, method_id });
        let connection = self.clients.connection(at.connection);
        let (peer, user) = (connection.peer, connection.user.clone());
        self.notices.push(Notice::ChannelClosed { peer, user, channel: at.number, exception });
    }

    /// Ends the channel's consumers and its open transaction, and requeues what it holds.
    pub(super) fn release_channel(&mut self, at: ChannelId) {
        self.undo_transaction(at);
        self.clients.channel(at).mode = Mode::Closing;
        self.cancel_reply_consumer(at);
        // Before the consumers go, because the last may take its queue along, and a message at its
        // delivery limit is to be dead-lettered first.
        self.requeue_all(at);
        while let Some((_, &consumer)) = self.clients.channel(at).consumers.first_key_value() {
            self.remove_consumer(consumer);
        }
        self.timers.cancel(Timer::AckTimeout(at));
    }

    pub(super) fn forget_channel(&mut self, at: ChannelId) {
        let Some(channel) = self.clients.connection(at.connection).channels.remove(&at.number) else {
            return;
        };
        self.vhost_mut(self.vhost_of(at)).past_traffic.publishes += channel.publishes;
        self.clients.remove_object(at.connection, CHANNEL_BYTES);
        self.clients.usage_of(at.connection).channels -= 1;
        self.counts.churn.channels_closed += 1;
    }
}
