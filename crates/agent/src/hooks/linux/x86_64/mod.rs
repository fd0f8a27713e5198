//! The entry stubs of the hooks on x86-64. Each finds the `Caller`, which Rust code cannot.

pub mod preserving;

/// The body of a naked entry that passes four arguments on to `$hook`, and then the `Caller`.
macro_rules! enter_with_caller {
    ($hook:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "mov r8, rsp", "mov r9, rbp",
            "jmp {}",
            ".cfi_endproc",
            sym $hook,
        )
    };
}

/// The same for a function of up to two arguments. If `$hook` returns zero, the call goes on to the
/// function at `$table[$index]`, with no frame of the agent's left for an exception to cross.
macro_rules! enter_or_fall_back {
    ($hook:path, $table:path, $index:expr) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "mov r8, rsp", "mov r9, rbp",
            "sub rsp, 24",
            ".cfi_adjust_cfa_offset 24",
            "mov [rsp], rdi", "mov [rsp + 8], rsi",
            "call {hook}",
            "add rsp, 24",
            ".cfi_adjust_cfa_offset -24",
            "test rax, rax",
            "jz 2f",
            "ret",
            "2:",
            "mov rdi, [rsp - 24]", "mov rsi, [rsp - 16]",
            "jmp [rip + {table} + 8 * {index}]",
            ".cfi_endproc",
            hook = sym $hook, table = sym $table, index = const $index,
        )
    };
}

/// The same as [`enter_with_caller`] for six arguments.
macro_rules! enter_wide {
    ($hook:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "mov r11, rsp",
            "sub rsp, 24",
            ".cfi_adjust_cfa_offset 24",
            "mov [rsp], r11", "mov [rsp + 8], rbp",
            "call {}",
            "add rsp, 24",
            ".cfi_adjust_cfa_offset -24",
            "ret",
            ".cfi_endproc",
            sym $hook,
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
            "cmp edi, \\value",
            "je {hook}",
            ".endr",
            "jmp [rip + {table} + 8 * {index}]",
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
            "pop rax",
            "push r9", "push r8", "push rcx", "push rdx", "push rsi",
            "mov rsi, rsp",
            "push rax",
            "call {}",
            "pop rcx",
            "add rsp, 40",
            "push rcx",
            "ret",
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
            "sub rsp, 40",
            ".cfi_adjust_cfa_offset 40",
            "mov [rsp], rdi", "mov [rsp + 8], rsi", "mov [rsp + 16], rdx",
            "mov rdx, rdi",
            "lea rdi, [rsp + 40]",
            "mov rsi, rbp",
            "call {before}",
            "mov [rsp + 24], rax", "mov [rsp + 32], rdx",
            "or rax, rdx",
            "mov rdi, [rsp]", "mov rsi, [rsp + 8]", "mov rdx, [rsp + 16]",
            "jz 2f",
            "call [rip + {table} + 8 * {index}]",
            "mov rdi, rax", "mov rsi, [rsp]", "mov rdx, [rsp + 24]", "mov rcx, [rsp + 32]",
            "add rsp, 40",
            ".cfi_adjust_cfa_offset -40",
            "jmp {after}",
            ".cfi_adjust_cfa_offset 40",
            "2:",
            "add rsp, 40",
            ".cfi_adjust_cfa_offset -40",
            "jmp [rip + {table} + 8 * {index}]",
            ".cfi_endproc",
            before = sym $before, table = sym $table, index = const $index,
            after = sym $after, personality = sym $personality,
        )
    };
}

pub(super) use preserving::{RELAY_LEN, Saved, enter_preserving, invoke, invoked, relay};
pub(super) use {
    enter_around_throw, enter_if_first, enter_or_fall_back, enter_wide, enter_with_caller,
    enter_with_list,
};
