//! The one hook for all functions that are found by their symbols: those of an allocator inside the
//! executable or a library, and the program's own pools. Each one's site says what it does.

use super::allocation::{self, Resized, UNINITIALISED, ZEROED};
use super::bulk_free;
use super::sites::{self, Site};
use crate::tracking::{Call, pools};
use crate::unwind::Caller;
use crate::{cpu, os};
use core::sync::atomic::Ordering::Relaxed;
use ledger::{Patch, Role};

/// A pool's function that is given more than this was not given a size.
const LARGEST_POOL_BLOCK: usize = 1 << 31;
/// No memory is mapped below this, so a smaller number is no address.
const LOWEST_ADDRESS: usize = 16 * os::PAGE;

/// The position of the size among a pool function's arguments: the first, unless that is the pool.
fn guess_size_position(site: &Site, first: usize) -> u32 {
    let is_pool =
        first >= LARGEST_POOL_BLOCK || (first >= LOWEST_ADDRESS && os::is_readable(first));
    let position = u32::from(is_pool);
    site.argument.store(position, Relaxed);
    position
}

/// Stands in for the function of site `index`. `invoke` makes the program's own call, to an address
/// that it is given. The result only tells a platform whether to wipe leftovers.
///
/// # Safety
/// The program must have called that function with these `arguments`, and the function must do what
/// its site's role says.
#[inline(always)]
pub unsafe fn dispatch(
    index: usize,
    arguments: [usize; 6],
    caller: Caller,
    invoke: impl Fn(usize) -> usize,
) -> usize {
    let Some(site) = sites::at(index) else {
        cpu::trap()
    };
    let target = site.trampoline.load(Relaxed);

    // The site names the position of the size, or for a free, of the block.
    let position = site.argument.load(Relaxed);
    let argument = |position: u32| arguments.get(position as usize).copied().unwrap_or(0);
    let first = argument(0);
    let size = argument(position);
    let before_size = |steps: u32| argument(position.wrapping_sub(steps));
    let after_size = argument(position.wrapping_add(1));
    let array_size = || before_size(1).saturating_mul(size);

    // What an allocator calls is not the program's doing. What a pool calls is.
    let real = || Call::unseen(|| invoke(target));
    // SAFETY: the functions that this is for take the place of a block's address first.
    let stored = || unsafe { *(first as *const usize) };
    let real_into = || if real() as i32 == 0 { stored() } else { 0 };

    // SAFETY: the caller vouches for the role, which says what each argument and the result are.
    unsafe {
        let resize = |old: usize, size: usize| {
            allocation::resize(caller, old, size, || Resized::of(real(), size))
        };
        let resize_or_keep = || {
            allocation::resize(caller, before_size(1), size, || {
                Resized::or_kept(real(), size)
            })
        };
        match site.role() {
            None | Some(Role::Unused | Role::VisitHeap) => {
                invoke(target);
            }
            Some(Role::Internal | Role::NumbersOfName) => {
                real();
            }
            Some(Role::Allocate) => {
                return allocation::allocate(caller, size, UNINITIALISED, (), |()| real());
            }
            Some(Role::AllocateInArena) => {
                let address = allocation::allocate_slowly(caller, size, UNINITIALISED, real);
                return bulk_free::note_arena(address, after_size);
            }
            Some(Role::AllocateArray) => {
                return allocation::allocate(caller, array_size(), ZEROED, (), |()| real());
            }
            Some(Role::AllocateInto) => {
                return allocation::allocate_slowly(caller, size, UNINITIALISED, real_into);
            }
            // The program has brought a buffer.
            Some(Role::AllocatePath) if after_size != 0 => {
                real();
            }
            Some(Role::AllocateString | Role::AllocatePath) => {
                return allocation::allocate_string::<u8>(caller, real);
            }
            Some(Role::AllocateWideString) => {
                return allocation::allocate_string::<u16>(caller, real);
            }
            Some(Role::AllocateStringInto) => {
                return allocation::allocate_string::<u8>(caller, real_into);
            }
            Some(Role::Resize) => return resize(before_size(1), size),
            Some(Role::ResizeOrKeep) => return resize_or_keep(),
            Some(Role::ResizeInArena) => {
                return bulk_free::note_arena(resize_or_keep(), after_size);
            }
            Some(Role::ResizeOrFree) => {
                let real = || Resized::or_freed(real(), size);
                return allocation::resize(caller, before_size(1), size, real);
            }
            Some(Role::ResizeArray) => return resize(before_size(2), array_size()),
            // The function only reports that mistake.
            Some(Role::ResizeArrayInto) if first == 0 => {
                real();
            }
            Some(Role::ResizeArrayInto) => {
                let real = || Resized::or_kept(real_into(), array_size());
                return allocation::resize(caller, stored(), array_size(), real);
            }
            Some(Role::ResizeInPlace) => {
                allocation::resize(caller, first, size, || {
                    Resized::in_place(first, real(), size)
                });
            }
            Some(Role::Free) => {
                match argument(position) {
                    0 => real(),
                    block => allocation::free(block, caller.heap(), real),
                };
            }
            Some(Role::DestroyHeap) => {
                allocation::ensure_started();
                bulk_free::destroy_heap(first, site.sibling(Role::VisitHeap));
                real();
            }
            Some(Role::ControlByName) => {
                bulk_free::control_by_name(first);
                real();
            }
            Some(Role::ControlByNumbers) => {
                if let Some(translate) = site.sibling(Role::NumbersOfName) {
                    bulk_free::control_by_numbers(first, argument(1), translate);
                }
                real();
            }
            Some(Role::PoolAllocate) => {
                let position = match position {
                    Patch::GUESS => guess_size_position(site, first),
                    known => known,
                };
                let size = if position & Patch::FIXED == 0 {
                    argument(position)
                } else {
                    (position & !Patch::FIXED) as usize
                };
                let pool = if position == 0 { pools::UNNAMED } else { first };
                let address = invoke(target);
                allocation::ensure_started();
                pools::allocated(caller, pool, address, size.min(LARGEST_POOL_BLOCK));
            }
            Some(Role::PoolFree) => {
                let candidates = match position {
                    Patch::GUESS => [first, argument(1)],
                    known => [argument(known), 0],
                };
                allocation::ensure_started();
                pools::free(&candidates);
                invoke(target);
            }
            Some(Role::PoolReset) => {
                allocation::ensure_started();
                pools::reset(first);
                invoke(target);
            }
        }
    }
    0
}
