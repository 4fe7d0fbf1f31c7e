//! One run of a broker, from its start to its end. It does on one thread what the server's threads do.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use leveret_engine::{Engine, ReadRequest, Settings, Snapshot};
use leveret_model::{BatchNumber, Time};
use leveret_persistence::{EngineAccess, StoreHandles, recover, write_batches};
use leveret_store::{Error, Options, SimulatedDisk};

pub const DATA_DIRECTORY: &str = "/data";
const SEGMENT_BYTES: u64 = 64 << 10;

pub struct Machine {
    pub broker: Engine,
    pub handles: StoreHandles,
}

/// Nothing else runs while the store works.
struct Alone<'a>(RefCell<&'a mut Engine>);

impl EngineAccess for Alone<'_> {
    fn with_engine<T>(&self, act: impl FnOnce(&mut Engine) -> T) -> T {
        act(&mut self.0.borrow_mut())
    }

    fn await_durable(&self, batch: BatchNumber) -> bool {
        self.0.borrow().status().durable() >= batch
    }
}

impl Machine {
    pub fn start(disk: &SimulatedDisk, settings: Settings, now: Time, run: u8) -> Self {
        let options = Options { segment_bytes: SEGMENT_BYTES, ..Options::default() };
        let (recovery, handles) = recover(Arc::new(disk.clone()), Path::new(DATA_DIRECTORY), options)
            .unwrap_or_else(|error| panic!("the broker does not start: {error}"));
        Self { broker: Engine::start(recovery, settings, now, [run; 32]), handles }
    }

    pub fn sync(&mut self) -> Result<(), Error> {
        let mut batches = Vec::new();
        self.broker.disk().take_batches(&mut batches);
        write_batches(&mut self.handles.journal, &mut batches)?.open_gate(&mut self.broker);
        Ok(())
    }

    pub fn page(&mut self) {
        let paged = self.handles.pager.turn(&Alone(RefCell::new(&mut self.broker))).unwrap();
        assert!(paged.disk_full.is_none());
    }

    pub fn read(&mut self, request: ReadRequest) {
        let answers = self.handles.pager.read(&request).unwrap();
        self.broker.disk().loaded(request, answers);
    }

    pub fn checkpoint(&mut self) -> Result<Snapshot, Error> {
        let snapshot = self.broker.disk().snapshot();
        self.sync()?;
        let host = Alone(RefCell::new(&mut self.broker));
        assert!(self.handles.checkpointer.checkpoint(&host, &snapshot, snapshot.encode())?);
        Ok(snapshot)
    }

    /// Writes a checkpoint, then merges the index, and deletes and compacts segments.
    pub fn reclaim(&mut self) -> Result<(), Error> {
        let snapshot = self.checkpoint()?;
        let live_set = self.handles.checkpointer.live_set(&snapshot, true);
        while self.handles.indexer.merge(self.broker.now(), || true)? {}
        self.handles.checkpointer.reclaim(&live_set, || true).map(drop)
    }
}
