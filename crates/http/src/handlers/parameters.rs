//! Parameters and global parameters.

use leveret_model::{Command, Limits, PolicyKind, Put};

use crate::definitions::settings::{
    GlobalMeaning, GlobalParameter, Meaning, OPERATOR_POLICY, Parameter, VHOST_LIMITS, WEBHOOK,
};
use crate::definitions::webhooks;
use crate::reply::{Done, List, One};
use crate::request::Request;
use crate::{Error, Role};

fn is_named(request: &Request, segment: &str, name: &str) -> bool {
    request.optional(segment).is_none_or(|wanted| wanted == name)
}

pub(crate) async fn list(request: Request) -> Result<List<Parameter>, Error> {
    // A webhook's value holds its secret.
    if request.optional("component") == Some(WEBHOOK) {
        request.caller.require_administrator()?;
    }
    // Other values may hold secrets too, so the tag `monitoring` does not reach them.
    let vhost = request.reached_vhost(Role::Administrator)?;
    request.read(|engine| {
        (Parameter::all(engine, &request.api.webhook_attempts, vhost).into_iter())
            .filter(|it| {
                is_named(&request, "component", &it.component) && is_named(&request, "name", &it.name)
            })
            .filter(|it| it.component != WEBHOOK || request.caller.has(Role::Administrator))
            .filter(|it| request.caller.reaches(engine, it.vhost.as_bytes(), Role::Administrator))
            .map(|it| if request.caller.has(Role::Administrator) { it } else { it.without_logins() })
            .collect()
    })
}

pub(crate) async fn show(request: Request) -> Result<One<Parameter>, Error> {
    list(request).await?.into_one()
}

pub(crate) async fn put(request: Request, mut parameter: Parameter) -> Result<Put, Error> {
    [parameter.vhost, parameter.component, parameter.name] =
        ["vhost", "component", "name"].map(|segment| request.segment(segment).into());
    match parameter.meaning()? {
        Meaning::OperatorPolicy(policy) => {
            super::policies::refuse_if_locked(&request, true)?;
            super::policies::store(&request, policy).await
        }
        Meaning::Limits(limits) => {
            request.change(Command::PutVhostLimits { vhost: request.vhost().into(), limits }).await
        }
        Meaning::Refused(why) => Err(Error::bad_request(why)),
        Meaning::Plain(parameter) => match webhooks::refusal(request.api.handle(), &parameter, &[])? {
            Some(reason) => Err(Error::bad_request(reason)),
            None => request.change(Command::PutParameter(parameter)).await,
        },
    }
}

pub(crate) async fn delete(request: Request) -> Result<Done, Error> {
    super::policies::refuse_if_locked(&request, request.segment("component") == OPERATOR_POLICY)?;
    let (vhost, name) = (request.vhost().into(), request.segment("name").into());
    let command = match request.segment("component") {
        OPERATOR_POLICY => Command::DeletePolicy { kind: PolicyKind::Operator, vhost, name },
        VHOST_LIMITS => Command::PutVhostLimits { vhost, limits: Limits::new() },
        component => Command::DeleteParameter { vhost, component: component.into(), name },
    };
    request.change(command).await.map(|()| Done)
}

pub(crate) async fn list_global(request: Request) -> Result<List<GlobalParameter>, Error> {
    Ok(request
        .read(GlobalParameter::all)?
        .into_iter()
        .filter(|it| is_named(&request, "name", &it.name))
        .collect())
}

pub(crate) async fn show_global(request: Request) -> Result<One<GlobalParameter>, Error> {
    list_global(request).await?.into_one()
}

pub(crate) async fn put_global(request: Request, mut parameter: GlobalParameter) -> Result<Put, Error> {
    parameter.name = request.segment("name").into();
    match parameter.meaning()? {
        GlobalMeaning::ClusterName(name) => {
            request.change(Command::SetClusterName(name)).await.map(|()| Put::Existed)
        }
        GlobalMeaning::ClusterId => Err(Error::bad_request("the cluster's id cannot be changed")),
        GlobalMeaning::Plain(value) => {
            request.change(Command::PutGlobalParameter { name: parameter.name, value }).await
        }
    }
}

pub(crate) async fn delete_global(request: Request) -> Result<Done, Error> {
    request.change(Command::DeleteGlobalParameter(request.segment("name").into())).await.map(|()| Done)
}
