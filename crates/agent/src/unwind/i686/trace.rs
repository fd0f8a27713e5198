//! Follows a function's code on symbols, to learn what its frame is like.
//!
//! Every path from a return address to a `ret` undoes the same frame, so any one will do. Only
//! calls make a path doubtful: the callee may pop arguments, or may never return. So the path with
//! the fewest is taken, and a callee that can be found is followed to its own `ret`.

use super::layout::{Base, Layout};
use crate::cpu::i686::decode::{EBP, ECX, EDI, Effect, Pointer, Target, decode};

/// Bounds on the work of one trace, which runs on the program's stack.
const PATHS: usize = 12;
const TARGETS: usize = 192;
const INSTRUCTIONS: u32 = 4000;
const TABLE_ENTRIES: u32 = 6;
/// What it costs a path to cross a call whose callee is known, and any other doubt.
const CALL_COST: u16 = 1;
const GUESS_COST: u16 = 32;
/// How far back a function's start is looked for, and how many candidates are tried.
const LONGEST_FUNCTION: u32 = 32 << 10;
const PROLOGUES: usize = 3;

/// A process's loaded modules.
pub trait Code {
    /// The bytes from `address` on, as far as they are known to be readable.
    fn bytes(&self, address: u32) -> &[u8];
    /// The same for up to `len` bytes that end at `address`.
    fn before(&self, address: u32, len: u32) -> &[u8];
    /// The word at `address`, if the program does not change it.
    fn constant(&self, address: u32) -> Option<u32>;
}

/// An offset from the value that a register had at the trace's start.
pub type Place = Option<(Pointer, i32)>;

fn moved(place: Place, by: i32) -> Place {
    place.map(|(base, offset)| (base, offset.wrapping_add(by)))
}

#[derive(Clone, Copy, PartialEq)]
enum FramePointer {
    Is(Place),
    LoadedFrom(Place),
}

const UNCHANGED: FramePointer = FramePointer::Is(Some((Pointer::Frame, 0)));

/// One way through the code, up to the instruction `at`.
#[derive(Clone, Copy)]
struct Path {
    at: u32,
    stack: Place,
    frame: FramePointer,
    /// Where the frame pointer was pushed, and what it was then.
    pushed_frame: Option<(Place, FramePointer)>,
    /// Where each preserved register was first stored.
    saves: [Option<Place>; 4],
    /// From where in the frame `edi` and `ecx` were last loaded, and the stack pointer then. Zero
    /// if not.
    loads: [i16; 2],
    kept_at: i16,
    /// The bytes that were pushed since the last call.
    arguments: u16,
    cost: u16,
    /// Whether the stack pointer rests on a guess of what a callee pops.
    is_guess: bool,
    /// Whether it ran through padding after a call, and so may be in the next function.
    has_strayed: bool,
    /// Whether it came straight from a call.
    is_after_call: bool,
    /// Whether other paths may lead here too.
    is_target: bool,
}

impl Path {
    fn new(at: u32, is_after_call: bool) -> Self {
        Path {
            at,
            stack: Some((Pointer::Stack, 0)),
            frame: UNCHANGED,
            pushed_frame: None,
            saves: [None; 4],
            loads: [0; 2],
            kept_at: 0,
            arguments: 0,
            cost: 0,
            is_guess: false,
            has_strayed: false,
            is_after_call,
            is_target: false,
        }
    }

    fn to(self, at: u32) -> Self {
        Path {
            at,
            is_after_call: false,
            is_target: true,
            ..self
        }
    }

    fn place(&self, base: Pointer, offset: i32) -> Place {
        match (base, self.frame) {
            (Pointer::Stack, _) => moved(self.stack, offset),
            (Pointer::Frame, FramePointer::Is(place)) => moved(place, offset),
            _ => None,
        }
    }

    fn store(&mut self, register: usize, place: Place) {
        if let Some(save) = self.saves.get_mut(register) {
            save.get_or_insert(place);
        }
        if register == EBP {
            self.pushed_frame.get_or_insert((place, self.frame));
        }
    }

    fn load(&mut self, register: usize, place: Place) {
        if register == EBP {
            let own = self
                .pushed_frame
                .take_if(|(pushed, _)| *pushed == place && place.is_some());
            self.frame = own.map_or(FramePointer::LoadedFrom(place), |(_, before)| before);
        } else if let Some(load) = self.loads.get_mut(register.wrapping_sub(EDI)) {
            let offset = place
                .filter(|(base, _)| *base == Pointer::Frame)
                .map(|(_, offset)| offset);
            *load = offset
                .and_then(|offset| offset.try_into().ok())
                .unwrap_or(0);
        }
    }

