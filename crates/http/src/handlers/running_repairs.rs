//! Watching and stopping repairs. Another user's take the tag `monitoring` to see, and `administrator` to stop.

use leveret_model::{Command, RepairStatus};

use crate::reply::{Done, Whole};
use crate::request::Request;
use crate::views::repair::Status;
use crate::{Error, Role};

/// It returns once all that they tell of is durable.
async fn visible(request: &Request) -> Result<Vec<RepairStatus>, Error> {
    let (vhost, id) = (request.visible_vhost()?, request.optional("id"));
    let is_shown = |status: &&RepairStatus| {
        vhost.is_none_or(|vhost| status.vhost == vhost)
            && id.is_none_or(|id| *status.id == *id.as_bytes())
            && request
                .caller
                .require_own(status.origin.who(), status.origin.backend.as_ref(), Role::Monitoring)
                .is_ok()
    };
    let found = request.read(|engine| engine.status().repairs().filter(is_shown).cloned().collect())?;
    request.change(Command::AwaitDurable).await.map(|()| found)
}

pub(crate) async fn list(request: Request) -> Result<Whole<Vec<Status>>, Error> {
    Ok(Whole(visible(&request).await?.into_iter().map(Status::from).collect()))
}

pub(crate) async fn show(request: Request) -> Result<Whole<Status>, Error> {
    Ok(Whole(visible(&request).await?.pop().ok_or_else(Error::not_found)?.into()))
}

pub(crate) async fn stop(request: Request) -> Result<Done, Error> {
    let status = visible(&request).await?.pop().ok_or_else(Error::not_found)?;
    request.caller.require_own(status.origin.who(), status.origin.backend.as_ref(), Role::Administrator)?;
    request.change(Command::StopRepair(status.id)).await.map(|()| Done)
}
