//! Keeping copies of a federated exchange's bindings on the upstream.
//!
//! The copies lead to an internal exchange, and that to the link's queue. AMQP cannot list bindings, so a link that
//! connects makes all copies anew for a second internal exchange, and only then deletes the first with its copies.
//! Both lead to the same queue, so no message is missed or doubled meanwhile.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::slice;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use leveret_client::{Error, Event};
use leveret_model::federation::{DOWNSTREAM_NAME, DOWNSTREAM_VHOST, INTERNAL_PURPOSE, MAX_HOPS, Site};
use leveret_model::{
    Arguments, Binding, BindingRequest, DestinationKind, ExchangeDeclaration, ExchangeId, ExchangeKind, Name,
    SessionRequest, TableBuf, Value,
};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::info;

use super::headers::BindingHop;
use super::link::Federation;
use crate::Links;
use crate::peer::{Location, Peer};

pub(super) const SUFFIXES: [&str; 2] = [" A", " B"];
const REQUESTS_AT_ONCE: usize = 256;
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
/// The upstream drops the copies without a word if its exchange is deleted, so they are made again this often.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(30);
/// With very many bindings, the pauses grow to so many times the work before them.
const PAUSE_FACTOR: u32 = 10;
/// How RabbitMQ 3 refuses a type of exchange that it lacks.
const COMMAND_INVALID: u16 = 503;

/// Keys and arguments.
type Copies = BTreeSet<(Name, Arguments)>;

/// What the link has on the upstream that it last connected to.
struct Copied {
    upstream: Location,
    queue: Name,
    suffix: &'static str,
    copies: Copies,
    /// The link's own connection is busy with messages, so changes go over a second one, which opens when it is needed.
    peer: Option<Peer>,
}

pub(super) struct Bindings<'a> {
    links: &'a Links,
    federation: &'a Federation,
    exchange: (ExchangeId, &'a Name),
    copied: Mutex<Option<Copied>>,
    needs_fanout: AtomicBool,
}

fn internal_exchange(queue: &Name, suffix: &str) -> Name {
    [&**queue, suffix.as_bytes()].concat()[..].into()
}

pub(super) async fn delete_internal_exchange(
    peer: &mut Peer,
    queue: &Name,
    suffix: &str,
) -> Result<(), Error> {
    let name = internal_exchange(queue, suffix);
    peer.ask(SessionRequest::DeleteExchange { name, if_unused: false }).await.map(drop)
}

/// An MQTT filter can be too long for AMQP 0-9-1. The wider pattern brings more messages, which are routed again here.
fn short_key(key: &Name) -> Name {
    const MAX_BYTES: usize = u8::MAX as usize;
    if key.len() <= MAX_BYTES {
        return key.clone();
    }
    let kept = key[..MAX_BYTES - 1].iter().rposition(|&byte| byte == b'.').map_or(0, |dot| dot + 1);
    [&key[..kept], b"#"].concat()[..].into()
}

/// Sends many before it waits, since the upstream may be far away.
async fn ask_all(peer: &mut Peer, requests: Vec<SessionRequest>) -> Result<(), Error> {
    let mut requests = requests.into_iter();
    while let mut awaited @ 1.. = requests.len().min(REQUESTS_AT_ONCE) {
        requests.by_ref().take(awaited).try_for_each(|request| peer.request(request))?;
        while awaited > 0 {
            let events = timeout(REPLY_TIMEOUT, peer.next_events()).await;
            let events = events.map_err(|_| Error::TimedOut(REPLY_TIMEOUT.as_secs()))??;
            awaited =
                awaited.saturating_sub(events.iter().filter(|it| matches!(it, Event::Reply(_))).count());
        }
    }
    Ok(())
}

