//! From a client's commands to the operations that carry them out.

use leveret_amqp091::method::{AccessRequestOk, BasicPublish, ChannelCloseOk};
use leveret_amqp091::{Command, Exception, Method, MethodId, ReplyCode, WriteMethod, frame};

use super::{Broker, Handled, Refusal};
use crate::connection::channel::{Mode, Verdict};
use crate::connection::{Phase, Wait};
use crate::ids::{ChannelId, ConnectionId};
use crate::meter::METHOD_STEPS;
use crate::queue::retry::Setback;

/// A connection is not read while this much output, beyond two of the largest messages, waits for it.
/// Deliveries stop far earlier, so only replies and returns that nobody reads can come to this.
const UNREAD_BYTES: u64 = 16 << 20;

/// A body counts as one frame, however many it came in.
#[inline]
fn wire_bytes(command: &Command<'_>) -> usize {
    const PUBLISH_OVERHEAD: usize = 9 + 2 * frame::OVERHEAD + frame::CONTENT_HEADER_OVERHEAD;
    match command {
        Command::Method { payload, .. } => frame::OVERHEAD + payload.len(),
        Command::Publish { publish, content, .. } => {
            let names = publish.exchange.len() + publish.routing_key.len();
            PUBLISH_OVERHEAD + names + content.properties.len() + content.body.len()
        }
        Command::Fault { .. } => 0,
    }
}

