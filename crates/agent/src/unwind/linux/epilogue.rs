//! Finds a frame's size without unwind data, by following its function's code to a return.
//!
//! A path is given up when it makes no sense, as one does that runs past a call which never returns
//! and into the next function.

use super::cfi::signal_rule;
use crate::unwind::rule::{Rule, Step};
use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{InstDecoder, Instruction, Opcode, Operand, RegSpec};

/// The search's state is on the program's stack, which may be a signal's.
const BRANCHES: usize = 24;
const TARGETS: usize = 128;
const INSTRUCTIONS: usize = 4096;
/// `mov rax, 15; syscall`, which signal handlers return to.
const SIGRETURN: &[u8] = b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
const RSP: RegSpec = RegSpec::rsp();
const RBP: RegSpec = RegSpec::rbp();

/// An address, counted from where the stack pointer or the frame pointer was when the search began.
#[derive(Clone, Copy, PartialEq)]
struct Place {
    from: Step,
    offset: i32,
}

fn moved(place: Option<Place>, by: i32) -> Option<Place> {
    Some(Place {
        offset: place?.offset.checked_add(by)?,
        ..place?
    })
}

#[derive(Clone, Copy)]
struct Path {
    at: u32,
    stack: Option<Place>,
    frame: Option<Place>,
    /// Where the caller's frame pointer came from, and where the path itself has put one.
    restored: Option<Place>,
    pushed: Option<Place>,
    /// The highest stack pointer at a call. The return address is above that.
    floor: i32,
    /// Whether it has begun to restore registers, so that a jump leaves the function.
    is_leaving: bool,
}

enum Flow {
    Next,
    Jump(i32),
    Branch(i32),
    Return,
    /// It cannot go on, as after a failed check.
    Halt,
    /// It goes to a place that the code does not show.
    Lost,
}

fn constant(operand: Operand) -> Option<i32> {
    match operand {
        Operand::ImmediateI8 { imm } => Some(imm.into()),
        Operand::ImmediateI32 { imm } => Some(imm),
        Operand::ImmediateI64 { imm } => imm.try_into().ok(),
        _ => None,
    }
}

impl Path {
    /// The value of a register, or the address of an operand in memory.
    fn value(&self, operand: Operand) -> Option<Place> {
        let (register, offset) = match operand {
            Operand::Register { reg } | Operand::MemDeref { base: reg } => (reg, 0),
            Operand::Disp { base, disp } => (base, disp),
            _ => return None,
        };
        match register {
            RSP => moved(self.stack, offset),
            RBP => moved(self.frame, offset),
            _ => None,
        }
    }

    fn pop_frame(&mut self) {
        if self.pushed.is_none() || self.pushed != self.stack {
            self.restored = self.stack;
        }
        self.frame = None;
        self.stack = moved(self.stack, 8);
        self.is_leaving = true;
    }

    /// What an instruction that writes its first operand does to the two registers.
    fn assign(&mut self, instruction: &Instruction, target: RegSpec) {
        let source = (instruction.operand_count() > 1).then(|| instruction.operand(1));
        let old = self.value(Operand::Register { reg: target });
        let new = source.and_then(|source| match instruction.opcode() {
            Opcode::ADD => moved(old, constant(source)?),
            Opcode::SUB => moved(old, constant(source)?.checked_neg()?),
            Opcode::LEA => self.value(source),
            Opcode::MOV if !source.is_memory() => self.value(source),
            _ => None,
        });
        match target {
            RSP => self.stack = new,
            RBP => self.frame = new,
            _ if target == RegSpec::ebp() => self.frame = None,
            _ => {}
        }
    }

