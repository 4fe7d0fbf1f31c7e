//! Parameters, which the broker keeps for others, and the names of the cluster.

use leveret_amqp091::Exception;

use super::{check_name, invalid, missing};
use crate::broker::Broker;
use crate::definitions::Parameter;
use crate::record::Change;
use crate::specs::Put;

/// Every checkpoint holds all values.
const MAX_VALUE_BYTES: usize = 1 << 20;

fn check(name: &str, value: &str) -> Result<(), Exception> {
    if value.len() > MAX_VALUE_BYTES {
        return Err(invalid(format!("the value of a parameter may have at most {MAX_VALUE_BYTES} bytes")));
    }
    check_name("parameter", name.as_bytes())
}

impl Broker {
    /// In one virtual host, or in all. Policies and limits are not among them.
    pub fn parameters(&self, vhost: Option<&str>) -> impl Iterator<Item = &Parameter> {
        self.vhosts_within(vhost).flat_map(|vhost| vhost.parameters.values())
    }

    pub fn put_parameter(&mut self, parameter: &Parameter) -> Result<Put, Exception> {
        check_name("component", parameter.component.as_bytes())?;
        check(&parameter.name, &parameter.value)?;
        let key = (parameter.component.clone(), parameter.name.clone());
        let existed = self.existing_vhost(&parameter.vhost)?.parameters.contains_key(&key);
        self.agenda.calls_borrowers = true;
        self.commit(Change::ParameterSet(parameter.clone()));
        Ok(Put::given(existed))
    }

    pub fn remove_parameter(&mut self, vhost: &str, component: &str, name: &str) -> Result<(), Exception> {
        if !self.existing_vhost(vhost.as_bytes())?.parameters.contains_key(&(component.into(), name.into())) {
            return Err(missing("parameter", name.as_bytes()));
        }
        self.agenda.calls_borrowers = true;
        self.commit(Change::ParameterCleared {
            vhost: vhost.into(),
            component: component.into(),
            name: name.into(),
        });
        Ok(())
    }

    /// Names and values. The cluster's name and id are not among them.
    pub fn global_parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        self.state.global_parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn put_global_parameter(&mut self, name: &str, value: &str) -> Result<Put, Exception> {
        check(name, value)?;
        let existed = self.state.global_parameters.contains_key(name);
        self.commit(Change::GlobalParameterSet(name.into(), Some(value.into())));
        Ok(Put::given(existed))
    }

    pub fn remove_global_parameter(&mut self, name: &str) -> Result<(), Exception> {
        if !self.state.global_parameters.contains_key(name) {
            return Err(missing("global parameter", name.as_bytes()));
        }
        self.commit(Change::GlobalParameterSet(name.into(), None));
        Ok(())
    }

    pub fn cluster_name(&self) -> &str {
        self.state.cluster.name.as_ref().unwrap_or(&self.settings.node_name)
    }

    /// It stays the same for the life of the data directory.
    pub fn cluster_id(&self) -> &str {
        &self.state.cluster.id
    }

    pub fn set_cluster_name(&mut self, name: &str) -> Result<(), Exception> {
        check_name("cluster", name.as_bytes())?;
        let mut cluster = self.state.cluster.clone();
        cluster.name = Some(name.into());
        self.commit(Change::ClusterSet(cluster));
        Ok(())
    }
}
