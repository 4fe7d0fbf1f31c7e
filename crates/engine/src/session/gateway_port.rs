//! The engine's side of the gateways, through which a cluster's clients come.

use leveret_model::{
    Attachment, ConnectionId, Flow, GatewayId, Input, Operation, Output, Request, SessionId,
};

use super::backlog::Refusal;
use super::clients::Clients;
use super::forwarded::{Attached, Forwarded};
use super::{close, open, output, publish, requests, resend, settle};
use crate::queue::settlement::Settlement;
use crate::runtime::Context;
use crate::state::State;
use crate::state::connections::ConnectionChange;
use crate::state::connections::image::Origin;

/// Why a connection cannot go on. Its client is to be told, as nothing may be guessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotResumable {
    Expired,
    /// The gateway knows of more, or less, than the journal allows. Only a cluster that has lost entries gets here.
    Contradicted,
}

/// When a gateway has reached this engine: [`Self::attach`] each of its connections, and then
/// [`Self::expire`] the rest. From then on, [`Self::submit`] and [`Self::received`]. When it is out of reach,
/// [`Self::detach`]; if it stays so, [`Self::expire`].
///
/// All else, such as `Engine::sent`, is as for any connection, except that each change of flow is an output.
pub struct GatewayPort<'a> {
    pub(crate) clients: &'a mut Clients,
    pub(crate) state: &'a mut State,
    pub(crate) cx: &'a mut Context,
}

