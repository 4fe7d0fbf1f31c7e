//! What an operator does with streams: reading one, setting a stored offset, and creating a super stream.

use leveret_model::{
    Access, Actor, Arguments, Error, Name, ReadStream, StreamPage, StreamRefusal, TableBuf, Value,
};

use super::slice::Step;
use crate::runtime::Context;
use crate::state::State;
use crate::stream::options::check_reference;
use crate::stream::scan::{Found, Place, Scan, Wanted};
use crate::topology::caller::Caller;
use crate::topology::streams;

pub(super) struct ReadStreamJob {
    actor: Actor,
    read: ReadStream,
    scan: Option<Scan>,
    page: StreamPage,
    bytes: usize,
}

impl ReadStreamJob {
    pub fn new(actor: Actor, read: ReadStream) -> Self {
        Self { actor, read, scan: None, page: StreamPage::default(), bytes: 0 }
    }

    /// Looks at one chunk.
    pub fn step(&mut self, state: &State, cx: &mut Context) -> Result<Step<StreamPage>, Error> {
        let ReadStream { vhost, stream, start, limit, max_bytes } = &mut self.read;
        let id = Caller::of(&state.catalog, &self.actor, vhost)?.stream_to(
            state,
            Access::Read,
            stream.as_bytes(),
        )?;
        let log = &state.queues[id].stream().expect("it has been found to be a stream").log;
        let scan = self.scan.get_or_insert_with(|| Scan::new(Place::of(*start, log.index())));
        if *limit > 0 && self.bytes < *max_bytes {
            match scan.next(log, cx, Wanted { max_count: Some(*limit), ..Wanted::ALL }) {
                Found::Slice(_, slice) => {
                    *limit -= slice.count;
                    self.bytes += slice.chunk.encoded_len();
                    self.page.slices.push(slice);
                    return Ok(Step::Continue);
                }
                Found::Nothing => return Ok(Step::Continue),
                Found::Reading | Found::TooLarge => return Ok(Step::Wait),
                Found::End => {}
            }
        }
        let next_offset = scan.place.offset;
        let has_more = log.index().chunk_from(next_offset).is_some();
        Ok(Step::Done(StreamPage { next_offset, has_more, ..std::mem::take(&mut self.page) }))
    }
}

pub(super) fn create_super_stream(
    state: &mut State,
    cx: &mut Context,
    caller: &Caller,
    name: &Name,
    partitions: &[(Name, Name)],
    arguments: &Arguments,
) -> Result<(), Error> {
    streams::create_super_stream(state, cx, caller, name, partitions, arguments).map_err(|refusal| {
        match refusal {
            StreamRefusal::Error(error) => error,
            _ => Error::invalid(format!(
                "the exchange '{name}', or a queue with a partition's name, exists already"
            )),
        }
    })
}

/// Without an offset, the name is forgotten.
pub(super) fn set_next_offset(
    state: &mut State,
    cx: &mut Context,
    caller: &Caller,
    (stream, name): (&str, Name),
    offset: Option<u64>,
) -> Result<(), Error> {
    let id = caller.stream_to(state, Access::Read, stream.as_bytes())?;
    let stream = state.queues.stream_mut(id);
    check_reference(&name)?;
    let before = stream.log.references().next_offset(&name);
    if stream.readers.is_in_use(&name) {
        return Err(Error::invalid(format!("a consumer with the name '{name}' is reading; stop it first")));
    } else if offset.is_none() && before.is_none() {
        return Err(Error::missing("stored offset for", &name));
    }
    stream.log.references().check_room_for_offset(&name)?;
    stream.log.set_next_offset(&mut cx.storage.journal, &name, offset);
    let number = |offset: Option<u64>| offset.map(|it| Value::Integer(it.try_into().unwrap_or(i64::MAX)));
    let details = TableBuf::of_present([
        ("consumer", Some(Value::Text(&name))),
        ("next_offset_before", number(before)),
        ("next_offset", number(offset)),
    ]);
    state.audit(cx, true, |it| {
        [it.about_queue("queue.offset.set", it.queues[id].definition()).with_details(&details)]
    });
    Ok(())
}
