//! Going through the engine's exchanges and queues for the findings that a caller may see.

use std::collections::HashMap;

use leveret_engine::{Engine, UnackedSummary};
use leveret_model::{QueueId, UNDELIVERED};
use leveret_node::Stopped;

use super::queues::QueueUnderCheck;
use super::streams::{Readers, StreamUnderCheck};
use super::trend::Trend;
use super::{Finding, links, of_exchange, of_undelivered};
use crate::{Api, Caller, Role};

/// In one virtual host, or in all.
pub(crate) async fn in_vhosts(
    api: &Api,
    caller: &Caller,
    vhost: Option<&str>,
) -> Result<Vec<Finding>, Stopped> {
    let examine = |engine: &Engine, id| {
        let exchange = engine.topology().exchange_view(id).filter(|it| caller.sees(engine, &it.vhost));
        let find = |it| of_exchange(&it, caller.sees_routing_keys(engine, &it), engine.now());
        exchange.map(find).unwrap_or_default()
    };
    let mut findings = api.gather(|engine| engine.topology().exchange_ids(vhost), examine).await?;
    let undelivered = |engine: &Engine, id| {
        let (vhost, totals) = engine.topology().undelivered_totals(id)?;
        let finding = of_undelivered(&vhost, totals);
        finding.filter(|_| engine.catalog().may_read(&caller.actor(), &vhost.to_string(), UNDELIVERED))
    };
    findings.extend(api.gather(|engine| engine.topology().undelivered_ids(vhost), undelivered).await?);
    if caller.has(Role::Monitoring) {
        let within =
            api.links().statuses().into_iter().filter(|(name, _)| vhost.is_none_or(|it| it == name.vhost));
        findings.extend(within.filter_map(|(name, status)| links::finding(name, status)));
    }
    let queues = api.handle().read(|engine| engine.topology().queue_ids(vhost))?;
    findings.extend(in_queues(api, caller, vhost, queues).await?);
    Ok(findings)
}

/// `vhost` is that of the queues, if they are all in one.
pub(crate) async fn in_queues(
    api: &Api,
    caller: &Caller,
    vhost: Option<&str>,
    ids: Vec<QueueId>,
) -> Result<Vec<Finding>, Stopped> {
    let channels = api
        .gather(
            |engine| engine.clients().connection_ids(vhost),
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
        let readers = queue.stream.as_ref().map(|stream| Readers::behind(engine, caller, id, stream));
        Some((queue, diagnostics, may_read, readers))
    };
    let mut findings = Vec::new();
    for (queue, diagnostics, may_read, readers) in api.gather(|_| ids, examine).await? {
        let unacked_summaries =
            unacked_summaries.get(&queue.definition.id).map(Vec::as_slice).unwrap_or_default();
        let history = api.history();
        let trend = Trend::new(&history, &queue);
        if let Some((stream, readers)) = queue.stream.as_ref().zip(readers.as_ref()) {
            let check =
                StreamUnderCheck { id: queue.definition.id, stream, readers, trend, history: &history };
            findings.extend(check.troubles().map(|it| it.at(&queue.vhost, &queue.definition.name)));
        }
        findings.extend(
            QueueUnderCheck {
                queue: &queue,
                diagnostics: &diagnostics,
                unacked_summaries,
                trend,
                history: &history,
                caller,
                may_read,
            }
            .findings(),
        );
    }
    Ok(findings)
}
