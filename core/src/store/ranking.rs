use std::sync::Arc;

use crate::Algorithm;
use crate::algorithm::{Bucket, FixedWindow, Params, Permits, SlidingCounter, SlidingLog};
use crate::operation::{Check, Context, Operation};
use crate::table::{Contents, Ranking};

/// A rank is the bits of a positive float, so this puts a key above all that lack it.
const PROTECTED: u64 = 1 << 63;

/// Tells a sweep what the keys have used, each of the limit that it was charged under.
pub(crate) struct ByUsage {
    pub(super) params: Arc<Vec<Params>>,
    pub(super) protected: Arc<Vec<bool>>,
    pub(super) now: u64,
    pub(super) wall_offset: i64,
}

impl ByUsage {
    #[inline]
    fn dated(&self, id: u32) -> Params {
        Params { wall_offset: self.wall_offset, ..self.params[id as usize] }
    }
}

impl Ranking for ByUsage {
    fn now(&self) -> u64 {
        self.now
    }

    #[inline(always)]
    fn rank(&self, id: u32, contents: Contents<'_>) -> u64 {
        let (params, now) = (&self.params[id as usize], self.now);
        let rank = match (contents, params.algorithm) {
            _ if id == 0 => 0,
            (Contents::Block(block), _) => SlidingLog::open(params, block, now).rank(),
            (Contents::State(state), Algorithm::FixedWindow) => {
                FixedWindow::open(&self.dated(id), state, now).rank()
            }
            (Contents::State(state), Algorithm::Calendar) => {
                FixedWindow::open_calendar(&self.dated(id), state, now, None).rank()
            }
            (Contents::State(state), Algorithm::Concurrent) => Permits::open(params, state).rank(),
            (Contents::State(state), Algorithm::SlidingCounter) => {
                SlidingCounter::open(params, state, now).rank()
            }
            (Contents::State(state), _) => Bucket::open(params, state, now).rank(),
        };
        if rank > 0 && self.protected[id as usize] { rank | PROTECTED } else { rank }
    }

    fn recovers_in(&self, id: u32, contents: Contents<'_>) -> u64 {
        let at = Context { params: &self.dated(id), digest: 0, now: self.now };
        let look = Check::new(0).peek();
        match contents {
            Contents::Block(block) => look.on_log(block, at).reset_after,
            Contents::State(state) => look.on_state(at.params.algorithm, state, at).0.reset_after,
        }
    }
}