    /// Applies an effect that does not lead elsewhere.
    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Push(register) => {
                self.stack = moved(self.stack, -4);
                self.arguments = self.arguments.saturating_add(4);
                if let Some(register) = register {
                    self.store(register, self.stack);
                }
            }
            Effect::Pop(register) => {
                if let Some(register) = register {
                    self.load(register, self.stack);
                }
                self.stack = moved(self.stack, 4);
                self.arguments = self.arguments.saturating_sub(4);
            }
            Effect::Set(Pointer::Stack, base, offset) => {
                self.stack = self.place(base, offset);
                self.is_guess &= base == Pointer::Stack;
                let makes_room = base == Pointer::Stack && offset < 0;
                if !makes_room {
                    self.arguments = 0;
                }
            }
            Effect::Set(Pointer::Frame, base, offset) => {
                self.frame = FramePointer::Is(self.place(base, offset))
            }
            Effect::Store(register, base, offset) => self.store(register, self.place(base, offset)),
            Effect::Load(register, base, offset) => self.load(register, self.place(base, offset)),
            Effect::Restore(register, offset) => {
                self.kept_at = self
                    .loads
                    .get(register.wrapping_sub(EDI))
                    .copied()
                    .unwrap_or(0);
                self.stack = (self.kept_at < 0).then_some((Pointer::Kept, offset));
                self.is_guess = false;
            }
            Effect::Leave => {
                self.apply(Effect::Set(Pointer::Stack, Pointer::Frame, 0));
                self.apply(Effect::Pop(Some(EBP)));
            }
            Effect::LoseStack => self.stack = None,
            _ => {}
        }
    }

    /// The frame that a path from a return address to a `ret` has undone.
    fn layout(&self) -> Option<Layout> {
        let is_usual = self.frame == FramePointer::LoadedFrom(Some((Pointer::Frame, 0)));
        let (base, offset) = match moved(self.stack, 4) {
            Some((Pointer::Kept, 0)) => {
                return is_usual.then_some(Layout {
                    base: Base::Kept,
                    size: self.kept_at.unsigned_abs().into(),
                    saved: 0,
                });
            }
            // A function that aligns its stack also has a copy of its return address in a usual
            // frame.
            Some((Pointer::Kept, _)) | None => return is_usual.then_some(Layout::USUAL),
            Some(place) => place,
        };
        let saved = match self.frame {
            UNCHANGED => 0,
            FramePointer::LoadedFrom(Some((same, place))) if same == base => {
                offset.checked_sub(place)?
            }
            _ => return None,
        };
        let base = if base == Pointer::Frame {
            Base::FramePointer
        } else {
            Base::Return
        };
        Some(Layout {
            base,
            size: offset.try_into().ok().filter(|size| *size > 0)?,
            saved: saved.try_into().ok()?,
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    /// A `ret` that says what the frame is like.
    Layout,
    /// Any `ret`. Callees are not followed.
    Return,
    /// The call that ends at this address.
    Call(u32),
}

struct Search<'a, C> {
    code: &'a C,
    goal: Goal,
    paths: [Option<Path>; PATHS],
    /// The low halves of the targets that were reached.
    seen: [u16; TARGETS],
    seen_len: usize,
    budget: u32,
    /// Whether no path was left out, so that finding nothing shows that there is nothing.
    is_complete: bool,
}

fn next(code: &impl Code, at: u32) -> Option<(Effect, u32)> {
    decode(code.bytes(at), at).map(|(effect, len)| (effect, at.wrapping_add(len)))
}

fn is_prologue(bytes: &[u8]) -> bool {
    // `push ebp`, and either encoding of `mov ebp, esp`.
    matches!(bytes, [0x55, 0x8b, 0xec, ..] | [0x55, 0x89, 0xe5, ..])
}

/// What a callee that cannot be found pops, by what its caller does at `at`, once it has returned.
fn guess_pops(code: &impl Code, mut at: u32, arguments: u16) -> i32 {
    const LOOK_AHEAD: usize = 8;
    for _ in 0..LOOK_AHEAD {
        match next(code, at) {
            // A caller that stores arguments in place of pushing them takes back what was popped.
            Some((Effect::Set(Pointer::Stack, Pointer::Stack, offset @ ..=0), _))
                if arguments == 0 =>
            {
                return -offset;
            }
            Some((
                Effect::Set(Pointer::Stack, Pointer::Stack, 1..) | Effect::Pop(None | Some(ECX)),
                _,
            )) => {
                return 0;
            }
            Some((Effect::Other | Effect::Store(..) | Effect::Load(..), after)) => at = after,
            _ => break,
        }
    }
    arguments.into()
}

/// What a search came to.
enum Outcome {
    /// The cheapest path to the goal, and how many bytes its `ret` pops.
    Found { path: Path, pops: u16 },
    /// There surely is no such path.
    Impossible,
    /// Some path could not be followed.
    Unknown,
}

/// An empty slot is the first to be filled, and the last to be followed.
fn cost_of(slot: &Option<Path>) -> u32 {
    slot.map_or(u32::MAX, |path| path.cost.into())
}

impl<'a, C: Code> Search<'a, C> {
    /// Looks for the cheapest path from `start` to the goal.
    #[inline(never)]
    fn run(code: &'a C, start: Path, goal: Goal) -> Outcome {
        let mut search = Search {
            code,
            goal,
            paths: [None; PATHS],
            seen: [0; TARGETS],
            seen_len: 0,
            budget: INSTRUCTIONS,
            is_complete: true,
        };
        search.add(start);
        while let Some(path) = search.cheapest() {
            if let Some((path, pops)) = search.follow(path) {
                return Outcome::Found { path, pops };
            }
        }
        if search.is_complete {
            Outcome::Impossible
        } else {
            Outcome::Unknown
        }
    }

    fn cheapest(&mut self) -> Option<Path> {
        self.paths
            .iter_mut()
            .min_by_key(|slot| cost_of(slot))?
            .take()
    }

    fn add(&mut self, path: Path) {
        if let Some(dearest) = self.paths.iter_mut().max_by_key(|slot| cost_of(slot)) {
            self.is_complete &= dearest.is_none();
            if cost_of(dearest) >= path.cost.into() {
                *dearest = Some(path);
            }
        }
    }

    /// Notes a target, and says whether no path has reached it before.
    fn is_new(&mut self, target: u32) -> bool {
        let target = target as u16;
        let is_new = !self
            .seen
            .iter()
            .take(self.seen_len)
            .any(|seen| *seen == target);
        let Some(free) = self.seen.get_mut(self.seen_len) else {
            self.is_complete = false;
            self.budget = 0;
            return is_new;
        };
        if is_new {
            *free = target;
            self.seen_len += 1;
        }
        is_new
    }

    fn resolve(&self, target: Target) -> Option<u32> {
        match target {
            Target::Direct(address) => Some(address),
            Target::Through(slot) => self.code.constant(slot),
            _ => None,
        }
    }

    /// Goes along a path until it ends, or until another may be cheaper.
    fn follow(&mut self, mut path: Path) -> Option<(Path, u16)> {
        if core::mem::take(&mut path.is_target) && !self.is_new(path.at) {
            return None;
        }
        let mut is_first = path.is_after_call;
        loop {
            // Here the callee did not return, and the next function begins.
            if path.is_after_call && is_prologue(self.code.bytes(path.at)) {
                return None;
            }
            let Some((effect, after)) = next(self.code, path.at).filter(|_| self.budget > 0) else {
                self.is_complete = false;
                return None;
            };
            path.at = after;
            self.budget -= 1;
            match effect {
                Effect::Call(_) if self.goal == Goal::Call(after) => return Some((path, 0)),
                Effect::Call(target) => self.cross(path, target),
                Effect::Jump(target) => self.jump(path, target),
                Effect::Branch(target) => {
                    path.is_after_call = false;
                    self.add(path.to(target));
                    continue;
                }
                Effect::Return(pops) => {
                    let is_goal = self.goal == Goal::Return
                        || self.goal == Goal::Layout && path.layout().is_some();
                    return is_goal.then_some((path, pops));
                }
                Effect::Stop => {}
                Effect::Padding if is_first && !path.has_strayed => self.add(Path {
                    has_strayed: true,
                    cost: path.cost.saturating_add(GUESS_COST),
                    ..path
                }),
                _ => {
                    path.apply(effect);
                    is_first = false;
                    continue;
                }
            }
            return None;
        }
    }

    fn jump(&mut self, path: Path, target: Target) {
        if let Some(target) = self.resolve(target) {
            return self.add(path.to(target));
        }
        self.is_complete = false;
        let Target::Table(table) = target else { return };
        let code = self.code;
        let cases =
            (0..TABLE_ENTRIES).map_while(|index| code.constant(table.wrapping_add(4 * index)));
        // The table's length is not known. What follows it leads far away.
        for case in cases.take_while(|case| case.abs_diff(path.at) < LONGEST_FUNCTION) {
            self.add(path.to(case));
        }
    }

    /// Goes on after a call, unless that never returns.
    fn cross(&mut self, mut path: Path, target: Target) {
        let callee = self.resolve(target).filter(|_| self.goal != Goal::Return);
        let outcome = match callee {
            Some(callee) => Self::run(self.code, Path::new(callee, false), Goal::Return),
            None => Outcome::Unknown,
        };
        let (pops, cost) = match outcome {
            // A call of the next instruction only pushes that one's address.
            _ if target == Target::Direct(path.at) => (-4, 0),
            // Microsoft's compiler has helpers that take down their caller's frame.
            Outcome::Found { path: end, pops: 0 }
                if end
                    .layout()
                    .is_some_and(|layout| layout.base == Base::FramePointer) =>
            {
                path.apply(Effect::Leave);
                (0, 0)
            }
            Outcome::Found { path: end, pops } if !end.has_strayed => (pops.into(), CALL_COST),
            Outcome::Impossible => return,
            _ => {
                path.is_guess = true;
                (guess_pops(self.code, path.at, path.arguments), GUESS_COST)
            }
        };
        self.add(Path {
            stack: moved(path.stack, pops),
            cost: path.cost.saturating_add(cost),
            arguments: 0,
            is_after_call: true,
            ..path
        });
    }
}

/// What the code after a return address says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traced {
    pub layout: Layout,
    /// How many bytes of arguments the function pops.
    pub pops: u32,
    pub is_guess: bool,
}

