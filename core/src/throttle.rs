//! Pacing a stream.

use std::ops::Deref;
use std::time::Duration;

use futures_util::{Stream, StreamExt};

use crate::{Key, Limiter, Outcome};

/// Passes on each item of a stream once it has waited for room for its `cost`, however long that takes.
///
/// An item that costs more than the limit's capacity pays in parts. `limiter` is a reference or an `Arc`, and `sleep`
/// is the runtime's timer. A `concurrent` limit has no rate, so it holds nothing back.
///
/// ```
/// # use futures_util::{StreamExt, stream};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), floodweir::Error> {
/// # let chunks = stream::iter([vec![0u8; 1000], vec![0; 500]]);
/// let limiter = floodweir::Limiter::new("1000000/s burst 65536".parse()?);
/// let paced = floodweir::throttle(chunks, &limiter, "ann", |chunk| chunk.len() as u64, tokio::time::sleep);
/// # assert_eq!(paced.count().await, 2);
/// # Ok(())
/// # }
/// ```
pub fn throttle<S: Stream, M, Sleep: Future>(
    stream: S,
    limiter: impl Deref<Target = Limiter> + Clone,
    key: impl Key<M> + Clone,
    mut cost: impl FnMut(&S::Item) -> u64,
    sleep: impl Fn(Duration) -> Sleep + Clone,
) -> impl Stream<Item = S::Item> {
    stream.then(move |item| {
        let (limiter, key, sleep) = (limiter.clone(), key.clone(), sleep.clone());
        let mut left = cost(&item);
        async move {
            let mut part = left;
            while left > 0 {
                let decision =
                    limiter.wait_async(key.clone(), part, Duration::MAX, sleep.clone()).await;
                match decision.outcome() {
                    Outcome::Allowed => left -= part,
                    Outcome::Denied => drop(sleep(Duration::from_nanos(decision.wait)).await),
                    Outcome::TooCostly => part = limiter.limit().capacity(),
                }
                limiter.release(decision.receipt());
                part = part.min(left);
            }
            item
        }
    })
}
