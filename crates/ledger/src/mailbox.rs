//! The agent's requests to the recorder.

use crate::plain::records;
use crate::records::Text;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

records! {
    /// One request at a time from the agent, which waits for the answer.
    pub struct Mailbox {
        /// Changes whenever the recorder should wake up. The recorder sleeps on it.
        pub doorbell: AtomicU32,
        /// Changes while the recorder is alive and working.
        pub heartbeat: AtomicU32,
        /// The value of the doorbell that the recorder heard last. It hears even while it is busy.
        pub echo: AtomicU32,
        /// Set by an agent that has given up waiting, until the recorder is back. No request is
        /// made meanwhile.
        pub absent: AtomicU32,
        /// Non-zero if the environment of an `exec` has [`crate::LISTING_VARIABLE`].
        pub is_listing: AtomicU32,
        /// Non-zero if the process has installed a seccomp filter under which no agent can start.
        pub forbids_loading: AtomicU32,
        /// The id of the thread that is using the mailbox, or zero.
        pub owner: AtomicU32,
        /// A [`Request`]. The recorder answers by setting it to zero; the agent sleeps on it.
        pub request: AtomicU32,
        /// Where the agent stops threads itself: the id of the thread that should hold all others
        /// still, for as long as the recorder leaves it here.
        pub hold: AtomicU32,
        /// The id of the thread that is holding them, or zero.
        pub held: AtomicU32,
        /// The id of the process that asks, which may be a child.
        pub process: AtomicU32,
        /// The descriptors of the empty files that it made for a ledger and for the agent, each
        /// plus one.
        pub files: [AtomicU32; 2],
        /// A [question](crate::question) about a frame, or its answer. It does not take the
        /// mailbox.
        pub question: AtomicU64,
        /// The request's argument, replaced by the answer.
        pub text: Text,
    }
}

/// What the agent can ask of the recorder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Request {
    /// The process is about to end: scan it.
    Exit = 1,
    /// The process, or a child that borrows its memory, is about to run the program in `text`,
    /// where its first arguments follow, each behind a NUL. The answer is as for
    /// [`Request::Forked`], and a path is followed by a colon and what to preload.
    Exec = 2,
    /// The `exec` that was announced failed.
    ExecFailed = 3,
    /// The process has made a child, which is suspended. `text` has the ids of its process and of
    /// its thread, in four bytes each.
    Spawned = 4,
    /// A child that has a copy of the process's memory wants a ledger. The answer is its path, or
    /// [`crate::OWN_LEDGER`] to ask again with `files`, or empty if it must go on untracked.
    Forked = 5,
    /// The agent is about to give its memory back to a program that needs it: scan while that is
    /// possible.
    Shedding = 6,
    /// The loader has mapped or unmapped libraries. The answer is in
    /// [`crate::Header::library_patches`].
    Libraries = 7,
}

impl Mailbox {
    /// The request that is waiting, if any.
    pub fn pending(&self) -> Option<Request> {
        let request = self.request.load(Acquire);
        use Request::*;
        [Exit, Exec, ExecFailed, Spawned, Forked, Shedding, Libraries]
            .into_iter()
            .find(|known| *known as u32 == request)
    }

    /// Marks `request` as answered, unless another has taken its place.
    pub fn finish(&self, request: Request) {
        let _ = self
            .request
            .compare_exchange(request as u32, 0, Release, Relaxed);
    }
}
