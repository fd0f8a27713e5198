//! Steps through a 32-bit stack. Each step must land on an address that follows a call.

use super::layout::{Base, Layout, Site};
use crate::memory::Local;
use crate::os;
use crate::tracker::Tracker;
use crate::unwind::{FramePointer, Reader, Rule};
use ledger::{Frame, root};

/// How many words above the expected one are searched for the return address.
const SEARCH_WORDS: usize = 16;
/// A frame pointer that leads further than this is taken for data.
const LARGEST_FRAME: usize = 1 << 20;

/// A caller's frame.
struct Found {
    stack_pointer: usize,
    /// Inside its call.
    address: usize,
    rule: Rule,
}

impl Found {
    fn is_code(&self) -> bool {
        self.address != usize::MAX && os::is_executable(self.address)
    }

    fn follows_call(&self) -> bool {
        Site::unpack(self.rule).follows_call
    }
}

/// The caller, if the return address ends at `end`. Its address is `usize::MAX` at the thread's start.
#[inline(always)]
fn caller(reader: &mut Reader, tracker: &Tracker, end: usize, is_likely: bool) -> Option<Found> {
    let address = reader.read(end.wrapping_sub(4))?.wrapping_sub(1);
    // Looking for a new module takes a system call, which is too much for any word that is met.
    let is_code = address.wrapping_add(1) >= os::PAGE
        && (is_likely || tracker.modules.known(address).is_some());
    let rule = if is_code {
        tracker.rules.get(tracker, address)
    } else {
        Rule::UNKNOWN
    };
    Some(Found {
        stack_pointer: end,
        address,
        rule,
    })
}

/// The caller of a frame whose layout is not known, or did not lead to one, and the place of its frame pointer.
#[cold]
fn guess(
    reader: &mut Reader,
    tracker: &Tracker,
    (stack_pointer, frame_pointer): (usize, &mut FramePointer),
    expected: Option<(usize, Layout)>,
) -> Option<(Found, u32)> {
    let nearby = expected
        .filter(|(_, layout)| layout.base != Base::FramePointer)
        .and_then(|(end, layout)| {
            let ends = (1..=SEARCH_WORDS).map(|words| end.wrapping_add(4 * words));
            Some((
                ends.map_while(|end| caller(reader, tracker, end, false))
                    .find(Found::follows_call)?,
                layout.saved,
            ))
        });
    nearby.or_else(|| {
        let base = reader.frame_pointer(frame_pointer)?;
        (base.checked_sub(stack_pointer)? < LARGEST_FRAME).then_some(())?;
        let found = caller(reader, tracker, base.wrapping_add(8), true)?;
        // Generated code is in no module, and its frames are chained as a rule.
        let is_generated = found.rule.module() == 0 && expected.is_none();
        (found.follows_call() || is_generated && found.is_code()).then_some((found, 8))
    })
}

/// Fills in `frames` from `count` on, and returns the stack's root. `None` means that it is broken.
pub fn follow(
    reader: &mut Reader,
    tracker: &Tracker,
    frames: &[Local<u64>],
    count: &mut usize,
) -> Option<u32> {
    let mut own = caller(reader, tracker, reader.caller.return_slot + 4, true)?;
    let (mut frame_pointer, mut popped, mut is_sure) =
        (FramePointer::Register, reader.caller.popped(), true);
    for frame in frames.iter().skip(*count) {
        frame.set(Frame::new(own.rule.module(), own.address as u64).0);
        *count += 1;
        let site = Site::unpack(own.rule);
        let expected = site.layout.and_then(|layout| {
            let base = match layout.base {
                Base::FramePointer => reader.frame_pointer(&mut frame_pointer)?,
                Base::Call => own.stack_pointer,
                Base::Return => own.stack_pointer.wrapping_add(popped),
                Base::Kept => {
                    let base = reader.frame_pointer(&mut frame_pointer)?;
                    let end = reader.read(base.wrapping_sub(layout.size as usize))?;
                    return Some((
                        end,
                        Layout {
                            saved: end.wrapping_sub(base) as u32,
                            ..Layout::USUAL
                        },
                    ));
                }
            };
            Some((base.checked_add(layout.size as usize)?, layout))
        });
        let found = expected
            .filter(|(end, _)| *end > own.stack_pointer)
            .and_then(|(end, layout)| Some((caller(reader, tracker, end, true)?, layout)));
        let is_chained = site
            .layout
            .is_some_and(|layout| layout.base == Base::FramePointer);
        let (next, saved) = match found {
            // The system pushes some return addresses itself, and generated code is not read.
            Some((next, layout))
                if next.follows_call() || is_chained && is_sure && next.is_code() =>
            {
                (next, layout.saved)
            }
            // A thread's first frame has no return address, or no frame pointer to go on with.
            Some((next, layout))
                if is_chained
                    && (next.address == usize::MAX
                        || reader.read(next.stack_pointer.wrapping_sub(layout.saved as usize))
                            == Some(0)) =>
            {
                return Some(if is_sure {
                    root::COMPLETE
                } else {
                    root::UNSURE
                });
            }
            _ => match guess(
                reader,
                tracker,
                (own.stack_pointer, &mut frame_pointer),
                expected,
            ) {
                Some(guessed) => (guessed, is_sure = false).0,
                None => return (!is_sure).then_some(root::UNSURE),
            },
        };
        if saved != 0 {
            frame_pointer = FramePointer::SavedAt(next.stack_pointer.wrapping_sub(saved as usize));
        }
        (own, popped) = (next, site.pops as usize);
    }
    Some(if is_sure {
        root::TRUNCATED
    } else {
        root::UNSURE
    })
}
