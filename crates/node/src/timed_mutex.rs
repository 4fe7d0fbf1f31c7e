//! A mutex that adds up the time for which it is held.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};

pub(crate) struct TimedMutex<T> {
    inner: Mutex<T>,
    busy_nanos: Arc<AtomicU64>,
}

pub(crate) struct TimedGuard<'a, T> {
    /// Before `inner`, so that the time of unlocking, which may wake a thread, is left out.
    hold: Hold<'a>,
    inner: MutexGuard<'a, T>,
}

struct Hold<'a> {
    since: Instant,
    busy_nanos: &'a AtomicU64,
}

impl<T> TimedMutex<T> {
    pub fn new(value: T, busy_nanos: Arc<AtomicU64>) -> Self {
        Self { inner: Mutex::new(value), busy_nanos }
    }

    pub fn lock(&self) -> TimedGuard<'_, T> {
        let inner = self.inner.lock();
        TimedGuard { hold: Hold { since: Instant::now(), busy_nanos: &self.busy_nanos }, inner }
    }

    pub fn is_locked(&self) -> bool {
        self.inner.is_locked()
    }
}

impl<'a, T> TimedGuard<'a, T> {
    /// For waiting on a condition variable, which unlocks the mutex meanwhile.
    pub fn wait<R>(&mut self, wait: impl FnOnce(&mut MutexGuard<'a, T>) -> R) -> R {
        self.hold.count();
        let result = wait(&mut self.inner);
        self.hold.since = Instant::now();
        result
    }

    /// Hands the mutex to a thread that waits for it, if there is one.
    pub fn unlock_fair(self) {
        drop(self.hold);
        MutexGuard::unlock_fair(self.inner);
    }
}

impl Hold<'_> {
    fn count(&self) {
        self.busy_nanos.fetch_add(self.since.elapsed().as_nanos() as u64, Ordering::Relaxed);
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.count();
    }
}

impl<T> Deref for TimedGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T> DerefMut for TimedGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn it_counts_the_time_of_holding_and_not_that_of_waiting() {
        const PAUSE: Duration = Duration::from_millis(5);
        let busy_nanos = Arc::new(AtomicU64::new(0));
        let (mutex, began) = (TimedMutex::new((), Arc::clone(&busy_nanos)), Instant::now());
        let mut guard = mutex.lock();
        std::thread::sleep(PAUSE);
        guard.wait(|_| std::thread::sleep(PAUSE));
        std::thread::sleep(PAUSE);
        guard.unlock_fair();
        let busy = Duration::from_nanos(busy_nanos.load(Ordering::Relaxed));
        assert!((2 * PAUSE..=began.elapsed() - PAUSE).contains(&busy), "{busy:?}");
    }
}
