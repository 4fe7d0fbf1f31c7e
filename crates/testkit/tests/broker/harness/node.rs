//! A broker with its disk, its clock and its sockets, over any number of restarts.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use leveret_engine::{
    Engine, Execution, LogEvent, ReadRequest, Settings, StatusKind, TraceEvent, Traced, Urgency,
};
use leveret_model::{
    Actor, Command, Error, FromAnswer, JobId, LocalKind, MessageHolder, MessageState, Page, Peek, Repair,
    RepairAction, RepairOutcome, Selection, Time,
};
use leveret_store::{Disk, SimulatedDisk};
use leveret_testkit::{LocalSession, Socket};

use super::local::Local;
use super::machine::{DATA_DIRECTORY, Machine};
use super::{Client, Login};

const START: Time = Time(1_800_000_000_000);
const MAX_STEPS: usize = 100_000;

pub fn first_page(vhost: &str, holder: MessageHolder, state: MessageState, limit: usize) -> Peek {
    Peek { vhost: vhost.into(), holder, state, after: None, limit, max_bytes: usize::MAX }
}

/// Of all the messages in a queue of the virtual host `/`.
pub fn replay_of(queue: &str) -> Repair {
    let selection = Selection { state: Some(MessageState::Ready), ..Selection::default() };
    Repair { selection, ..Repair::new("/", queue, RepairAction::Replay(None)) }
}

/// Takes the messages with this id out of a delayed exchange, or else all. Returns how many.
pub fn cancel_delayed(node: &Node, actor: Actor, exchange: &str, id: Option<&str>) -> Result<u64, Error> {
    let Some(id) = id else {
        return node.execute(actor, Command::CancelDelayed { vhost: "/".into(), exchange: exchange.into() });
    };
    let selection = Selection { ids: Some(vec![id.into()]), ..Selection::default() };
    let holder = MessageHolder::Exchange(exchange.into());
    let repair = Repair { holder, selection, ..Repair::new("/", "", RepairAction::Delete) };
    node.execute(actor, Command::Repair(repair.into())).map(|outcome: RepairOutcome| outcome.done)
}

struct World {
    machine: Option<Machine>,
    settings: Settings,
    protocol: leveret_amqp091::Settings,
    now: Time,
    runs: u8,
    sockets: Vec<Socket>,
    /// Those of earlier runs are `None`.
    locals: Vec<Option<LocalSession>>,
    log_events: Vec<LogEvent>,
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

    /// For a test that counts all that is stored, or looks for a name in the files.
    pub fn unaudited() -> Self {
        let mut settings = Settings::default();
        settings.audit.is_enabled = false;
        Self::with(settings)
    }

    pub fn with_message_memory(message_memory_bytes: usize) -> Self {
        Self::with(Settings { message_memory_bytes, ..Settings::default() })
    }

    pub fn with_frame_max(frame_max: u32) -> Self {
        let protocol = leveret_amqp091::Settings { frame_max, ..Default::default() };
        let node = Self::with(Settings {
            max_properties_bytes: protocol.max_properties_bytes(),
            ..Settings::default()
        });
        node.world.borrow_mut().protocol = protocol;
        node
    }

