//! What an instruction does to the stack and to the flow of control.

use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::protected_mode::{InstDecoder, Instruction, Opcode, Operand, RegSpec};

/// The registers that matter: the four that a call preserves, and then `ecx`.
const REGISTERS: [RegSpec; 5] = [
    RegSpec::ebx(),
    RegSpec::ebp(),
    RegSpec::esi(),
    RegSpec::edi(),
    RegSpec::ecx(),
];
/// Places among those.
pub const EBP: usize = 1;
pub const EDI: usize = 3;
pub const ECX: usize = 4;

/// The most bytes that a call has, without prefixes.
pub const LONGEST_CALL: usize = 7;

/// What frames are counted from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointer {
    Stack,
    Frame,
    /// The stack pointer that a function had before it aligned that, and keeps in its frame.
    Kept,
}

/// Where a call or a jump leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Direct(u32),
    /// To the word at this address.
    Through(u32),
    /// To one of the words from this address on.
    Table(u32),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// With the register's place in [`REGISTERS`], if it is one of those.
    Push(Option<usize>),
    Pop(Option<usize>),
    /// The first becomes the second plus an offset.
    Set(Pointer, Pointer, i32),
    /// A register is written to this place, or read from it.
    Store(usize, Pointer, i32),
    Load(usize, Pointer, i32),
    /// The stack pointer becomes another register plus an offset.
    Restore(usize, i32),
    Leave,
    /// The stack pointer changes in some other way.
    LoseStack,
    Call(Target),
    Jump(Target),
    Branch(u32),
    /// It pops so many bytes of arguments.
    Return(u16),
    /// Control does not go on.
    Stop,
    Padding,
    Other,
}

fn pointer(register: RegSpec) -> Option<Pointer> {
    [
        (RegSpec::esp(), Pointer::Stack),
        (RegSpec::ebp(), Pointer::Frame),
    ]
    .into_iter()
    .find_map(|(known, pointer)| (known == register).then_some(pointer))
}

fn register(operand: &Operand) -> Option<RegSpec> {
    if let Operand::Register { reg } = *operand {
        Some(reg)
    } else {
        None
    }
}

fn listed(operand: &Operand) -> Option<usize> {
    REGISTERS
        .iter()
        .position(|known| Some(*known) == register(operand))
}

fn memory(operand: &Operand) -> Option<(RegSpec, i32)> {
    match *operand {
        Operand::MemDeref { base } => Some((base, 0)),
        Operand::Disp { base, disp } => Some((base, disp)),
        _ => None,
    }
}

fn place(operand: &Operand) -> Option<(Pointer, i32)> {
    memory(operand).and_then(|(base, offset)| Some((pointer(base)?, offset)))
}

fn number(operand: &Operand) -> Option<i32> {
    match *operand {
        Operand::ImmediateI8 { imm } => Some(imm.into()),
        Operand::ImmediateU8 { imm } => Some(imm.into()),
        Operand::ImmediateI16 { imm } => Some(imm.into()),
        Operand::ImmediateU16 { imm } => Some(imm.into()),
        Operand::ImmediateI32 { imm } => Some(imm),
        Operand::ImmediateU32 { imm } => Some(imm as i32),
        _ => None,
    }
}

fn effect(instruction: &Instruction, end: u32) -> Option<Effect> {
    let [first, second] = [0, 1].map(|index| {
        if index < instruction.operand_count() {
            instruction.operand(index)
        } else {
            Operand::Nothing
        }
    });
    let direct = number(&first).map(|distance| end.wrapping_add_signed(distance));
    let target = || match first {
        Operand::AbsoluteU32 { addr } => Target::Through(addr),
        Operand::MemIndexScaleDisp { scale: 4, disp, .. } => Target::Table(disp as u32),
        _ => direct.map_or(Target::Unknown, Target::Direct),
    };
    let written = register(&first).and_then(pointer);
    let set = |source: Option<(Pointer, i32)>| match (written?, source) {
        (to, Some((from, offset))) => Some(Effect::Set(to, from, offset)),
        (to, None) => (to == Pointer::Stack).then_some(Effect::LoseStack),
    };
    Some(match instruction.opcode() {
        Opcode::NOP => Effect::Padding,
        Opcode::LEA if register(&first).map(|same| (same, 0)) == memory(&second) => Effect::Padding,
        Opcode::PUSH | Opcode::PUSHF => Effect::Push(listed(&first)),
        Opcode::POP | Opcode::POPF => Effect::Pop(listed(&first)),
        Opcode::PUSHA => Effect::Set(Pointer::Stack, Pointer::Stack, -32),
        Opcode::POPA => Effect::Set(Pointer::Stack, Pointer::Stack, 32),
        Opcode::LEAVE => Effect::Leave,
        Opcode::ENTER => Effect::LoseStack,
        Opcode::CALL => Effect::Call(target()),
        Opcode::JMP => Effect::Jump(target()),
        Opcode::LOOP | Opcode::LOOPZ | Opcode::LOOPNZ | Opcode::JECXZ => Effect::Branch(direct?),
        opcode if opcode.is_jcc() => Effect::Branch(direct?),
        Opcode::RETURN => Effect::Return(number(&first).unwrap_or(0) as u16),
        Opcode::INT | Opcode::UD2 | Opcode::HLT | Opcode::JMPF | Opcode::RETF | Opcode::IRETD => {
            Effect::Stop
        }
        Opcode::ADD => set(written.zip(number(&second)))?,
        Opcode::SUB => set(written.zip(number(&second).map(i32::wrapping_neg)))?,
        Opcode::LEA => match memory(&second).filter(|_| written == Some(Pointer::Stack)) {
            Some((base, offset)) if base == RegSpec::ecx() => Effect::Restore(ECX, offset),
            Some((base, offset)) if base == RegSpec::edi() => Effect::Restore(EDI, offset),
            _ => set(place(&second))?,
        },
        Opcode::MOV => match (
            place(&first).zip(listed(&second)),
            listed(&first).zip(place(&second)),
        ) {
            (Some(((base, offset), source)), _) => Effect::Store(source, base, offset),
            (_, Some((destination, (base, offset)))) => Effect::Load(destination, base, offset),
            _ => set(register(&second).and_then(pointer).map(|from| (from, 0)))?,
        },
        Opcode::XCHG
            if [&first, &second]
                .map(register)
                .contains(&Some(RegSpec::esp())) =>
        {
            Effect::LoseStack
        }
        Opcode::CMP | Opcode::TEST => Effect::Other,
        _ => set(None)?,
    })
}

/// The effect of the instruction that `bytes` begin with, which is at `address`, and its length.
#[inline(never)]
pub fn decode(bytes: &[u8], address: u32) -> Option<(Effect, u32)> {
    let instruction = InstDecoder::default().decode_slice(bytes).ok()?;
    let len = instruction.len().to_const();
    Some((
        effect(&instruction, address.wrapping_add(len)).unwrap_or(Effect::Other),
        len,
    ))
}

/// Whether the last of these bytes could be those of a call.
pub fn ends_in_call(bytes: &[u8]) -> bool {
    let is_call = |call: &[u8]| {
        matches!(call, [0xe8 | 0xff, ..])
            && matches!(decode(call, 0), Some((Effect::Call(_), len)) if len as usize == call.len())
    };
    (2..=LONGEST_CALL)
        .filter_map(|len| bytes.get(bytes.len().checked_sub(len)?..))
        .any(is_call)
}
