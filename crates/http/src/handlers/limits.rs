//! The limits of virtual hosts and users.

use leveret_model::{Command, Limits, Name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::listing::listed_by;
use crate::reply::{Done, List};
use crate::request::Request;
use crate::{Error, lenient};

listed_by!(vhost: VhostLimits);
listed_by!(user: UserLimits);

#[derive(Serialize, JsonSchema)]
pub(crate) struct VhostLimits {
    vhost: String,
    value: Limits,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct UserLimits {
    user: String,
    value: Limits,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Limit {
    /// A negative one is no limit.
    #[serde(deserialize_with = "lenient::scalar")]
    value: i64,
}

fn is_shown(name: &Name, limits: &Limits, wanted: Option<&str>) -> bool {
    !limits.is_empty() && wanted.is_none_or(|wanted| **name == *wanted.as_bytes())
}

pub(crate) async fn of_vhosts(request: Request) -> Result<List<VhostLimits>, Error> {
    let wanted = request.visible_vhost()?;
    request.read(|engine| {
        let shown = engine
            .catalog()
            .vhosts()
            .filter(|it| is_shown(&it.name, &it.limits, wanted) && request.caller.sees(engine, &it.name));
        shown.map(|it| VhostLimits { vhost: it.name.to_string(), value: it.limits.clone() }).collect()
    })
}

pub(crate) async fn of_users(request: Request) -> Result<List<UserLimits>, Error> {
    let wanted = request.existing_user()?;
    request.read(|engine| {
        let shown = engine.catalog().users().filter(|it| is_shown(&it.name, &it.limits, wanted));
        shown.map(|it| UserLimits { user: it.name.to_string(), value: it.limits.clone() }).collect()
    })
}

pub(crate) async fn set(request: Request, limit: Limit) -> Result<Done, Error> {
    change(request, Some(limit.value)).await
}

pub(crate) async fn clear(request: Request) -> Result<Done, Error> {
    change(request, None).await
}

/// The path has either a user or a virtual host.
async fn change(request: Request, value: Option<i64>) -> Result<Done, Error> {
    let limit = request.segment("limit").into();
    let command = match request.optional("user") {
        Some(user) => Command::SetUserLimit { user: user.into(), limit, value },
        None => Command::SetVhostLimit { vhost: request.vhost().into(), limit, value },
    };
    request.change(command).await.map(|()| Done)
}
