//! A broker with its disk, its clock and its sockets, over any number of restarts.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use leveret_amqp091::Limits;
use leveret_engine::{Actor, Broker, Notice, ReadRequest, Settings, StandingKind, Time, TraceEvent, Urgency};
use leveret_store::{Disk, SimulatedDisk};

use super::machine::{DATA_DIRECTORY, Machine};
use super::{Client, Login};
use leveret_testkit::Socket;

const START: Time = Time(1_800_000_000_000);
const MAX_STEPS: usize = 100_000;

struct World {
    machine: Option<Machine>,
    settings: Settings,
    now: Time,
    runs: u8,
    sockets: Vec<Socket>,
    notices: Vec<Notice>,
    syncs: bool,
    pages: bool,
    lag_ms: u64,
    is_stopping: bool,
    peak_memory_bytes: usize,
}

#[derive(Clone)]
pub struct Node {
    pub disk: SimulatedDisk,
    world: Rc<RefCell<World>>,
}

impl Node {
    pub fn start() -> Self {
        Self::with(Settings::default())
    }

    pub fn with(settings: Settings) -> Self {
        Self::seeded(0, settings)
    }

    pub fn with_message_memory(message_memory_bytes: usize) -> Self {
        Self::with(Settings { message_memory_bytes, ..Settings::default() })
    }

    /// The seed decides what power cuts keep of the writes that were not synced.
    pub fn seeded(seed: u64, settings: Settings) -> Self {
        let world = World {
            machine: None,
            settings,
            now: START,
            runs: 0,
            sockets: Vec::new(),
            notices: Vec::new(),
            syncs: true,
            pages: true,
            lag_ms: 0,
            is_stopping: false,
            peak_memory_bytes: 0,
        };
        let node = Self { disk: SimulatedDisk::new(seed), world: Rc::new(RefCell::new(world)) };
        node.boot();
        node
    }

    /// A new connection as `guest`, with channel 1 open.
    pub fn connect(&self) -> Client {
        self.log_in(Login::default()).expect("guest may log in")
    }

    /// Fails with the code and the text of the broker's `connection.close`.
    pub fn log_in(&self, login: Login<'_>) -> Result<Client, (u16, String)> {
        self.accept(login.peer).log_in(login)
    }

    /// A socket that has sent only the protocol header. The client is on channel 0.
    pub fn accept(&self, peer: SocketAddr) -> Client {
        let socket = self.act(|broker| {
            let id = broker.connect(peer, ([127, 0, 0, 1], 5672).into());
            broker.greet(id);
            let Settings { frame_max, max_message_size, .. } = *broker.settings();
            Socket::new(id, Limits { frame_max, max_message_size })
        });
        let index = self.world.borrow().sockets.len();
        self.world.borrow_mut().sockets.push(socket);
        self.run();
        Client::new(self.clone(), index)
    }

    /// Calls the core directly, as HTTP and `ctl` do.
    pub fn call<T>(&self, call: impl FnOnce(&mut Broker) -> T) -> T {
        let result = self.act(call);
        self.run();
        result
    }

    /// As `call`, but the broker takes no step afterwards.
    pub fn act<T>(&self, call: impl FnOnce(&mut Broker) -> T) -> T {
        call(&mut self.machine().broker)
    }

    pub fn now(&self) -> Time {
        self.world.borrow().now
    }

    /// Lets time pass, with a step at each deadline on the way.
    pub fn advance(&self, ms: u64) {
        let end = self.now().plus_ms(ms);
        while self.now() < end {
            let next = self.act(|broker| broker.next_deadline()).map_or(end, |deadline| deadline.min(end));
            let now = next.max(self.now());
            self.world.borrow_mut().now = now;
            self.run();
        }
    }

    /// Moves the clock and takes no step, so all that falls due on the way happens at one time.
    pub fn leap(&self, ms: u64) {
        let now = self.now().plus_ms(ms);
        self.world.borrow_mut().now = now;
    }

