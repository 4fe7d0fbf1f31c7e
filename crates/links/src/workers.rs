//! Keeping one task for each link that is defined.

use std::collections::BTreeMap;

use tokio::task::JoinSet;

use crate::registry::Registration;
use crate::{LinkName, Links};

/// With another definition, it is another link.
pub(crate) struct Workers<Definition> {
    links: Links,
    running: BTreeMap<LinkName, Definition>,
    tasks: JoinSet<LinkName>,
}

impl<Definition: Clone + PartialEq> Workers<Definition> {
    pub fn new(links: Links) -> Self {
        Self { links, running: BTreeMap::new(), tasks: JoinSet::new() }
    }

    /// A link whose definition has changed starts in a later call, once its old task has [ended](Self::next_end).
    pub fn keep<Task: Future<Output = ()> + Send + 'static>(
        &mut self,
        wanted: BTreeMap<LinkName, Definition>,
        run: impl Fn(Registration, Definition) -> Task,
    ) {
        let outdated = self.running.iter().filter(|&(name, definition)| wanted.get(name) != Some(definition));
        outdated.for_each(|(name, _)| self.links.stop(name));
        for (name, definition) in wanted {
            if !self.running.contains_key(&name) && !self.links.is_closing() {
                self.running.insert(name.clone(), definition.clone());
                let task = run(self.links.register(name.clone()), definition);
                let ended = async move {
                    task.await;
                    name
                };
                self.tasks.spawn_on(ended, self.links.thread());
            }
        }
    }

    pub async fn stop_all(&mut self) {
        std::mem::take(&mut self.running).keys().for_each(|name| self.links.stop(name));
        while self.tasks.join_next().await.is_some() {}
    }

    pub async fn next_end(&mut self) {
        match self.tasks.join_next().await {
            Some(Ok(name)) => drop(self.running.remove(&name)),
            _ => std::future::pending().await,
        }
    }
}
