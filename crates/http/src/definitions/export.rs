//! Gathering the definitions. Lists are sorted, so that two exports can be compared.

use std::collections::HashSet;

use leveret_engine::Engine;
use leveret_model::{PolicyKind, QueueDefinition, Role};

use super::accounts::Vhost;
use super::settings::{GlobalParameter, Parameter};
use super::topology::{Binding, Exchange, Queue};
use super::{Document, Origin};
use crate::views::{PRODUCT, PRODUCT_VERSION, RABBITMQ_VERSION};
use crate::{Api, Error};

/// Of one virtual host, or of the whole broker.
pub(crate) async fn export(api: &Api, vhost: Option<&str>) -> Result<Document, Error> {
    let mut document = api.handle().read(|engine| settings(engine, vhost))?;
    add_topology(api, vhost, &mut document).await?;
    if vhost.is_some() {
        document.vhost_fields().for_each(String::clear);
    }
    Ok(document)
}

fn settings(engine: &Engine, vhost: Option<&str>) -> Document {
    let origin = Origin {
        rabbitmq_version: RABBITMQ_VERSION,
        product_name: PRODUCT,
        product_version: PRODUCT_VERSION,
        rabbitmq_definition_format: if vhost.is_some() { "single_virtual_host" } else { "cluster" },
    };
    let (is_whole, queue_type) = (vhost.is_none(), engine.settings().default_queue_type);
    Document {
        origin,
        rabbit_version: RABBITMQ_VERSION.into(),
        users: is_whole.then(|| engine.catalog().users().map(Into::into).collect()),
        vhosts: is_whole
            .then(|| engine.catalog().vhosts().map(|vhost| Vhost::new(vhost, queue_type)).collect()),
        permissions: is_whole.then(|| engine.catalog().permissions(None).map(Into::into).collect()),
        topic_permissions: is_whole
            .then(|| engine.catalog().topic_permissions(None).map(Into::into).collect()),
        global_parameters: is_whole.then(|| GlobalParameter::all(engine)),
        parameters: Parameter::defined(engine, vhost),
        policies: engine.catalog().policies(PolicyKind::Ordinary, vhost).map(Into::into).collect(),
        ..Document::default()
    }
}

async fn add_topology(api: &Api, vhost: Option<&str>, document: &mut Document) -> Result<(), Error> {
    let exchanges = api.gather(
        |engine| engine.topology().exchange_ids(vhost),
        |engine, id| Some((engine.topology().exchange_view(id)?, engine.topology().bindings_to_exchange(id))),
    );
    for (exchange, bindings) in exchanges.await? {
        document.exchanges.push(Exchange::from(&exchange));
        document.bindings.extend(bindings.into_iter().map(Binding::from));
    }
    let queues = api.gather(
        |engine| engine.topology().queue_ids(vhost),
        |engine, id| {
            // A `.dead` queue that goes with a temporary queue would outlast it after an import.
            let lasts =
                |it: &QueueDefinition| !it.exclusive && !matches!(it.role, Role::TemporaryFallback(_));
            let queue = engine.topology().queue_view(id).filter(|queue| lasts(&queue.definition))?;
            Some((Queue::from(&queue), engine.topology().bindings_to_queue(id)))
        },
    );
    for (queue, bindings) in queues.await? {
        // No import could declare a name that the broker made up.
        if !queue.name.starts_with("amq.") {
            document.queues.push(queue);
            document.bindings.extend(bindings.into_iter().map(Binding::from));
        }
    }

    // The slices were read at different moments, and a binding without its source would fail an import.
    let sources: HashSet<_> = document.exchanges.iter().map(|it| (&it.vhost, &it.name)).collect();
    document.bindings.retain(|it| !it.source.is_empty() && sources.contains(&(&it.vhost, &it.source)));
    document.exchanges.retain(|exchange| !exchange.is_built_in());
    document.exchanges.sort_unstable_by(|a, b| (&a.vhost, &a.name).cmp(&(&b.vhost, &b.name)));
    document.queues.sort_unstable_by(|a, b| (&a.vhost, &a.name).cmp(&(&b.vhost, &b.name)));
    document.bindings.sort_by(Binding::order);
    Ok(())
}
