//! Ends a worker whose parent has gone, even if it is stuck in code that never frees the GIL.

use std::{
    io::{self, Read},
    thread,
    time::Duration,
};

/// Exits the process `grace` after `lifeline` closes. The parent holds the other end and never
/// writes to it, so it closes exactly when the parent lets go or dies.
pub fn exit_when_closed(
    mut lifeline: impl Read + Send + 'static,
    grace: Duration,
) -> io::Result<()> {
    let watch = move || {
        // A broken lifeline means the same as a closed one.
        let _ = io::copy(&mut lifeline, &mut io::sink());
        thread::sleep(grace);
        // SAFETY: neither call has preconditions. The group is the one that this worker leads,
        // with the programs that it started. On Windows their job ends them.
        #[cfg(unix)]
        #[expect(unsafe_code)]
        unsafe {
            libc::killpg(libc::getpid(), libc::SIGKILL);
        }
        // SAFETY: `_exit` has no preconditions. Unlike `exit`, it runs no handlers, which could
        // wait for ever on the stuck thread.
        #[expect(unsafe_code)]
        unsafe {
            libc::_exit(1)
        }
    };
    let name = "rlgym-sb3-lifeline".to_owned();
    thread::Builder::new().name(name).spawn(watch).map(drop)
}
