//! What `run` leaves of its caller. That is the state of a whole process, so no other test is here.

#![cfg(target_os = "linux")]

use std::fs::{File, read_link, read_to_string};
use std::os::fd::AsRawFd;
use unbury_engine::{End, Progress, RecordOptions};

/// The thread's blocked, ignored and caught signals, and these descriptors' files and flags.
fn state(descriptors: &[i32]) -> Vec<String> {
    let status = read_to_string("/proc/thread-self/status").unwrap();
    let fields = ["SigBlk", "SigIgn", "SigCgt"];
    let is_of_signals = |line: &&str| fields.iter().any(|field| line.starts_with(field));
    let mut state = Vec::from_iter(status.lines().filter(is_of_signals).map(String::from));
    assert_eq!(state.len(), 3);
    for descriptor in descriptors {
        let file = read_link(format!("/proc/self/fd/{descriptor}")).unwrap();
        let info = read_to_string(format!("/proc/self/fdinfo/{descriptor}")).unwrap();
        let flags = info.lines().find(|line| line.starts_with("flags"));
        state.push(format!("{file:?} {flags:?}"));
    }
    state
}

#[test]
fn the_caller_keeps_its_signals_and_its_descriptors() {
    let file = File::open("Cargo.toml").unwrap();
    // SAFETY: the calls make a copy of a descriptor without `FD_CLOEXEC`, replace a stdin that
    // nothing reads, and block a signal that nothing sends.
    let inheritable = unsafe {
        let mut blocked = std::mem::zeroed();
        libc::sigaddset(&mut blocked, libc::SIGUSR1);
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, std::ptr::null_mut());
        libc::dup2(file.as_raw_fd(), libc::STDIN_FILENO);
        libc::dup(file.as_raw_fd())
    };
    let descriptors = [0, 1, 2, inheritable];
    let before = state(&descriptors);
    for status in [3, 4] {
        let command = ["sh", "-c", &format!("exit {status}")];
        let recorded = unbury_engine::run(&command, &RecordOptions::default(), &Progress::none());
        assert_eq!(recorded.unwrap().end(), Some(&End::Exited(status)));
        assert_eq!(state(&descriptors), before);
    }
}