    /// The seed decides what power cuts keep of the writes that were not synced.
    pub fn seeded(seed: u64, settings: Settings) -> Self {
        let world = World {
            machine: None,
            settings,
            protocol: leveret_amqp091::Settings::default(),
            now: START,
            runs: 0,
            sockets: Vec::new(),
            locals: Vec::new(),
            log_events: Vec::new(),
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
        let mut protocol = self.world.borrow().protocol.clone();
        protocol.max_message_size = self.act(|broker| broker.settings().max_message_size);
        let socket = self.act(|broker| Socket::connect(broker, peer, protocol));
        let index = self.world.borrow().sockets.len();
        self.world.borrow_mut().sockets.push(socket);
        self.run();
        Client::new(self.clone(), index)
    }

    /// An operator's session within the process, in the virtual host `/`.
    pub fn open_local(&self, kind: LocalKind) -> Local {
        self.open_local_as(kind, Actor::Operator, "/")
    }

    pub fn open_local_as(&self, kind: LocalKind, actor: Actor, vhost: &str) -> Local {
        self.adopt(self.act(|broker| LocalSession::open(broker, kind, actor, vhost)).unwrap())
    }

    pub(super) fn adopt(&self, session: LocalSession) -> Local {
        let index = self.world.borrow().locals.len();
        self.world.borrow_mut().locals.push(Some(session));
        Local::new(self.clone(), index)
    }

    /// Runs an operator's command to its end.
    #[track_caller]
    pub fn execute<T: FromAnswer>(&self, actor: Actor, command: Command) -> Result<T, Error> {
        let execution = self.call(|broker| broker.execute(actor, command));
        self.answer_of(execution)
    }

    /// The broker takes no step unless the page needs one.
    #[track_caller]
    pub fn peek(&self, peek: Peek) -> Result<Page, Error> {
        self.answer_of(self.act(|broker| broker.execute(Actor::Operator, Command::Peek(peek))))
    }

    /// Starts a command that must take more than one slice. The broker takes no step.
    #[track_caller]
    pub fn begin(&self, command: Command) -> JobId {
        match self.act(|broker| broker.execute(Actor::Operator, command)) {
            Execution::Started(id) => id,
            done => panic!("expected a job, not {done:?}"),
        }
    }

    /// Runs the job to its end. No other may have ended since the last call.
    #[track_caller]
    pub fn finish<T: FromAnswer>(&self, id: JobId) -> Result<T, Error> {
        self.run();
        let job = self.act(Engine::take_finished).into_iter().find(|job| job.id == id);
        job.expect("the command should have ended").answer.map(T::from_answer)
    }

    #[track_caller]
    fn answer_of<T: FromAnswer>(&self, execution: Execution) -> Result<T, Error> {
        match execution {
            Execution::Done(answer) => answer.map(T::from_answer),
            Execution::Started(id) => self.finish(id),
        }
    }

    /// Calls the engine directly, as HTTP and `ctl` do.
    pub fn call<T>(&self, call: impl FnOnce(&mut Engine) -> T) -> T {
        let result = self.act(call);
        self.run();
        result
    }

    /// As `call`, but the broker takes no step afterwards.
    pub fn act<T>(&self, call: impl FnOnce(&mut Engine) -> T) -> T {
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

    /// Answers a request that the test has taken with `DiskPort::take_read`.
    pub fn answer_read(&self, request: ReadRequest) {
        self.machine().read(request);
        self.run();
    }

    /// What the ledger of the virtual host `/` says of this id.
    pub fn trace(&self, message_id: &str) -> Vec<TraceEvent> {
        self.traced(message_id).events
    }

    pub fn traced(&self, message_id: &str) -> Traced {
        let trace =
            self.act(|broker| broker.ledger().begin_trace(&Actor::Operator, "/", message_id.as_bytes()));
        self.machine().handles.indexer.trace(trace.unwrap()).unwrap()
    }

    /// The status of each id in the queue's ledger.
    pub fn statuses(&self, queue: &str) -> BTreeMap<String, StatusKind> {
        self.statuses_in("/", queue)
    }

    pub fn statuses_in(&self, vhost: &str, queue: &str) -> BTreeMap<String, StatusKind> {
        let scan = self.act(|broker| broker.ledger().begin_scan(&Actor::Operator, vhost, queue)).unwrap();
        let mut statuses = BTreeMap::new();
        let counted = self.machine().handles.indexer.scan(&scan, |status| {
            let earlier = statuses.insert(String::from_utf8_lossy(status.message_id).into(), status.kind);
            assert_eq!(earlier, None, "an id is counted twice");
            true
        });
        counted.unwrap();
        statuses
    }

    /// Does what an idle broker does: it writes a sync marker, and gets spare segments ready.
    pub fn rest(&self) {
        let handles = &mut self.machine().handles;
        handles.journal.write_sync_marker().and_then(|()| handles.checkpointer.prepare_spares()).unwrap();
    }

    pub fn checkpoint(&self) {
        self.machine().checkpoint().unwrap();
        self.run();
    }

    /// As `checkpoint`, but the broker takes no step afterwards.
    pub fn checkpoint_only(&self) {
        self.machine().checkpoint().unwrap();
    }

    /// Frees all the space that can be freed. The second round lets go of the older checkpoint.
    pub fn reclaim(&self) {
        (0..2).for_each(|_| self.machine().reclaim().unwrap());
        self.run();
    }

    /// Begins a clean stop, which `restart` completes.
    pub fn stop(&self) {
        self.world.borrow_mut().is_stopping = true;
        self.act(Engine::stop);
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
        world.locals.fill_with(|| None);
        drop(world);
        meanwhile(&self.disk);
        self.boot();
    }

    /// Changes the settings that the next start reads.
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.world.borrow_mut().settings);
    }

    /// The log events since the last call.
    pub fn log_events(&self) -> Vec<LogEvent> {
        std::mem::take(&mut self.world.borrow_mut().log_events)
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
            locals,
            log_events,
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
        sockets.iter_mut().for_each(|socket| is_busy |= socket.submit(broker));
        *now = now.plus_ms(*lag_ms);
        broker.set_time(*now);
        broker.work();
        // A stop leaves the unacked messages without a holder, on purpose.
        if !*is_stopping {
            broker.check_invariants();
        }
        *peak_memory_bytes = broker.status().message_memory_bytes().max(*peak_memory_bytes);
        broker.take_log_events(log_events);
        broker.take_outputs(|id, output| {
            is_busy = true;
            if let Some(socket) = sockets.iter_mut().rfind(|socket| socket.id == Some(id)) {
                socket.take(output);
            } else if let Some(local) = locals.iter_mut().flatten().find(|local| local.id == id) {
                local.take(output);
            }
        });
        locals.iter_mut().flatten().for_each(|local| local.flush(broker));
        sockets.iter_mut().for_each(|socket| is_busy |= socket.flush(broker));
        if *syncs && broker.status().urgency() != Urgency::Nothing {
            machine.sync().unwrap();
            is_busy = true;
        }
        if *pages && machine.broker.status().wants_paging() {
            machine.page();
            is_busy = true;
        }
        is_busy || machine.broker.next_deadline().is_some_and(|deadline| deadline <= *now)
    }

    pub(super) fn socket(&self, index: usize) -> RefMut<'_, Socket> {
        RefMut::map(self.world.borrow_mut(), |world| &mut world.sockets[index])
    }

    pub(super) fn with_local<T>(
        &self,
        index: usize,
        act: impl FnOnce(&mut LocalSession, &mut Engine) -> T,
    ) -> T {
        let World { machine, locals, .. } = &mut *self.world.borrow_mut();
        let session = locals[index].as_mut().expect("a local session ends with the broker");
        act(session, &mut machine.as_mut().expect("the broker runs").broker)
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
