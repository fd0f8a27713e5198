//! Asks the recorder what a module's PDB says of a frame. [`ledger::question`] describes the
//! protocol.

use crate::mailbox;
use crate::os::{self, Image};
use crate::unwind::i686::layout::{Base, Layout};
use crate::unwind::i686::trace::{self, Code};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicU64, AtomicUsize};
use ledger::Header;
use ledger::question::Answer;
use windows_sys::Win32::System::Threading::SwitchToThread;

/// An answer usually comes sooner than a sleep would end.
const EAGER_NANOSECONDS: u64 = 2_000_000;
/// How long the program may wait for a recorder that is busy, and for how long it then does not
/// ask.
const PATIENCE_NANOSECONDS: u64 = 250_000_000;
const REST_NANOSECONDS: u64 = 20 * PATIENCE_NANOSECONDS;

static RESTS_UNTIL: AtomicU64 = AtomicU64::new(0);
/// The bases of some images that have no frame data.
static WITHOUT_DATA: [AtomicUsize; 251] = [const { AtomicUsize::new(0) }; 251];

/// Forgets what an earlier recorder, or an image that is gone, has led to.
pub fn forget() {
    for base in &WITHOUT_DATA {
        base.store(0, Relaxed);
    }
}

/// Waits until `is_done`, as part of a question that began at `start`. False if it gives up.
fn wait(header: &Header, start: u64, is_done: &dyn Fn() -> bool) -> bool {
    while os::now() - start < EAGER_NANOSECONDS {
        if is_done() {
            return true;
        }
        // SAFETY: yielding changes no memory.
        unsafe { SwitchToThread() };
    }
    let mut has_happened = false;
    mailbox::wait(header, || {
        has_happened = is_done();
        has_happened || os::now() - start > PATIENCE_NANOSECONDS
    });
    has_happened
}

fn ask(header: &Header, address: u32) -> Option<Answer> {
    let word = &header.mailbox.question;
    let question = u64::from(address);
    let start = os::now();
    if start < RESTS_UNTIL.load(Relaxed) {
        return None;
    }
    let try_to_ask = || word.compare_exchange(0, question, AcqRel, Acquire).is_ok();
    let mut answer = None;
    if wait(header, start, &try_to_ask) {
        mailbox::ring(&header.mailbox);
        wait(header, start, &|| word.load(Acquire) != question);
        answer = Answer::unpack(word.swap(0, AcqRel));
    }
    if answer.is_none() {
        RESTS_UNTIL.store(os::now() + REST_NANOSECONDS, Relaxed);
    }
    answer
}

/// The frame at a return address.
pub fn layout(header: &Header, image: Image, code: &impl Code, address: u32) -> Option<Layout> {
    // Images begin at multiples of 64 KiB.
    let known = &WITHOUT_DATA[(image.bias() >> 16) % WITHOUT_DATA.len()];
    let has_no_pdb = image.build_id().is_empty();
    if has_no_pdb || known.load(Relaxed) == image.bias() {
        return None;
    }
    let call = address - 1;
    match ask(header, call)? {
        Answer::NoData => {
            known.store(image.bias(), Relaxed);
            None
        }
        Answer::Unknown => None,
        Answer::Frame {
            has_frame_pointer: true,
            size,
            saved,
            ..
        } => Some(Layout {
            base: Base::FramePointer,
            size,
            saved: saved.into(),
        }),
        // The data leaves out the arguments that the function has pushed. Failing that, the walk
        // searches.
        Answer::Frame {
            size, saved, body, ..
        } => {
            let pushed = trace::pushed(code, call.wrapping_sub(body), address).unwrap_or(0);
            Some(Layout {
                base: Base::Call,
                size: size.checked_add(pushed)?,
                saved: saved.into(),
            })
        }
    }
}
