//! One run of a broker, from its start to its end. It does on one thread what the server's threads do.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use leveret_engine::{BatchNumber, Broker, ReadRequest, Settings, Snapshot, Time};
use leveret_persistence::{Chores, Host, recover, write_batches};
use leveret_store::{Error, Options, SimulatedDisk};

pub const DATA_DIRECTORY: &str = "/data";
const SEGMENT_BYTES: u64 = 64 << 10;

pub struct Machine {
    pub broker: Broker,
    pub chores: Chores,
}

/// Nothing else runs during a chore.
struct Alone<'a>(RefCell<&'a mut Broker>);

impl Host for Alone<'_> {
    fn with_core<T>(&self, act: impl FnOnce(&mut Broker) -> T) -> T {
        act(&mut self.0.borrow_mut())
    }

    fn await_durable(&self, batch: BatchNumber) -> bool {
        self.0.borrow().durable() >= batch
    }
}

impl Machine {
    pub fn start(disk: &SimulatedDisk, settings: Settings, now: Time, run: u8) -> Self {
        let options = Options { segment_bytes: SEGMENT_BYTES, ..Options::default() };
        let (recovery, chores) = recover(Arc::new(disk.clone()), Path::new(DATA_DIRECTORY), options)
            .unwrap_or_else(|error| panic!("the broker does not start: {error}"));
        Self { broker: Broker::start(recovery, settings, now, [run; 32]), chores }
    }

    pub fn sync(&mut self) -> Result<(), Error> {
        let mut batches = Vec::new();
        self.broker.take_batches(&mut batches);
        write_batches(&mut self.chores.journal, &mut batches)?.open_gate(&mut self.broker);
        Ok(())
    }

    pub fn page(&mut self) {
        let paged = self.chores.pager.turn(&Alone(RefCell::new(&mut self.broker))).unwrap();
        assert!(paged.lack_of_room.is_none());
    }

    pub fn read(&mut self, request: ReadRequest) {
        let answers = self.chores.pager.read(&request).unwrap();
        self.broker.loaded(request, answers);
    }

    pub fn checkpoint(&mut self) -> Result<Snapshot, Error> {
        let snapshot = self.broker.snapshot();
        self.sync()?;
        let host = Alone(RefCell::new(&mut self.broker));
        assert!(self.chores.upkeep.checkpoint(&host, &snapshot, snapshot.encode())?);
        Ok(snapshot)
    }

    /// Writes a checkpoint, then merges the index, and deletes and compacts segments.
    pub fn reclaim(&mut self) -> Result<(), Error> {
        let snapshot = self.checkpoint()?;
        let survey = self.chores.upkeep.survey(&snapshot, true);
        while self.chores.indexer.merge(self.broker.now(), || true)? {}
        self.chores.upkeep.reclaim(&survey, || true).map(drop)
    }
}
