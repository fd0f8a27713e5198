//! Steps through a 32-bit stack. Each step must land on an address that follows a call.

use super::layout::{Base, Layout, Site};
use crate::cpu::WORD;
use crate::memory::{Local, Storage};
use crate::os;
use crate::unwind::cache::RuleCache;
use crate::unwind::reader::{FramePointer, StackReader};
use crate::unwind::rule::Rule;
use ledger::{Frame, root};

/// How many words above the expected one are searched for the return address.
const SEARCH_WORDS: usize = 16;
/// A frame pointer that leads further than this is taken for data.
const LARGEST_FRAME: usize = 1 << 20;

/// A frame, or what may be one.
struct Found {
    stack_pointer: usize,
    /// Inside its call.
    address: usize,
    rule: Rule,
}

impl Found {
    /// Whether the return address was null, as at a thread's start.
    fn is_null(&self) -> bool {
        self.address == usize::MAX
    }

    fn is_code(&self) -> bool {
        !self.is_null() && os::is_executable(self.address)
    }

    fn follows_call(&self) -> bool {
        Site::unpack(self.rule).follows_call
    }
}

/// Where a frame's layout says that its return address ends.
#[derive(Clone, Copy)]
struct Expected {
    end: usize,
    layout: Layout,
}

/// Where the rules are.
#[derive(Clone, Copy)]
struct Rules<'a> {
    cache: &'a RuleCache,
    storage: &'a Storage,
}

/// The caller, if the return address ends at `end`.
#[inline(always)]
fn caller_at(reader: &mut StackReader, rules: Rules, end: usize, is_likely: bool) -> Option<Found> {
    let return_address = reader.read(end.wrapping_sub(WORD))?;
    let address = return_address.wrapping_sub(1);
    // Looking for a new module takes a system call, which is too much for any word that is met.
    let is_code =
        return_address >= os::PAGE && (is_likely || rules.cache.modules.known(address).is_some());
    let rule = if is_code {
        rules.cache.get(rules.storage, address)
    } else {
        Rule::UNKNOWN
    };
    Some(Found {
        stack_pointer: end,
        address,
        rule,
    })
}

/// `popped` is how many bytes of arguments the frame's callee pops.
#[inline(always)]
fn expect(
    reader: &mut StackReader,
    layout: Layout,
    stack_pointer: usize,
    frame_pointer: &mut FramePointer,
    popped: usize,
) -> Option<Expected> {
    let base = match layout.base {
        Base::FramePointer => reader.frame_pointer(frame_pointer)?,
        Base::Call => stack_pointer,
        Base::Return => stack_pointer.wrapping_add(popped),
        Base::Kept => {
            let base = reader.frame_pointer(frame_pointer)?;
            let end = reader.read(base.wrapping_sub(layout.size as usize))?;
            let layout = Layout {
                saved: end.wrapping_sub(base) as u32,
                ..Layout::USUAL
            };
            return Some(Expected { end, layout });
        }
    };
    Some(Expected {
        end: base.checked_add(layout.size as usize)?,
        layout,
    })
}

/// The caller of a frame whose layout is not known, or did not lead to one, and the place of its
/// frame pointer.
#[cold]
fn guess(
    reader: &mut StackReader,
    rules: Rules,
    stack_pointer: usize,
    frame_pointer: &mut FramePointer,
    expected: Option<Expected>,
) -> Option<(Found, u32)> {
    // The layout may lack a few arguments that were pushed.
    if let Some(Expected { end, layout }) = expected
        && layout.base != Base::FramePointer
    {
        for words in 1..=SEARCH_WORDS {
            let Some(found) = caller_at(reader, rules, end.wrapping_add(WORD * words), false)
            else {
                break;
            };
            if found.follows_call() {
                return Some((found, layout.saved));
            }
        }
    }
    let base = reader.frame_pointer(frame_pointer)?;
    if base.checked_sub(stack_pointer)? >= LARGEST_FRAME {
        return None;
    }
    let found = caller_at(
        reader,
        rules,
        base.wrapping_add(Layout::USUAL.size as usize),
        true,
    )?;
    // Generated code is in no module, and its frames are chained as a rule.
    let is_generated = found.rule.module() == 0 && expected.is_none();
    let is_plausible = found.follows_call() || (is_generated && found.is_code());
    is_plausible.then_some((found, Layout::USUAL.saved))
}

/// A thread's first frame has no return address, or no frame pointer to go on with.
#[inline(always)]
fn is_threads_start(reader: &mut StackReader, found: &Found, layout: Layout) -> bool {
    let saved_frame_pointer = found.stack_pointer.wrapping_sub(layout.saved as usize);
    found.is_null() || reader.read(saved_frame_pointer) == Some(0)
}

/// Fills in `frames` from `count` on, and returns the stack's root. `None` means that it is broken.
pub fn follow(
    reader: &mut StackReader,
    cache: &RuleCache,
    storage: &Storage,
    frames: &[Local<u64>],
    count: &mut usize,
) -> Option<u32> {
    let rules = Rules { cache, storage };
    let mut own = caller_at(reader, rules, reader.caller.return_slot() + WORD, true)?;
    let mut frame_pointer = FramePointer::Register;
    let mut popped = reader.caller.popped();
    // Whether no caller was guessed so far.
    let mut is_sure = true;
    for frame in frames.iter().skip(*count) {
        frame.set(Frame::new(own.rule.module(), own.address as u64).0);
        *count += 1;
        let site = Site::unpack(own.rule);
        let is_chained = site
            .layout
            .is_some_and(|layout| layout.base == Base::FramePointer);
        let expected = site.layout.and_then(|layout| {
            expect(
                reader,
                layout,
                own.stack_pointer,
                &mut frame_pointer,
                popped,
            )
        });

        let mut step = None;
        if let Some(Expected { end, layout }) = expected
            && end > own.stack_pointer
            && let Some(found) = caller_at(reader, rules, end, true)
        {
            // The system pushes some return addresses itself, and generated code is not read.
            if found.follows_call() || (is_chained && is_sure && found.is_code()) {
                step = Some((found, layout.saved));
            } else if is_chained && is_threads_start(reader, &found, layout) {
                return Some(if is_sure {
                    root::COMPLETE
                } else {
                    root::UNSURE
                });
            }
        }
        if step.is_none() {
            step = guess(
                reader,
                rules,
                own.stack_pointer,
                &mut frame_pointer,
                expected,
            );
            is_sure &= step.is_none();
        }
        let Some((next, saved)) = step else {
            return if is_sure { None } else { Some(root::UNSURE) };
        };

        if saved != 0 {
            frame_pointer = FramePointer::SavedAt(next.stack_pointer.wrapping_sub(saved as usize));
        }
        own = next;
        popped = site.pops as usize;
    }
    Some(if is_sure {
        root::TRUNCATED
    } else {
        root::UNSURE
    })
}
