//! Writes other tools' files. It shares no code with the readers.

pub mod etl;
pub mod text;

pub const PID: u32 = 4121;
pub const PROGRAM: u64 = 0x40_0000;
pub const NTDLL: u64 = 0x7700_0000;
pub const SHELL: u64 = 0x7500_0000;
pub const IMAGE_SIZE: u64 = 0x10_0000;
pub const IMAGES: [(u64, &str); 3] = [
    (PROGRAM, "\\My Apps\\test_leak.exe"),
    (NTDLL, "\\Windows\\System32\\ntdll.dll"),
    (SHELL, "\\Windows\\System32\\shell32.dll"),
];

/// What a program does with a heap.
#[derive(Clone, Debug)]
pub enum Call {
    Create,
    /// An address and a size.
    Alloc(u64, u64),
    /// The old address, the new one and the new size.
    Realloc(u64, u64, u64),
    Free(u64),
    Destroy,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// In microseconds.
    pub time: u64,
    pub tid: u32,
    pub heap: u64,
    pub call: Call,
    /// Return addresses, innermost first.
    pub stack: Vec<u64>,
}

/// Ten ints that the call returning to `PROGRAM + 0x1015` leaks, among five heaps of noise. The
/// exit destroys them all.
pub fn ten_ints() -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    let mut step = |heap: u64, call: Call, stack: &[u64]| {
        let stack = [&[NTDLL + 0x100], stack, &[NTDLL + 0x900]].concat();
        steps.push(Step {
            time: 100 + 7 * steps.len() as u64,
            tid: 8,
            heap: heap << 24,
            call,
            stack,
        });
    };
    for heap in 1..=5 {
        step(heap, Call::Create, &[PROGRAM + 0x2000 + heap]);
        for block in 0..40 {
            let address = (heap << 24) + (block << 16);
            // The loader's blocks, a library's, the environment's strings and short-lived ones.
            step(heap, Call::Alloc(address, 512), &[NTDLL + 0x200 + heap]);
            step(
                heap,
                Call::Alloc(address + 0x1000, 256),
                &[SHELL + 0x300, PROGRAM + 0x3000],
            );
            step(
                heap,
                Call::Alloc(address + 0x2000, 20 + block),
                &[PROGRAM + 0x4000],
            );
            step(
                heap,
                Call::Alloc(address + 0x3000, 4096),
                &[PROGRAM + 0x5000 + heap],
            );
            step(heap, Call::Free(address + 0x3000), &[]);
        }
        step(
            heap,
            Call::Alloc((heap << 24) + 0xff_0000, 65_536),
            &[PROGRAM + 0x6000 + heap],
        );
    }
    for int in 0..10 {
        step(
            3,
            Call::Alloc(0x3fe_0000 + 16 * int, 4),
            &[PROGRAM + 0x1015, PROGRAM + 0x1050],
        );
    }
    for heap in 1..=5 {
        step(heap, Call::Destroy, &[]);
    }
    steps
}

/// The events of the steps. A reallocation that moves its block is three.
pub fn events(steps: &[Step]) -> impl Iterator<Item = Step> {
    steps.iter().flat_map(|step| {
        let calls = match step.call {
            Call::Realloc(old, new, size) if old != new => {
                vec![Call::Alloc(new, size), Call::Free(old), step.call.clone()]
            }
            _ => vec![step.call.clone()],
        };
        calls.into_iter().map(|call| Step {
            call,
            ..step.clone()
        })
    })
}
