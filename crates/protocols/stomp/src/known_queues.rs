//! The `/queue` destinations that a connection has used.
//!
//! The first use declares the queue. After that, each read that uses it begins with `EnsureQueue`, which needs no reply.
//! So a queue that was deleted before a SEND arrived is there again when the SEND is carried out.

use std::collections::HashMap;

use leveret_model::{Name, QueueDeclaration, SessionRequest};

use crate::requests::Requests;

/// Beyond this, the queues that can be declared again from their names alone are forgotten first.
const MAX_BYTES: usize = 1 << 20;

#[derive(Debug)]
struct Known {
    declaration: QueueDeclaration,
    ensured_in_round: u64,
}

#[derive(Debug, Default)]
pub(crate) struct KnownQueues {
    by_name: HashMap<Name, Known>,
    round: u64,
    /// The queue that was used last in this round. It spares most messages the lookup.
    latest: Option<Name>,
    bytes: usize,
}

fn bytes_of(declaration: &QueueDeclaration) -> usize {
    2 * size_of::<(Name, Known)>() + declaration.name.len() + declaration.arguments.len()
}

fn is_plain(declaration: &QueueDeclaration) -> bool {
    declaration.durable
        && !declaration.exclusive
        && !declaration.auto_delete
        && declaration.arguments.is_empty()
}

impl KnownQueues {
    /// Any of the queues may have been deleted since the last use.
    pub fn begin_round(&mut self) {
        self.round += 1;
        self.latest = None;
    }

    /// Makes sure that the queue exists for the requests that follow. `declare` is called on its first use.
    #[inline]
    pub fn ensure(
        &mut self,
        name: &[u8],
        requests: &mut Requests<'_>,
        declare: impl FnOnce() -> QueueDeclaration,
    ) {
        if self.latest.as_deref() == Some(name) {
            return;
        }
        if let Some(Known { declaration, ensured_in_round }) = self.by_name.get_mut(name) {
            if std::mem::replace(ensured_in_round, self.round) != self.round {
                requests.push(SessionRequest::EnsureQueue(Box::new(declaration.clone())));
            }
            self.latest = Some(declaration.name.clone());
        } else {
            let declaration = declare();
            requests.push(SessionRequest::DeclareQueue(Box::new(declaration.clone())));
            self.insert(declaration);
        }
    }

    /// If the queue is known and has to be declared again, it is to be as this says, unless this says nothing.
    pub fn update(&mut self, declaration: &QueueDeclaration) {
        if let Some(known) = self.by_name.get_mut(&declaration.name).filter(|_| !is_plain(declaration)) {
            self.bytes = self.bytes - bytes_of(&known.declaration) + bytes_of(declaration);
            known.declaration = declaration.clone();
        }
    }

    pub fn declaration_of(&self, name: &[u8]) -> Option<&QueueDeclaration> {
        self.by_name.get(name).map(|known| &known.declaration)
    }

    fn insert(&mut self, declaration: QueueDeclaration) {
        if self.bytes > MAX_BYTES {
            self.by_name.retain(|_, known| !is_plain(&known.declaration));
            self.bytes = self.by_name.values().map(|known| bytes_of(&known.declaration)).sum();
            if self.bytes > MAX_BYTES / 2 {
                (self.by_name, self.bytes) = (HashMap::new(), 0);
            }
        }
        self.bytes += bytes_of(&declaration);
        self.by_name.insert(declaration.name.clone(), Known { declaration, ensured_in_round: self.round });
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes
    }
}
