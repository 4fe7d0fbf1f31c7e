//! Running each shovel that is defined.

use std::collections::BTreeMap;
use std::time::Duration;

use leveret_model::{Actor, Command, Expected, Parameter, Preconditions, Version, Versioned};
use leveret_node::{Handle, Stopped};
use tokio::time::sleep;
use tracing::info;

use super::route::Shovel;
use super::{COMPONENT, Definition, clean_up};
use crate::link::{Ending, Link};
use crate::registry::Registration;
use crate::workers::Workers;
use crate::{LinkName, Links, State};

/// How often a node without an engine is checked for one.
const START_CHECK_INTERVAL: Duration = Duration::from_millis(200);

fn name_of(parameter: &Parameter) -> LinkName {
    let (vhost, name) = (parameter.vhost.to_string(), parameter.name.clone());
    LinkName::of_shovel(vhost, name)
}

/// The value of each shovel's parameter.
fn defined(handle: &Handle, vhost: Option<&str>) -> Result<BTreeMap<LinkName, String>, Stopped> {
    handle.read(|engine| {
        let shovels = engine.catalog().parameters(vhost).filter(|it| it.component == COMPONENT);
        shovels.map(|it| (name_of(it), it.value.clone())).collect()
    })
}

pub(crate) async fn supervise(links: Links) {
    let (handle, mut workers) = (links.handle(), Workers::new(links.clone()));
    loop {
        let changed = handle.parameters_changed();
        workers.keep(defined(handle, None).unwrap_or_default(), run);
        let next_change = async {
            if changed.await.is_err() {
                sleep(START_CHECK_INTERVAL).await;
            }
        };
        tokio::select! { () = next_change => {}, () = workers.next_end() => {} }
    }
}

fn definition_in(value: &str) -> Result<Definition, String> {
    Definition::parse(&serde_json::from_str(value).unwrap_or_default()).map_err(|it| it.to_string())
}

fn shovel_of(handle: &Handle, name: &LinkName, value: &str) -> Result<Shovel, String> {
    let definition = definition_in(value)?;
    let (cluster_id, cluster_name) = handle
        .read(|engine| (engine.catalog().cluster_id().into(), engine.catalog().cluster_name().into()))
        .map_err(|stopped| stopped.to_string())?;
    let is_predeclared = handle.config().shovels_are_predeclared;
    Ok(Shovel { name: name.clone(), definition, cluster_id, cluster_name, is_predeclared })
}

async fn run(registration: Registration, value: String) {
    let (handle, name) = (registration.links.handle(), &registration.name);
    let shovel = match shovel_of(handle, name, &value) {
        Ok(shovel) => shovel,
        Err(reason) => {
            registration.set_state(State::Terminated, Some(&reason));
            registration.signal().await;
            return;
        }
    };
    let (settings, cluster_id) = (&shovel.link_settings(), &shovel.cluster_id);
    let link = Link { registration: &registration, settings, route: &shovel, cluster_id, has_demand: None };
    if link.run().await == Ending::Finished {
        info!(link = name.to_string(), "shovel has moved its messages, and is deleted");
        if let Ok(Some(version)) = version_if_unchanged(handle, name, &value) {
            _ = handle.execute::<()>(Actor::Operator, deletion(name, version)).await;
        }
    }
    let Ok(now_defined) = defined(handle, Some(&name.vhost)) else { return };
    let successor = now_defined.get(name).and_then(|value| definition_in(value).ok());
    let successor = successor.map(|definition| Shovel { definition, ..shovel.clone() });
    clean_up::after(&link, successor.as_ref()).await;
}

fn versioned(LinkName { vhost, name, .. }: &LinkName) -> Versioned {
    Versioned::Parameter { vhost: vhost.clone(), component: COMPONENT.into(), name: name.clone() }
}

/// An operator may have given the shovel a new task meanwhile.
fn version_if_unchanged(handle: &Handle, name: &LinkName, value: &str) -> Result<Option<Version>, Stopped> {
    handle.read(|engine| {
        let is_same =
            |it: &Parameter| (&*it.component, &it.name, &*it.value) == (COMPONENT, &name.name, value);
        let is_unchanged = engine.catalog().parameters(Some(&name.vhost)).any(is_same);
        engine.catalog().version(&versioned(name)).filter(|_| is_unchanged)
    })
}

fn deletion(link: &LinkName, version: Version) -> Command {
    let (vhost, component, name) = (link.vhost.clone(), COMPONENT.into(), link.name.clone());
    let version = Some((versioned(link), Expected::OneOf(vec![version])));
    Command::DeleteParameter { vhost, component, name }.given(Preconditions { version, max_messages: None })
}
