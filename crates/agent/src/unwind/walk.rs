//! Steps from each frame to its caller, by the rules that unwind tables give.

use super::cache::RuleCache;
use super::reader::{FramePointer, StackReader};
use super::rule::Step;
use crate::cpu::{self, WORD};
use crate::memory::{Local, Storage};
use crate::os;
use ledger::{Frame, root};

/// The address inside the call that the word at `return_slot` returns from. The return address
/// itself may belong to the next line, or to the next function.
#[inline(always)]
fn call_site(reader: &mut StackReader, return_slot: usize) -> Option<usize> {
    let return_address = cpu::unsigned(reader.read_without(return_slot, cpu::SIGNATURE)?);
    Some(return_address.wrapping_sub(1))
}

/// Fills in `frames` from `count` on, and returns the stack's root. `None` means that it is broken.
#[inline(always)]
pub fn follow(
    reader: &mut StackReader,
    rules: &RuleCache,
    storage: &Storage,
    frames: &[Local<u64>],
    count: &mut usize,
) -> Option<u32> {
    let first_slot = reader.caller.return_slot();
    let mut address = call_site(reader, first_slot)?;
    let mut stack_pointer = first_slot + WORD;
    let mut frame_pointer = FramePointer::Register;
    // Where the link register is, in a function that was interrupted and may not have saved it.
    let mut link_slot = None;
    for frame in frames.iter().skip(*count) {
        // No code is in the first page. A null return address marks the start of a thread.
        let return_address = address.wrapping_add(1);
        if return_address < os::PAGE {
            return (return_address == 0).then_some(root::COMPLETE);
        }
        let rule = rules.get(storage, address);
        frame.set(Frame::new(rule.module(), address as u64).0);
        *count += 1;

        let callers_stack_pointer = match rule.step() {
            Step::FromStack => stack_pointer.wrapping_add_signed(rule.offset()),
            Step::FromFrame => {
                let base = reader.frame_pointer(&mut frame_pointer)?;
                base.wrapping_add_signed(rule.offset())
            }
            Step::Realigned => {
                let base = reader.frame_pointer(&mut frame_pointer)?;
                frame_pointer = FramePointer::SavedAt(base);
                reader.read(base.wrapping_add_signed(rule.offset()))?
            }
            Step::Interrupted => {
                // The system has stored the registers around here.
                let context = stack_pointer.wrapping_add_signed(rule.offset());
                let in_context = |offset| context.wrapping_add_signed(offset);
                if let Some(offset) = rule.frame_pointer_at() {
                    frame_pointer = FramePointer::SavedAt(in_context(offset));
                }
                address = reader.read(context.wrapping_sub(WORD))?;
                stack_pointer = reader.read(in_context(cpu::INTERRUPTED_STACK_POINTER))?;
                link_slot = cpu::INTERRUPTED_LINK.map(in_context);
                continue;
            }
            Step::End => return Some(root::COMPLETE),
            Step::Unknown => return None,
        };

        // A frame that holds a return address has a size, or else the walk would go round.
        let has_advanced = callers_stack_pointer > stack_pointer;
        let return_slot = match (rule.return_at(), link_slot.take()) {
            (Some(offset), _) if has_advanced => callers_stack_pointer.wrapping_add_signed(offset),
            (None, Some(link_slot)) => link_slot,
            _ => return None,
        };
        if let Some(offset) = rule.frame_pointer_at() {
            frame_pointer =
                FramePointer::SavedAt(callers_stack_pointer.wrapping_add_signed(offset));
        }
        stack_pointer = callers_stack_pointer;
        address = call_site(reader, return_slot)?;
    }
    Some(root::TRUNCATED)
}
