//! Virtual hosts.

use leveret_engine::{Broker, Permission, Put, VhostSpec};

use crate::Error;
use crate::definitions::accounts as defined;
use crate::rates::Subject;
use crate::reply::{Done, List, One};
use crate::request::Request;
use crate::views::node::Vhost;

pub(crate) async fn list(request: Request) -> Result<List<Vhost>, Error> {
    let wanted = request.optional("vhost").map(str::as_bytes);
    let found: Vec<_> = request.read(|broker| {
        let (queue_type, all) =
            (broker.settings().default_queue_type, broker.vhosts().zip(broker.overview().by_vhost));
        all.filter(|(it, _)| {
            wanted.is_none_or(|name| *it.name == *name) && request.caller.sees(broker, &it.name)
        })
        .map(|(it, (id, _, totals))| (defined::Vhost::new(it, queue_type), (Subject::Vhost(id), totals)))
        .collect()
    })?;
    let rates = request.rates(found.len())?;
    Ok(found
        .into_iter()
        .map(|(definition, totals)| Vhost::new(definition, totals, request.node(), &rates))
        .collect())
}

pub(crate) async fn show(request: Request) -> Result<One<Vhost>, Error> {
    list(request).await?.into_one()
}

fn spec(request: &Request, vhost: defined::Vhost) -> Result<VhostSpec, Error> {
    Ok(VhostSpec { name: request.vhost().into(), ..vhost.spec()? })
}

/// Whoever adds one may do anything in it.
pub(crate) async fn put(request: Request, vhost: defined::Vhost) -> Result<Put, Error> {
    let spec = spec(&request, vhost)?;
    let creator =
        request.caller.user().map(|user| Permission::new(&spec.name, user, ".*", ".*", ".*")).transpose()?;
    request
        .change(|broker| {
            let put = broker.put_vhost(&spec)?;
            creator
                .filter(|_| put == Put::Created)
                .map(|permission| broker.put_permission(&permission))
                .transpose()?;
            Ok(put)
        })
        .await
}

pub(crate) async fn add(request: Request, vhost: defined::Vhost) -> Result<Put, Error> {
    let spec = spec(&request, vhost)?;
    let add = |broker: &mut Broker| match broker.vhost(&spec.name) {
        Some(_) => Ok(Put::Existed),
        None => broker.put_vhost(&spec),
    };
    request.change(add).await
}

pub(crate) async fn update(request: Request, vhost: defined::Vhost) -> Result<Done, Error> {
    let spec = spec(&request, vhost)?;
    request.change(|broker| broker.update_vhost(&spec)).await.map(|()| Done)
}

pub(crate) async fn delete(request: Request) -> Result<Done, Error> {
    request.change(|broker| broker.remove_vhost(request.vhost())).await.map(|()| Done)
}

pub(crate) async fn set_protection<const IS_PROTECTED: bool>(request: Request) -> Result<Done, Error> {
    let spec = VhostSpec {
        name: request.vhost().into(),
        protected_from_deletion: Some(IS_PROTECTED),
        ..VhostSpec::default()
    };
    request.change(|broker| broker.update_vhost(&spec)).await.map(|()| Done)
}
