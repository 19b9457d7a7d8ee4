//! Threads of Floodweir's own, inside a host's process.

use std::io;
use std::thread::{Builder, JoinHandle};

/// Starts a thread that leaves the host's signals to the host's threads. A write to a closed socket is then an error,
/// not a SIGPIPE.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    Builder::new().name(name.into()).spawn(|| {
        #[cfg(all(unix, not(miri)))]
        block_signals();
        work();
    })
}

#[cfg(all(unix, not(miri)))]
#[allow(unsafe_code)]
fn block_signals() {
    let mut all = std::mem::MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises the set before the others read it, and the old mask may be null.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        // These are this thread's own, and a JVM or a profiler needs to see them.
        for own in
            [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGPROF]
        {
            libc::sigdelset(all.as_mut_ptr(), own);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), std::ptr::null_mut());
    }
}