    fn run(&mut self, instruction: &Instruction, bytes: &[u8]) -> Flow {
        let first = (instruction.operand_count() > 0).then(|| instruction.operand(0));
        let register = if let Some(Operand::Register { reg }) = first {
            Some(reg)
        } else {
            None
        };
        match (instruction.opcode(), bytes) {
            (Opcode::RETURN, _) => return Flow::Return,
            (Opcode::HLT | Opcode::UD2 | Opcode::INT, _) => return Flow::Halt,
            (Opcode::JMP, _) => return self.jump(first),
            // The conditional jumps.
            (_, [0x70..=0x7f, _] | [0x0f, 0x80..=0x8f, ..]) => {
                return first.and_then(constant).map_or(Flow::Lost, Flow::Branch);
            }
            (Opcode::CALL, _) => {
                if let Some(Place {
                    from: Step::FromStack,
                    offset,
                }) = self.stack
                {
                    self.floor = self.floor.max(offset);
                }
                self.is_leaving = false;
            }
            (Opcode::PUSH, _) => {
                self.stack = moved(self.stack, -8);
                self.is_leaving = false;
                if register == Some(RBP) {
                    self.pushed = self.stack;
                }
            }
            (Opcode::POP, _) if register == Some(RBP) => self.pop_frame(),
            (Opcode::POP, _) => {
                // Any other is popped only to drop a call's argument.
                let kept = [
                    RegSpec::rbx(),
                    RegSpec::r12(),
                    RegSpec::r13(),
                    RegSpec::r14(),
                    RegSpec::r15(),
                ];
                self.is_leaving |= register.is_some_and(|register| kept.contains(&register));
                self.stack = moved(self.stack, 8);
            }
            (Opcode::LEAVE, _) => {
                self.stack = self.frame;
                self.pop_frame();
            }
            (Opcode::CMP | Opcode::TEST, _) => {}
            _ => {
                if let Some(register) = register {
                    self.assign(instruction, register);
                }
            }
        }
        Flow::Next
    }

    fn jump(&self, target: Option<Operand>) -> Flow {
        // A jump through the table of imports is a tail call.
        if let Some(Operand::Disp {
            base: RegSpec::RIP, ..
        }) = target
        {
            return Flow::Return;
        }
        match target.and_then(constant) {
            Some(distance) => Flow::Jump(distance),
            None if self.is_leaving => Flow::Return,
            None => Flow::Lost,
        }
    }

    /// Runs the next instruction.
    fn step(&mut self, code: &[u8]) -> Flow {
        let Some((instruction, bytes)) = code.get(self.at as usize..).and_then(decode) else {
            return Flow::Lost;
        };
        self.at += bytes.len() as u32;
        self.run(&instruction, bytes)
    }

    /// The rule, if the path may return from here.
    fn rule(&self) -> Option<Rule> {
        let Place { from, offset } = self.stack?;
        let is_plausible = match from {
            Step::FromStack => offset > self.floor && offset >= 0,
            _ => offset > 0,
        };
        if !is_plausible {
            return None;
        }
        // The caller's stack pointer is above the return address.
        let top = i64::from(offset) + 8;
        let saved = self
            .restored
            .filter(|place| place.from == from)
            .map(|place| i64::from(place.offset) - top);
        Some(Rule::new(from, top, saved))
    }
}

fn decode(code: &[u8]) -> Option<(Instruction, &[u8])> {
    let instruction = InstDecoder::default().decode_slice(code).ok()?;
    Some((
        instruction,
        code.get(..instruction.len().to_const() as usize)?,
    ))
}

fn ends_in_call(code: &[u8]) -> bool {
    let last = |len: usize| code.get(code.len().checked_sub(len)?..);
    // Only two opcodes make a call, and a prefix before them changes no length.
    (2..=7)
        .filter_map(last)
        .filter(|bytes| matches!(bytes[0], 0xe8 | 0xff))
        .any(|bytes| {
            decode(bytes).is_some_and(|(call, used)| {
                call.opcode() == Opcode::CALL && used.len() == bytes.len()
            })
        })
}

/// The targets of jumps that were reached, so that no loop is followed twice.
struct Targets {
    all: [u32; TARGETS],
    len: usize,
}

impl Targets {
    /// Returns whether it is new. `None` if there is no more room.
    fn insert(&mut self, target: u32) -> Option<bool> {
        if self.all.get(..self.len)?.contains(&target) {
            return Some(false);
        }
        *self.all.get_mut(self.len)? = target;
        self.len += 1;
        Some(true)
    }
}

