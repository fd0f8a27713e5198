//! The text formats.

use super::*;
use std::fmt::Write;

/// A perfmon log with a row every 15 s from five to midnight on 2 January.
pub fn perfmon(columns: &[&str], rows: &[Vec<Option<u64>>]) -> String {
    let mut log = String::from("\"(PDH-CSV 4.0) (W. Europe Standard Time)(-60)\"");
    for column in columns {
        write!(log, ",\"\\\\HOST\\{column}\"").unwrap();
    }
    for (row, time) in rows.iter().zip((86_100..).step_by(15)) {
        let day = 2 + time / 86_400;
        let hour = time / 3600 % 24;
        let minute = time / 60 % 60;
        let second = time % 60;
        write!(
            log,
            "\r\n\"01/{day:02}/2024 {hour:02}:{minute:02}:{second:02}.500\""
        )
        .unwrap();
        for cell in row {
            let cell = cell.map_or(" ".into(), |value| value.to_string());
            write!(log, ",\"{cell}\"").unwrap();
        }
    }
    log + "\r\n"
}

/// A UMDH log of blocks, each a size and the number of its stack, on two heaps.
pub fn umdh_log(minute: u32, blocks: &[(u64, u64)]) -> String {
    let mut log = format!(
        "// \n\
         // UMDH: version 10.0.19041.1: Logtime 2024-01-02 10:{minute:02} - \
         Machine=HOST - PID={PID}\n\
         // Loaded modules: \n\
         //     Base Size Module\n"
    );
    for (base, path) in IMAGES {
        writeln!(log, "//    {base:16X} {IMAGE_SIZE:8X} C:{path}").unwrap();
    }
    log += "// Process modules enumerated.\n";
    log += "DBGHELP: ntdll - public symbols\n         c:\\symbols\\ntdll.pdb\n";
    let mut dumped = Vec::new();
    let dashes = "- - - - - - - - - -";
    for (heap, blocks) in [
        ("2E0000", &blocks[..blocks.len() / 2]),
        ("5F0000", &blocks[blocks.len() / 2..]),
    ] {
        writeln!(
            log,
            "\n*{dashes} Start of data for heap @ {heap} {dashes}\n"
        )
        .unwrap();
        writeln!(log, "REQUESTED bytes + OVERHEAD at ADDRESS by BackTraceID").unwrap();
        writeln!(
            log,
            "     STACK if not already dumped.\n\n*{dashes} Heap {heap} Hogs {dashes}\n"
        )
        .unwrap();
        for (size, stack) in blocks {
            writeln!(
                log,
                "{size:X} bytes + 18 at {:X} by BackTrace{stack:X}",
                log.len()
            )
            .unwrap();
            if !dumped.contains(stack) {
                writeln!(
                    log,
                    "\t{:X}\n\t{:X}\n\t{:X}\n",
                    NTDLL + 0x100,
                    PROGRAM + 0x1001 + 0x10 * stack,
                    NTDLL + 0x900
                )
                .unwrap();
                dumped.push(*stack);
            }
        }
        writeln!(log, "\n*{dashes} End of data for heap @ {heap} {dashes}").unwrap();
    }
    log
}

/// A comparison of stacks that had the first bytes and blocks, and have the second.
pub fn umdh_comparison(stacks: &[[(u64, u64); 2]], is_decimal: bool) -> String {
    let digits = |value: u64| {
        if is_decimal {
            value.to_string()
        } else {
            format!("{value:x}")
        }
    };
    let sum = |old: u64, new: u64| {
        let sign = if new < old { '-' } else { '+' };
        let width = if is_decimal { 6 } else { 5 };
        format!(
            "{sign} {:>7} ( {:>width$} - {:>width$})",
            digits(old.abs_diff(new)),
            digits(new),
            digits(old)
        )
    };
    let mut text = String::from(
        "// + BYTES_DELTA (NEW_BYTES - OLD_BYTES) NEW_COUNT allocs BackTrace TRACEID\n\n",
    );
    for (id, [old, new]) in stacks.iter().enumerate() {
        writeln!(
            text,
            "{} {:>6} allocs\tBackTrace{id}\n{}\tBackTrace{id}\tallocations\n",
            sum(old.0, new.0),
            digits(new.1),
            sum(old.1, new.1)
        )
        .unwrap();
        writeln!(text, "\tntdll!RtlAllocateHeap+00000274").unwrap();
        let source = r"c:\c++ (x86)\a, b.cpp, 12";
        writeln!(
            text,
            "\tapp!Table<int,char>::operator+ {id}+1C ({source})\n"
        )
        .unwrap();
    }
    text
}

/// What `xperf -a dumper` makes of the steps. Functions are called `Map<int,int>::at_RVA`.
pub fn dumper(steps: &[Step], exits: bool) -> String {
    let mut text = String::from("BeginHeader\n");
    let heap_rows = [
        ("HeapCreate", "Flags"),
        ("HeapAlloc", "Address, Size, Source"),
        (
            "HeapRealloc",
            "NewAddress, OldAddress, NewSize, OldSize, Source",
        ),
        ("HeapFree", "Address, Source"),
        ("HeapDestroy", "Reserved"),
    ];
    for (kind, rest) in heap_rows {
        writeln!(
            text,
            "{kind:>23},  TimeStamp,     Process Name ( PID),   ThreadID,  HeapHandle, {rest}"
        )
        .unwrap();
    }
    text += "  P-End,  TimeStamp,     Process Name ( PID),  ParentPID,  Status\n";
    text += "  Stack,  TimeStamp,   ThreadID, No.,            Address,            Image!Function\n";
    text += "EndHeader\n";
    let mut stacks = String::new();
    for Step {
        time,
        tid,
        heap,
        call,
        stack,
    } in events(steps)
    {
        let (kind, rest) = match call {
            Call::Create => (0, "0x2".into()),
            Call::Alloc(address, size) => (1, format!("{address:#018x}, {size:#x}, MAINPATH")),
            Call::Realloc(old, new, size) => {
                (2, format!("{new:#x}, {old:#x}, {size:#x}, 0x0, MAINPATH"))
            }
            Call::Free(address) => (3, format!("{address:#018x}, MAINPATH")),
            Call::Destroy => (4, "0".into()),
        };
        writeln!(
            text,
            "{:>23}, {time:10},    test_leak.exe ({PID}), {tid:10}, {heap:#018x}, {rest}",
            heap_rows[kind].0
        )
        .unwrap();
        for (number, address) in (1..).zip(stack).filter(|_| kind < 3) {
            let (base, path) = IMAGES
                .iter()
                .find(|(base, _)| (*base..base + IMAGE_SIZE).contains(&address))
                .unwrap();
            let image = path.rsplit('\\').next().unwrap();
            writeln!(
                stacks,
                "  Stack, {time:10}, {tid:10}, {number:3}, {address:#x}, \
                 {image:>16}!Map<int,int>::at_{:x}",
                address - base
            )
            .unwrap();
        }
    }
    if exits {
        writeln!(
            text,
            "  P-End, {}, test_leak.exe ({PID}), 4, 0x0",
            steps.last().map_or(0, |step| step.time) + 9
        )
        .unwrap();
    }
    text + &stacks
}