impl Broker {
    /// Carries out commands until one has to wait, and returns how many were done. The rest must be
    /// offered again after `Output::Resume`.
    pub fn handle<'a>(&mut self, id: ConnectionId, commands: impl Iterator<Item = Command<'a>>) -> usize {
        let connection = self.clients.connection(id);
        connection.clock.run(self.now);
        connection.last_heard = self.now;
        let (mut handled, mut bytes, mut awaits_key) = (0, 0, false);
        let turn_end = self.meter.begin_turn();
        for command in commands {
            if self.meter.is_past(turn_end) {
                if !awaits_key {
                    self.clients.park(id, Wait::Turn, self.now);
                    self.agenda.resumes_turns = true;
                }
                break;
            }
            if awaits_key {
                if self.ask_ahead(id, command) {
                    continue;
                }
                break;
            }
            if let Err(wait) = self.handle_one(id, command) {
                self.clients.park(id, wait, self.now);
                awaits_key = wait == Wait::Key;
                if awaits_key {
                    continue;
                }
                break;
            }
            handled += 1;
            bytes += wire_bytes(&command);
            self.storage.log.seal_if_full();
        }
        self.clients.connection(id).received_bytes += bytes as u64;
        self.send_owed_ack(id);
        if std::mem::take(&mut self.agenda.is_pressing) {
            self.work_off_agenda();
        }
        handled
    }

    #[inline]
    fn handle_one(&mut self, id: ConnectionId, command: Command<'_>) -> Result<(), Wait> {
        let connection = self.clients.connection(id);
        let (Command::Method { channel: number, .. }
        | Command::Publish { channel: number, .. }
        | Command::Fault { channel: number, .. }) = command;
        let (at, phase) = (ChannelId { connection: id, number }, connection.phase);
        if phase == Phase::Running
            && connection.outbox.unsent_bytes() as u64 > UNREAD_BYTES + 2 * self.settings.max_message_size
        {
            return Err(Wait::Reader);
        }
        // Outside `Running` there are no channels.
        let channel = connection.channels.get(&number);
        let closing = channel.map(|channel| matches!(channel.mode, Mode::Closing));
        let (blames, outcome) = match (command, closing) {
            (Command::Publish { publish, content, .. }, Some(false)) if let Some(channel) = channel => {
                let publisher = channel.publisher();
                (BasicPublish::ID, self.publish(at, publish, content, publisher))
            }
            (Command::Fault { exception, .. }, _) if exception.code.closes_connection() => {
                self.abort_connection(id, exception.clone());
                return Ok(());
            }
            (Command::Fault { exception, .. }, Some(false)) => {
                (exception.blames, Err(exception.clone().into()))
            }
            (Command::Method { payload, .. }, _) => match Method::parse(payload) {
                Ok(method) => (method.id(), self.handle_method(at, phase, closing, method)),
                Err(cause) => {
                    let exception = ReplyCode::FrameError.because(format!("cannot decode a method: {cause}"));
                    (MethodId::of(payload), Err(exception.into()))
                }
            },
            (_, Some(true)) => return Ok(()),
            _ => (BasicPublish::ID, Err(not_open(number).into())),
        };
        match outcome {
            Ok(()) => {}
            Err(Refusal::Wait(wait)) => return Err(wait),
            Err(Refusal::Error(exception)) => self.fail(at, exception.blaming(blames)),
        }
        Ok(())
    }

    fn fail(&mut self, at: ChannelId, exception: Exception) {
        if exception.code.closes_connection() || at.number == 0 {
            self.fail_connection(at.connection, exception);
        } else {
            self.fail_channel(at, exception);
        }
    }

    fn handle_method(
        &mut self,
        at: ChannelId,
        phase: Phase,
        closing: Option<bool>,
        method: Method<'_>,
    ) -> Handled {
        let give_back = |requeue| if requeue { Verdict::Requeue(Setback::Requeued) } else { Verdict::Reject };
        match (closing, method) {
            (Some(false), Method::BasicAck(ack)) => {
                return self.answer(at, ack.delivery_tag, ack.multiple, Verdict::Ack);
            }
            (Some(false), Method::BasicNack(nack)) => {
                return self.answer(at, nack.delivery_tag, nack.multiple, give_back(nack.requeue));
            }
            (Some(false), Method::BasicReject(reject)) => {
                return self.answer(at, reject.delivery_tag, false, give_back(reject.requeue));
            }
            _ => {}
        }
        // Any other method may report on the queues, and so must see the effects of what came before it.
        self.meter.add(METHOD_STEPS);
        self.send_owed_ack(at.connection);
        self.work_off_agenda();
        if at.number == 0 || phase != Phase::Running {
            return self.handle_connection_method(at, phase, method);
        }
        match (closing, method) {
            (None, Method::ChannelOpen(_)) => self.open_channel(at),
            (Some(false), _) => return self.handle_channel_method(at, method),
            (Some(true), Method::ChannelCloseOk(_)) => self.forget_channel(at),
            // Both sides closed at once.
            (_, Method::ChannelClose(_)) => self.reply(at, ChannelCloseOk {}),
            (Some(true), _) | (None, Method::ChannelCloseOk(_)) => {}
            (None, _) => return Err(not_open(at.number).into()),
        }
        Ok(())
    }

    fn handle_channel_method(&mut self, at: ChannelId, method: Method<'_>) -> Handled {
        match method {
            Method::ChannelOpen(_) => {
                Err(ReplyCode::ChannelError.because("second 'channel.open' seen").into())
            }
            Method::ExchangeDeclare(_)
            | Method::ExchangeBind(_)
            | Method::QueueDeclare(_)
            | Method::QueueBind(_)
                if self.storage.log.is_flooded() =>
            {
                Err(Refusal::Wait(Wait::Capacity))
            }
            Method::ChannelFlow(flow) => self.channel_flow(at, flow),
            Method::ChannelClose(_) => self.close_channel(at),
            Method::AccessRequest(_) => {
                self.reply_at_once(at, AccessRequestOk { ticket: 1 });
                Ok(())
            }
            Method::ExchangeDeclare(declare) => self.exchange_declare(at, declare),
            Method::ExchangeDelete(delete) => self.exchange_delete(at, delete),
            Method::ExchangeBind(bind) => self.exchange_bind(at, bind),
            Method::ExchangeUnbind(unbind) => self.exchange_unbind(at, unbind),
            Method::QueueDeclare(declare) => self.queue_declare(at, declare),
            Method::QueueBind(bind) => self.queue_bind(at, bind),
            Method::QueueUnbind(unbind) => self.queue_unbind(at, unbind),
            Method::QueuePurge(purge) => self.queue_purge(at, purge),
            Method::QueueDelete(delete) => self.queue_delete(at, delete),
            Method::BasicQos(qos) => self.qos(at, qos),
            Method::BasicConsume(consume) => self.consume(at, consume),
            Method::BasicCancel(cancel) => self.cancel(at, cancel),
            // Some clients answer the broker's basic.cancel, although it asks for no answer.
            Method::BasicCancelOk(_) => Ok(()),
            Method::BasicGet(get) => self.get(at, get),
            Method::BasicRecover(recover) => self.recover(at, recover.requeue, false),
            Method::BasicRecoverAsync(recover) => self.recover(at, recover.requeue, true),
            Method::ConfirmSelect(select) => self.select_confirms(at, select),
            Method::TxSelect(_) => self.select_transactions(at),
            Method::TxCommit(_) => self.commit_transaction(at),
            Method::TxRollback(_) => self.roll_back(at),
            _ => Err(ReplyCode::CommandInvalid.because("unimplemented method").into()),
        }
    }
}

fn not_open(channel: u16) -> Exception {
    let reason = if channel == 0 {
        "unexpected method in connection state running"
    } else {
        "expected 'channel.open'"
    };
    ReplyCode::ChannelError.because(reason)
}
