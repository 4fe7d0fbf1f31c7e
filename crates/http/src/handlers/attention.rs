//! What needs attention: on the nodes, in a virtual host, or in one queue.

use crate::attention::{self, Finding};
use crate::reply::List;
use crate::request::Request;
use crate::{Error, Role};

pub(crate) async fn list(request: Request) -> Result<List<Finding>, Error> {
    let (api, caller, vhost) = (&request.api, &request.caller, request.visible_vhost()?);
    let mut findings = Vec::new();
    if let Some(name) = request.optional("queue") {
        let queue = request.find(|engine| engine.topology().queue_id(request.vhost(), name))?;
        findings.extend(attention::in_queues(api, caller, vhost, vec![queue]).await?);
    } else {
        let shows_figures = caller.has(Role::Monitoring);
        findings.extend(attention::of_node(&api.handle().node_stats(), shows_figures));
        if let Some(status) = api.handle().cluster().map(|cluster| cluster.status()) {
            findings.extend(attention::alarms_of_other_nodes(&status));
            if shows_figures {
                findings.extend(attention::of_cluster(&status));
            }
        }
        findings.extend(attention::in_vhosts(api, caller, vhost).await?);
    }
    findings.sort_by(Finding::worst_first);
    Ok(List(findings))
}
