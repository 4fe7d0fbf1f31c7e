//! Moving the messages of one queue or stream, in turns, for as long as the run lasts.

mod batches;
pub(crate) mod context;
mod doubts;
mod message;
mod offsets;
pub(crate) mod position;
pub(crate) mod queue;
mod stream;

use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::time::timeout;

use self::batches::Batches;
use self::context::{Context, Status, Transfer};
use self::queue::QueueReader;
use self::stream::StreamReader;
use crate::error::Error;
use crate::output::note;
use crate::rabbitmq::connections::Slot;

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const PAUSE_AFTER_TROUBLE: Duration = Duration::from_secs(1);

enum Reader {
    Queue(QueueReader),
    Stream(StreamReader),
}

/// Takes the queue over from any earlier run. From then on, Leveret holds back what publishers send to it.
pub(crate) async fn claim(cx: &Context, transfer: &Transfer) -> Result<(), Error> {
    let slot = cx.connections.slot_of(&transfer.name);
    // The lock comes first, so that a run which is alive is not displaced.
    slot.lock().await.connection().await?;
    Batches::claim(cx, transfer).await
}

/// Returns when the run stops, or when this queue cannot go on.
pub(crate) async fn run(cx: Rc<Context>, transfer: Rc<Transfer>) {
    let mut reader = match transfer.listed.borrow().is_stream() {
        true => Reader::Stream(StreamReader::default()),
        false => Reader::Queue(QueueReader::new(&transfer)),
    };
    let (slot, mut batches, mut pause) = (cx.connections.slot_of(&transfer.name), None, SHORTEST_PAUSE);
    while !cx.is_stopping.get() {
        let mut slot = slot.lock().await;
        let permit = cx.turns.acquire().await;
        if cx.is_stopping.get() {
            break;
        }
        let (began, moved_before) = (Instant::now(), transfer.moved.get());
        let status = match turn(&cx, &transfer, &mut slot, &mut reader, &mut batches).await {
            Ok(status) => status,
            Err(error) => {
                // Leveret knows what has been stored, so the next turn goes on as a new run would.
                batches = None;
                slot.close().await;
                if error.is_temporary() {
                    Status::Trouble(error.to_string())
                } else {
                    Status::Failed(explain(&cx, &transfer, error).await)
                }
            }
        };
        drop((permit, slot));
        let is_empty = status == Status::Empty || (status == Status::Consumed && transfer.left.get() == 0);
        transfer.empty_at.set(is_empty.then_some(began));
        announce(&transfer, &status);
        pause = match status {
            Status::Failed(_) => return,
            Status::Moving => continue,
            Status::Trouble(_) => PAUSE_AFTER_TROUBLE,
            // Publishers must not fill the holding queue faster than its messages are let in.
            _ if batches.as_ref().is_some_and(|it| it.due_through.is_some() && it.latest.consumers > 0) => {
                SHORTEST_PAUSE
            }
            _ if transfer.moved.get() > moved_before => SHORTEST_PAUSE,
            // An empty stream takes long to tell, and others share its connection.
            _ => (pause * 2).min(cx.longest_pause.get()).max((began.elapsed() * 4).min(LONGEST_PAUSE)),
        };
        _ = timeout(pause, transfer.wake.notified()).await;
    }
    if let Some(batches) = &mut batches {
        // Without it, the next run only takes more care.
        _ = batches.save_if_changed().await;
    }
}

async fn turn<'a>(
    cx: &'a Context,
    transfer: &'a Transfer,
    slot: &mut Slot,
    reader: &mut Reader,
    batches: &mut Option<Batches<'a>>,
) -> Result<Status, Error> {
    if !transfer.is_claimed.get() {
        slot.connection().await?;
        Batches::claim(cx, transfer).await?;
    }
    let batches = match batches {
        Some(batches) => batches,
        None => batches.insert(Batches::load(cx, transfer).await?),
    };
    if let Some(sequence) = batches.due_through
        && !batches.release(sequence).await?
    {
        return Ok(Status::Full);
    }
    // Whatever was held by now was published after all that the turn finds in RabbitMQ.
    let held_through = transfer.held_through.get();
    let (status, may_release) = match reader {
        _ if !transfer.is_listed.get() => (Status::Empty, true),
        _ if cx.has_alarm.get() => (Status::Alarm, false),
        Reader::Queue(reader) => reader.turn(transfer, slot, batches).await?,
        Reader::Stream(reader) => reader.turn(cx, transfer, slot, batches).await?,
    };
    if status != Status::Moving {
        batches.save_if_changed().await?;
    }
    if let Some(sequence) = held_through.filter(|_| may_release) {
        let has_room = batches.release(sequence).await?;
        transfer.held_through.update(|latest| latest.filter(|&latest| latest > sequence));
        if !has_room {
            return Ok(Status::Full);
        }
    }
    Ok(status)
}

/// Leveret forgets a migration with its queue, and then refuses each step in another way.
async fn explain(cx: &Context, transfer: &Transfer, error: Error) -> String {
    if matches!(error, Error::Leveret(_))
        && cx.leveret.migration(&transfer.name).await.is_err_and(|it| it.status() == Some(404))
    {
        return "it was deleted in Leveret during this run. Run this again to move what RabbitMQ still has"
            .into();
    }
    error.to_string()
}

fn announce(transfer: &Transfer, status: &Status) {
    if transfer.status.replace(status.clone()) != *status {
        match status {
            Status::Trouble(cause) => note(format!("{}: {cause}. Trying again.", transfer.name)),
            Status::Failed(cause) => note(format!("{} cannot go on: {cause}", transfer.name)),
            _ => {}
        }
    }
}
