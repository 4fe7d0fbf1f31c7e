//! Gathering what needs attention: on the node, in a virtual host, or in one queue.

use std::collections::HashMap;

use leveret_engine::{Broker, Holding, QueueId, UNDELIVERED};

use crate::attention::{self, Finding, QueueUnderCheck, Trend};
use crate::reply::List;
use crate::request::Request;
use crate::{Error, Role};

pub(crate) async fn list(request: Request) -> Result<List<Finding>, Error> {
    let (api, caller, vhost) = (&request.api, &request.caller, request.visible_vhost()?);
    let mut findings = Vec::new();
    let queues = if let Some(name) = request.optional("queue") {
        vec![request.find(|broker| broker.queue_id(request.vhost(), name))?]
    } else {
        findings.extend(attention::of_node(&api.handle().node_stats(), caller.has(Role::Monitoring)));
        if let Some(cluster) = api.handle().cluster() {
            findings.extend(attention::of_other_nodes(&cluster.status(), caller.has(Role::Monitoring)));
        }
        let of_exchange = |broker: &Broker, id| {
            let exchange = broker.exchange_view(id).filter(|it| caller.sees(broker, &it.vhost));
            let find = |it| attention::of_exchange(&it, caller.sees_routing_keys(broker, &it), broker.now());
            exchange.map(find).unwrap_or_default()
        };
        findings.extend(api.gather(|broker| broker.exchange_ids(vhost), of_exchange).await?);
        let undelivered = |broker: &Broker, id| {
            let (vhost, totals) = broker.undelivered_totals(id)?;
            let finding = attention::of_undelivered(&vhost, totals);
            finding.filter(|_| broker.may_read(caller.actor(), &vhost.to_string(), UNDELIVERED))
        };
        findings.extend(api.gather(|broker| broker.undelivered_ids(vhost), undelivered).await?);
        request.read(|broker| broker.queue_ids(vhost))?
    };
    findings.extend(of_queues(&request, queues).await?);
    findings.sort_by(|a, b| (a.severity, &a.vhost, &a.name).cmp(&(b.severity, &b.vhost, &b.name)));
    Ok(List(findings))
}

async fn of_queues(request: &Request, ids: Vec<QueueId>) -> Result<Vec<Finding>, Error> {
    let (api, caller) = (&request.api, &request.caller);
    let channels =
        api.gather(|broker| broker.connection_ids(request.optional("vhost")), Broker::channel_ids).await?;
    let mut holdings: HashMap<_, Vec<Holding>> = HashMap::new();
    for holding in api.gather(|_| channels, Broker::holdings).await? {
        holdings.entry(holding.queue).or_default().push(holding);
    }
    let examine = |broker: &Broker, id| {
        let queue = broker.queue_view(id).filter(|it| caller.sees(broker, &it.vhost))?;
        let symptoms = broker.symptoms(id)?;
        let names_a_message = symptoms.struggler.is_some() || queue.groups.is_some();
        let may_read = names_a_message
            && broker.may_read(caller.actor(), &queue.vhost.to_string(), &queue.definition.name.to_string());
        Some((queue, symptoms, may_read))
    };
    let mut findings = Vec::new();
    for (queue, symptoms, may_read) in api.gather(|_| ids, examine).await? {
        let holdings = holdings.get(&queue.definition.id).map(Vec::as_slice).unwrap_or_default();
        let trend = Trend::new(&api.history(), &queue);
        findings.extend(
            QueueUnderCheck { queue: &queue, symptoms: &symptoms, holdings, trend, caller, may_read }
                .findings(),
        );
    }
    Ok(findings)
}
