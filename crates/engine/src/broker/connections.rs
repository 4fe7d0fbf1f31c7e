//! The methods on channel 0, and the ways in which a connection ends. All of them meet in `release`.

use leveret_amqp091::method::{
    ConnectionBlocked, ConnectionClose, ConnectionCloseOk, ConnectionUnblocked, ConnectionUpdateSecretOk,
};
use leveret_amqp091::{Exception, Method, ReplyCode};

use super::{Broker, Handled, Refusal};
use crate::connection::{Phase, Wait};
use crate::gate::Output;
use crate::ids::{ChannelId, ConnectionId};
use crate::notice::{Ending, Notice};
use crate::timers::Timer;

/// How long a client has to answer `connection.close`.
const CLOSE_TIMEOUT_MS: u64 = 30_000;

fn control(connection: ConnectionId) -> ChannelId {
    ChannelId { connection, number: 0 }
}

impl Broker {
    pub(super) fn handle_connection_method(
        &mut self,
        at: ChannelId,
        phase: Phase,
        method: Method<'_>,
    ) -> Handled {
        let id = at.connection;
        match (phase, at.number, method) {
            (Phase::Closed, ..) => {}
            (_, 0, Method::ConnectionClose(_)) => {
                self.release(id, Ending::ByClient);
                self.reply(at, ConnectionCloseOk {});
                self.clients.signals.push((id, Output::ClientCloses));
                self.hang_up(id);
            }
            (Phase::Closing, 0, Method::ConnectionCloseOk(_)) => self.hang_up(id),
            (Phase::Closing, ..) => {}
            (Phase::LoggingIn, 0, Method::ConnectionStartOk(start_ok)) => return self.log_in(at, start_ok),
            (Phase::Tuning, 0, Method::ConnectionTuneOk(tune_ok)) => return self.tune(at, tune_ok),
            (Phase::Opening, 0, Method::ConnectionOpen(open)) => return self.open_connection(at, open),
            // Only a token can expire. A password is checked once, at the login.
            (Phase::Running, 0, Method::ConnectionUpdateSecret(_)) => {
                self.reply_at_once(at, ConnectionUpdateSecretOk {})
            }
            _ => {
                let reason = format!("unexpected method in connection state {}", phase.name());
                return Err(ReplyCode::ChannelError.because(reason).into());
            }
        }
        Ok(())
    }

    /// The socket is gone. `cause` is for the log, if the connection had not been closed before.
    pub fn disconnect(&mut self, id: ConnectionId, cause: Option<String>) {
        let ending = match (self.clients.connection(id).phase, cause) {
            (_, Some(cause)) => Ending::Dropped(cause),
            (Phase::Greeting, None) => Ending::Probe,
            (_, None) => {
                Ending::Dropped("the client closed its socket without closing the connection".into())
            }
        };
        self.release(id, ending);
        self.timers.cancel(Timer::Handshake(id));
        if let Some(connection) = self.clients.connections.remove(&id) {
            if connection.waits_for.is_some() {
                self.clients.parked.remove(&connection.parked_as);
            }
            self.clients.held_bytes -= connection.input_bytes;
            self.clients.object_bytes -= connection.object_bytes;
            let unsent_before = self.clients.gate.unsent_bytes();
            self.clients.gate.forget(connection.outbox);
            self.output_released(unsent_before);
        }
    }

    /// Tells the client why it is closed, and waits for its answer.
    pub(super) fn fail_connection(&mut self, id: ConnectionId, exception: Exception) {
        if self.release(id, Ending::ByBroker(exception.clone())) {
            self.send_close(id, &exception);
            self.timers.fire_by(Timer::Handshake(id), self.now.plus_ms(CLOSE_TIMEOUT_MS));
        }
    }

    /// Tells the client why it is closed, and waits for no answer.
    pub(super) fn abort_connection(&mut self, id: ConnectionId, exception: Exception) {
        if self.clients.connection(id).phase != Phase::Greeting {
            self.fail_connection(id, exception);
        }
        self.hang_up(id);
    }

    /// Closes the socket without a word.
    pub(super) fn drop_connection(&mut self, id: ConnectionId, ending: Ending) {
        self.release(id, ending);
        self.hang_up(id);
    }

    pub(super) fn send_close(&mut self, id: ConnectionId, exception: &Exception) {
        let text = exception.reply_text();
        let (class_id, method_id) = (exception.blames.class, exception.blames.method);
        let reply_code = exception.code as u16;
        self.reply(
            control(id),
            ConnectionClose { reply_code, reply_text: text.as_bytes(), class_id, method_id },
        );
    }

    pub(super) fn hang_up(&mut self, id: ConnectionId) {
        if std::mem::replace(&mut self.clients.connection(id).phase, Phase::Closed) != Phase::Closed {
            self.clients.line(control(id)).hang_up();
        }
    }

    /// Gives up all that the connection has. Returns false if that was done before.
    fn release(&mut self, id: ConnectionId, ending: Ending) -> bool {
        self.send_owed_ack(id);
        let connection = self.clients.connection(id);
        if matches!(connection.phase, Phase::Closing | Phase::Closed) {
            return false;
        }
        let was_open = std::mem::replace(&mut connection.phase, Phase::Closing) == Phase::Running;
        let is_parked = connection.waits_for.is_some();
        let numbers: Vec<u16> = connection.channels.keys().copied().collect();
        self.notices.push(Notice::Closed { peer: connection.peer, user: connection.user.clone(), ending });
        for number in numbers {
            let at = ChannelId { connection: id, number };
            self.release_channel(at);
            self.forget_channel(at);
        }
        while let Some(queue) = self.clients.connection(id).exclusive_queues.pop_first() {
            self.delete_queue(queue);
        }
        if was_open {
            self.vhost_mut(self.vhost_of(control(id))).connections -= 1;
            self.counts.churn.connections_closed += 1;
            self.clients.usage_of(id).connections -= 1;
            if self.clients.usage_of(id).connections == 0 {
                self.clients.usage.remove(&self.clients.connections[&id].user);
            }
        }
        if is_parked {
            // Its answer to the close is behind the command that waits.
            self.clients.resume_one(id);
        }
        true
    }

    /// Under an alarm, a connection is read up to its next publish and no further.
    #[inline]
    pub(super) fn check_alarm(&mut self, id: ConnectionId) -> Handled {
        let Some(reason) = self.alarm.clone() else { return Ok(()) };
        self.send_owed_ack(id);
        if self.clients.connection(id).capabilities.blocked_notify {
            self.reply_at_once(control(id), ConnectionBlocked { reason: reason.as_bytes() });
        }
        Err(Refusal::Wait(Wait::Alarm))
    }

    pub fn is_blocked(&self, id: ConnectionId) -> bool {
        self.clients.connections.get(&id).is_some_and(|connection| connection.waits_for == Some(Wait::Alarm))
    }

    pub(super) fn unblock_publishers(&mut self) {
        for id in self.clients.parked.clone().into_values() {
            if self.is_blocked(id) && self.clients.connection(id).capabilities.blocked_notify {
                self.reply_at_once(control(id), ConnectionUnblocked {});
            }
        }
        self.clients.resume(|_, wait| wait == Wait::Alarm);
    }
}
