//! Giving out the chosen messages a part at a time, and changing nothing.

use leveret_model::{Actor, Error, Export, ExportPart, MessageHolder};

use super::selector::Selector;
use crate::admin::slice::Step;
use crate::admin::walk::cursor;
use crate::runtime::Context;
use crate::state::State;
use crate::topology::caller::Caller;

/// A part ends once it has this much, or has passed over this many messages.
const PART_BYTES: usize = 1 << 20;
const MAX_EXAMINED: usize = 100_000;

pub(in crate::admin) struct ExportJob {
    actor: Actor,
    vhost: String,
    holder: MessageHolder,
    selector: Selector,
    limit: usize,
    part: ExportPart,
    bytes: usize,
    examined: usize,
}

impl ExportJob {
    pub fn new(actor: Actor, export: Export, state: &State, cx: &Context) -> Result<Self, Error> {
        let Export { vhost, holder, selection, after, limit } = export;
        let id = Caller::of(&state.catalog, &actor, &vhost)?.holder_to_read(state, &holder)?;
        let selector = Selector::new(selection, after.as_deref(), state, cx, id)?;
        let part = ExportPart { as_of: selector.as_of(), ..ExportPart::default() };
        Ok(Self { actor, vhost, holder, selector, limit, part, bytes: 0, examined: 0 })
    }

    pub fn step(&mut self, state: &mut State, cx: &mut Context) -> Result<Step<ExportPart>, Error> {
        let id = Caller::of(&state.catalog, &self.actor, &self.vhost)?.holder_to_read(state, &self.holder)?;
        let (found, step) = self.selector.next_slice(&mut state.queues[id], cx);
        for (position, message) in found {
            if self.part.messages.len() >= self.limit
                || self.bytes >= PART_BYTES
                || self.examined >= MAX_EXAMINED
            {
                self.part.next = self.selector.last().map(cursor);
                return Ok(Step::Done(std::mem::take(&mut self.part)));
            }
            self.selector.pass(position);
            self.examined += 1;
            if self.selector.matches(state, id, &message) {
                self.bytes += message.encoded_len();
                self.part.messages.push((cursor(position), message));
            }
        }
        Ok(step.map(|()| std::mem::take(&mut self.part)))
    }
}