    /// Sets the system's clock forwards, or back if `ms` is negative, while the broker runs.
    pub fn set_clock(&self, ms: i64) {
        let now = self.now().shifted(ms);
        self.world.borrow_mut().now = now;
        self.call(|broker| broker.shift_time(ms));
    }

    /// Stops cleanly, and starts again with the clock set back.
    pub fn restart_earlier(&self, ms: u64) {
        self.stop();
        self.restart_after(|_| self.world.borrow_mut().now.0 -= ms);
    }

    /// Lets this much time pass in each step, between the clients' commands and the work that they leave.
    pub fn set_lag_ms(&self, lag_ms: u64) {
        self.world.borrow_mut().lag_ms = lag_ms;
    }

    /// While this is off, only `sync` makes anything durable. A start turns it on.
    pub fn set_syncing(&self, syncs: bool) {
        self.world.borrow_mut().syncs = syncs;
        self.run();
    }

    pub fn sync(&self) {
        self.machine().sync().unwrap();
        self.run();
    }

    /// While this is off, nothing is spilled, read back or looked up. A start turns it on.
    pub fn set_paging(&self, pages: bool) {
        self.world.borrow_mut().pages = pages;
        self.run();
    }

    /// Answers a request that the test has taken with `Broker::take_read`.
    pub fn answer_read(&self, request: ReadRequest) {
        self.machine().read(request);
        self.run();
    }

    /// What the ledger of the virtual host `/` says of this id.
    pub fn trace(&self, message_id: &str) -> Vec<TraceEvent> {
        let trace = self.act(|broker| broker.begin_trace(Actor::Operator, "/", message_id.as_bytes()));
        self.machine().handles.indexer.trace(trace.unwrap()).unwrap()
    }

    /// Where each id in the queue's ledger stands.
    pub fn census(&self, queue: &str) -> BTreeMap<String, StandingKind> {
        self.census_in("/", queue)
    }

    pub fn census_in(&self, vhost: &str, queue: &str) -> BTreeMap<String, StandingKind> {
        let census = self.act(|broker| broker.begin_census(Actor::Operator, vhost, queue)).unwrap();
        let mut standings = BTreeMap::new();
        let counted = self.machine().handles.indexer.census(&census, |standing| {
            let earlier =
                standings.insert(String::from_utf8_lossy(standing.message_id).into(), standing.kind);
            assert_eq!(earlier, None, "an id is counted twice");
            true
        });
        counted.unwrap();
        standings
    }

    /// Does what an idle broker does: it witnesses the last entry, and gets spare segments ready.
    pub fn rest(&self) {
        let handles = &mut self.machine().handles;
        handles.journal.write_sync_marker().and_then(|()| handles.checkpointer.prepare_spares()).unwrap();
    }

    pub fn checkpoint(&self) {
        self.machine().checkpoint().unwrap();
        self.run();
    }

    /// Frees all the space that can be freed. The second round lets go of the older checkpoint.
    pub fn reclaim(&self) {
        (0..2).for_each(|_| self.machine().reclaim().unwrap());
        self.run();
    }

    /// Begins a clean stop, which `restart` completes.
    pub fn stop(&self) {
        self.world.borrow_mut().is_stopping = true;
        self.act(Broker::stop);
        self.set_syncing(true);
    }

    /// Stops cleanly, and starts again.
    pub fn restart(&self) {
        self.stop();
        self.machine().checkpoint().unwrap();
        self.restart_after(|_| ());
    }

    /// Cuts the power, and starts again. What the broker had not synced is lost.
    pub fn power_cut(&self) {
        self.restart_after(SimulatedDisk::power_cut);
    }

    /// Cuts the power that many disk operations into a sync, a checkpoint and a compaction. No client
    /// hears of them.
    pub fn power_cut_after(&self, operations: u64) {
        self.disk.stop_after(operations);
        if let Err(error) = self.machine().reclaim() {
            assert!(self.disk.is_stopped(), "{error}");
        }
        self.power_cut();
    }

    /// Kills the process, lets `meanwhile` have the disk, and starts again.
    pub fn restart_after(&self, meanwhile: impl FnOnce(&SimulatedDisk)) {
        let mut world = self.world.borrow_mut();
        world.machine = None;
        world.sockets.iter_mut().for_each(|socket| socket.id = None);
        drop(world);
        meanwhile(&self.disk);
        self.boot();
    }

