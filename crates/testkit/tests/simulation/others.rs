//! Threads, without threads. Wherever one could be overtaken, which is before each disk operation and each
//! time that it takes the engine's lock, it calls `pause`, and the others take steps on top of its stack.

use std::cell::RefCell;
use std::rc::Rc;

thread_local! {
    static OTHERS: RefCell<Option<Rc<dyn Fn()>>> = const { RefCell::new(None) };
}

pub fn pause() {
    if let Some(others) = OTHERS.with_borrow(Clone::clone) {
        others();
    }
}

/// Outside of `body`, a pause does nothing.
pub fn during(others: Rc<dyn Fn()>, body: impl FnOnce()) {
    OTHERS.set(Some(others));
    body();
    OTHERS.set(None);
}
