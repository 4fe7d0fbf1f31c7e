//! Virtual hosts.

use leveret_model::{Command, Put, VhostSpec};

use crate::Error;
use crate::definitions::accounts as defined;
use crate::rates::Subject;
use crate::reply::{Done, List, One};
use crate::request::Request;
use crate::views::node::Vhost;

pub(crate) async fn list(request: Request) -> Result<List<Vhost>, Error> {
    let wanted = request.optional("vhost").map(str::as_bytes);
    let by_vhost = request.api.overview().await?.by_vhost.into_iter();
    let found: Vec<_> = request.read(|engine| {
        let queue_type = engine.settings().default_queue_type;
        by_vhost
            .filter(|(_, name, _)| wanted.is_none_or(|it| **name == *it) && request.caller.sees(engine, name))
            .filter_map(|(id, name, totals)| {
                let name = name.to_string();
                let definition = defined::Vhost::new(engine.catalog().vhost(&name)?, queue_type);
                let permission = match request.caller.account() {
                    Some(user) => engine.catalog().permission(&name, user).map(Into::into),
                    None => request
                        .caller
                        .authorization()
                        .and_then(|it| defined::Permission::of_external(it, &name)),
                };
                Some((definition, permission, (Subject::Vhost(id), totals)))
            })
            .collect()
    })?;
    let rates = request.rates(found.len())?;
    Ok(found
        .into_iter()
        .map(|(definition, permission, totals)| {
            Vhost::new(definition, permission, totals, request.node(), &rates)
        })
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
    let command = Command::PutVhost(spec(&request, vhost)?);
    Ok(request.execute(request.caller.actor(), command).await??)
}

pub(crate) async fn add(request: Request, vhost: defined::Vhost) -> Result<Put, Error> {
    request.change(Command::AddVhost(spec(&request, vhost)?)).await
}

pub(crate) async fn update(request: Request, vhost: defined::Vhost) -> Result<Done, Error> {
    let spec = spec(&request, vhost)?;
    request.change(Command::UpdateVhost(spec)).await.map(|()| Done)
}

pub(crate) async fn delete(request: Request) -> Result<Done, Error> {
    request.change(Command::DeleteVhost(request.vhost().into())).await.map(|()| Done)
}

pub(crate) async fn set_protection<const IS_PROTECTED: bool>(request: Request) -> Result<Done, Error> {
    let spec = VhostSpec {
        name: request.vhost().into(),
        protected_from_deletion: Some(IS_PROTECTED),
        ..VhostSpec::default()
    };
    request.change(Command::UpdateVhost(spec)).await.map(|()| Done)
}
