//! Whole data directories: those that are kept from earlier versions, and what damage does to one.

mod files;
mod kept;
mod repair;
mod scenario;
mod scenario_of_format_2;
mod scenario_of_links;
mod scenario_of_migration;
mod scenario_of_mqtt;
mod scenario_of_streams;
mod sweep;

use std::collections::BTreeMap;

use leveret_engine::{BindingCursor, BindingView, Engine};
use leveret_model::{MessageHolder, MessageState};

use crate::harness::{Node, first_page};

fn bindings_from(broker: &Engine, vhost: &str, exchange: &str) -> Vec<BindingView> {
    let id = broker.topology().exchange_id(vhost, exchange).unwrap();
    broker.topology().bindings_from_exchange(id, &mut BindingCursor::default(), usize::MAX)
}

/// The bodies in each queue and delayed exchange, under `VHOST/NAME`. The waiting ones come last.
type Contents = BTreeMap<String, Vec<String>>;

fn contents(node: &Node) -> Contents {
    let holders: Vec<_> = node.act(|broker| {
        let queues =
            broker.topology().queue_ids(None).into_iter().filter_map(|id| broker.topology().queue_view(id));
        let queues = queues.filter(|it| it.stream.is_none());
        let queues = queues.map(|it| (it.vhost, it.definition.name, MessageHolder::Queue as fn(_) -> _));
        let exchanges = broker
            .topology()
            .exchange_ids(None)
            .into_iter()
            .filter_map(|id| broker.topology().exchange_view(id));
        let delayed = exchanges.filter(|it| it.definition.kind.name() == "x-delayed-message");
        queues.chain(delayed.map(|it| (it.vhost, it.definition.name, MessageHolder::Exchange as _))).collect()
    });
    let mut contents = Contents::new();
    for (vhost, name, holder) in holders {
        let bodies = contents.entry(format!("{vhost}/{name}")).or_default();
        for state in [MessageState::Ready, MessageState::Waiting] {
            let page =
                node.peek(first_page(&vhost.to_string(), holder(name.to_string()), state, 100)).unwrap();
            assert!(!page.has_more);
            let texts = page.messages.iter().map(|it| String::from_utf8_lossy(it.message.envelope().body));
            bodies.extend(texts.map(|text| text.trim_end_matches(' ').to_owned()));
        }
    }
    contents
}
