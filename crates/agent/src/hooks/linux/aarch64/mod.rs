//! The entry stubs of the hooks on 64-bit Arm. Each finds the `Caller`, which Rust code cannot.
//!
//! A stub pushes the return address, so that a `Caller` is what it is on other processors. The
//! agent has no landing pads, and does not ask the loader to check for them.

pub mod preserving;

/// The instructions that begin a stub's frame of `$len` bytes, with the return address at its top,
/// and those that end it.
macro_rules! frame {
    (open $len:literal) => {
        concat!(
            concat!("sub sp, sp, #", $len, "\n.cfi_def_cfa_offset ", $len, "\n"),
            concat!(
                "stp x29, x30, [sp, #",
                $len,
                " - 16]\n.cfi_offset x29, -16\n.cfi_offset x30, -8"
            ),
        )
    };
    (close $len:literal) => {
        concat!(
            concat!(
                "ldp x29, x30, [sp, #",
                $len,
                " - 16]\n.cfi_restore x29\n.cfi_restore x30\n"
            ),
            concat!("add sp, sp, #", $len, "\n.cfi_def_cfa_offset 0"),
        )
    };
}

/// The instructions that load `x16` with `{table}[{index}]`.
macro_rules! load_real {
    () => {
        "adrp x16, {table} + 8 * {index}\nldr x16, [x16, #:lo12:{table} + 8 * {index}]"
    };
}

/// The body of a naked entry that calls `$hook` with the `Caller` in two registers.
macro_rules! enter_with_caller_in {
    ($slot:literal, $frame:literal, $hook:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "stp x29, x30, [sp, #-16]!",
            ".cfi_def_cfa_offset 16", ".cfi_offset x29, -16", ".cfi_offset x30, -8",
            concat!("add ", $slot, ", sp, #8"), concat!("mov ", $frame, ", x29"),
            "bl {}",
            "ldp x29, x30, [sp], #16",
            ".cfi_def_cfa_offset 0", ".cfi_restore x29", ".cfi_restore x30",
            "ret",
            ".cfi_endproc",
            sym $hook,
        )
    };
}

/// The body of a naked entry that passes four arguments on to `$hook`, and then the `Caller`.
macro_rules! enter_with_caller {
    ($hook:path) => {
        $crate::hooks::linux::arch::enter_with_caller_in!("x4", "x5", $hook)
    };
}

/// The same for six arguments.
macro_rules! enter_wide {
    ($hook:path) => {
        $crate::hooks::linux::arch::enter_with_caller_in!("x6", "x7", $hook)
    };
}

/// The same for a function of up to two arguments. If `$hook` returns zero, the call goes on to the
/// function at `$table[$index]`, with no frame of the agent's left for an exception to cross.
macro_rules! enter_or_fall_back {
    ($hook:path, $table:path, $index:expr) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            $crate::hooks::linux::arch::frame!(open 32),
            "stp x0, x1, [sp]",
            "add x4, sp, #24", "mov x5, x29",
            "bl {hook}",
            "ldp x2, x1, [sp]",
            $crate::hooks::linux::arch::frame!(close 32),
            "cbz x0, 2f",
            "ret",
            "2:",
            "mov x0, x2",
            $crate::hooks::linux::arch::load_real!(),
            "br x16",
            ".cfi_endproc",
            hook = sym $hook, table = sym $table, index = const $index,
        )
    };
}

/// The body of a naked entry that goes to `$hook` if the first argument is among nine `$values`,
/// and otherwise straight to the function at `$table[$index]`.
macro_rules! enter_if_first {
    ($values:expr, $hook:path, $table:path, $index:expr) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".irp value, {a}, {b}, {c}, {d}, {e}, {f}, {g}, {h}, {i}",
            "cmp w0, #\\value",
            "b.eq 2f",
            ".endr",
            $crate::hooks::linux::arch::load_real!(),
            "br x16",
            "2:",
            "b {hook}",
            ".cfi_endproc",
            a = const $values[0], b = const $values[1], c = const $values[2], d = const $values[3],
            e = const $values[4], f = const $values[5], g = const $values[6], h = const $values[7],
            i = const $values[8],
            hook = sym $hook, table = sym $table, index = const $index,
        )
    };
}

/// The body of a naked entry for a variadic function. It calls `$hook` with the first argument and
/// a pointer to the others as one array.
macro_rules! enter_with_list {
    ($hook:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "sub sp, sp, #64",
            ".cfi_def_cfa_offset 64",
            "stp x30, x1, [sp]",
            ".cfi_offset x30, -64",
            "stp x2, x3, [sp, #16]", "stp x4, x5, [sp, #32]", "stp x6, x7, [sp, #48]",
            "add x1, sp, #8",
            "bl {}",
            "ldr x30, [sp], #64",
            ".cfi_def_cfa_offset 0", ".cfi_restore x30",
            "ret",
            ".cfi_endproc",
            sym $hook,
        )
    };
}

/// The body of a naked entry around a function that may throw, so that no exception crosses a Rust
/// frame. `$before(caller, first argument)` returns a non-zero ticket of two words to track the
/// call. Then the function at `$table[$index]` runs, and `$after(result, first argument, ticket)`.
/// If the function throws, `$personality` runs instead.
macro_rules! enter_around_throw {
    ($before:path, $table:path, $index:expr, $after:path, $personality:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".cfi_personality 0x1b, {personality}",
            $crate::hooks::linux::arch::frame!(open 64),
            "stp x0, x1, [sp]", "str x2, [sp, #16]",
            "mov x2, x0", "add x0, sp, #56", "mov x1, x29",
            "bl {before}",
            "stp x0, x1, [sp, #32]",
            "orr x3, x0, x1",
            "ldp x0, x1, [sp]", "ldr x2, [sp, #16]",
            $crate::hooks::linux::arch::load_real!(),
            "cbz x3, 2f",
            "blr x16",
            "ldr x1, [sp]", "ldp x2, x3, [sp, #32]",
            "adrp x16, {after}", "add x16, x16, #:lo12:{after}",
            "2:",
            $crate::hooks::linux::arch::frame!(close 64),
            "br x16",
            ".cfi_endproc",
            before = sym $before, table = sym $table, index = const $index,
            after = sym $after, personality = sym $personality,
        )
    };
}

pub(super) use preserving::{RELAY_LEN, Saved, enter_preserving, invoke, invoked, relay};
pub(super) use {
    enter_around_throw, enter_if_first, enter_or_fall_back, enter_wide, enter_with_caller,
    enter_with_caller_in, enter_with_list, frame, load_real,
};
