//! Reads `.eh_frame`, and reduces what it says about one instruction to a [`Rule`].

use crate::cpu::{self, CALLEE_SAVED, FRAME_POINTER, RETURN_ADDRESS, Registers, STACK_POINTER};
use crate::os::Image;
use crate::os::linux::memory;
use crate::unwind::rule::{Rule, Step};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, NativeEndian,
    Operation, Register, RegisterRule, UnwindContext, UnwindContextStorage, UnwindExpression,
    UnwindSection, UnwindTableRow,
};

type Bytes = EndianSlice<'static, NativeEndian>;
type Row<const RULES: usize> = UnwindTableRow<usize, Storage<RULES>>;

/// How many registers a function saves as a rule, and at most.
const USUAL: usize = CALLEE_SAVED.len() + 1;
const MOST: usize = cpu::MOST_RULES;

/// Room for the rules of so many registers. It is on the program's stack, which may be a signal's.
struct Storage<const RULES: usize>;

impl<const RULES: usize> UnwindContextStorage<usize> for Storage<RULES> {
    type Rules = [(Register, RegisterRule<usize>); RULES];
    type Stack = [Row<RULES>; 3];
}

/// The unwind data of one function.
struct Function {
    section: EhFrame<Bytes>,
    bases: BaseAddresses,
    entry: FrameDescriptionEntry<Bytes>,
}

impl Function {
    fn at(image: Image, address: usize) -> Option<Function> {
        let (segment, _) = image.segments(libc::PT_GNU_EH_FRAME).next()?;
        let start = segment.start;
        let bases = BaseAddresses::default().set_eh_frame_hdr(start as u64);
        let index = EhFrameHdr::new(image.bytes_from(start)?, NativeEndian)
            .parse(&bases, cpu::WORD as u8)
            .ok()?;
        let start = index.eh_frame_ptr().direct().ok()?;
        let bases = bases.set_eh_frame(start);
        let mut section = EhFrame::new(image.bytes_from(start as usize)?, NativeEndian);
        section.set_vendor(cpu::DIALECT);
        let entry = index
            .table()?
            .fde_for_address(&section, &bases, address as u64, EhFrame::cie_from_offset)
            .ok()?;
        Some(Function {
            section,
            bases,
            entry,
        })
    }

    /// The same in a module that has no index, as `musl-gcc` links them. This reads all of it.
    #[cfg(target_env = "musl")]
    fn unindexed(image: Image, address: usize) -> Option<Function> {
        /// What follows the length of the section's first record.
        const FIRST: &[u8] = b"\0\0\0\0\x01zR\0";
        let constant = image
            .segments(libc::PT_LOAD)
            .filter(|(_, header)| header.p_flags & libc::PF_W == 0);
        let (last_constant, _) = constant.last()?;
        let bytes = image.bytes_from(last_constant.start)?;
        let is_first = |at: &usize| {
            bytes
                .get(at + 4..)
                .is_some_and(|rest| rest.starts_with(FIRST))
        };
        let bytes = bytes.get((0..bytes.len()).step_by(4).find(is_first)?..)?;
        let bases = BaseAddresses::default().set_eh_frame(bytes.as_ptr() as u64);
        let section = EhFrame::new(bytes, NativeEndian);
        let entry = section
            .fde_for_address(&bases, address as u64, EhFrame::cie_from_offset)
            .ok()?;
        Some(Function {
            section,
            bases,
            entry,
        })
    }

    #[inline(never)]
    fn with_row<const RULES: usize, T>(
        &self,
        address: usize,
        read: impl FnOnce(&Row<RULES>) -> Option<T>,
    ) -> Option<T> {
        let mut context = UnwindContext::<usize, Storage<RULES>>::new_in();
        let row = self.entry.unwind_info_for_address(
            &self.section,
            &self.bases,
            &mut context,
            address as u64,
        );
        read(row.ok()?)
    }

    /// The offset in an expression of the form `frame pointer + offset`, dereferenced or not.
    fn frame_offset(&self, expression: UnwindExpression<usize>, dereferenced: bool) -> Option<i64> {
        let mut operations = expression
            .get(&self.section)
            .ok()?
            .operations(self.entry.cie().encoding());
        let Operation::RegisterOffset {
            register: FRAME_POINTER,
            offset,
            ..
        } = operations.next().ok()??
        else {
            return None;
        };
        let fits = !dereferenced || matches!(operations.next(), Ok(Some(Operation::Deref { .. })));
        (fits && matches!(operations.next(), Ok(None))).then_some(offset)
    }

