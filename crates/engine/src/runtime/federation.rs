//! The exchanges and queues that a policy federates, and which of them have changed since their links were told.
//!
//! Nothing here is journalled: a start applies the policies again, and so reports each of them as changed.

use std::collections::BTreeSet;

use leveret_model::federation::UpstreamChoice;
use leveret_model::{Destination, Map, QueueId};

#[derive(Debug)]
pub(crate) struct Member {
    pub upstreams: UpstreamChoice,
    /// It is an empty queue with an idle consumer.
    pub wants_messages: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Federated {
    members: Map<Destination, Member>,
    changed: BTreeSet<Destination>,
}

impl Federated {
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn get(&self, id: Destination) -> Option<&Member> {
        self.members.get(&id)
    }

    pub fn ids(&self) -> impl Iterator<Item = Destination> {
        self.members.keys().copied()
    }

    /// Without upstreams, it is federated no more.
    pub fn set(&mut self, id: Destination, upstreams: Option<UpstreamChoice>) {
        if self.get(id).map(|member| &member.upstreams) == upstreams.as_ref() {
            return;
        }
        let wants_messages = self.members.remove(&id).is_some_and(|member| member.wants_messages);
        self.members.extend(upstreams.map(|upstreams| (id, Member { upstreams, wants_messages })));
        self.changed.insert(id);
    }

    pub fn set_demand(&mut self, queue: QueueId, wants_messages: bool) {
        let id = Destination::Queue(queue);
        if let Some(member) = self.members.get_mut(&id).filter(|it| it.wants_messages != wants_messages) {
            member.wants_messages = wants_messages;
            self.changed.insert(id);
        }
    }

    /// It is no error if it is not federated.
    pub fn note_change(&mut self, id: Destination) {
        if self.members.contains_key(&id) {
            self.changed.insert(id);
        }
    }

    pub fn note_change_of_all(&mut self) {
        self.changed.extend(self.members.keys());
    }

    #[inline]
    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn take_changes(&mut self) -> BTreeSet<Destination> {
        std::mem::take(&mut self.changed)
    }
}
