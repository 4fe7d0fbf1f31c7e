//! What runs beside a leader's engine: `driver` gives it work, `links` connects it to the gateways, and `commits`
//! puts its batches in Raft's log.

mod commits;
mod driver;
mod links;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use leveret_gateway::{FromLeader, ToLeader};
use leveret_model::{FeatureLevel, GatewayId};
use tokio::sync::{Notify, mpsc, watch};

use self::commits::BatchEntries;
use self::driver::Driver;
use self::links::{LinkEvent, LinkId};
use crate::node::RaftNode;
use crate::replica::{MaintenanceHandles, RaftBatchToLogIndex};
use crate::scrubbing;
use crate::types::{LogId, Raft};
use crate::{Error, LeaderEngine, LeaderResources, Lease, PeerSocket, Task, link};

/// This node's engine, for as long as it leads.
#[derive(Clone)]
pub struct OwnEngine {
    pub engine: Arc<dyn LeaderEngine>,
    pub lease: Lease,
    pub steps: Arc<AtomicU64>,
    link_events: mpsc::UnboundedSender<(LinkId, LinkEvent)>,
    last_link: Arc<AtomicU64>,
}

/// The way into the engine for one gateway. Dropping it detaches the gateway.
pub struct LinkSender {
    id: LinkId,
    events: mpsc::UnboundedSender<(LinkId, LinkEvent)>,
}

impl LinkSender {
    pub fn send(&self, messages: Vec<ToLeader>) {
        drop(self.events.send((self.id, LinkEvent::Messages(messages))));
    }
}

impl Drop for LinkSender {
    fn drop(&mut self) {
        drop(self.events.send((self.id, LinkEvent::Closed)));
    }
}

impl OwnEngine {
    /// Starts an engine from the replica's state, which includes `barrier`. Its batches are committed while the
    /// task is polled, which ends when they no longer can be. `None` is a failure that the host has reported.
    pub async fn start<'a>(
        node: &'a Arc<RaftNode>,
        raft: &'a Raft,
        (barrier, feature_level): (LogId, FeatureLevel),
        lease: Lease,
    ) -> Result<Option<(Self, Task<'a>)>, Error> {
        let wakeup = Arc::new(Notify::new());
        let (host, engine_lease, engine_wakeup) =
            (Arc::clone(&node.host), lease.clone(), Arc::clone(&wakeup));
        let fetch = Some(scrubbing::fetcher(node));
        let promote = node.replica.block(move |replica| {
            let mut started = None;
            replica.promote(
                |state, applied, MaintenanceHandles { mut checkpointer, mut pager, indexer }| {
                    pager.fetch = fetch;
                    let entries = BatchEntries::after(applied.unwrap_or(barrier));
                    let checkpointed = entries.clone();
                    checkpointer.batch_to_index =
                        RaftBatchToLogIndex::boxed(replica, move |it| checkpointed.entry_of(it));
                    let (lease, wakeup) = (engine_lease, engine_wakeup);
                    let engine = host.lead(LeaderResources {
                        state,
                        feature_level,
                        lease,
                        wakeup,
                        checkpointer,
                        pager,
                        indexer,
                    })?;
                    started = Some((Arc::clone(&engine), entries));
                    Some(engine)
                },
            )?;
            Ok(started)
        });
        let Some((engine, entries)) = promote.await? else { return Ok(None) };

        let ((link_sender, link_events), (proposals, proposed)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let ((progress_sender, progress), steps) = (watch::channel(Default::default()), Arc::default());
        let own = Self { engine, lease, steps, link_events: link_sender, last_link: Arc::default() };
        let (engine, lease, steps) = (Arc::clone(&own.engine), own.lease.clone(), Arc::clone(&own.steps));
        let driver =
            Driver { node: Arc::clone(node), engine, lease, wakeup, link_events, proposals, progress, steps };
        let abandoned = Arc::clone(&own.engine);
        node.spawn_beside_gateway(Box::pin(async move {
            driver.run().await;
            abandoned.abandon();
        }));
        let commits = commits::run((raft, &node.replica), barrier, entries, proposed, progress_sender);
        Ok(Some((own, Box::pin(async { _ = commits.await }))))
    }

    /// The receiver ends when the link does.
    pub fn open_link(&self, gateway: GatewayId) -> (LinkSender, mpsc::UnboundedReceiver<Vec<FromLeader>>) {
        let (id, (sender, receiver)) =
            ((gateway, self.last_link.fetch_add(1, Ordering::Relaxed)), mpsc::unbounded_channel());
        drop(self.link_events.send((id, LinkEvent::Opened(sender))));
        (LinkSender { id, events: self.link_events.clone() }, receiver)
    }

    pub fn serve_remote(&self, node: &RaftNode, gateway: GatewayId, socket: PeerSocket) {
        let ((sender, outgoing), max_silence) = (self.open_link(gateway), node.leader_timeout());
        node.spawn_beside_gateway(Box::pin(async move {
            drop(link::carry(socket, max_silence, outgoing, move |messages| sender.send(messages)).await);
        }));
    }
}
