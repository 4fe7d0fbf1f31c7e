use std::fs;

use leveret_store::Body;
use openraft::storage::RaftStateMachine;
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{RaftLogReader, StorageError};
use tempfile::TempDir;

use super::*;
use crate::machine::RealMachine;
use crate::types::{Proposal, Types, Vote};

const KEPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kept");

struct Opened {
    replica: Arc<Replica>,
    directory: TempDir,
    work: tokio::task::AbortHandle,
}

impl Opened {
    fn new(directory: TempDir) -> Self {
        let options = Options { segment_bytes: 16 << 10, ..Options::default() };
        Self::with(directory, options, FeatureLevel::HIGHEST, |error| panic!("{error}"))
    }

    fn with(
        directory: TempDir,
        options: Options,
        level: FeatureLevel,
        on_failure: impl Fn(Error) + Send + Sync + 'static,
    ) -> Self {
        let replica =
            Replica::open(Arc::new(RealMachine), directory.path(), options, "a", level, on_failure).unwrap();
        let running = Arc::clone(&replica);
        let work = tokio::spawn(async move { running.fail(running.run().await) }).abort_handle();
        Self { replica, directory, work }
    }

    fn close(&self) {
        self.work.abort();
        self.replica.close();
    }

    fn copy_of(path: &Path) -> Self {
        let directory = TempDir::new().unwrap();
        copy(path, directory.path());
        Self::new(directory)
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.close();
    }
}

fn copy(from: &Path, to: &Path) {
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

struct Builder;

impl StoreBuilder<Types, Log, StateMachine, Opened> for Builder {
    async fn build(&self) -> Result<(Opened, Log, StateMachine), StorageError<Types>> {
        let opened = Opened::new(TempDir::new().unwrap());
        let replica = Arc::clone(&opened.replica);
        Ok((opened, Log(replica.clone()), StateMachine(replica)))
    }
}

/// The suite sleeps for a second after each purge, so its clock is one that skips ahead.
#[tokio::test(start_paused = true)]
async fn passes_the_storage_suite_of_openraft() {
    Suite::test_all(Builder).await.unwrap();
}

fn member(name: &str) -> Member {
    Member::new(name, &format!("{name}.example:25672"))
}

/// The storage suite of openraft makes up its members with this.
impl Default for Member {
    fn default() -> Self {
        Self::new("", "")
    }
}

/// One of each kind.
fn entries() -> Vec<Entry> {
    let nodes = BTreeMap::from([(7, member("b")), (8, member("c")), (9, member("d"))]);
    let joint = Membership::new(vec![[7].into(), [7, 8].into()], nodes).unwrap();
    let batch = Proposal::new([Body { key: 5, parts: [b"a ", b"body"] }].into_iter(), b"records").unwrap();
    let payloads = [EntryPayload::Blank, EntryPayload::Membership(joint), EntryPayload::Normal(batch)];
    payloads
        .into_iter()
        .zip(1..)
        .map(|(payload, index)| Entry { log_id: log_id(2, index), payload })
        .collect()
}

async fn expect_whole(path: &Path) {
    let opened = Opened::copy_of(path);
    let (mut log, identity) = (Log(opened.replica.clone()), opened.replica.identity());
    assert!(matches!(identity.cluster_membership, ClusterMembership::Cluster(_)));
    assert_eq!(log.read_vote().await.unwrap(), Some(Vote::new_committed(2, 7)));

    let (applied, membership) = StateMachine(opened.replica.clone()).applied_state().await.unwrap();
    assert_eq!(applied, Some(log_id(1, 0)));
    assert_eq!(membership.nodes().collect::<Vec<_>>(), [(&identity.id, &member("a"))]);

    let whole = |entry: &Entry| match &entry.payload {
        EntryPayload::Normal(batch) => format!("{} {:?}", entry.log_id, batch.bytes),
        _ => format!("{entry:?}"),
    };
    let found = log.try_get_log_entries(..).await.unwrap();
    assert_eq!(found.iter().map(whole).collect::<Vec<_>>(), entries().iter().map(whole).collect::<Vec<_>>());
}

/// Earlier versions wrote these, and they never change.
#[tokio::test]
async fn each_kept_directory_opens_whole() {
    let kept: Vec<_> = fs::read_dir(KEPT).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!kept.is_empty());
    for path in kept {
        expect_whole(&path).await;
    }
}

/// With `LEVERET_KEEP=NAME` this adds the directory to those that are kept.
#[tokio::test]
async fn so_does_the_one_that_this_version_writes() {
    let opened = Opened::new(TempDir::new().unwrap());
    opened.replica.found_cluster(member("a")).await.unwrap();
    let mut log = Log(opened.replica.clone());
    log.append(entries(), IOFlushed::noop()).await.unwrap();
    log.save_vote(&Vote::new_committed(2, 7)).await.unwrap();
    opened.close();
    expect_whole(opened.directory.path()).await;
    if let Ok(name) = std::env::var("LEVERET_KEEP") {
        let path = Path::new(KEPT).join(name);
        fs::create_dir(&path).unwrap();
        copy(opened.directory.path(), &path);
    }
}

#[tokio::test]
async fn an_entry_that_raises_the_level_too_high_is_not_stored() {
    let (directory, (failed, failures)) = (TempDir::new().unwrap(), std::sync::mpsc::channel());
    let on_failure = move |error| failed.send(error).unwrap();
    let opened = Opened::with(directory, Options::default(), FeatureLevel(2), on_failure);
    opened.replica.found_cluster(member("a")).await.unwrap();
    let raise = |index, level| {
        let nodes = BTreeMap::from([(7, Member { feature_level: FeatureLevel(level), ..member("a") })]);
        let members = Membership::new(vec![[7].into()], nodes).unwrap();
        [Entry { log_id: log_id(1, index), payload: EntryPayload::Membership(members) }]
    };
    let mut log = Log(opened.replica.clone());
    log.append(raise(1, 2), IOFlushed::noop()).await.unwrap();
    log.append(raise(2, 3), IOFlushed::noop()).await.unwrap_err();

    assert!(matches!(failures.try_recv(), Ok(Error::UnsupportedLevel(_))));
    assert_eq!(opened.replica.last_entry(), Some(log_id(1, 1)));
    assert_eq!(Identity::load(&opened.replica.directory).unwrap().unwrap().feature_level, FeatureLevel(2));
}
