//! Running a link for each upstream of each federated exchange and queue, and passing the engine's news on to it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use leveret_engine::{FederatedDefinition, FederatedView};
use leveret_model::federation::UpstreamChoice;
use leveret_model::{Destination, Name};
use leveret_node::{FederationWatch, Handle, Stopped};
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, sleep_until};

use super::link::{self, Defined, Definition, Inputs};
use super::upstream::{self, UPSTREAM};
use crate::workers::Workers;
use crate::{LinkKind, LinkName, Links};

/// How often a node without an engine is checked for one.
const START_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// Starting and stopping links looks at them all, so it is done for many changes at once.
const GATHERING_TIME: Duration = Duration::from_millis(50);
/// A link has up to two sockets, so links take at most a quarter of the file descriptors.
const DESCRIPTORS_FOR_EACH_LINK: u64 = 8;
const CHANGES_IN_A_ROW: usize = 128;

/// The name and the value of each.
type Upstreams = Vec<(String, Arc<Value>)>;

/// What decides the links of an exchange or a queue. As long as it is the same, no parameter need be read.
#[derive(Clone, PartialEq)]
struct Basis {
    vhost: Name,
    choice: UpstreamChoice,
    parameters_version: u64,
    cluster_name: String,
}

struct Member {
    view: FederatedView,
    basis: Option<Basis>,
    links: Vec<LinkName>,
    changes: watch::Sender<bool>,
}

/// It lasts as long as one engine.
struct Supervisor<'a> {
    handle: &'a Handle,
    members: BTreeMap<Destination, Member>,
    defined: watch::Sender<Defined>,
    /// The upstreams that were last looked up. A policy or a parameter changes many members alike.
    chosen: Option<(Basis, Upstreams)>,
}

pub(crate) async fn supervise(links: Links) {
    let (handle, mut workers) = (links.handle(), Workers::new(links.clone()));
    let places = handle.node_stats().descriptor_limit / DESCRIPTORS_FOR_EACH_LINK;
    let places = Arc::new(Semaphore::new(places.min(u32::MAX.into()) as usize));
    loop {
        if let Ok(watch) = handle.watch_federation() {
            let (members, defined, chosen) = Default::default();
            _ = Supervisor { handle, members, defined, chosen }.run(&watch, &mut workers, &places).await;
        }
        // The next engine's links need new inputs, so they must not be taken for these.
        workers.stop_all().await;
        sleep(START_CHECK_INTERVAL).await;
    }
}

impl Supervisor<'_> {
    async fn run(
        mut self,
        watch: &FederationWatch,
        workers: &mut Workers<Definition>,
        places: &Arc<Semaphore>,
    ) -> Result<(), Stopped> {
        let cluster_id: String = self.handle.read(|engine| engine.catalog().cluster_id().into())?;
        let mut due: Option<Instant> = None;
        loop {
            let mut is_outdated = false;
            tokio::select! {
                changes = watch.changes() => is_outdated = self.apply(changes?).await?,
                () = workers.next_end() => is_outdated = true,
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    due = None;
                    let defined = self.defined.borrow().clone();
                    workers.keep(defined, |registration, definition| {
                        let member = &self.members[&definition.id];
                        let inputs = Inputs {
                            view: member.view.clone(),
                            changes: member.changes.subscribe(),
                            defined: self.defined.subscribe(),
                            cluster_id: cluster_id.clone(),
                            places: Arc::clone(places),
                        };
                        link::run(registration, definition, inputs)
                    });
                }
            }
            due = due.or(is_outdated.then(|| Instant::now() + GATHERING_TIME));
        }
    }

    /// Returns whether any link's definition may have changed.
    async fn apply(&mut self, changes: impl IntoIterator<Item = Destination>) -> Result<bool, Stopped> {
        let mut is_outdated = false;
        for (count, id) in (1..).zip(changes) {
            is_outdated |= self.look_at(id)?;
            if count % CHANGES_IN_A_ROW == 0 {
                yield_now().await;
            }
        }
        Ok(is_outdated)
    }

    fn look_at(&mut self, id: Destination) -> Result<bool, Stopped> {
        let found = self.handle.read(|engine| {
            let (view, catalog) = (engine.federation().view(id)?, engine.catalog());
            let (vhost, choice) = (view.vhost.clone(), view.upstreams.clone()?);
            let (parameters_version, cluster_name) =
                (catalog.parameters_version(), catalog.cluster_name().into());
            Some((view, Basis { vhost, choice, parameters_version, cluster_name }))
        })?;
        let Some((view, basis)) = found else {
            let old = self.members.remove(&id).map(|member| member.links).unwrap_or_default();
            self.redefine(id, &old, Defined::new());
            return Ok(!old.is_empty());
        };
        let is_known = self.members.get(&id).is_some_and(|member| member.basis.as_ref() == Some(&basis));
        let links = if is_known { None } else { Some(self.links_of(id, &view, &basis)?) };
        let wants_messages = view.wants_messages;
        let new_member =
            || Member { view, basis: None, links: Vec::new(), changes: watch::Sender::default() };
        let member = self.members.entry(id).or_insert_with(new_member);
        member.changes.send_replace(wants_messages);
        let Some(links) = links else { return Ok(false) };
        member.basis = Some(basis);
        let old = std::mem::replace(&mut member.links, links.keys().cloned().collect());
        self.redefine(id, &old, links);
        Ok(true)
    }

    /// An exchange or a queue that was declared again may have taken over the names of the old links.
    fn redefine(&self, id: Destination, old: &[LinkName], new: Defined) {
        self.defined.send_modify(|all| {
            for name in old {
                if all.get(name).is_some_and(|definition| definition.id == id) {
                    all.remove(name);
                }
            }
            all.extend(new);
        });
    }

    fn links_of(&mut self, id: Destination, view: &FederatedView, basis: &Basis) -> Result<Defined, Stopped> {
        let vhost = view.vhost.to_string();
        let upstreams = match &mut self.chosen {
            Some((known, upstreams)) if known == basis => upstreams,
            chosen => {
                let parameters: Vec<_> = self.handle.read(|engine| {
                    engine
                        .catalog()
                        .parameters(Some(&vhost))
                        .filter(|it| it.component.starts_with(UPSTREAM))
                        .cloned()
                        .collect()
                })?;
                let upstreams = upstream::chosen(&basis.choice, &parameters).into_iter();
                &mut chosen
                    .insert((basis.clone(), upstreams.map(|(name, value)| (name, value.into())).collect()))
                    .1
            }
        };
        let (kind, key, name) = match &view.definition {
            FederatedDefinition::Exchange(it) => {
                (LinkKind::FederatedExchange, "exchange", it.name.to_string())
            }
            FederatedDefinition::Queue(it) => (LinkKind::FederatedQueue, "queue", it.name.to_string()),
        };
        let link = |(upstream, value): &(String, Arc<Value>)| {
            let source = value[key].as_str().unwrap_or(&name).into();
            let link = LinkName {
                kind,
                vhost: vhost.clone(),
                name: name.clone(),
                upstream: upstream.clone(),
                source,
            };
            (link, Definition { id, upstream: Arc::clone(value), cluster_name: basis.cluster_name.clone() })
        };
        Ok(upstreams.iter().map(link).collect())
    }
}
