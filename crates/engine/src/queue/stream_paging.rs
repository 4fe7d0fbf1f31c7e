//! Reading streams' chunks back from disk, ahead of each reader. It is the counterpart of `paging`.

use leveret_model::{Message, MessageId, QueueId};

use super::Queue;
use super::paging::ReadRequest;
use super::table::Queues;
use crate::catalog::Catalog;
use crate::runtime::Context;
use crate::runtime::log_event::LogEvent;
use crate::runtime::replay_pace::PACED_READ_BYTES;
use crate::storage::cache::OVERHEAD_BYTES;
use crate::storage::cache::chunks::ChunkCache;
use crate::storage::cache::read_back::MAX_READ_BYTES;
use crate::stream::log::Log;

/// A reader needs no more ahead of it to keep the disk busy.
const MAX_AHEAD_BYTES: usize = 3 * MAX_READ_BYTES;

/// Adds one read of the chunks that are not in memory, unless about `ahead_bytes` from `offset` on are.
fn add_lacking(request: &mut ReadRequest, log: &Log, cache: &ChunkCache, offset: u64, ahead_bytes: usize) {
    let (bytes, mut seen_bytes, mut added_bytes) = (ahead_bytes.min(MAX_READ_BYTES), 0, 0);
    let chunks = log.index().blocks_from(offset).flat_map(|block| {
        let usual_bytes = (block.bytes / u64::from(block.chunks)) as usize + OVERHEAD_BYTES;
        block.chunks_from(offset).map(move |chunk| (chunk.id, usual_bytes))
    });
    for (id, chunk_bytes) in chunks.take_while(|(id, _)| !cache.is_new(*id)) {
        if cache.get(id).is_none() && log.is_readable(id) {
            request.ids.push(id);
            added_bytes += chunk_bytes;
        }
        seen_bytes += chunk_bytes;
        if added_bytes >= bytes || seen_bytes >= ahead_bytes + if added_bytes > 0 { bytes } else { 0 } {
            break;
        }
    }
    request.max_bytes += added_bytes;
}

/// One read for the readers that have waited longest. `finish_read` must follow.
pub(crate) fn plan_read(queues: &mut Queues, cx: &mut Context, is_paced: bool) -> Option<ReadRequest> {
    let (bytes_each, bytes_for_all) = cx.storage.chunks.read_allowance(cx.scheduler.stream_reads.len());
    let most = if is_paced { PACED_READ_BYTES } else { usize::MAX };
    let (bytes_each, bytes_for_all) = (bytes_each.min(most), bytes_for_all.min(most));
    let mut request = ReadRequest::empty();
    while request.max_bytes <= bytes_for_all
        && let Some((id, offset)) = cx.scheduler.stream_reads.pop()
    {
        let Some(stream) = queues.get(id).and_then(Queue::stream) else { continue };
        let planned = request.ids.len();
        add_lacking(&mut request, &stream.log, &cx.storage.chunks, offset, bytes_each.min(MAX_AHEAD_BYTES));
        if request.ids.len() > planned {
            request.streams.push(id);
        } else {
            wake(queues, cx, id);
        }
    }
    if is_paced {
        cx.scheduler.replay_pace.count(request.max_bytes, &mut cx.scheduler.timers, cx.now);
    }
    request.streams.sort_unstable();
    request.streams.dedup();
    request.sorted()
}

fn wake(queues: &mut Queues, cx: &mut Context, id: QueueId) {
    if let Some(stream) = queues.get_mut(id).and_then(Queue::stream_mut) {
        stream.readers.read_finished();
        cx.scheduler.schedule(id);
    }
}

/// Takes each chunk that was read, or why it cannot be.
pub(crate) fn finish_read(
    queues: &mut Queues,
    catalog: &Catalog,
    cx: &mut Context,
    request: ReadRequest,
    answers: Vec<(MessageId, Result<Message, String>)>,
) {
    let mut chunks = Vec::with_capacity(answers.len());
    for (id, answer) in answers {
        match answer {
            Ok(chunk) => chunks.push((id, chunk)),
            Err(cause) => {
                for &stream in &request.streams {
                    if let Some(queue) = queues.get_mut(stream)
                        && let Some(chunk) = queue.stream_mut().and_then(|it| it.log.mark_unreadable(id))
                    {
                        cx.log.push(LogEvent::ChunkUnreadable {
                            vhost: catalog[queue.vhost()].name().clone(),
                            stream: queue.name().clone(),
                            first_offset: chunk.first_offset,
                            last_offset: chunk.end_offset() - 1,
                            cause: cause.clone(),
                        });
                    }
                }
            }
        }
    }
    cx.counts.disk.reads += chunks.len() as u64;
    cx.storage.chunks.loaded(chunks);
    request.streams.into_iter().for_each(|id| wake(queues, cx, id));
}

/// Whether `finish_read` would give the chunk up, were it unreadable.
pub(crate) fn is_needed(queues: &Queues, request: &ReadRequest, id: MessageId) -> bool {
    let mut streams = request.streams.iter().filter_map(|&stream| queues.get(stream)?.stream());
    streams.any(|stream| stream.log.index().chunk_with_id(id).is_some())
}
