//! Writes transient messages that no longer fit in memory, reads back messages of either kind before their
//! consumers need them, and looks up deduplication keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use leveret_engine::ReadRequest;
use leveret_model::{Message, MessageId};
use leveret_store::{Error, Found, Reader, SegmentSet, Spill};

use crate::journal::bodies;
use crate::{EngineAccess, Indexer};

// The engine counts the memory of bodies by the store's rule for which of them share it.
const _: () = assert!(
    leveret_store::SHARING_KEYS == leveret_engine::BUCKET_SEQUENCES
        && leveret_store::MAX_SHARING_BYTES == leveret_engine::MAX_SHARING_BYTES
);

type Answers = Vec<(MessageId, Result<Message, String>)>;

/// Gives the messages with these sequence numbers that other nodes have, or `None` if it could not find out.
pub type FetchMessages = Box<dyn Fn(Vec<u64>) -> Option<BTreeMap<u64, Message>> + Send>;

/// Serves the engine's requests for the disk. Call [`Self::turn`] whenever `StatusReader::wants_paging` is true.
pub struct Pager {
    reader: Reader,
    spill: Spill,
    indexer: Arc<Indexer>,
    /// Whether an unreadable body fails the turn, so that another node can take over.
    pub fails_on_damage: bool,
    /// Otherwise this is asked. The engine drops a message that it does not find.
    pub fetch: Option<FetchMessages>,
}

/// The outcome of one turn.
#[derive(Default)]
pub struct Paged {
    /// Whether it read bodies or looked up keys.
    pub has_answered: bool,
    pub spilled_bytes: u64,
    /// Set if the spill found the disk full. The messages stay in memory, where they hold up their
    /// publishers and no consumer.
    pub disk_full: Option<Error>,
}

impl Pager {
    pub(crate) fn new(reader: Reader, spill: Spill, indexer: Arc<Indexer>) -> Self {
        Self { reader, spill, indexer, fails_on_damage: false, fetch: None }
    }

    /// Does one round of key lookups, reads and spilling, and gives the results to the engine.
    pub fn turn(&mut self, engine: &impl EngineAccess) -> Result<Paged, Error> {
        let (evicted, request, lookup) = engine.with_engine(|engine| {
            (engine.disk().to_spill(), engine.disk().take_read(), engine.disk().take_lookup())
        });
        let mut paged = Paged { has_answered: request.is_some() || lookup.is_some(), ..Paged::default() };
        if let Some(lookup) = lookup {
            // Lookups are answered first, so that publishers need not wait for the bodies to be read.
            let lookup = self.indexer.look_up(lookup)?;
            engine.with_engine(|engine| engine.disk().looked_up(lookup));
            if request.is_none() && evicted.is_empty() {
                return Ok(paged);
            }
        }

        let mut answers = request.as_ref().map(|request| self.read(request)).transpose()?;
        if let Some((request, answers)) = request.as_ref().zip(answers.as_mut()) {
            self.handle_damage(engine, request, answers)?;
        }
        let spilled = match self.spill.write(bodies(&evicted)) {
            Ok(()) => &evicted[..],
            Err(error) if error.is_disk_full() => {
                paged.disk_full = Some(error);
                &[]
            }
            Err(error) => return Err(error),
        };
        paged.spilled_bytes = bodies(spilled).flat_map(|body| body.parts).map(|part| part.len() as u64).sum();
        engine.with_engine(|engine| {
            if !spilled.is_empty() {
                engine.disk().spilled(spilled.len());
            }
            if let Some((request, answers)) = request.zip(answers) {
                engine.disk().loaded(request, answers);
            }
            // Delivers at once, so that the bodies are used before a later read can evict them.
            engine.work();
        });
        Ok(paged)
    }

    fn handle_damage(
        &self,
        engine: &impl EngineAccess,
        request: &ReadRequest,
        answers: &mut Answers,
    ) -> Result<(), Error> {
        let is_needed = |id: MessageId| {
            id.is_stored() && engine.with_engine(|engine| engine.disk().still_needs(request, id))
        };
        let faults = answers.iter().filter_map(|(id, answer)| Some((*id, answer.as_ref().err()?)));
        let mut lost = faults.filter(|&(id, _)| is_needed(id)).peekable();
        let fetch = match (lost.peek(), &self.fetch) {
            (Some((_, cause)), _) if self.fails_on_damage => {
                return Err(Error::DamagedBody((*cause).clone()));
            }
            (Some(_), Some(fetch)) => fetch,
            _ => return Ok(()),
        };
        let Some(mut found) = fetch(lost.map(|(id, _)| id.sequence()).collect()) else {
            // The engine asks again for what is not answered.
            answers.retain(|(_, answer)| answer.is_ok());
            return Ok(());
        };
        for (id, answer) in answers {
            if let Some(message) = found.remove(&id.sequence()) {
                *answer = Ok(message);
            }
        }
        Ok(())
    }

    /// Reads the requested bodies, in the form that `DiskPort::loaded` takes.
    pub fn read(&mut self, request: &ReadRequest) -> Result<Answers, Error> {
        let mut answers = Vec::with_capacity(request.ids.len());
        for (set, stored) in [(SegmentSet::Journal, true), (SegmentSet::Spill, false)] {
            let ids = || request.ids.iter().copied().filter(|id| id.is_stored() == stored);
            let keys: Vec<u64> = ids().map(MessageId::sequence).collect();
            if keys.is_empty() {
                continue;
            }
            let found = self.reader.read(set, &keys, request.max_bytes)?;
            answers.extend(ids().zip(found).map(|(id, (_, found))| match found {
                Found::Body(bytes) => (id, Message::decode(bytes).ok_or_else(|| "it is malformed".into())),
                Found::Missing => (id, Err("no segment holds it".into())),
                Found::Damaged(damage) => (id, Err(damage)),
            }));
        }
        Ok(answers)
    }
}
