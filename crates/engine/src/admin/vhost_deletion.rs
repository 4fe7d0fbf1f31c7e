//! Deleting a virtual host, in slices.
//!
//! Once its connections are closed, one record marks it as deleted and frees its name. Nobody can reach it from
//! then on, and a start finishes what a crash has interrupted. So the deletion is atomic however long it takes.

use std::collections::VecDeque;

use leveret_model::{ConnectionId, Error, ErrorKind, ExchangeId, QueueId, VhostDefinition, VhostId};

use super::slice::{Slice, Step};
use crate::catalog::Catalog;
use crate::journal::record::Change;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::session::close::force_close;
use crate::session::listing::ClientsReader;
use crate::session::subscribe::cancel_orphaned;
use crate::state::State;
use crate::topology::exchanges::delete_exchange;
use crate::topology::queues::{OnDelete, delete_queue};

pub(super) struct VhostDeletion {
    id: VhostId,
    connections: Option<VecDeque<ConnectionId>>,
    queues: VecDeque<QueueId>,
    exchanges: VecDeque<ExchangeId>,
}

impl VhostDeletion {
    pub fn new(catalog: &Catalog, name: &str) -> Result<Self, Error> {
        let vhost = catalog.existing_vhost(name)?;
        if vhost.definition().protected_from_deletion {
            return Err(ErrorKind::NotAllowed.because(format!("vhost '{name}' is protected from deletion")));
        }
        Ok(Self::of(vhost.id()))
    }

    pub fn of(id: VhostId) -> Self {
        Self { id, connections: None, queues: VecDeque::new(), exchanges: VecDeque::new() }
    }

    pub fn step(
        &mut self,
        clients: &mut Clients,
        state: &mut State,
        cx: &mut Context,
        slice: &mut Slice,
    ) -> Step<()> {
        if !state.catalog[self.id].definition().is_deleted && !self.close_and_mark(clients, state, cx, slice)
        {
            return Step::Continue;
        }
        while slice.admits(&cx.meter) {
            let vhost = &state.catalog[self.id];
            // Dead letters may add a `.dead` queue meanwhile, so the lists are taken until they are empty.
            if !vhost.queues().is_empty() {
                match self.queues.pop_front() {
                    // A `.dead` queue may have gone with its temporary queue.
                    Some(queue) if !state.queues.is_live(queue) => {}
                    Some(queue) => {
                        let orphaned = delete_queue(state, cx, queue, OnDelete::Drop);
                        cancel_orphaned(clients, cx, orphaned);
                    }
                    None => self.queues = vhost.queues().values().copied().collect(),
                }
            } else if !vhost.exchanges().is_empty() {
                match self.exchanges.pop_front() {
                    Some(exchange) if state.exchanges.get(exchange).is_none() => {}
                    Some(exchange) => drop(delete_exchange(state, cx, exchange)),
                    None => self.exchanges = vhost.exchanges().values().copied().collect(),
                }
            } else {
                state.commit(cx, Change::VhostDeleted(self.id));
                cx.counts.forget_vhost(self.id);
                return Step::Done(());
            }
        }
        Step::Continue
    }

    /// Returns whether it is done. Connections that have come meanwhile are closed in the step that marks it.
    fn close_and_mark(
        &mut self,
        clients: &mut Clients,
        state: &mut State,
        cx: &mut Context,
        slice: &mut Slice,
    ) -> bool {
        let (id, definition) = (self.id, state.catalog[self.id].definition().clone());
        let reason = format!("vhost '{}' is deleted", definition.name);
        let within = |clients: &Clients, state: &State, cx: &Context| {
            ClientsReader::new(clients, state, cx).all_connections(|vhost| vhost == id)
        };
        let connections = self.connections.get_or_insert_with(|| within(clients, state, cx).into());
        while let Some(connection) = slice.next(&cx.meter, connections) {
            force_close(clients, state, cx, connection, &reason);
        }
        if !connections.is_empty() {
            return false;
        }
        for connection in within(clients, state, cx) {
            force_close(clients, state, cx, connection, &reason);
        }
        state.commit(cx, Change::VhostSet(VhostDefinition { is_deleted: true, ..definition }));
        true
    }
}