/// The frame that the code undoes between a return address and its function's end.
pub fn to_return(code: &impl Code, address: u32) -> Option<Traced> {
    let start = Path::new(address, true);
    let Outcome::Found { path, pops } = Search::run(code, start, Goal::Layout) else {
        return None;
    };
    let layout = path.layout()?;
    // A path that undoes nothing may be all of the next function.
    let undoes_nothing = layout.base == Base::Return && layout.size == 4;
    let rests_on_guess = path.is_guess && path.stack.is_some();
    Some(Traced {
        layout,
        pops: pops.into(),
        is_guess: rests_on_guess || path.has_strayed || undoes_nothing,
    })
}

/// A path from `start` to the call that returns to `address`.
fn to_call(code: &impl Code, start: u32, address: u32) -> Option<Path> {
    match Search::run(code, Path::new(start, false), Goal::Call(address)) {
        Outcome::Found { path, .. } => Some(path),
        Outcome::Impossible | Outcome::Unknown => None,
    }
}

/// How many bytes the code pushes from `start` up to the call that returns to `address`.
pub fn pushed(code: &impl Code, start: u32, address: u32) -> Option<u32> {
    let (Pointer::Stack, offset) = to_call(code, start, address)?.stack? else {
        return None;
    };
    offset.wrapping_neg().try_into().ok()
}

/// Shows that the function of a return address has a [`Layout::USUAL`], by a path from its
/// prologue. Returns where that stored each preserved register, as an offset from the frame
/// pointer, if it is known.
pub fn from_prologue(code: &impl Code, address: u32) -> Option<[Option<Option<i32>>; 4]> {
    let before = code.before(address, LONGEST_FUNCTION);
    let starts = (0..before.len())
        .rev()
        .filter(|start| before.get(*start..).is_some_and(is_prologue));
    let path = starts.take(PROLOGUES).find_map(|start| {
        let path = to_call(code, address - (before.len() - start) as u32, address)?;
        // The frame pointer must still be what the prologue made it.
        (path.frame == FramePointer::Is(Some((Pointer::Stack, -4)))).then_some(path)
    })?;
    Some(
        path.saves
            .map(|save| save.map(|place| moved(place, 4).map(|(_, offset)| offset))),
    )
}
