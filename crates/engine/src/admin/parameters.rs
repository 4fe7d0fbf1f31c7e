//! Parameters, which the broker keeps for others, and the name of the cluster.

use leveret_model::{Cluster, Error, Parameter, Put};

use crate::catalog::resource::check_name;
use crate::journal::record::Change;
use crate::runtime::Context;
use crate::state::State;

/// Every checkpoint holds all values.
const MAX_VALUE_BYTES: usize = 1 << 20;

fn check(name: &str, value: &str) -> Result<(), Error> {
    if value.len() > MAX_VALUE_BYTES {
        return Err(Error::invalid(format!(
            "the value of a parameter may have at most {MAX_VALUE_BYTES} bytes"
        )));
    }
    check_name("parameter", name.as_bytes())
}

pub(super) fn put(state: &mut State, cx: &mut Context, parameter: &Parameter) -> Result<Put, Error> {
    check_name("component", parameter.component.as_bytes())?;
    check(&parameter.name, &parameter.value)?;
    let key = (parameter.component.clone(), parameter.name.clone());
    let existed = state.catalog.existing_vhost(&*parameter.vhost)?.parameters().contains_key(&key);
    state.commit(cx, Change::ParameterSet(parameter.clone()));
    Ok(Put::given(existed))
}

pub(super) fn delete(
    state: &mut State,
    cx: &mut Context,
    vhost: &str,
    component: String,
    name: String,
) -> Result<(), Error> {
    if !state.catalog.existing_vhost(vhost)?.parameters().contains_key(&(component.clone(), name.clone())) {
        return Err(Error::missing("parameter", name.as_bytes()));
    }
    state.commit(cx, Change::ParameterCleared { vhost: vhost.into(), component, name });
    Ok(())
}

pub(super) fn put_global(state: &mut State, cx: &mut Context, name: &str, value: &str) -> Result<Put, Error> {
    check(name, value)?;
    let existed = state.catalog.global_parameters().contains_key(name);
    state.commit(cx, Change::GlobalParameterSet(name.into(), Some(value.into())));
    Ok(Put::given(existed))
}

pub(super) fn delete_global(state: &mut State, cx: &mut Context, name: String) -> Result<(), Error> {
    if !state.catalog.global_parameters().contains_key(&name) {
        return Err(Error::missing("global parameter", name.as_bytes()));
    }
    state.commit(cx, Change::GlobalParameterSet(name, None));
    Ok(())
}

pub(super) fn set_cluster_name(state: &mut State, cx: &mut Context, name: &str) -> Result<(), Error> {
    check_name("cluster", name.as_bytes())?;
    state.commit(
        cx,
        Change::ClusterSet(Cluster { name: Some(name.into()), ..state.catalog.cluster().clone() }),
    );
    Ok(())
}
