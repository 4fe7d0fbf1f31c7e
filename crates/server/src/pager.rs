//! The pager's thread: it writes transient messages that no longer fit in memory, and reads back
//! messages of either kind before their consumers need them. It also looks up deduplication keys.

use std::time::Duration;

use leveret_core::{Message, MessageId, ReadRequest};
use leveret_store::{Found, Reader, Shelf, Spill};
use tracing::warn;

use crate::Error;
use crate::journal::bodies;
use crate::node::{Node, Stage};

const FULL_DISK_PAUSE: Duration = Duration::from_millis(100);

type Answers = Vec<(MessageId, Result<Message, String>)>;

pub(crate) fn run(node: &Node, mut reader: Reader, mut spill: Spill) -> Result<(), Error> {
    let mut disk_is_full = false;
    loop {
        let mut shared = node.lock();
        node.pager_bell.wait_while(&mut shared, |shared| {
            shared.stage < Stage::EndingUpkeep && !shared.broker.wants_paging()
        });
        if shared.stage >= Stage::EndingUpkeep {
            return Ok(());
        }
        let (evicted, request) = (shared.broker.to_spill(), shared.broker.take_read());
        let lookup = shared.broker.take_lookup();
        drop(shared);

        let was_idle = request.is_none() && lookup.is_none();
        if let Some(lookup) = lookup {
            // Answered apart, so that publishers need not wait for the bodies.
            let lookup = node.indexer.look_up(lookup)?;
            let mut shared = node.lock();
            shared.broker.looked_up(lookup);
            node.announce(shared);
            if request.is_none() && evicted.is_empty() {
                continue;
            }
        }

        let answers = request.as_ref().map(|request| read(&mut reader, request)).transpose()?;
        let spilled = match spill.write(bodies(&evicted)) {
            Ok(()) => &evicted[..],
            // The messages stay in memory, where they hold up their publishers and no consumer.
            Err(error) if error.is_disk_full() => {
                if !disk_is_full {
                    warn!(%error, "transient messages cannot be written; their publishers wait");
                }
                &[]
            }
            Err(error) => return Err(error.into()),
        };
        disk_is_full = spilled.len() < evicted.len();

        let mut shared = node.lock();
        if !spilled.is_empty() {
            shared.broker.spilled(spilled.len());
            shared.written.spill_bytes +=
                bodies(spilled).flat_map(|body| body.parts).map(<[u8]>::len).sum::<usize>() as u64;
        }
        if let Some((request, answers)) = request.zip(answers) {
            shared.broker.loaded(request, answers);
        }
        // At once, so that what was read is used before a later read can push it out.
        shared.broker.work();
        node.announce(shared);
        if disk_is_full && was_idle {
            std::thread::sleep(FULL_DISK_PAUSE);
        }
    }
}

fn read(reader: &mut Reader, request: &ReadRequest) -> Result<Answers, Error> {
    let mut answers = Vec::with_capacity(request.ids.len());
    for (shelf, stored) in [(Shelf::Journal, true), (Shelf::Spill, false)] {
        let ids = || request.ids.iter().copied().filter(|id| id.is_stored() == stored);
        let keys: Vec<u64> = ids().map(MessageId::sequence).collect();
        if keys.is_empty() {
            continue;
        }
        let found = reader.read(shelf, &keys, request.max_bytes)?;
        answers.extend(ids().zip(found).map(|(id, (_, found))| match found {
            Found::Body(bytes) => (id, Message::decode(bytes).ok_or_else(|| "it is malformed".into())),
            Found::Missing => (id, Err("no segment holds it".into())),
            Found::Damaged(damage) => (id, Err(damage)),
        }));
    }
    Ok(answers)
}
