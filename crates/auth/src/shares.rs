//! How much of a server one client address may take, so that its slow calls leave room for those of others.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::time::timeout;

/// Of those that hold a share or wait for one.
const MAX_PER_ADDRESS: usize = 4096;
const MAX_IN_ALL: usize = 4 * MAX_PER_ADDRESS;

struct Address {
    turns: Arc<Semaphore>,
    /// It is forgotten when there are none.
    shares: usize,
}

pub(crate) struct Shares {
    per_address: usize,
    common: Semaphore,
    admitted: Semaphore,
    max_wait: Duration,
    addresses: Mutex<HashMap<IpAddr, Address>>,
}

/// One of an address's turns, and one of those that all addresses have in common.
pub(crate) struct Share<'a> {
    shares: &'a Shares,
    address: IpAddr,
    own: Option<OwnedSemaphorePermit>,
    common: Option<SemaphorePermit<'a>>,
    _admitted: SemaphorePermit<'a>,
}

impl Shares {
    pub fn new(per_address: usize, in_all: usize, max_wait: Duration) -> Self {
        Self {
            per_address: per_address.max(1),
            common: Semaphore::new(in_all.max(1)),
            admitted: Semaphore::new(MAX_IN_ALL),
            max_wait,
            addresses: Mutex::default(),
        }
    }

    /// An error is the cause, for the log.
    pub async fn take(&self, address: IpAddr) -> Result<Share<'_>, String> {
        let (mut share, turns) = self.admit(address).ok_or("too many calls are waiting already")?;
        let wait = async {
            share.own = turns.acquire_owned().await.ok();
            share.common = self.common.acquire().await.ok();
        };
        let late = |_| format!("no turn for {address} within {} ms", self.max_wait.as_millis());
        timeout(self.max_wait, wait).await.map_err(late)?;
        Ok(share)
    }

    fn admit(&self, address: IpAddr) -> Option<(Share<'_>, Arc<Semaphore>)> {
        let (_admitted, mut addresses) = (self.admitted.try_acquire().ok()?, self.addresses.lock());
        let new = || Address { turns: Semaphore::new(self.per_address).into(), shares: 0 };
        let entry =
            Some(addresses.entry(address).or_insert_with(new)).filter(|it| it.shares < MAX_PER_ADDRESS)?;
        entry.shares += 1;
        Some((Share { shares: self, address, own: None, common: None, _admitted }, entry.turns.clone()))
    }
}

impl Share<'_> {
    /// From now on it holds up only its own address.
    pub fn leave_common(&mut self) {
        self.common = None;
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        let mut addresses = self.shares.addresses.lock();
        let entry = addresses.get_mut(&self.address).expect("it has counted this share");
        entry.shares -= 1;
        if entry.shares == 0 {
            addresses.remove(&self.address);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_address_gets_its_share_and_all_together_get_theirs() {
        let shares = Shares::new(2, 3, Duration::from_secs(5));
        let take = |host| shares.take([192, 0, 2, host].into());
        let mut held = vec![take(1).await.unwrap(), take(1).await.unwrap()];
        assert_eq!(take(1).await.err().unwrap(), "no turn for 192.0.2.1 within 5000 ms");
        held.push(take(2).await.unwrap());
        assert!(take(3).await.is_err());
        held[0].leave_common();
        assert!(take(1).await.is_err() && take(3).await.is_ok());
        drop(held);
        assert!(shares.addresses.lock().is_empty());
    }
}
