//! Replaying, moving, copying, deleting and editing messages.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use leveret_model::{
    Command, Edit, Export, ExportPart, Message, MessageState, Name, Repair, RepairAction, RepairOutcome,
    Selection, Target,
};
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::selection::{Choice, To};
use crate::message_file::properties::patched;
use crate::preconditions::MAX_MESSAGES;
use crate::query::{Parameter, Query};
use crate::reply::{self, Reply, Whole};
use crate::request::Request;
use crate::views::message::Encoding;
use crate::views::repair::Outcome;
use crate::{Error, lenient};

pub(crate) const ID: Parameter = Parameter::text("id", "Only the messages with this `message_id`.");

pub(crate) enum Repaired {
    Ended(Box<Outcome>),
    Started(Started),
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "StartedRepair")]
pub(crate) struct Started {
    /// For `repairs/VHOST/ID`.
    id: String,
}

impl Reply for Repaired {
    fn outcomes(schemas: &mut SchemaGenerator) -> Vec<reply::Outcome> {
        vec![
            (StatusCode::OK, "It has ended.", Some(schemas.subschema_for::<Outcome>())),
            (StatusCode::ACCEPTED, "It goes on in the background.", Some(schemas.subschema_for::<Started>())),
        ]
    }

    fn render(self, query: &Query) -> Result<Response, Error> {
        match self {
            Self::Ended(outcome) => Whole(*outcome).render(query),
            Self::Started(started) => {
                Ok((StatusCode::ACCEPTED, Whole(started).render(query)?).into_response())
            }
        }
    }
}

fn repair_of(request: &Request, selection: Selection, action: RepairAction) -> Repair {
    Repair { holder: request.holder(), selection, ..Repair::new(request.vhost(), "", action) }
}

async fn run(request: &Request, mut choice: Choice, action: RepairAction) -> Result<Repaired, Error> {
    request.query.allow_only(&[])?;
    let mut selection = choice.take_selection()?;
    if matches!(action, RepairAction::Replay(_)) {
        selection.state.get_or_insert(MessageState::Ready);
    }
    let Choice { limit, rate, dry_run, background, max_duplicates, only_to, .. } = choice;
    if rate == Some(0) || (dry_run && background) {
        let complaint =
            if rate == Some(0) { "rate must be 1 or more" } else { "a dry run cannot run in the background" };
        return Err(Error::bad_request(complaint));
    }
    let (verb, only_to) =
        (action.words().0, only_to.map(|names| names.iter().map(|it| it.as_str().into()).collect()));
    let repair = Repair {
        limit,
        per_second: rate,
        max_duplicates,
        only_to,
        is_dry_run: dry_run,
        ..repair_of(request, selection, action)
    }
    .into();
    Ok(match background {
        true => Repaired::Started(Started {
            id: request.act::<Name>(Command::StartRepair(repair)).await?.to_string(),
        }),
        false => {
            Repaired::Ended(Outcome::new(request.act(Command::Repair(repair)).await?, verb, dry_run).into())
        }
    })
}

fn required_target(choice: &mut Choice) -> Result<Target, Error> {
    choice.require_condition()?;
    choice.to.take().ok_or_else(|| Error::bad_request("to is missing"))?.target()
}

pub(crate) async fn replay(request: Request, mut choice: Choice) -> Result<Repaired, Error> {
    let target = choice.to.take().map(To::target).transpose()?;
    run(&request, choice, RepairAction::Replay(target)).await
}

pub(crate) async fn move_to(request: Request, mut choice: Choice) -> Result<Repaired, Error> {
    let target = required_target(&mut choice)?;
    run(&request, choice, RepairAction::Move(target)).await
}

pub(crate) async fn copy_to(request: Request, mut choice: Choice) -> Result<Repaired, Error> {
    let target = required_target(&mut choice)?;
    run(&request, choice, RepairAction::Copy(target)).await
}

pub(crate) async fn delete(request: Request, choice: Choice) -> Result<Repaired, Error> {
    choice.require_condition()?;
    if choice.to.is_some() {
        return Err(Error::bad_request("a deletion takes no to"));
    }
    run(&request, choice, RepairAction::Delete).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Changes {
    /// The one that a peek gave for the message.
    cursor: Option<String>,
    /// Or its `message_id`, if no other message in the queue has that.
    id: Option<String>,
    /// Without one, the body stays.
    payload: Option<String>,
    #[serde(default)]
    payload_encoding: Encoding,
    /// Only those that change, and in `headers` only the headers that do. Null removes one.
    #[serde(default)]
    properties: Map<String, Value>,
    /// By default where a replay would send it, or else the back of its own queue.
    to: Option<To>,
    #[serde(default, deserialize_with = "lenient::scalar")]
    dry_run: bool,
}

fn no_such_message() -> Error {
    Error::new(StatusCode::NOT_FOUND, "not_found", "no such message is ready or waiting in the queue")
}

/// The only message of the selection, with its cursor.
async fn only_message(request: &Request, selection: &mut Selection) -> Result<(String, Message), Error> {
    let (mut found, mut after) = (Vec::new(), None);
    loop {
        let (vhost, holder) = (request.vhost().into(), request.holder());
        let export = Export { vhost, holder, selection: selection.clone(), after, limit: 2 };
        let ExportPart { messages, next, as_of } = request.act(Command::Export(export.into())).await?;
        found.extend(messages);
        (selection.as_of, after) = (Some(as_of), next);
        match (found.len(), &after) {
            (2.., _) => {
                return Err(Error::bad_request("several messages have that id; give the cursor of one"));
            }
            (_, None) => return found.pop().ok_or_else(no_such_message),
            _ => {}
        }
    }
}

pub(crate) async fn edit(request: Request, changes: Changes) -> Result<Whole<Outcome>, Error> {
    request.query.allow_only(&[])?;
    let Changes { cursor, id, payload, payload_encoding, properties, to, dry_run } = changes;
    if cursor.is_some() == id.is_some() {
        return Err(Error::bad_request("give either the cursor or the id of the message"));
    }
    let mut selection =
        Selection { cursors: cursor.map(|it| vec![it]), ids: id.map(|it| vec![it]), ..Selection::default() };
    let (cursor, message) = only_message(&request, &mut selection).await?;
    selection.cursors = Some(vec![cursor]);
    let edit = Edit {
        properties: patched(message.envelope().properties, properties)?,
        body: payload.map(|payload| payload_encoding.decode(payload)).transpose()?,
    };
    let action = RepairAction::Edit(edit, to.map(To::target).transpose()?);
    let repair = Repair { is_dry_run: dry_run, ..repair_of(&request, selection, action) };
    match request.act(Command::Repair(repair.into())).await? {
        RepairOutcome { examined: 0, stopped: None, .. } => Err(no_such_message()),
        outcome => Ok(Whole(Outcome::new(outcome, "edit", dry_run))),
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Cancelled {
    cancelled: u64,
}

pub(crate) async fn cancel(request: Request) -> Result<Whole<Cancelled>, Error> {
    request.query.allow_only(&[ID, MAX_MESSAGES])?;
    let cancelled = match request.query.text(ID) {
        None => {
            let (vhost, exchange) = (request.vhost().into(), request.exchange("exchange").into());
            request.act(Command::CancelDelayed { vhost, exchange }).await?
        }
        Some(id) => {
            let selection = Selection { ids: Some(vec![id.into()]), ..Selection::default() };
            let repair = repair_of(&request, selection, RepairAction::Delete);
            request.act::<RepairOutcome>(Command::Repair(repair.into())).await?.done
        }
    };
    Ok(Whole(Cancelled { cancelled }))
}
