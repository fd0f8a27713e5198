//! Asks the recorder for the ledger of a forked child, or of the program that a process becomes.

use crate::mailbox::linux as mailbox;
use crate::os::linux::arch::syscall;
use crate::os::linux::procfs;
use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use ledger::{Header, OWN_LEDGER, Request, Text};

const NAMES: [&CStr; 2] = [c"unbury-ledger", c"unbury-agent"];

/// Empty files that the recorder fills in, for a process that may not open the recorder's own.
/// Each is a descriptor plus one, or zero, as in the mailbox.
#[derive(Default)]
pub struct Files([u32; 2]);

impl Files {
    /// Returns whether the process had the descriptors for that.
    fn make(&mut self, count: usize) -> bool {
        for (file, name) in self.0.iter_mut().zip(NAMES).take(count) {
            let arguments = [name.as_ptr() as usize, libc::MFD_ALLOW_SEALING as usize];
            // SAFETY: the name is a C string.
            let result = unsafe { syscall(libc::SYS_memfd_create, arguments) };
            if result == -libc::EMFILE as isize {
                return false;
            }
            if result >= 0 {
                *file = result as u32 + 1;
            }
        }
        true
    }

    /// The same for all the files of this request.
    fn make_for(&mut self, request: Request) -> bool {
        if request != Request::Exec {
            return self.make(1);
        }
        // A ledger and the agent must leave the loader one descriptor to open libraries with.
        self.make(2) && Files::default().make(1)
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        for file in self.0.iter().filter_map(|file| file.checked_sub(1)) {
            // SAFETY: the descriptor is the agent's own.
            unsafe { syscall(libc::SYS_close, [file as usize]) };
        }
    }
}

/// What is put in the mailbox.
pub struct Question<Bytes> {
    pub request: Request,
    pub text: Bytes,
    pub is_listing: bool,
}

enum Answer<T> {
    /// What came of the ledger's path. `None` if the recorder gave none.
    Ledger(Option<T>),
    /// The process must make the files itself, and ask again.
    BringFiles,
}

/// Asks for a ledger, and passes a non-empty answer to `read`.
pub fn ask<T>(
    header: &Header,
    question: Question<impl Iterator<Item = u8> + Clone>,
    files: &mut Files,
    mut read: impl FnMut(&Text) -> Option<T>,
) -> Option<T> {
    if let Answer::Ledger(ledger) = ask_once(header, &question, files, &mut read) {
        return ledger;
    }
    if !files.make_for(question.request) {
        *files = Files::default();
        header.counts.out_of_descriptors.fetch_add(1, Relaxed);
        return None;
    }
    match ask_once(header, &question, files, &mut read) {
        Answer::Ledger(ledger) => ledger,
        Answer::BringFiles => None,
    }
}

fn ask_once<T>(
    header: &Header,
    question: &Question<impl Iterator<Item = u8> + Clone>,
    files: &Files,
    read: &mut impl FnMut(&Text) -> Option<T>,
) -> Answer<T> {
    let mailbox = &header.mailbox;
    let prepare = || {
        let forbids_loading = procfs::IS_FORBIDDEN.load(Relaxed);
        mailbox.text.set(question.text.clone());
        mailbox
            .is_listing
            .store(question.is_listing.into(), Relaxed);
        mailbox
            .forbids_loading
            .store(forbids_loading.into(), Relaxed);
        for (slot, file) in mailbox.files.iter().zip(files.0) {
            slot.store(file, Relaxed);
        }
    };
    let take_answer = || {
        if mailbox.text.iter().next().is_none() {
            return Answer::Ledger(None);
        }
        if mailbox.text.iter().eq(OWN_LEDGER.bytes()) {
            return Answer::BringFiles;
        }
        Answer::Ledger(read(&mailbox.text))
    };
    mailbox::ask(header, question.request, prepare, take_answer).unwrap_or(Answer::Ledger(None))
}
