//! The broker's side of `leveret migrate`.

use axum::body::Bytes;
use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use leveret_engine::MigrationView;
use leveret_model::{Actor, Command, ErrorKind, MigrationStep, Name};
use schemars::JsonSchema;
use serde::Serialize;

use crate::Error;
use crate::api::SLICE;
use crate::query::Parameter;
use crate::reply::{Done, Whole};
use crate::request::Request;
use crate::route::run_blocking;

pub(crate) const HELD: Parameter =
    Parameter::flag("held", "Only the queues for which messages are held back.");

#[derive(Serialize, JsonSchema)]
pub(crate) struct Migrations {
    /// Every message that is held back now has a sequence number up to this one.
    sequence: u64,
    /// Publishers are blocked, so no more messages should be moved.
    has_alarm: bool,
    max_message_size: u64,
    queues: Vec<QueueMigration>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct QueueMigration {
    vhost: String,
    queue: String,
    /// The id of the cluster that the messages come from.
    source: String,
    /// Until then, what others send to the queue is held back.
    is_finished: bool,
    /// The number of the last batch.
    batch: u64,
    moved: u64,
    possible_duplicates: u64,
    held: u64,
    messages: u64,
    consumers: usize,
    /// How many more messages its length limit allows. Null without a limit.
    room: Option<u64>,
    room_bytes: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct MigrationDetails {
    #[serde(flatten)]
    summary: QueueMigration,
    /// Where the next run goes on, in base64.
    position: String,
    /// The first 16,384 of the possible duplicates.
    descriptions: Vec<String>,
}

impl From<MigrationView> for QueueMigration {
    fn from(
        MigrationView { vhost, queue, progress, held, messages, consumers, room }: MigrationView,
    ) -> Self {
        let [room, room_bytes] = [room.0, room.1].map(|it| Some(it).filter(|&it| it <= i64::MAX as u64));
        Self {
            vhost: vhost.to_string(),
            queue: queue.to_string(),
            source: progress.source.to_string(),
            is_finished: progress.run.is_none(),
            batch: progress.batch,
            moved: progress.moved,
            possible_duplicates: progress.possible_duplicates,
            held,
            messages,
            consumers,
            room,
            room_bytes,
        }
    }
}

pub(crate) async fn list(request: Request) -> Result<Whole<Migrations>, Error> {
    let only_held = request.query.flag(HELD)?;
    let (mut all, ids) = request.read(|engine| {
        let migrations = engine.migrations();
        let all = Migrations {
            sequence: migrations.last_sequence(),
            has_alarm: engine.status().has_alarm(),
            max_message_size: engine.settings().max_message_size,
            queues: Vec::new(),
        };
        (all, if only_held { migrations.with_held_messages() } else { engine.topology().queue_ids(None) })
    })?;
    for slice in ids.chunks(SLICE) {
        let views = request
            .read(|engine| Vec::from_iter(slice.iter().filter_map(|&id| engine.migrations().view(id))))?;
        all.queues.extend(views.into_iter().map(QueueMigration::from));
        tokio::task::yield_now().await;
    }
    all.queues.sort_unstable_by(|one, other| (&one.vhost, &one.queue).cmp(&(&other.vhost, &other.queue)));
    Ok(Whole(all))
}

pub(crate) async fn show(request: Request) -> Result<Whole<MigrationDetails>, Error> {
    let (view, descriptions) = request.find(|engine| {
        let id = engine.topology().queue_id(request.vhost(), request.segment("queue"))?;
        Some((engine.migrations().view(id)?, engine.migrations().possible_duplicates(id).to_vec()))
    })?;
    Ok(Whole(MigrationDetails {
        position: BASE64_STANDARD.encode(&view.progress.position),
        descriptions: descriptions.iter().map(Name::to_string).collect(),
        summary: view.into(),
    }))
}

pub(crate) async fn step(request: Request, body: Bytes) -> Result<Whole<QueueMigration>, Error> {
    let malformed =
        |cause| Error::bad_request(format_args!("the body is not a step of a migration: {cause}"));
    let step = run_blocking(move || minicbor::decode(&body).map_err(malformed)).await?;
    take(&request, step).await?;
    let view = request.find(|engine| {
        engine.migrations().view(engine.topology().queue_id(request.vhost(), request.segment("queue"))?)
    })?;
    Ok(Whole(view.into()))
}

pub(crate) async fn finish(request: Request) -> Result<Done, Error> {
    take(&request, MigrationStep::Finish).await.map(|()| Done)
}

async fn take(request: &Request, step: MigrationStep) -> Result<(), Error> {
    let (vhost, queue) = (request.vhost().into(), request.segment("queue").into());
    let outcome =
        request.execute(Actor::Operator, Command::Migrate { vhost, queue, step: step.into() }).await?;
    outcome.map_err(|error| match error.kind {
        // Not 503, which asks for the same request again.
        ErrorKind::ResourceExhausted => Error::new(StatusCode::CONFLICT, "queue_full", error.reason),
        _ => error.into(),
    })
}