impl<'a> Bindings<'a> {
    pub fn new(links: &'a Links, federation: &'a Federation, exchange: (ExchangeId, &'a Name)) -> Self {
        Self { links, federation, exchange, copied: Mutex::default(), needs_fanout: false.into() }
    }

    /// Makes the copies on an upstream that has just been connected to.
    pub async fn replace(&self, peer: &mut Peer, queue: &Name) -> Result<(), Error> {
        let mut copied = self.copied.lock().await;
        *copied = None;
        let mut existing = Vec::new();
        for suffix in SUFFIXES {
            let find = SessionRequest::FindExchange(internal_exchange(queue, suffix));
            existing.extend(peer.ask_unless(Error::NOT_FOUND, find).await?.map(|_| suffix));
        }
        let [first, second] = SUFFIXES;
        if existing == SUFFIXES {
            // An earlier attempt was cut short, and either may be the one that is complete.
            self.fill(peer, queue, first).await?;
            delete_internal_exchange(peer, queue, second).await?;
        }
        let (old, suffix) = if existing.contains(&first) { (first, second) } else { (second, first) };
        self.declare(peer, internal_exchange(queue, suffix)).await?;
        let copies = self.fill(peer, queue, suffix).await?;
        delete_internal_exchange(peer, queue, old).await?;
        *copied = Some(Copied {
            upstream: peer.location.clone(),
            queue: queue.clone(),
            suffix,
            copies,
            peer: None,
        });
        Ok(())
    }

    /// Runs beside the link. Whatever goes wrong, a restart of the link either mends it or shows its cause.
    pub async fn follow(&self, mut changes: watch::Receiver<bool>) -> Infallible {
        let mut renew_at = Instant::now() + RENEWAL_INTERVAL;
        loop {
            if let Ok(Err(_)) = timeout_at(renew_at, changes.changed()).await {
                std::future::pending::<()>().await;
            }
            let (mut guard, began) = (self.copied.lock().await, Instant::now());
            let (is_renewal, mut computing) = (began >= renew_at, Duration::ZERO);
            if let Some(copied) = guard.as_mut()
                && let Err(error) = self.update(copied, is_renewal, &mut computing).await
            {
                let link = &self.federation.name;
                info!(link = link.to_string(), %error, "link restarts, as its bindings could not be copied");
                *guard = None;
                self.links.restart(link);
            }
            drop(guard);
            if is_renewal {
                renew_at = Instant::now() + RENEWAL_INTERVAL.max(began.elapsed() * PAUSE_FACTOR);
            }
            sleep(computing * PAUSE_FACTOR).await;
        }
    }

    /// New copies are made before old ones go, as a message may match both.
    async fn update(
        &self,
        copied: &mut Copied,
        is_renewal: bool,
        computing: &mut Duration,
    ) -> Result<(), Error> {
        let Copied { upstream, queue, suffix, copies, peer } = copied;
        let began = Instant::now();
        let (wanted, internal) = (self.wanted(upstream, suffix)?, internal_exchange(queue, suffix));
        let new = wanted.iter().filter(|copy| is_renewal || !copies.contains(copy));
        let mut requests: Vec<_> =
            new.map(|copy| SessionRequest::Bind(self.request(copy, &internal))).collect();
        requests.extend(
            copies.difference(&wanted).map(|copy| SessionRequest::Unbind(self.request(copy, &internal))),
        );
        (*copies, *computing) = (wanted, began.elapsed());
        if peer.is_none() && !requests.is_empty() {
            let (uris, name) = (slice::from_ref(&upstream.uri), self.federation.connection_name());
            *peer =
                Some(Peer::open(self.links.handle(), uris, &name, "upstream").await.map_err(|it| it.cause)?);
        }
        match peer {
            Some(peer) => ask_all(peer, requests).await,
            None => Ok(()),
        }
    }

    /// A RabbitMQ without its federation plugin lacks the type, and gets a fanout.
    async fn declare(&self, peer: &mut Peer, name: Name) -> Result<(), Error> {
        let Federation { upstream, cluster_name, vhost, .. } = self.federation;
        let arguments = TableBuf::of([
            (MAX_HOPS, Value::Integer(upstream.max_hops())),
            (DOWNSTREAM_NAME, Value::text(cluster_name)),
            (DOWNSTREAM_VHOST, Value::Text(vhost)),
            (INTERNAL_PURPOSE, Value::text("federation")),
        ]);
        let declare = |kind: ExchangeKind| {
            let (name, kind, arguments) = (name.clone(), kind.name().into(), arguments.as_table().into());
            let declaration = ExchangeDeclaration {
                name,
                kind,
                durable: true,
                auto_delete: true,
                internal: true,
                arguments,
            };
            SessionRequest::DeclareExchange(declaration.into())
        };
        if !self.needs_fanout.load(Ordering::Relaxed) {
            let outcome =
                peer.ask_unless(Error::PRECONDITION_FAILED, declare(ExchangeKind::FederationUpstream)).await;
            let lacks_type = matches!(outcome, Err(Error::ConnectionClosed { code: COMMAND_INVALID, .. }));
            self.needs_fanout.store(lacks_type, Ordering::Relaxed);
            if outcome?.is_some() {
                return Ok(());
            }
        }
        peer.ask(declare(ExchangeKind::Fanout)).await.map(drop)
    }

    /// Binds the queue to one of its internal exchanges, and gives that all copies.
    async fn fill(&self, peer: &mut Peer, queue: &Name, suffix: &str) -> Result<Copies, Error> {
        let (copies, internal) = (self.wanted(&peer.location, suffix)?, internal_exchange(queue, suffix));
        let to_queue = BindingRequest {
            source: internal.clone(),
            destination: Some(queue.clone()),
            ..Default::default()
        };
        let all =
            [to_queue.into()].into_iter().chain(copies.iter().map(|copy| self.request(copy, &internal)));
        ask_all(peer, all.map(SessionRequest::Bind).collect()).await.map(|()| copies)
    }

    fn wanted(&self, upstream: &Location, suffix: &str) -> Result<Copies, Error> {
        let (Federation { cluster_name, vhost, .. }, (id, name)) = (self.federation, self.exchange);
        let bindings = self.links.handle().read(|engine| engine.federation().bindings(id)).ok().flatten();
        let bindings = bindings
            .ok_or_else(|| Error::Unsupported("the exchange is deleted, or the broker stops".into()))?;
        let hop = BindingHop {
            downstream: Site { cluster: cluster_name.as_bytes(), vhost },
            upstream: upstream.site(),
            exchange: [&**vhost, b":", name, suffix.as_bytes()].concat(),
            max_hops: self.federation.upstream.max_hops(),
        };
        let copy = |binding: &Binding| {
            let arguments = hop.arguments_of(binding.arguments.table())?;
            Some((short_key(&binding.routing_key), arguments.as_table().into()))
        };
        Ok(bindings.iter().filter_map(copy).collect())
    }

    fn request(&self, (key, arguments): &(Name, Arguments), internal: &Name) -> Box<BindingRequest> {
        Box::new(BindingRequest {
            source: self.federation.source.clone(),
            destination: Some(internal.clone()),
            destination_kind: DestinationKind::Exchange,
            routing_key: key.clone(),
            arguments: arguments.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_key_becomes_a_pattern_that_matches_all_that_it_did() {
        let shortened = |key: String| short_key(&key.as_str().into()).to_string();
        assert_eq!(shortened("k".repeat(255)), "k".repeat(255));
        assert_eq!(shortened("k".repeat(256)), "#");
        assert_eq!(shortened(format!("site.*.{}.end", "k".repeat(300))), "site.*.#");
        assert_eq!(shortened(".".repeat(300)).len(), 255);
    }
}
