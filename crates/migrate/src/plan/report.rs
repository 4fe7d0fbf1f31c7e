//! The report that comes before anything is changed: what will carry over, and what will differ.

use leveret_ctl::{counted, number, size, table};

use super::definitions::Proposal;
use super::links::{describe, drops_upstream_queues, has_local_source};
use super::queues::Fate;
use super::survey::{Selection, Survey, text_of};
use crate::leveret::ImportOutcome;
use crate::output::{say, say_list, some_of};
use crate::rabbitmq::management::ListedQueue;

type Applies<'a> = &'a dyn Fn(&ListedQueue) -> bool;

pub(crate) struct Report<'a> {
    pub survey: &'a Survey,
    pub selection: &'a Selection,
    pub fates: &'a [(&'a ListedQueue, Fate)],
    pub proposal: &'a Proposal,
    /// Of a dry run of the import.
    pub outcome: &'a ImportOutcome,
    pub has_stream_protocol: bool,
}

pub(crate) fn describe_counts(counts: &[(&str, u64)]) -> String {
    let each = counts.iter().map(|&(noun, count)| counted(count, noun).replace("policys", "policies"));
    each.collect::<Vec<_>>().join(", ")
}

impl Report<'_> {
    pub fn print(&self) {
        say("");
        match describe_counts(&self.proposal.counts) {
            counts if counts.is_empty() => say("Definitions to import: none. Leveret has them all."),
            counts => say(format!("Definitions to import: {counts}.")),
        }
        self.print_messages();
        let staying = self.fates.iter().filter_map(|(queue, fate)| match fate {
            Fate::Stays(why) => {
                Some(format!("queue {}, with {}: {why}", queue.name, counted(queue.messages(), "message")))
            }
            _ => None,
        });
        let lost: Vec<_> =
            staying.chain(self.outcome.skipped.iter().chain(&self.proposal.left_out).cloned()).collect();
        say_list("Will not carry over:", &[lost, self.left_by_plugins()].concat());
        say_list(
            "Will differ:",
            &[self.of_queues(), self.of_definitions(), self.outcome.remarks.clone()].concat(),
        );
    }

    /// Whether some queue with messages cannot be moved.
    pub fn leaves_messages(&self) -> bool {
        self.fates.iter().any(|(queue, fate)| matches!(fate, Fate::Stays(_)) && queue.messages() > 0)
    }

    fn moved(&self) -> impl Iterator<Item = &ListedQueue> {
        self.fates.iter().filter(|(_, fate)| *fate == Fate::Moved).map(|(queue, _)| *queue)
    }

    fn print_messages(&self) {
        let (messages, bytes) =
            (self.moved().map(ListedQueue::messages).sum(), self.moved().map(ListedQueue::bytes).sum());
        let queues = counted(self.moved().count() as u64, "queue");
        say(format!(
            "Messages to move: about {} in {queues}, with {} outside streams.",
            number(messages),
            size(bytes)
        ));
        let row = |queue: &ListedQueue| {
            let earlier = self.survey.migrations.get(&queue.name).map_or(0, |it| it.moved);
            let [consumers, earlier] = [queue.consumers().unwrap_or(0), earlier]
                .map(|it| if it > 0 { number(it) } else { String::new() });
            let (vhost, name) = (queue.name.vhost.clone(), queue.name.name.clone());
            [vhost, name, queue.type_name().into(), number(queue.messages()), consumers, earlier]
        };
        let rows: Vec<_> = self.moved().filter(|queue| queue.messages() > 0).map(row).collect();
        if !rows.is_empty() {
            say("");
            let headings = ["VHOST", "QUEUE", "TYPE", "MESSAGES", "CONSUMERS", "MOVED BEFORE"];
            table(headings, rows).iter().for_each(|line| say(format!("  {line}")));
        }
    }

    fn of_queues(&self) -> Vec<String> {
        let ours = |queue: &ListedQueue| self.survey.leveret.queues.get(&queue.name);
        let is_crowded = |queue: &ListedQueue| {
            let limited = ours(queue).unwrap_or(queue);
            let is_over = |key, count| limited.limit(key).is_some_and(|limit| count > limit);
            !queue.is_stream()
                && (is_over("max-length", queue.messages()) || is_over("max-length-bytes", queue.bytes()))
        };
        let is_in_use = |queue: &ListedQueue| {
            let is_begun = self.survey.migrations.get(&queue.name).is_some_and(|it| !it.is_finished);
            !is_begun && ours(queue).is_some_and(|ours| ours.messages() > 0) && queue.messages() > 0
        };
        let has_large = |queue: &ListedQueue| {
            queue.bytes() > queue.messages().saturating_mul(self.survey.max_message_size)
        };
        let notes: [(Applies<'_>, &str); 8] = [
            (
                &|it| it.consumers() > Some(0) && !it.is_stream(),
                "The backlog moves only once its consumers have left RabbitMQ",
            ),
            (&|it| it.has("message-ttl") && it.messages() > 0, "Each message's time to live starts again"),
            (
                &|it| !it.is_durable() && it.messages() > 0,
                "Transient here as there, so a restart of a single node empties it",
            ),
            (&is_crowded, "The backlog is over the length limit, so the rest moves as consumers make room"),
            (&is_in_use, "Leveret already has messages in it, which stay ahead of the backlog"),
            (
                &|it| it.messages() > 0 && has_large(it),
                "It has messages over Leveret's max_message_size, and stops at the first",
            ),
            (
                &ListedQueue::is_stream,
                "A stream gets new offsets and times, and loses the filter values that were given through the stream protocol",
            ),
            (
                &|it| it.is_stream() && !self.has_stream_protocol,
                "A stream is read through AMQP 0-9-1, which converts its messages and passes over compressed batches",
            ),
        ];
        let about = |names: Vec<&ListedQueue>, note| {
            (!names.is_empty()).then(|| format!("{note}: {}", some_of(names.iter().map(|it| &it.name))))
        };
        let with_fate =
            |wanted: Fate| self.fates.iter().filter(|(_, fate)| *fate == wanted).map(|it| it.0).collect();
        let by_fate = [
            about(
                with_fate(Fate::DelayQueue),
                "A delay queue runs out in RabbitMQ, and its dead letters are moved",
            ),
            about(
                with_fate(Fate::OfItsClient),
                "An exclusive or auto-delete queue is left to its client, who declares it anew",
            ),
        ];
        let by_trait =
            notes.map(|(applies, note)| about(self.moved().filter(|it| applies(it)).collect(), note));
        by_trait.into_iter().chain(by_fate).flatten().collect()
    }

    /// The names of those in the chosen virtual hosts that this holds for.
    fn names(&self, kind: &str, holds: impl Fn(&serde_json::Value) -> bool) -> String {
        let chosen = self
            .survey
            .rabbitmq
            .list(kind)
            .iter()
            .filter(|it| self.selection.has_vhost(text_of(it, "vhost")));
        some_of(chosen.filter(|it| holds(it)).map(|it| format!("'{}'", text_of(it, "name"))))
    }

    fn of_definitions(&self) -> Vec<String> {
        let matches_more = |policy: &serde_json::Value| {
            matches!(text_of(policy, "apply-to"), "all" | "queues")
                && ["delivery-limit", "dead-letter-strategy"]
                    .iter()
                    .any(|key| !policy["definition"][key].is_null())
        };
        let parameters = self.survey.rabbitmq.list("parameters");
        let has_upstream = |it: &serde_json::Value| {
            it["component"] == "federation-upstream" && self.selection.has_vhost(text_of(it, "vhost"))
        };
        // The plugin stops in all virtual hosts.
        let is_federated = parameters.iter().any(has_upstream);
        let dropping = parameters.iter().filter(|it| is_federated && drops_upstream_queues(it));
        let links = self.proposal.waiting_links.iter().map(|(link, plugin)| format!("{link} ({plugin})"));
        let ours = self.survey.leveret.list("parameters").iter();
        let sending_back = ours.filter(|it| self.survey.own_addresses.have_any(&it["value"]["dest-uri"]));
        let notes = [
            (
                some_of(sending_back.map(describe)),
                "Leveret has a shovel into this RabbitMQ, whose messages would be moved straight back. Delete it",
            ),
            (some_of(&self.proposal.kept), "Leveret keeps its own, which differs from RabbitMQ's"),
            (
                some_of(self.proposal.adopted_name.iter().map(|name| format!("'{name}'"))),
                "Leveret takes RabbitMQ's cluster name, under which federated messages wait upstream",
            ),
            (
                some_of(dropping.map(describe)),
                "When its plugin or its node stops, RabbitMQ deletes its queues at an upstream, with their messages. \
                 First set resource-cleanup-mode to never, while that link has no backlog and nothing is published upstream",
            ),
            (
                some_of(links),
                "A link that fetches from elsewhere is imported once RabbitMQ no longer runs it. Leave its plugin \
                 enabled until the command asks",
            ),
            (
                self.names("parameters", |it| it["component"] == "shovel" && has_local_source(it)),
                "A shovel from RabbitMQ itself has to go on there until the clients have left. The command then asks \
                 you to stop it",
            ),
            (
                self.names("policies", matches_more),
                "A policy with a quorum queue's keys matches classic queues too",
            ),
            (
                self.names("exchanges", |it| {
                    matches!(text_of(it, "type"), "x-consistent-hash" | "x-modulus-hash")
                }),
                "Keys may be hashed to other queues, so a key's new messages can overtake its backlog",
            ),
            (
                self.names("exchanges", |it| it["type"] == "x-delayed-message"),
                "Delayed messages cannot be read. They are moved as they fall due, and the run lasts until then",
            ),
        ];
        notes
            .iter()
            .filter(|(names, _)| !names.is_empty())
            .map(|(names, note)| format!("{note}: {names}"))
            .collect()
    }

    fn left_by_plugins(&self) -> Vec<String> {
        let runs = |plugin| self.survey.runs_plugin(plugin) == Some(true);
        let hides_offsets = runs("rabbitmq_stream")
            && !runs("rabbitmq_stream_management")
            && self.moved().any(ListedQueue::is_stream);
        let notes = [
            (
                hides_offsets,
                "the offsets that stream consumers have stored, unless you enable rabbitmq_stream_management",
            ),
            (runs("rabbitmq_mqtt"), "MQTT's retained messages and wills"),
            (
                runs("rabbitmq_auth_backend_"),
                "the settings of login backends, which Leveret reads from its own rabbitmq.conf",
            ),
        ];
        notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_string()).collect()
    }
}
