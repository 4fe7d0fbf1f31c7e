use super::*;

const MIB: u64 = 1 << 20;
const TICK: Duration = Duration::from_millis(100);

/// A maintenance thread in virtual time, whose rounds succeed at once.
struct Node {
    scheduler: CheckpointScheduler,
    activity: Activity,
    now: Instant,
    state_bytes: usize,
}

impl Node {
    fn started(role: Role) -> Self {
        let now = Instant::now();
        let (scheduler, applied_entries) = match role {
            Role::Engine => (CheckpointScheduler::for_engine(now), 0),
            Role::Follower => (CheckpointScheduler::for_follower(now, 0, 7), 7),
        };
        Self { scheduler, activity: Activity { applied_entries, ..Activity::default() }, now, state_bytes: 0 }
    }

    /// One that has just ended a round, and owes none.
    fn settled(role: Role) -> Self {
        let mut node = Self::started(role);
        node.run_round();
        node
    }

    fn is_due(&mut self) -> bool {
        self.scheduler.is_due(self.now, &self.activity)
    }

    fn store_checkpoint(&mut self) {
        self.scheduler.checkpoint_stored(self.now, &self.activity, self.state_bytes);
    }

    fn run_round(&mut self) {
        self.store_checkpoint();
        self.scheduler.reclaimed_all();
        (self.activity.wants_checkpoint, self.activity.has_released_segments) = (false, false);
    }

    /// Lets a minute pass, and returns the milliseconds after which each round came.
    fn rounds(&mut self) -> Vec<u128> {
        let (began, mut rounds) = (self.now, Vec::new());
        while self.now - began < Duration::from_secs(60) {
            if self.is_due() {
                rounds.push((self.now - began).as_millis());
                self.run_round();
            }
            self.now += TICK;
        }
        rounds
    }
}

#[test]
fn a_start_is_followed_by_one_round_and_idleness_by_none() {
    assert_eq!(Node::started(Role::Engine).rounds(), [1000]);
    assert_eq!(Node::started(Role::Follower).rounds(), [10_000]);
}

#[test]
fn a_follower_without_data_writes_nothing() {
    let mut node = Node::started(Role::Follower);
    node.scheduler = CheckpointScheduler::for_follower(node.now, 0, 0);
    node.activity = Activity { has_disk_alarm: true, has_released_segments: true, ..Activity::default() };
    assert_eq!(node.rounds(), []);
}

#[test]
fn growth_starts_a_round_at_once_and_a_second_frees_the_older_journal() {
    let by_journal: fn(&mut Activity) = |activity| activity.journal_bytes += 48 * MIB;
    for grow in [by_journal, |activity| activity.wants_checkpoint = true] {
        for (role, rounds) in [(Role::Engine, [0, 1000]), (Role::Follower, [0, 10_000])] {
            let mut node = Node::settled(role);
            grow(&mut node.activity);
            node.activity.applied_entries += 1;
            assert_eq!(node.rounds(), rounds);
        }
    }
}

#[test]
fn a_large_checkpoint_is_followed_by_four_times_as_much_journal() {
    let mut node = Node { state_bytes: 100 << 20, ..Node::started(Role::Engine) };
    node.run_round();
    assert_eq!(node.scheduler.checkpoint_at_bytes(), 400 * MIB);
    node.activity.journal_bytes = 400 * MIB - 1;
    assert_eq!(node.rounds(), []);
    node.activity.journal_bytes += 1;
    assert!(node.is_due());
}

#[test]
fn a_follower_does_not_checkpoint_for_entries_that_it_has_not_applied() {
    let mut node = Node::settled(Role::Follower);
    node.activity.journal_bytes += 100 * MIB;
    assert_eq!(node.rounds(), []);
    node.activity.applied_entries += 1;
    assert!(node.is_due());
}

#[test]
fn an_engine_waits_until_enough_has_died_or_spilled() {
    let mut node = Node::settled(Role::Engine);
    (node.activity.released_bytes, node.activity.spill_bytes) = (16 * MIB - 1, 48 * MIB - 1);
    assert_eq!(node.rounds(), []);
    node.activity.released_bytes += 1;
    assert_eq!(node.rounds(), [0, 1000]);
    node.activity.spill_bytes += 48 * MIB;
    assert_eq!(node.rounds(), [0, 1000]);
}

#[test]
fn a_follower_takes_any_entry_for_a_reason() {
    let mut node = Node::settled(Role::Follower);
    node.activity.applied_entries += 1;
    assert_eq!(node.rounds(), [10_000, 20_000]);
}

#[test]
fn under_the_disk_alarm_little_is_enough_and_rounds_come_each_second() {
    for role in [Role::Engine, Role::Follower] {
        let mut node = Node::settled(role);
        node.activity.has_disk_alarm = true;
        assert_eq!(node.rounds(), []);
        (node.activity.released_bytes, node.activity.journal_bytes) = (MIB / 2, MIB / 2);
        node.activity.applied_entries += 1;
        assert_eq!(node.rounds(), [0, 1000]);
    }
}

#[test]
fn a_purge_of_the_log_starts_a_round_only_under_the_disk_alarm() {
    for role in [Role::Engine, Role::Follower] {
        let mut node = Node::settled(role);
        node.activity.has_released_segments = true;
        assert_eq!(node.rounds(), []);
        node.activity.has_disk_alarm = true;
        assert_eq!(node.rounds(), [0]);
    }
}

#[test]
fn an_unfinished_round_and_a_full_disk_are_followed_by_another_round() {
    for (role, delay_ms) in [(Role::Engine, 1000), (Role::Follower, 10_000)] {
        let mut node = Node::settled(role);
        node.store_checkpoint();
        assert_eq!(node.rounds(), [delay_ms]);
        node.scheduler.disk_was_full();
        assert_eq!(node.rounds(), [0]);
    }
}

#[test]
fn finding_the_live_set_takes_at_most_a_tenth_of_the_time() {
    let Node { mut scheduler, now, .. } = Node::started(Role::Engine);
    assert!(scheduler.may_find_live_set(now));
    scheduler.found_live_set(now, now + 3 * TICK);
    assert!(!scheduler.may_find_live_set(now + 29 * TICK));
    assert!(scheduler.may_find_live_set(now + 30 * TICK));
}
