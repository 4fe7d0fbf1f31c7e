//! Gathering what needs attention: on the node, in a virtual host, or in one queue.

use std::collections::HashMap;

use leveret_engine::{Engine, UnackedSummary};
use leveret_model::{QueueId, UNDELIVERED};

use crate::attention::{self, Finding, QueueUnderCheck, Trend};
use crate::reply::List;
use crate::request::Request;
use crate::{Error, Role};

pub(crate) async fn list(request: Request) -> Result<List<Finding>, Error> {
    let (api, caller, vhost) = (&request.api, &request.caller, request.visible_vhost()?);
    let mut findings = Vec::new();
    let queues = if let Some(name) = request.optional("queue") {
        vec![request.find(|engine| engine.topology().queue_id(request.vhost(), name))?]
    } else {
        findings.extend(attention::of_node(&api.handle().node_stats(), caller.has(Role::Monitoring)));
        if let Some(cluster) = api.handle().cluster() {
            findings.extend(attention::of_other_nodes(&cluster.status(), caller.has(Role::Monitoring)));
        }
        let of_exchange = |engine: &Engine, id| {
            let exchange = engine.topology().exchange_view(id).filter(|it| caller.sees(engine, &it.vhost));
            let find = |it| attention::of_exchange(&it, caller.sees_routing_keys(engine, &it), engine.now());
            exchange.map(find).unwrap_or_default()
        };
        findings.extend(api.gather(|engine| engine.topology().exchange_ids(vhost), of_exchange).await?);
        let undelivered = |engine: &Engine, id| {
            let (vhost, totals) = engine.topology().undelivered_totals(id)?;
            let finding = attention::of_undelivered(&vhost, totals);
            finding.filter(|_| engine.catalog().may_read(&caller.actor(), &vhost.to_string(), UNDELIVERED))
        };
        findings.extend(api.gather(|engine| engine.topology().undelivered_ids(vhost), undelivered).await?);
        request.read(|engine| engine.topology().queue_ids(vhost))?
    };
    findings.extend(of_queues(&request, queues).await?);
    findings.sort_by(Finding::worst_first);
    Ok(List(findings))
}

async fn of_queues(request: &Request, ids: Vec<QueueId>) -> Result<Vec<Finding>, Error> {
    let (api, caller) = (&request.api, &request.caller);
    let channels = api
        .gather(
            |engine| engine.clients().connection_ids(request.optional("vhost")),
            |engine, id| engine.clients().session_ids(id),
        )
        .await?;
    let mut unacked_summaries: HashMap<_, Vec<UnackedSummary>> = HashMap::new();
    for summary in api.gather(|_| channels, |engine, id| engine.clients().unacked_summaries(id)).await? {
        unacked_summaries.entry(summary.queue).or_default().push(summary);
    }
    let examine = |engine: &Engine, id| {
        let queue = engine.topology().queue_view(id).filter(|it| caller.sees(engine, &it.vhost))?;
        let diagnostics = engine.topology().diagnostics(id)?;
        let names_a_message = diagnostics.most_redelivered.is_some() || queue.groups.is_some();
        let may_read = names_a_message
            && engine.catalog().may_read(
                &caller.actor(),
                &queue.vhost.to_string(),
                &queue.definition.name.to_string(),
            );
        Some((queue, diagnostics, may_read))
    };
    let mut findings = Vec::new();
    for (queue, diagnostics, may_read) in api.gather(|_| ids, examine).await? {
        let unacked_summaries =
            unacked_summaries.get(&queue.definition.id).map(Vec::as_slice).unwrap_or_default();
        let history = api.history();
        findings.extend(
            QueueUnderCheck {
                queue: &queue,
                diagnostics: &diagnostics,
                unacked_summaries,
                trend: Trend::new(&history, &queue),
                history: &history,
                caller,
                may_read,
            }
            .findings(),
        );
    }
    Ok(findings)
}
