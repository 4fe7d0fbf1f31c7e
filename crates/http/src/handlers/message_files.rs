//! Exporting messages to a file, and importing them from one.

use std::time::Instant;

use axum::body::{Body, BodyDataStream};
use futures_lite::StreamExt;
use leveret_model::{
    AUDITED_IDS, Actor, ArrayBuf, AuditEvent, Command, Export, ExportPart, Name, QueueId, TableBuf, Value,
};

use super::selection::Choice;
use crate::body::{JSON_LINES, Payload, in_time};
use crate::message_file::line;
use crate::message_file::reader::Reader;
use crate::query::Parameter;
use crate::reply::Whole;
use crate::request::Request;
use crate::route::run_blocking;
use crate::streamed::{Download, Part, Parts};
use crate::views::repair::Outcome;
use crate::{Error, Role};

pub(crate) const DRY_RUN: Parameter =
    Parameter::flag("dry_run", "Only check the file, and count its messages.");
/// Of the smallest messages, a megabyte would hold up other traffic.
const STAGED_AT_ONCE: usize = 2048;

struct MessageParts {
    /// Its limit is what is left of `limit`.
    export: Export,
    limit: Option<u64>,
    /// Those of the first messages, for the audit trail.
    ids: Vec<Name>,
}

impl Parts for MessageParts {
    async fn next(&mut self, request: &Request) -> Result<Part, Error> {
        let export = &mut self.export;
        let ExportPart { messages, next, as_of } =
            request.act(Command::Export(export.clone().into())).await?;
        (export.selection.as_of, export.after, export.limit) =
            (Some(as_of), next, export.limit - messages.len());
        let (count, is_last) = (messages.len() as u64, export.after.is_none() || export.limit == 0);
        let ids = messages.iter().filter_map(|(_, message)| message.envelope().message_id());
        self.ids.extend(ids.take(AUDITED_IDS - self.ids.len()).map(Name::from));
        let write_all = move || {
            let mut bytes = Vec::new();
            messages.iter().for_each(|(_, message)| line::write(message, &mut bytes));
            Ok(bytes)
        };
        Ok(Part { bytes: run_blocking(write_all).await?, count, is_last })
    }

    fn describe(&self, _: &Request, count: u64) -> AuditEvent {
        let Export { vhost, holder, selection, .. } = &self.export;
        let ids: ArrayBuf = self.ids.iter().map(|id| Value::Text(id)).collect();
        let selection = selection.describe(self.limit);
        AuditEvent::new("messages.exported", holder.kind(), holder.name().as_bytes())
            .within(vhost.as_bytes())
            .with_messages(count)
            .with_details(&TableBuf::of([
                ("selection", Value::Table(selection.as_table())),
                ("ids", ids.as_value()),
            ]))
    }
}

pub(crate) async fn export(request: Request, mut choice: Choice) -> Result<Download, Error> {
    request.query.allow_only(&[])?;
    let limits_targets = choice.max_duplicates.is_some() || choice.only_to.is_some();
    if limits_targets || choice.to.is_some() || choice.rate.is_some() || choice.dry_run || choice.background {
        return Err(Error::bad_request(
            "an export takes no to, only_to, max_duplicates, rate, dry_run or background",
        ));
    }
    let (selection, limit) =
        (choice.take_selection()?, choice.limit.map_or(usize::MAX, |limit| limit as usize));
    let export =
        Export { vhost: request.vhost().into(), holder: request.holder(), selection, after: None, limit };
    Download::begin(request, MessageParts { export, limit: choice.limit, ids: Vec::new() }, JSON_LINES).await
}

/// Drops what has been staged, unless it has been committed by then.
struct Staging<'a>(&'a Request, QueueId);

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        let Self(request, id) = *self;
        request
            .api
            .handle()
            .execute_unawaited(request.requester(Actor::Operator), Command::AbandonMessageImport(id));
    }
}

pub(crate) async fn import(request: Request, body: Body) -> Result<Whole<Outcome>, Error> {
    let mut chunks = body.into_data_stream();
    let outcome = import_from(&request, &mut chunks).await;
    // A client that is still sending would see a broken connection, and not the refusal.
    _ = in_time(async { while let Some(Ok(_)) = chunks.next().await {} }).await;
    outcome
}

async fn import_from(request: &Request, chunks: &mut BodyDataStream) -> Result<Whole<Outcome>, Error> {
    let began = Instant::now();
    request.query.allow_only(&[DRY_RUN])?;
    let (is_dry_run, queue) = (request.query.flag(DRY_RUN)?, request.segment("queue"));
    let begin = Command::BeginMessageImport { vhost: request.vhost().into(), queue: queue.into() };
    // The body cannot be read twice, so the route cannot run this again once a backend has answered.
    let staging = loop {
        let begun = request.act(begin.clone()).await;
        if begun.is_ok() || !request.caller.answer_questions(&request.api).await {
            break Staging(request, begun?);
        }
    };
    let mut reader = Reader::new(queue, Payload::Lines.limit_bytes(request.api.handle().config()));
    let mut is_last = false;
    while !is_last {
        let chunk = in_time(chunks.try_next()).await?.map_err(Error::bad_request)?;
        is_last = chunk.is_none();
        if reader.add(chunk.as_deref())? {
            let mut messages;
            (messages, reader) = run_blocking(move || Ok((reader.parse(is_last)?, reader))).await?;
            while !messages.is_empty() {
                let slice = messages.drain(..messages.len().min(STAGED_AT_ONCE)).collect();
                request.act::<()>(Command::StageMessages(staging.1, slice)).await?;
            }
        }
    }
    request.require_again(Role::Management, began).await?;
    let outcome = request.act(Command::CommitMessageImport { staging: staging.1, is_dry_run }).await?;
    Ok(Whole(Outcome::new(outcome, "import", is_dry_run)))
}