    /// Changes the settings that the next start reads.
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.world.borrow_mut().settings);
    }

    /// The notices since the last call.
    pub fn notices(&self) -> Vec<Notice> {
        std::mem::take(&mut self.world.borrow_mut().notices)
    }

    /// The most that messages have taken after any step since the last call.
    pub fn peak_memory_bytes(&self) -> usize {
        std::mem::take(&mut self.world.borrow_mut().peak_memory_bytes)
    }

    pub fn files(&self) -> Vec<PathBuf> {
        let directory = Path::new(DATA_DIRECTORY);
        let mut files: Vec<_> =
            self.disk.list(directory).unwrap().iter().map(|name| directory.join(name)).collect();
        files.sort();
        files
    }

    /// Flips a bit in each place on the disk that holds these bytes.
    pub fn damage(&self, needle: &[u8]) {
        let mut is_found = false;
        for file in self.files() {
            let flip = |bytes: &mut Vec<u8>| {
                if let Some(offset) = bytes.windows(needle.len()).position(|window| window == needle) {
                    bytes[offset] ^= 1;
                    is_found = true;
                }
            };
            self.disk.alter(&file, flip).unwrap();
        }
        assert!(is_found, "no file holds the bytes");
    }

    /// Takes steps until nothing is left to do.
    pub fn run(&self) {
        assert!((0..MAX_STEPS).any(|_| !self.step()), "the broker never comes to rest");
    }

    /// Takes one step, and returns whether another is due.
    pub fn step(&self) -> bool {
        let World {
            machine,
            now,
            sockets,
            notices,
            syncs,
            pages,
            lag_ms,
            is_stopping,
            peak_memory_bytes,
            ..
        } = &mut *self.world.borrow_mut();
        let machine = machine.as_mut().expect("the broker runs");
        let (broker, mut is_busy) = (&mut machine.broker, false);
        broker.set_time(*now);
        sockets.iter_mut().for_each(|socket| is_busy |= socket.offer(broker));
        *now = now.plus_ms(*lag_ms);
        broker.set_time(*now);
        broker.work();
        // A stop leaves the unacked messages without a holder, on purpose.
        if !*is_stopping {
            broker.audit();
        }
        *peak_memory_bytes = broker.message_memory_bytes().max(*peak_memory_bytes);
        broker.take_notices(notices);
        broker.take_outputs(|id, output| {
            is_busy = true;
            if let Some(socket) = sockets.iter_mut().rfind(|socket| socket.id == Some(id)) {
                socket.take(output);
            }
        });
        sockets.iter_mut().for_each(|socket| is_busy |= socket.flush(broker));
        if *syncs && broker.urgency() != Urgency::Nothing {
            machine.sync().unwrap();
            is_busy = true;
        }
        if *pages && machine.broker.wants_paging() {
            machine.page();
            is_busy = true;
        }
        is_busy || machine.broker.next_deadline().is_some_and(|deadline| deadline <= *now)
    }

    pub(super) fn socket(&self, index: usize) -> RefMut<'_, Socket> {
        RefMut::map(self.world.borrow_mut(), |world| &mut world.sockets[index])
    }

    pub(super) fn close_socket(&self, index: usize) {
        let World { machine, sockets, .. } = &mut *self.world.borrow_mut();
        sockets[index].close(&mut machine.as_mut().expect("the broker runs").broker);
    }

    fn machine(&self) -> RefMut<'_, Machine> {
        RefMut::map(self.world.borrow_mut(), |world| world.machine.as_mut().expect("the broker runs"))
    }

    fn boot(&self) {
        let mut world = self.world.borrow_mut();
        world.runs = world.runs.wrapping_add(1);
        (world.syncs, world.pages, world.is_stopping) = (true, true, false);
        world.machine = Some(Machine::start(&self.disk, world.settings.clone(), world.now, world.runs));
        drop(world);
        self.run();
    }
}