    /// The rule that says the same as a row of the table, if one can.
    fn reduce<const RULES: usize>(&self, row: &Row<RULES>) -> Option<Rule> {
        let return_at = match row.register(RETURN_ADDRESS) {
            Some(RegisterRule::Undefined) => return Some(Rule::new(Step::End, 0, None)),
            Some(RegisterRule::Offset(offset)) => Some(offset),
            None | Some(RegisterRule::SameValue) => None,
            _ => return None,
        };
        let (register, offset) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => (register, offset),
            CfaRule::Expression(expression) => {
                let offset = self.realigned_offset(row, expression)?;
                return Some(Rule::returning(Step::Realigned, offset, None, return_at));
            }
        };
        let step = match register {
            STACK_POINTER => Step::FromStack,
            FRAME_POINTER => Step::FromFrame,
            _ => return None,
        };
        let saved = match row.register(FRAME_POINTER) {
            None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => None,
            Some(RegisterRule::Offset(offset)) if offset < 0 => Some(offset),
            _ => return None,
        };
        Some(Rule::returning(step, offset, saved, return_at))
    }

    /// The offset for [`Step::Realigned`], if the row is that of such a function.
    fn realigned_offset<const RULES: usize>(
        &self,
        row: &Row<RULES>,
        frame_address: UnwindExpression<usize>,
    ) -> Option<i64> {
        let RegisterRule::Expression(saved) = row.register(FRAME_POINTER)? else {
            return None;
        };
        let offset = self.frame_offset(frame_address, true)?;
        (self.frame_offset(saved, false)? == 0).then_some(offset)
    }
}

/// The rule for the code that a signal handler returns to.
pub fn signal_rule() -> Rule {
    Rule::new(
        Step::Interrupted,
        cpu::SIGNAL_FRAME,
        Some(cpu::SIGNAL_FRAME_POINTER),
    )
}

/// The rule from unwind data that has no index.
#[cfg(target_env = "musl")]
#[inline(never)]
pub fn unindexed_rule(image: Image, address: usize) -> Option<Rule> {
    let function = Function::unindexed(image, address)?;
    function.with_row::<USUAL, _>(address, |row| function.reduce(row))
}

/// The rule for the instruction at `address`, unless it has no unwind data.
pub fn rule(image: Image, address: usize) -> Option<Rule> {
    let function = Function::at(image, address)?;
    if function.entry.is_signal_trampoline() {
        return Some(signal_rule());
    }
    // Room for the most registers takes much stack, so it is only for a second try.
    let rule = match function.with_row::<USUAL, _>(address, |row| Some(function.reduce(row))) {
        Some(rule) => rule,
        None => function.with_row::<MOST, _>(address, |row| function.reduce(row)),
    };
    Some(rule.unwrap_or(Rule::UNKNOWN))
}

/// Unwinds one frame of the calling thread with every callee-saved register. Returns the start of
/// the frame's function, and its caller's registers.
pub fn step_out(registers: Registers) -> Option<(usize, Registers)> {
    let address = registers.address.checked_sub(1)?;
    let function = Function::at(Image::at(address)?, address)?;
    let caller = function.with_row::<MOST, _>(address, |row| {
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else {
            return None;
        };
        let [frame_pointer, ..] = registers.saved;
        let base = match register {
            STACK_POINTER => registers.stack_pointer,
            FRAME_POINTER => frame_pointer,
            _ => return None,
        };
        let stack_pointer = base.wrapping_add_signed(offset as isize);
        let restore = |register, unchanged| match row.register(register) {
            Some(RegisterRule::Offset(offset)) => {
                memory::read(stack_pointer.wrapping_add_signed(offset as isize))
            }
            _ => Some(unchanged),
        };
        let mut caller = Registers {
            address: cpu::unsigned(restore(RETURN_ADDRESS, 0)?),
            stack_pointer,
            saved: registers.saved,
        };
        for (value, register) in caller.saved.iter_mut().zip(CALLEE_SAVED) {
            *value = restore(register, *value)?;
        }
        Some(caller)
    })?;
    Some((function.entry.initial_address() as usize, caller))
}