/// The rule for offset `at` in `code`: the last byte of a call, or an instruction that was
/// interrupted. `starts_threads` says that a function there which never returns is a thread's
/// first.
#[inline(never)]
pub fn infer(code: &[u8], at: usize, starts_threads: bool) -> Option<Rule> {
    let (before, after) = code.split_at_checked(at + 1)?;
    if after.starts_with(SIGRETURN) {
        return Some(signal_rule());
    }
    let is_call = ends_in_call(before);
    let first = Path {
        at: (at + usize::from(is_call)).try_into().ok()?,
        stack: Some(Place {
            from: Step::FromStack,
            offset: 0,
        }),
        frame: Some(Place {
            from: Step::FromFrame,
            offset: 0,
        }),
        restored: None,
        pushed: None,
        // A function that was interrupted may have nothing but its return address on the stack.
        floor: if is_call { 0 } else { -1 },
        is_leaving: false,
    };
    // A depth-first search. The last of these paths is the one that is being followed.
    let mut paths = [first; BRANCHES];
    let mut path_count = 1usize;
    let mut targets = Targets {
        all: [0; TARGETS],
        len: 0,
    };
    // Whether no path was left out, so that finding no return shows that there is none.
    let mut is_complete = true;
    for _ in 0..INSTRUCTIONS {
        let Some(top) = path_count.checked_sub(1) else {
            return (is_complete && starts_threads).then(|| Rule::new(Step::End, 0, None));
        };
        let path = paths.get_mut(top)?;
        match path.step(code) {
            Flow::Next => {}
            Flow::Jump(distance) => {
                path.at = path.at.wrapping_add_signed(distance);
                if !targets.insert(path.at)? {
                    path_count = top;
                }
            }
            Flow::Branch(distance) => {
                let target = path.at.wrapping_add_signed(distance);
                if path_count == BRANCHES {
                    is_complete = false;
                } else if targets.insert(target)? {
                    // The way that is taken waits below the one that is not.
                    let not_taken = *path;
                    path.at = target;
                    *paths.get_mut(path_count)? = not_taken;
                    path_count += 1;
                }
            }
            Flow::Return => match path.rule() {
                Some(rule) => return Some(rule),
                None => path_count = top,
            },
            Flow::Halt => path_count = top,
            Flow::Lost => {
                path_count = top;
                is_complete = false;
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::linux::loader::definer;
    use crate::unwind::linux::cfi;

    /// The rule after a call that `rest` follows.
    fn after_call(rest: &[u8]) -> Option<Rule> {
        infer(&[&[0xe8, 0, 0, 0, 0], rest].concat(), 4, true)
    }

    #[test]
    fn an_epilogue_gives_the_frames_size_and_the_callers_frame_pointer() {
        // add rsp, 8; pop rbp; pop r12; ret
        let rule = after_call(&[0x48, 0x83, 0xc4, 8, 0x5d, 0x41, 0x5c, 0xc3]);
        assert_eq!(rule, Some(Rule::new(Step::FromStack, 32, Some(-24))));
        // leave; ret
        assert_eq!(
            after_call(&[0xc9, 0xc3]),
            Some(Rule::new(Step::FromFrame, 16, Some(-16)))
        );
    }

    #[test]
    fn the_function_behind_a_call_that_never_returns_is_not_believed() {
        // call; push rbx; call; pop rbx; ret
        let next_function = [0xe8, 0, 0, 0, 0, 0x53, 0xe8, 0, 0, 0, 0, 0x5b, 0xc3];
        assert_eq!(after_call(&next_function).map(Rule::step), Some(Step::End));
        // je past all that; pop rbx; ret
        let rule = after_call(&[&[0x74, 13], next_function.as_slice(), &[0x5b, 0xc3]].concat());
        assert_eq!(rule, Some(Rule::new(Step::FromStack, 16, None)));
    }

    #[test]
    fn it_agrees_with_the_unwind_data_of_the_c_library() {
        let libc = definer(c"fdopen").unwrap();
        let (range, _) = libc
            .segments(libc::PT_LOAD)
            .find(|(_, header)| header.p_flags & libc::PF_X != 0)
            .unwrap();
        let code = libc.bytes_from(range.start).unwrap();
        let mut at = 0;
        let mut counts = [0; 3];
        while at < code.len() {
            let (opcode, len) = decode(&code[at..])
                .map_or((Opcode::NOP, 1), |(one, bytes)| (one.opcode(), bytes.len()));
            at += len;
            let known = (opcode == Opcode::CALL)
                .then(|| cfi::rule(libc, range.start + at - 1))
                .flatten();
            if let Some(known) =
                known.filter(|rule| matches!(rule.step(), Step::FromStack | Step::FromFrame))
            {
                // A frame of fixed size can be left by either register.
                match infer(code, at - 1, false).filter(|rule| rule.step() == known.step()) {
                    Some(rule) => counts[usize::from(rule != known)] += 1,
                    None => counts[2] += 1,
                }
            }
        }
        let [equal, different, _] = counts;
        println!("equal, different and unknown: {counts:?}");
        assert!(equal > 3000 && different * 10 < equal, "{counts:?}");
    }
}
