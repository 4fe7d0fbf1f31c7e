//! The broker as a whole.

use leveret_engine::{Engine, Totals};
use leveret_model::Command;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::policies;
use crate::listing::Listed;
use crate::rates::Subject;
use crate::reply::{Done, List, One, Whole};
use crate::request::Request;
use crate::route::run_blocking;
use crate::views::RABBITMQ_VERSION;
use crate::views::cluster::OtherNode;
use crate::views::node::{AnyNode, Node, Overview, VisibleState};
use crate::{Error, Role, openapi, routes};

pub(crate) async fn overview(request: Request) -> Result<One<Overview>, Error> {
    let vhost = request.visible_vhost()?;
    let overview = request.api.overview().await?;
    let mut visible_state = request.read(|engine| visible_state(engine, &request, vhost, overview))?;
    if request.caller.has(Role::Monitoring) {
        visible_state.nodes = request.api.handle().cluster_status().nodes;
    }
    let rates = request.rates(visible_state.subjects.len())?;
    Ok(One(Overview::new(visible_state, request.node(), &rates)))
}

fn visible_state(
    engine: &Engine,
    request: &Request,
    vhost: Option<&str>,
    overview: leveret_engine::Overview,
) -> VisibleState {
    let (caller, mut totals, mut subjects) = (&request.caller, overview.totals, vec![Subject::Broker]);
    let is_whole = vhost.is_none() && caller.has(Role::Monitoring);
    if !is_whole {
        let is_counted =
            |name: &[u8]| vhost.is_none_or(|it| it.as_bytes() == name) && caller.sees(engine, name);
        (totals, subjects) = (Totals::default(), Vec::new());
        for (id, _, part) in overview.by_vhost.into_iter().filter(|(_, name, _)| is_counted(name)) {
            totals += part;
            subjects.push(Subject::Vhost(id));
        }
    }
    VisibleState {
        cluster_name: engine.catalog().cluster_name().into(),
        default_queue_type: engine.settings().default_queue_type.name(),
        may_set_operator_policies: !policies::is_locked_out(request),
        totals,
        subjects,
        churn: overview.churn,
        disk: is_whole.then_some(overview.disk),
        nodes: Vec::new(),
    }
}

pub(crate) async fn list(request: Request) -> Result<List<AnyNode>, Error> {
    let (handle, churn) = (request.api.handle(), request.read(|engine| engine.status().churn())?);
    let own = AnyNode::Leader(Node::new(&handle.node_stats(), churn, &request.rates(1)?).into());
    let status = handle.cluster().map(|cluster| cluster.status());
    let others = status.iter().flat_map(|status| status.others()).cloned().map(OtherNode::new);
    Ok([own].into_iter().chain(others.map(Box::new).map(AnyNode::Other)).collect())
}

pub(crate) async fn show(request: Request) -> Result<One<AnyNode>, Error> {
    let name = request.segment("node").to_owned();
    list(request).await?.0.into_iter().filter(|node| node.name() == name).collect::<List<_>>().into_one()
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct ClusterName {
    name: String,
}

pub(crate) async fn cluster_name(request: Request) -> Result<Whole<ClusterName>, Error> {
    request.read(|engine| Whole(ClusterName { name: engine.catalog().cluster_name().into() }))
}

pub(crate) async fn rename_cluster(request: Request, cluster: ClusterName) -> Result<Done, Error> {
    request.change(Command::SetClusterName(cluster.name)).await.map(|()| Done)
}

pub(crate) async fn version(_: Request) -> Result<Whole<&'static str>, Error> {
    Ok(Whole(RABBITMQ_VERSION))
}

pub(crate) async fn openapi(_: Request) -> Result<Whole<Value>, Error> {
    run_blocking(|| Ok(Whole(openapi::document(&routes::all())))).await
}
