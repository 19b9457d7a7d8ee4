//! Unwinding, which every boundary with a host relies on. The cross-built libraries link an unwinder of their own.

use std::sync::Arc;

use floodweir::backend::promise;

#[test]
fn a_callback_that_panics_is_unwound_and_its_caller_goes_on() {
    let held = Arc::new(());
    let (promise, pending) = promise();
    let clone = Arc::clone(&held);
    pending.on_ready(move |()| {
        let _dropped_by_unwinding = clone;
        panic!("in a callback");
    });
    assert_eq!(Arc::strong_count(&held), 2);
    promise.keep(());
    assert_eq!(Arc::strong_count(&held), 1);
}
