//! Operators' specs of exchanges, queues and bindings, as the declarations that clients make.

use leveret_model::{
    Actor, BindingRequest, BindingSpec, Error, ExchangeDeclaration, ExchangeSpec, Put, QueueDeclaration,
    QueueId, QueueSpec,
};

use crate::catalog::resource::{check_name, clean_name};
use crate::runtime::Context;
use crate::state::State;
use crate::topology::caller::Caller;
use crate::topology::exchanges::declare_exchange;
use crate::topology::queues::{DeclareAs, declare_queue};

pub(super) fn put_exchange(
    state: &mut State,
    cx: &mut Context,
    actor: &Actor,
    spec: &ExchangeSpec,
) -> Result<Put, Error> {
    let declaration = ExchangeDeclaration {
        name: spec.name.as_str().into(),
        kind: spec.kind.as_str().into(),
        durable: spec.durable,
        auto_delete: spec.auto_delete,
        internal: spec.internal,
        arguments: spec.arguments.clone(),
    };
    declare_exchange(state, cx, &Caller::of(&state.catalog, actor, &spec.vhost)?, &declaration)
}

pub(super) fn put_queue(
    state: &mut State,
    cx: &mut Context,
    actor: &Actor,
    spec: &QueueSpec,
    declare_as: DeclareAs,
) -> Result<(QueueId, Put), Error> {
    let name = clean_name(&spec.name.as_str().into())?;
    check_name("queue", &name)?;
    let (durable, auto_delete, arguments) = (spec.durable, spec.auto_delete, spec.arguments.clone());
    let declaration = QueueDeclaration { name, durable, exclusive: false, auto_delete, arguments };
    declare_queue(state, cx, &Caller::of(&state.catalog, actor, &spec.vhost)?, &declaration, declare_as)
}

pub(super) fn binding_request(spec: &BindingSpec) -> BindingRequest {
    BindingRequest {
        source: spec.source.as_str().into(),
        destination: Some(spec.destination.as_str().into()),
        destination_kind: spec.destination_kind,
        routing_key: spec.routing_key.as_str().into(),
        arguments: spec.arguments.clone(),
    }
}
