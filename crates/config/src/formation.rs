//! RabbitMQ's `cluster_formation` keys, node name and cookie, turned into a cluster's members.
//!
//! Keys that ask for a cluster either determine all its members, or stop the start: a node that ran alone instead
//! would take messages that the others never see. A node's name is the host in its RabbitMQ name.

use std::net::IpAddr;
use std::path::Path;

use crate::cluster::{DnsDiscovery, FEWEST_NODES, MIN_SECRET_BYTES, MOST_NODES, USUAL_PORT, is_host_name};
use crate::environment::{
    DIST_PORT, ERLANG_ARGUMENTS, ERLANG_COOKIE, Environment, NODE_NAME, USE_LONG_NAME, first_set, place_of,
};
use crate::files::Files;
use crate::value::Value;
use crate::{Error, InvalidValue, Secret};

const SIZE_KEY: &str = "cluster_formation.target_cluster_size_hint";
pub(crate) const LIST_KEY: &str = "cluster_formation.classic_config.nodes";
const COOKIE_FILE: &str = ".erlang.cookie";
const MAX_HOST_BYTES: usize = 253;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Backend {
    Classic,
    Dns,
    Kubernetes,
    Other,
}

#[derive(Default)]
pub(crate) struct FormationDraft {
    /// The file and line of a key that asks for a cluster, for error messages.
    place: Option<String>,
    backend: Option<Backend>,
    size: Option<usize>,
    /// The hosts of `classic_config`.
    listed: Vec<String>,
    /// The lines of that list that later ones with the same number have replaced.
    pub replaced_nodes: usize,
    dns_name: Option<String>,
    first_ordinal: Option<u32>,
    seed: Option<String>,
    host_suffix: Option<String>,
    /// Whether a key is set that only some backend would read.
    has_backend_key: bool,
    pub interface: Option<IpAddr>,
}

/// A cluster of several nodes.
pub(crate) struct Members {
    pub place: String,
    pub own: String,
    /// With `own`. Under `discovery`, it is the only one.
    pub hosts: Vec<String>,
    pub port: u16,
    pub discovery: Option<DnsDiscovery>,
}

fn host_name(text: &str) -> Option<String> {
    let text = text.trim().trim_end_matches('.');
    (is_host_name(text) && text.len() <= MAX_HOST_BYTES).then(|| text.to_ascii_lowercase())
}

fn host_of_node(value: &Value) -> Result<String, InvalidValue> {
    let host = value.text.split_once('@').and_then(|(_, host)| host_name(host));
    host.ok_or_else(|| InvalidValue::expected("a node's name, such as rabbit@mq-1.example"))
}

fn first_label(host: &str) -> &str {
    host.split_once('.').map_or(host, |(label, _)| label)
}

impl FormationDraft {
    fn at(&mut self, value: &Value) -> &mut Self {
        self.place.get_or_insert_with(|| value.place.to_owned());
        self
    }

    /// Where a key asks for a cluster, if one does.
    pub fn place(&self) -> Option<&str> {
        self.place.as_deref()
    }

    pub fn note_backend_key(&mut self, value: &Value) {
        self.at(value).has_backend_key = true;
    }

    pub fn set_backend(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let name = value.text.trim().to_ascii_lowercase();
        self.backend = Some(match name.strip_prefix("rabbit_peer_discovery_").unwrap_or(&name) {
            "classic_config" | "classic" | "config" => Backend::Classic,
            "dns" => Backend::Dns,
            "k8s" | "kubernetes" => Backend::Kubernetes,
            _ => Backend::Other,
        });
        self.place = Some(value.place.to_owned());
        Ok(())
    }

    pub fn set_size(&mut self, value: &Value) -> Result<(), InvalidValue> {
        // The Cluster Operator writes 0 when it stops all pods. One that still starts then must not run alone.
        value.integer(1..=u16::MAX).map(|size| self.at(value).size = Some(size.into()))
    }

    pub fn list_node(&mut self, value: &Value) -> Result<(), InvalidValue> {
        host_of_node(value).map(|host| self.at(value).listed.push(host))
    }

