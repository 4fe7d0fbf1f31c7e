//! The statuses of shovels. They are defined as parameters.

use std::collections::HashMap;

use axum::http::StatusCode;
use leveret_links::shovel::Definition;
use leveret_links::{LinkKind, LinkName};
use leveret_model::Command;

use crate::Error;
use crate::definitions::settings::{Parameter, SHOVEL};
use crate::reply::{Done, List, One};
use crate::request::Request;
use crate::views::shovels::Shovel;

/// Those that the caller may see, by virtual host and name.
fn definitions(request: &Request) -> Result<HashMap<(String, String), Definition>, Error> {
    let vhost = request.visible_vhost()?;
    let values: Vec<_> = request.read(|engine| {
        let shovels = engine.catalog().parameters(vhost).filter(|it| it.component == SHOVEL);
        shovels.filter(|it| request.caller.sees(engine, &it.vhost)).cloned().collect()
    })?;
    let parsed = values.into_iter().filter_map(|it| {
        let definition = Definition::parse(&serde_json::from_str(&it.value).ok()?).ok()?;
        Some(((it.vhost.to_string(), it.name), definition))
    });
    Ok(parsed.collect())
}

pub(crate) async fn list(request: Request) -> Result<List<Shovel>, Error> {
    let mut definitions = definitions(&request)?;
    let shovels =
        request.api.links().statuses().into_iter().filter(|(name, _)| name.kind == LinkKind::Shovel);
    let views = shovels.filter_map(|(name, status)| {
        let definition = definitions.remove(&(name.vhost.clone(), name.name.clone()))?;
        Some(Shovel::new(name, status, definition, request.node()))
    });
    Ok(views.collect())
}

pub(crate) async fn show(request: Request) -> Result<One<Parameter>, Error> {
    let (vhost, name) = (request.visible_vhost()?, request.segment("name"));
    let all = request.read(|engine| Parameter::all(engine, &request.api.webhook_attempts, vhost))?;
    let named = all.into_iter().filter(|it| it.component == SHOVEL && it.name == name);
    named.map(Parameter::without_logins).collect::<List<_>>().into_one()
}

/// As in RabbitMQ, it is no error if there is no such shovel.
pub(crate) async fn delete(request: Request) -> Result<Done, Error> {
    let (vhost, name) = (request.vhost().to_owned(), request.segment("name").to_owned());
    match definitions(&request)?.get(&(vhost.clone(), name.clone())) {
        None => Ok(Done),
        Some(shovel) if shovel.is_protected => {
            let reason = format!("Cannot delete protected shovel '{name}' in virtual host '{vhost}'.");
            Err(Error::new(StatusCode::METHOD_NOT_ALLOWED, "protected", reason))
        }
        Some(_) => request
            .change(Command::DeleteParameter { vhost, component: SHOVEL.into(), name })
            .await
            .map(|()| Done),
    }
}

pub(crate) async fn restart(request: Request) -> Result<Done, Error> {
    request.visible_vhost()?;
    let (vhost, name) = (request.vhost().into(), request.segment("name").into());
    let name = LinkName::of_shovel(vhost, name);
    request.api.links().restart(&name).then_some(Done).ok_or_else(Error::not_found)
}
