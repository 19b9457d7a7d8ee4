//! The hash of names that are stored, and so must be the same in every process and release.

/// FNV-1a, kept clear of the numbers that have a meaning of their own.
pub(crate) fn stable_hash(bytes: impl Iterator<Item = u8>) -> u32 {
    let hash = bytes
        .fold(0x811c_9dc5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    hash.clamp(2, u32::MAX - 1)
}
