//! Whole data directories: those that are kept from earlier versions, and what damage does to one.

mod files;
mod kept;
mod repair;
mod story;
mod story_of_format_2;
mod sweep;

use std::collections::BTreeMap;

use leveret_engine::{Actor, MessageState, Peek, Progress, Source};

use crate::harness::Node;

/// The bodies in each queue and delayed exchange, under `VHOST/NAME`. The waiting ones come last.
type Holdings = BTreeMap<String, Vec<String>>;

fn holdings(node: &Node) -> Holdings {
    let sources: Vec<_> = node.act(|broker| {
        let queues = broker.queue_ids(None).into_iter().filter_map(|id| broker.queue_view(id));
        let queues = queues.map(|it| (it.vhost, it.definition.name, Source::Queue as fn(_) -> _));
        let exchanges = broker.exchange_ids(None).into_iter().filter_map(|id| broker.exchange_view(id));
        let delayed = exchanges.filter(|it| it.definition.kind.name() == "x-delayed-message");
        queues.chain(delayed.map(|it| (it.vhost, it.definition.name, Source::Exchange as _))).collect()
    });
    let mut holdings = Holdings::new();
    for (vhost, name, source) in sources {
        let bodies = holdings.entry(format!("{vhost}/{name}")).or_default();
        for state in [MessageState::Ready, MessageState::Waiting] {
            let mut page = Peek::new(&vhost.to_string(), source(name.to_string()), state, None, 100).unwrap();
            let mut turn = || node.call(|broker| broker.peek(Actor::Operator, &mut page)).unwrap();
            assert!((0..1000).any(|_| turn() == Progress::Done) && !page.has_more);
            let texts = page.messages.iter().map(|it| String::from_utf8_lossy(it.message.envelope().body));
            bodies.extend(texts.map(|text| text.trim_end_matches(' ').to_owned()));
        }
    }
    holdings
}
