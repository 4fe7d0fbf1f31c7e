//! One run of a broker, from its start to its end. It does on one thread what the server's threads do.

use std::path::Path;
use std::sync::Arc;

use leveret_core::{
    Broker, Census, Message, MessageId, ReadRequest, Recovery, Row, Settings, Snapshot, Standing, Time,
    Trace, TraceEvent,
};
use leveret_store::{Body, EntryIndex, Found, Options, Recovered, Shelf, SimulatedDisk, Store};

pub const DATA_DIRECTORY: &str = "/data";
const SEGMENT_BYTES: u64 = 64 << 10;

pub struct Machine {
    pub broker: Broker,
    store: Store,
    /// The entry before this run's first.
    base: EntryIndex,
}

fn bodies(messages: &[(MessageId, Message)]) -> impl Iterator<Item = Body<'_>> {
    messages.iter().map(|(id, message)| Body { key: id.sequence(), parts: message.parts() })
}

fn from_store(leveret_store::Row { key, scope, owner, until, value }: leveret_store::Row<'_>) -> Row<'_> {
    Row { key, scope, owner, until, value }
}

impl Machine {
    pub fn start(disk: &SimulatedDisk, settings: Settings, now: Time, run: u8) -> Self {
        let mut recovery = Recovery::default();
        let options = Options { segment_bytes: SEGMENT_BYTES, ..Options::default() };
        let mut replay = |found: Recovered<'_>| match found {
            Recovered::Checkpoint(checkpoint) => recovery.restore(checkpoint),
            Recovered::Records(records) => recovery.replay(records),
        };
        let store = Store::open(Arc::new(disk.clone()), Path::new(DATA_DIRECTORY), options, &mut replay);
        let store = store.unwrap_or_else(|error| panic!("the broker does not start: {error}"));
        let broker = Broker::start(recovery, settings, now, [run; 32]);
        Self { broker, base: store.journal.last_index(), store }
    }

    pub fn sync(&mut self) -> Result<(), leveret_store::Error> {
        let mut batches = Vec::new();
        self.broker.take_batches(&mut batches);
        for batch in &batches {
            self.store.journal.append(bodies(&batch.messages), &batch.records)?;
        }
        self.store.journal.sync()?;
        self.broker.synced(&mut batches);
        Ok(())
    }

    pub fn spill(&mut self) {
        let evicted = self.broker.to_spill();
        if !evicted.is_empty() {
            self.store.spill.write(bodies(&evicted)).unwrap();
            self.broker.spilled(evicted.len());
        }
    }

    pub fn read(&mut self, request: ReadRequest) {
        let mut answers = Vec::new();
        for (shelf, stored) in [(Shelf::Journal, true), (Shelf::Spill, false)] {
            let ids = || request.ids.iter().copied().filter(|id| id.is_stored() == stored);
            let keys: Vec<_> = ids().map(MessageId::sequence).collect();
            let found = self.store.reader.read(shelf, &keys, request.max_bytes).unwrap();
            answers.extend(ids().zip(found).map(|(id, (_, found))| match found {
                Found::Body(bytes) => (id, Ok(Message::decode(bytes).unwrap())),
                Found::Missing => (id, Err("missing".into())),
                Found::Damaged(damage) => (id, Err(damage)),
            }));
        }
        self.broker.loaded(request, answers);
    }

    pub fn look_up_keys(&mut self) {
        if let Some(mut lookup) = self.broker.take_lookup() {
            self.store.index.find(&lookup.keys(), |row| lookup.found(from_store(row))).unwrap();
            self.broker.looked_up(lookup);
        }
    }

    pub fn trace(&self, mut trace: Trace) -> Vec<TraceEvent> {
        self.store.index.find(&[trace.key()], |row| trace.found(from_store(row))).unwrap();
        trace.events()
    }

    pub fn census(&self, census: &Census, emit: impl FnMut(Standing<'_>) -> bool) {
        census
            .run(|visit| self.store.index.scan(census.scope(), |row| visit(from_store(row))), emit)
            .unwrap();
    }

    pub fn checkpoint(&mut self) -> Result<Snapshot, leveret_store::Error> {
        let snapshot = self.broker.snapshot();
        self.sync()?;
        let to_store =
            |Row { key, scope, owner, until, value }| leveret_store::Row { key, scope, owner, until, value };
        self.store.index.add(snapshot.rows().map(to_store))?;
        self.broker.indexed();
        self.store.keeper.checkpoint(EntryIndex(self.base.0 + snapshot.batch.0), &snapshot.encode())?;
        Ok(snapshot)
    }

    /// Writes a checkpoint, then deletes and compacts segments, and merges the index.
    pub fn reclaim(&mut self) -> Result<(), leveret_store::Error> {
        let snapshot = self.checkpoint()?;
        let shelves =
            [(Shelf::Spill, snapshot.live_in_spill()), (Shelf::Journal, snapshot.live_in_journal())];
        let owners = &shelves[0].1 | &shelves[1].1;
        while self.store.index.merge(self.broker.now().0, &owners, snapshot.last_sequence, || true)? {}
        for (shelf, live) in shelves {
            while self.store.keeper.reclaim(shelf, &live, snapshot.last_sequence)?.more {}
        }
        Ok(())
    }
}