impl GatewayPort<'_> {
    /// Those that have connections here.
    pub fn gateways(&self) -> Vec<GatewayId> {
        let after = |&gateway: &GatewayId| {
            let last = Origin { gateway, connection: ConnectionId(u64::MAX) };
            self.clients.by_origin.range(last..).map(|(it, _)| it.gateway).find(|&next| next != gateway)
        };
        std::iter::successors(self.clients.by_origin.keys().next().map(|it| it.gateway), after).collect()
    }

    fn connections_of(&self, gateway: GatewayId) -> Vec<ConnectionId> {
        let at = |number| Origin { gateway, connection: ConnectionId(number) };
        self.clients.by_origin.range(at(0)..=at(u64::MAX)).map(|(_, &id)| id).collect()
    }

    fn forwarded(&mut self, id: ConnectionId) -> &mut Forwarded {
        self.clients.connection(id).forwarded.as_mut().expect("it has been attached")
    }

    /// Resumes the connection, or begins it.
    pub fn attach(
        &mut self,
        gateway: GatewayId,
        attachment: &Attachment,
    ) -> Result<ConnectionId, NotResumable> {
        let origin = Origin { gateway, connection: attachment.connection };
        let id = match self.clients.by_origin.get(&origin).copied() {
            Some(id) if self.forwarded(id).events.is_boundary(attachment.received) => id,
            Some(id) => return Err(self.give_up(id)),
            None if attachment.is_restartable => {
                let Attachment { peer, local, ref refusal, .. } = *attachment;
                let id = open::accept(self.clients, self.cx, peer, local, refusal.as_deref());
                self.clients.connection(id).forwarded = Some(Forwarded::new(id, origin, Attached::No).into());
                self.clients.by_origin.insert(origin, id);
                id
            }
            None => return Err(NotResumable::Expired),
        };
        self.received(id, attachment.received);
        let forwarded = self.forwarded(id);
        forwarded.attached = Attached::Resending(forwarded.events.events().len());
        let connection = self.clients.connections.get_mut(&id).expect("it has just been found");
        self.clients.gate.reset(&mut connection.outbox, attachment.unsent_bytes);
        match connection.flow {
            Flow::Open => connection.clock.run(self.cx.now),
            flow => self.clients.signals.push((id, Output::Flow(flow))),
        }
        resend::resend(self.clients, self.state, self.cx, id);
        Ok(id)
    }

    fn give_up(&mut self, id: ConnectionId) -> NotResumable {
        let cause = "its node and the leader disagree on how far it had got";
        close::disconnect(self.clients, self.state, self.cx, id, Some(cause.into()));
        NotResumable::Contradicted
    }

    /// Takes requests with one session number, of which `first` have come before. It passes over those that it
    /// has. After an error the connection is gone.
    pub fn submit(
        &mut self,
        id: ConnectionId,
        first: u64,
        inputs: &mut [Input<'_>],
        wire_bytes: usize,
    ) -> Result<(), NotResumable> {
        let Some(number) = inputs.first().map(Input::session) else { return Ok(()) };
        let end = first.saturating_add(inputs.iter().map(Input::request_count).sum());
        let counts = self.forwarded(id).requests.entry(number).or_default();
        let (taken, done) = (counts.taken, counts.progress.done);
        if first > taken {
            return Err(self.give_up(id));
        }
        counts.taken = taken.max(end);
        if first >= taken.max(done) {
            requests::submit(self.clients, self.state, self.cx, id, inputs, wire_bytes);
            return Ok(());
        }
        let singly = inputs.iter().flat_map(|input| match input {
            Input::Request(request) => vec![request.clone()],
            Input::Run(run) => run.requests().collect(),
        });
        let mut new = Vec::new();
        for (index, request) in (first..).zip(singly).filter(|(index, _)| *index >= taken) {
            if index < done {
                self.stage_again(SessionId { connection: id, number }, &request);
            } else {
                new.push(Input::Request(request));
            }
        }
        requests::submit(self.clients, self.state, self.cx, id, &mut new, 0);
        Ok(())
    }

    /// The request is done, and came within the open transaction. If that was by staging a message, only the
    /// gateway still had that.
    fn stage_again(&mut self, at: SessionId, request: &Request<'_>) {
        if let Operation::Publish(message) = &request.operation
            && let Err(Refusal::Error(error)) =
                publish::stage_again(self.clients, self.state, self.cx, at, message)
            && let Ok(transaction) = self.clients.session(at).transaction_mut()
        {
            transaction.error.get_or_insert(error);
        }
    }

    /// The gateway has received events of this weight in all.
    pub fn received(&mut self, id: ConnectionId, received: u64) {
        self.forwarded(id).events.set_received(received);
        let mut has_news = false;
        while let Some(event) = self.forwarded(id).events.pop_received() {
            settle::finish_sent(&mut self.state.queues, self.cx, id, &event, Settlement::Ack);
            has_news = true;
        }
        if has_news {
            self.clients.record(self.cx, id, ConnectionChange::Received(received));
        }
    }

    /// Its connections keep all that they have, and their ack timeouts stand still. A handshake begins again.
    pub fn detach(&mut self, gateway: GatewayId) {
        let unsent_before = self.clients.gate.unsent_bytes();
        for id in self.connections_of(gateway) {
            if !self.forwarded(id).is_journalled {
                let cause =
                    "its node has lost touch with the leader during the handshake, and begins it again";
                close::disconnect(self.clients, self.state, self.cx, id, Some(cause.into()));
                continue;
            }
            self.forwarded(id).attached = Attached::No;
            self.clients.resending.remove(&id);
            let connection = self.clients.connections.get_mut(&id).expect("it has just been found");
            connection.clock.stop(self.cx.now);
            self.clients.gate.reset(&mut connection.outbox, 0);
        }
        output::released(self.clients, self.cx, unsent_before);
    }

    /// Disconnects those of its connections that are not attached. `cause` is for the log.
    pub fn expire(&mut self, gateway: GatewayId, cause: &str) {
        for id in self.connections_of(gateway) {
            let forwarded = self.forwarded(id);
            if forwarded.attached == Attached::No {
                forwarded.ends_with_node = true;
                close::disconnect(self.clients, self.state, self.cx, id, Some(cause.into()));
                self.cx.storage.journal.seal_if_full();
            }
        }
    }
}
