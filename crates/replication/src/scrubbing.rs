//! A follower reads its old segments in the background, and heals what is damaged with bodies from other nodes.
//! Otherwise damage would lie unseen until the node leads, and could meanwhile reach every copy. A leader fetches
//! bodies in the same way, before it would drop a message.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use bytes::Bytes;
use leveret_model::Message;
use leveret_persistence::FetchMessages;
use leveret_store::Scrubbed;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};
use tracing::{debug, error, warn};

use crate::Error;
use crate::node::RaftNode;
use crate::replica::LostBodies;

const BYTES_PER_SECOND: f64 = (8 << 20) as f64;
/// Bounds the reads per second when segments are small.
const MIN_PAUSE: Duration = Duration::from_millis(20);
/// The rest after a pass is this many times as long as the pass, so little data is not read all day.
const REST_FACTOR: u32 = 20;
const MIN_REST: Duration = Duration::from_secs(5);
const LOG_WAIT: Duration = Duration::from_millis(500);
const KEYS_PER_REQUEST: usize = 4096;
/// A follower answers its leader only once a heartbeat has told it what is committed.
const LEADER_ATTEMPTS: usize = 10;
const LEADER_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn run(node: &Arc<RaftNode>) -> Result<Infallible, Error> {
    let mut rest = MIN_REST;
    loop {
        sleep(rest).await;
        let began = Instant::now();
        let is_sound = match pass(node).await {
            Err(Error::Store(error)) if error.is_disk_full() => false,
            is_sound => is_sound?,
        };
        rest = MIN_REST.max(began.elapsed() * if is_sound { REST_FACTOR } else { 1 });
    }
}

/// Returns whether it has read all, and left no damage.
async fn pass(node: &Arc<RaftNode>) -> Result<bool, Error> {
    let mut is_sound = true;
    while let Some(scrubbed) = node.replica.scrub().await? {
        match scrubbed {
            Scrubbed::Sound(bytes) => {
                sleep(MIN_PAUSE.max(Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND))).await
            }
            Scrubbed::Damaged(segment) => is_sound &= heal(node, &segment).await?,
            Scrubbed::DamagedAndKept => sleep(LOG_WAIT).await,
            Scrubbed::Finished => return Ok(is_sound),
        }
    }
    Ok(false)
}

async fn heal(node: &Arc<RaftNode>, segment: &str) -> Result<bool, Error> {
    let Some(lost) = node.replica.lost_bodies().await? else { return Ok(false) };
    let bodies = fetch(node, &lost).await;
    let (messages, lacking) = (lost.keys.len(), lost.keys.len() - bodies.len());
    let is_healed = node.replica.heal(bodies).await?;
    if is_healed {
        warn!(
            segment,
            messages, "a damaged segment has been healed with copies from other nodes; check this disk"
        );
    } else if lacking > 0 {
        error!(
            segment,
            messages = lacking,
            "a segment is damaged, and no other node has given a copy; trying again later"
        );
    }
    Ok(is_healed)
}

/// For a leader's pager, whose thread waits for the answer.
pub fn fetcher(node: &Arc<RaftNode>) -> FetchMessages {
    let (node, runtime) = (Arc::clone(node), Handle::current());
    Box::new(move |keys| {
        let (node, (sender, answer)) = (Arc::clone(&node), mpsc::channel());
        runtime.spawn(async move { drop(sender.send(fetch_as_leader(&node, keys).await)) });
        answer.recv_timeout(LEADER_TIMEOUT).ok()
    })
}

async fn fetch_as_leader(node: &Arc<RaftNode>, keys: Vec<u64>) -> BTreeMap<u64, Message> {
    let mut lost = LostBodies { keys, entries: node.replica.own_progress().entries };
    let mut found = BTreeMap::new();
    for _ in 0..LEADER_ATTEMPTS {
        let bodies = fetch(node, &lost).await.into_iter();
        found.extend(bodies.filter_map(|(key, body)| Some((key, Message::decode(body)?))));
        lost.keys.retain(|key| !found.contains_key(key));
        if lost.keys.is_empty() {
            break;
        }
        sleep(node.heartbeat_interval()).await;
    }
    warn!(
        fetched = found.len(),
        lost = lost.keys.len(),
        "damaged messages were asked of other nodes; check this disk"
    );
    found
}

async fn fetch(node: &Arc<RaftNode>, lost: &LostBodies) -> BTreeMap<u64, Bytes> {
    let mut bodies = BTreeMap::new();
    let members = node
        .metrics()
        .into_iter()
        .flat_map(|it| it.membership_config.nodes().map(|(id, _)| *id).collect::<Vec<_>>());
    for peer in members.filter(|&id| id != node.id) {
        let lacking: Vec<_> = lost.keys.iter().copied().filter(|key| !bodies.contains_key(key)).collect();
        let (Ok(mut client), mut unasked) = (node.peer_client(peer), &lacking[..]) else { continue };
        while !unasked.is_empty() {
            let keys = unasked[..unasked.len().min(KEYS_PER_REQUEST)].to_vec();
            let answers = client.fetch_bodies(LostBodies { keys, entries: lost.entries }).await;
            let answers =
                answers.inspect_err(|error| debug!(%error, "cannot fetch bodies")).unwrap_or_default();
            let Some((asked, rest)) = unasked.split_at_checked(answers.len()).filter(|_| !answers.is_empty())
            else {
                break;
            };
            bodies.extend(asked.iter().zip(answers).filter_map(|(key, body)| Some((*key, body?))));
            unasked = rest;
        }
    }
    bodies
}
