use std::hash::{BuildHasher, RandomState};

/// The random secret of keys' digests. Keyspaces that are charged together share one.
#[derive(Clone, Copy)]
pub struct Secret(pub(crate) [u64; 2]);

impl Default for Secret {
    fn default() -> Self {
        // Loom replays a run many times, and needs the same digests each time.
        Self([0, 1].map(|half| {
            if cfg!(floodweir_loom) { half } else { RandomState::new().hash_one(half) }
        }))
    }
}