    pub fn set_dns_name(&mut self, value: &Value) -> Result<(), InvalidValue> {
        host_name(value.text).ok_or_else(|| InvalidValue::expected("a host name"))?;
        // A final dot stays, since it keeps the resolver from trying its search domains.
        self.at(value).dns_name = Some(value.text.trim().into());
        Ok(())
    }

    pub fn set_first_ordinal(&mut self, value: &Value) -> Result<(), InvalidValue> {
        value.integer(0..=i32::MAX as u32).map(|ordinal| self.at(value).first_ordinal = Some(ordinal))
    }

    pub fn set_seed(&mut self, value: &Value) -> Result<(), InvalidValue> {
        host_of_node(value).map(|host| self.at(value).seed = Some(host))
    }

    pub fn set_host_suffix(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let suffix = host_name(value.text).ok_or_else(|| InvalidValue::expected("the end of a host name"))?;
        self.host_suffix = Some(suffix.trim_start_matches('.').into());
        self.note_backend_key(value);
        Ok(())
    }

    /// `None` for a single node. `listener_port` is that of `cluster.listener`.
    pub fn finish(
        self,
        listener_port: Option<u16>,
        environment: Environment,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Members>, Error> {
        let Some(place) = self.place.clone() else { return Ok(None) };
        let refusal = |problem: String| Error::new(&place, problem);
        let (own, port) = (OwnHost::read(environment)?, listener_port.map_or_else(|| port(environment), Ok)?);
        let (own, hosts, discovery) = match self.backend {
            None if self.dns_name.is_some() || self.seed.is_some() || self.first_ordinal.is_some() => {
                Err("it needs cluster_formation.peer_discovery_backend".into())
            }
            None | Some(Backend::Classic) if self.has_backend_key && self.listed.is_empty() => {
                Err("this key is for a cluster, and no other names its nodes. List them, or set \
                     cluster_formation.peer_discovery_backend to dns or k8s. For a single node, remove it"
                    .into())
            }
            None | Some(Backend::Classic) => self.listed_hosts(&own).map(|(own, hosts)| (own, hosts, None)),
            Some(Backend::Kubernetes) => self
                .required_size()
                .and_then(|size| self.pods(&own, size))
                .map(|(own, hosts)| (own, hosts, None)),
            Some(Backend::Dns) => self.dns(&own, port).map(|(own, dns)| (own.clone(), vec![own], Some(dns))),
            Some(Backend::Other) => {
                Err("Leveret finds its peers by classic_config, dns or k8s only. Use one of \
                                         those, or list the nodes as cluster.peers.NAME"
                    .into())
            }
        }
        .map_err(refusal)?;
        match discovery.as_ref().map_or(hosts.len(), |dns| dns.size) {
            1 if self.listed.len() + self.replaced_nodes > 1 => {
                return Err(refusal(format!(
                    "this node would run alone, though several are listed. Give each line of {LIST_KEY} a number of its own, \
                     and use the backend classic_config. For a single node, remove the list"
                )));
            }
            1 => return Ok(None),
            size @ FEWEST_NODES..=MOST_NODES if size % 2 == 0 => warnings.push(format!(
                "{place}: a cluster of {size} nodes survives the loss of no more nodes than one of {}",
                size - 1
            )),
            FEWEST_NODES..=MOST_NODES => {}
            size => return Err(refusal(unfit_size(size))),
        }
        Ok(Some(Members { place, own, hosts, port, discovery }))
    }

    /// Where the others of the smallest cluster would listen, if this is the only pod of a StatefulSet.
    pub fn later_pods(&self, listener_port: Option<u16>, environment: Environment) -> Option<Vec<String>> {
        if self.backend != Some(Backend::Kubernetes) || self.size != Some(1) {
            return None;
        }
        let (_, hosts) = self.pods(&OwnHost::read(environment).ok()?, FEWEST_NODES).ok()?;
        let port = listener_port.or_else(|| port(environment).ok())?;
        Some(hosts[1..].iter().map(|host| format!("{host}:{port}")).collect())
    }

    fn required_size(&self) -> Result<usize, String> {
        let size = self.size.ok_or_else(|| {
            format!("it needs {SIZE_KEY}, the number of nodes, to tell a whole cluster from a part of one")
        })?;
        if size > MOST_NODES { Err(unfit_size(size)) } else { Ok(size) }
    }

    fn listed_hosts(&self, own: &OwnHost) -> Result<(String, Vec<String>), String> {
        let listed = &self.listed;
        if listed.is_empty() && self.size == Some(1) {
            return Ok((own.name.clone(), vec![own.name.clone()]));
        } else if listed.len() < self.size.unwrap_or(1) {
            return Err(format!(
                "list every node of the cluster as cluster_formation.classic_config.nodes.N = rabbit@HOST, this \
                 one included; {} are listed. For a single node, remove the cluster_formation keys",
                listed.len()
            ));
        } else if let Some(host) =
            listed.iter().find(|host| listed.iter().filter(|it| it == host).count() > 1)
        {
            return Err(format!(
                "several nodes are listed on {host}. Such nodes need ports of their own: list them as \
                 cluster.peers.NAME = HOST:PORT"
            ));
        }
        // A machine's own name often lacks the domain that the list has.
        let is_like = |host: &&String| !own.is_given && first_label(host) == own.name;
        match listed.iter().filter(is_like).collect::<Vec<_>>()[..] {
            _ if listed.contains(&own.name) => Ok((own.name.clone(), listed.clone())),
            [host] => Ok((host.clone(), listed.clone())),
            _ => Err(format!(
                "this node's host is {}, and the listed ones are {}. List it, or set RABBITMQ_NODENAME to its name \
                 in the list",
                own.name,
                listed.join(", ")
            )),
        }
    }

    /// A StatefulSet's pods differ only in the number at the end of their first label.
    fn pods(&self, own: &OwnHost, size: usize) -> Result<(String, Vec<String>), String> {
        let first = self.first_ordinal.unwrap_or(0);
        let (pod, domain) = match own.name.split_once('.') {
            Some((pod, domain)) => (pod, Some(domain)),
            None => (&*own.name, self.host_suffix.as_deref()),
        };
        let numbered =
            pod.rsplit_once('-').and_then(|(set, number)| Some((set, number.parse::<u32>().ok()?)));
        let (set, ordinal) = numbered.ok_or_else(|| {
            format!("this node's host is {pod}, which does not end in a number as a StatefulSet's pods do")
        })?;
        let ordinals = first..first + size as u32;
        if !ordinals.contains(&ordinal) {
            return Err(format!(
                "this is pod {ordinal}, but {SIZE_KEY} = {size} makes a cluster of the pods {first} to {}. Set that \
                 key to the StatefulSet's replicas",
                ordinals.end - 1
            ));
        } else if domain.is_none() && size > 1 {
            return Err(format!(
                "pods cannot reach each other by names such as {pod}. Set RABBITMQ_NODENAME to \
                 rabbit@POD.SERVICE.NAMESPACE, with the StatefulSet's headless service"
            ));
        }
        let domain = domain.map(|domain| format!(".{domain}")).unwrap_or_default();
        let host = |ordinal| format!("{set}-{ordinal}{domain}");
        let hosts: Vec<_> = ordinals.map(host).collect();
        match &self.seed {
            Some(seed) if !hosts.contains(seed) => Err(format!(
                "the seed node {seed} is not a pod of this StatefulSet. For a cluster that spans several, list all \
                 nodes with classic_config"
            )),
            _ => Ok((host(ordinal), hosts)),
        }
    }

    fn dns(&self, own: &OwnHost, port: u16) -> Result<(String, DnsDiscovery), String> {
        let name = self.dns_name.clone().ok_or("it needs cluster_formation.dns.hostname")?;
        let (size, has_long_names) = (self.required_size()?, own.name.contains('.'));
        // No lookup can show that a node is the only one, since the others may enter DNS a moment later.
        if size == 1 {
            return Err(format!(
                "with {SIZE_KEY} = 1, each host of {name} would run alone. Set it to the number of nodes, or for a \
                 single node remove the cluster_formation keys"
            ));
        } else if own.is_long && !has_long_names {
            return Err(format!(
                "RABBITMQ_USE_LONGNAME is set, and this node's host {} has no domain. Set RABBITMQ_NODENAME to \
                 rabbit@HOST.DOMAIN",
                own.name
            ));
        }
        Ok((own.name.clone(), DnsDiscovery { name, size, has_long_names, port }))
    }
}

fn unfit_size(size: usize) -> String {
    let reason = if size == 2 { ", since the loss of either of two would stop the other" } else { "" };
    format!("a cluster has 1 node, or {FEWEST_NODES} to {MOST_NODES}, and not {size}{reason}")
}

struct OwnHost {
    name: String,
    /// It is from `RABBITMQ_NODENAME`, and not the machine's name.
    is_given: bool,
    is_long: bool,
}

impl OwnHost {
    fn read(environment: Environment) -> Result<Self, Error> {
        let is_long = first_set(USE_LONG_NAME, environment)
            .is_some_and(|(_, text)| ["true", "yes", "1"].contains(&text.to_ascii_lowercase().as_str()));
        if let Some((variable, node)) = first_set(NODE_NAME, environment)
            && let Some((_, host)) = node.split_once('@')
        {
            let name = host_name(host).ok_or_else(|| {
                Error::new(place_of(variable), "expected a name such as rabbit@mq-1.example")
            })?;
            return Ok(Self { name, is_given: true, is_long });
        }
        let machine = rustix::system::uname().nodename().to_string_lossy().to_ascii_lowercase();
        let name = if is_long { &machine } else { first_label(&machine) };
        Ok(Self { name: name.into(), is_given: false, is_long })
    }
}

/// The host in `RABBITMQ_NODENAME`, if it has one.
pub(crate) fn given_host(environment: Environment) -> Option<String> {
    OwnHost::read(environment).ok().filter(|own| own.is_given).map(|own| own.name)
}

/// Nothing tells a node the others' ports, as Erlang's port mapper would, so all have the same.
fn port(environment: Environment) -> Result<u16, Error> {
    let Some((variable, text)) = first_set(DIST_PORT, environment) else { return Ok(USUAL_PORT) };
    let port = text.trim().parse().ok().filter(|&port| port > 0);
    port.ok_or_else(|| Error::new(place_of(variable), "expected a port from 1 to 65535"))
}

/// The Erlang cookie, as the cluster's secret.
pub(crate) fn cookie(place: &str, environment: Environment) -> Result<Secret, Error> {
    let file =
        environment("HOME").map(|home| Path::new(&home).join(COOKIE_FILE)).filter(|file| file.exists());
    let (source, text) = match (first_set(ERLANG_COOKIE, environment), file) {
        (Some((variable, text)), _) => (place_of(variable), text),
        (None, Some(file)) => (file.display().to_string(), Files::default().read_text(&file)?),
        (None, None) => {
            let problem = format!(
                "a cluster needs a secret, the same on all nodes: cluster.secret, RABBITMQ_ERLANG_COOKIE or the file \
                 $HOME/{COOKIE_FILE}"
            );
            return Err(Error::new(place, problem));
        }
    };
    if text.trim().len() < MIN_SECRET_BYTES {
        let problem = format!(
            "whoever knows the cookie is an administrator, so it needs at least {MIN_SECRET_BYTES} characters; \
             `openssl rand -hex 16` makes a good one"
        );
        return Err(Error::new(source, problem));
    }
    Ok(Secret::new(text.trim()))
}

/// Erlang's option for TLS between nodes has them show certificates, which only `cluster.ssl` does here.
pub(crate) fn refuse_erlang_tls(environment: Environment) -> Result<(), Error> {
    let asks_for_tls = |name: &&&str| {
        environment(name).is_some_and(|text| text.contains("inet_tls") || text.contains("inet6_tls"))
    };
    ERLANG_ARGUMENTS.iter().find(asks_for_tls).map_or(Ok(()), |name| {
        let problem =
            "it asks for certificates between nodes. Set cluster.ssl.certfile, keyfile and cacertfile";
        Err(Error::new(place_of(name), problem))
    })
}
