//! `leveret check --repair` on the edited directory.

use std::path::Path;
use std::sync::Arc;

use leveret_store::{Error, Found, Inspection, Recovered, SegmentSet, SimulatedDisk};

use super::sample::{self, DIRECTORY};

const STATE: &[u8] = b"repaired";

fn inspect(disk: &SimulatedDisk, is_genuine: bool) -> Result<Inspection, Error> {
    let mut written = (1..=sample::ENTRIES).map(sample::records).chain([STATE.to_vec()]);
    let mut apply = |found: Recovered<'_>| {
        let (Recovered::Checkpoint(bytes) | Recovered::Records(bytes)) = found;
        assert!(!is_genuine || written.any(|it| it == bytes), "an entry is invented or out of order");
        Ok(())
    };
    Inspection::run(Arc::new(disk.clone()), Path::new(DIRECTORY), &mut apply, &mut |_, _| {})
}

/// After an accident, the repaired directory must be sound, and have each body that the inspection promised.
pub fn exercise(disk: &SimulatedDisk, is_genuine: bool) -> Result<(), Error> {
    let inspection = inspect(disk, is_genuine)?;
    let saved = inspection.bodies();
    inspection.read_bodies(&saved, |key, body| assert!(!is_genuine || body == sample::body(key)))?;
    let repaired = inspection.repair("report", STATE, &saved, [].into_iter());
    if !is_genuine {
        return repaired.and_then(|_| super::exercise(disk, false));
    }
    repaired.expect("what can be inspected can be repaired");
    assert_eq!(inspect(disk, true).unwrap().findings.corruptions, []);
    let (mut store, found) = super::open(disk).expect("a repaired directory opens");
    assert_eq!(found, [STATE]);
    let keys: Vec<_> = saved.iter().collect();
    let bodies = store.reader.read(SegmentSet::Journal, &keys, usize::MAX).unwrap();
    assert_eq!(bodies.len(), keys.len());
    for (key, found) in bodies {
        assert!(matches!(found, Found::Body(body) if body == sample::body(key)), "body {key} was not saved");
    }
    super::read_rows(&store, true).expect("a repaired index can be read");
    Ok(())
}
