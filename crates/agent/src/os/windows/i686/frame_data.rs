//! Asks the recorder what a module's PDB says of a frame. [`ledger::question`] describes the protocol.

use super::super::image::Image;
use super::super::start::tracker;
use super::super::{mailbox, threads};
use crate::cpu::i686::layout::{Base, Layout};
use crate::cpu::i686::trace::{self, Code};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicU64, AtomicUsize};
use ledger::Header;
use ledger::question::Answer;
use windows_sys::Win32::System::Threading::SwitchToThread;

/// An answer usually comes sooner than a sleep would end.
const EAGER_NANOSECONDS: u64 = 2_000_000;
/// How long the program may wait for a recorder that is busy, and for how long it then does not ask.
const PATIENCE_NANOSECONDS: u64 = 250_000_000;
const REST_NANOSECONDS: u64 = 20 * PATIENCE_NANOSECONDS;

static RESTS_UNTIL: AtomicU64 = AtomicU64::new(0);
/// The bases of some images that have no frame data.
static WITHOUT_DATA: [AtomicUsize; 251] = [const { AtomicUsize::new(0) }; 251];

/// Forgets what an earlier recorder, or an image that is gone, has led to.
pub fn forget() {
    WITHOUT_DATA.iter().for_each(|base| base.store(0, Relaxed));
}

fn ask(header: &Header, address: u32) -> Option<Answer> {
    let (word, start) = (&header.mailbox.question, threads::now());
    let wait = |is_done: &dyn Fn() -> bool| {
        while !is_done() && threads::now() - start < EAGER_NANOSECONDS {
            // SAFETY: yielding changes no memory.
            unsafe { SwitchToThread() };
        }
        mailbox::wait(header, || {
            is_done() || threads::now() - start > PATIENCE_NANOSECONDS
        });
    };
    let is_asked = core::cell::Cell::new(false);
    (start >= RESTS_UNTIL.load(Relaxed)).then_some(())?;
    wait(&|| {
        is_asked.set(
            is_asked.get()
                || word
                    .compare_exchange(0, address.into(), AcqRel, Acquire)
                    .is_ok(),
        );
        is_asked.get()
    });
    let answer = is_asked.get().then(|| {
        mailbox::ring(&header.mailbox);
        wait(&|| word.load(Acquire) != address.into());
        Answer::unpack(word.swap(0, AcqRel))
    });
    answer.flatten().or_else(|| {
        (
            None,
            RESTS_UNTIL.store(threads::now() + REST_NANOSECONDS, Relaxed),
        )
            .0
    })
}

/// The frame at a return address.
pub fn layout(image: Image, code: &impl Code, address: u32) -> Option<Layout> {
    let known = &WITHOUT_DATA[(image.bias() >> 16) % WITHOUT_DATA.len()];
    (!image.build_id().is_empty() && known.load(Relaxed) != image.bias()).then_some(())?;
    match ask(tracker().get()?.header(), address - 1)? {
        Answer::NoData => (None, known.store(image.bias(), Relaxed)).0,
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
        // The data leaves out the arguments that the function has pushed. Failing that, the walk searches.
        Answer::Frame {
            size, saved, body, ..
        } => {
            let pushed =
                trace::pushed(code, (address - 1).wrapping_sub(body), address).unwrap_or(0);
            Some(Layout {
                base: Base::Call,
                size: size.checked_add(pushed)?,
                saved: saved.into(),
            })
        }
    }
}
