//! An event trace of one process, on two processors.

use super::*;

pub const GUID_AND_AGE: [u8; 20] = *b"0123456789abcdef\x02\0\0\0";
const IMAGE_ID: [u8; 16] = *b"\xd7\x75\xe6\xb3\x54\x25\x18\x4f\x83\x0b\x27\x62\x73\x25\x60\xde";
const FIRST_TICK: u64 = 5_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Form {
    pub is_32_bit: bool,
    pub is_compressed: bool,
    /// Whether stacks are keys, of which there are only three.
    pub has_keys: bool,
    pub exits: bool,
    pub lost: u32,
}

impl Form {
    fn pointers(self, values: &[u64]) -> Vec<u8> {
        values
            .iter()
            .flat_map(|value| {
                value
                    .to_le_bytes()
                    .into_iter()
                    .take(if self.is_32_bit { 4 } else { 8 })
            })
            .collect()
    }

    /// `name` is the group and the opcode.
    fn event(self, name: u16, time: u64, tid: u32, payload: &[&[u8]]) -> Vec<u8> {
        let payload = payload.concat();
        let kind = if self.is_32_bit { 1 } else { 2 };
        let size = (32 + payload.len() as u16).to_le_bytes();
        [
            &[3, 0, kind, 0xc0][..],
            &size,
            &name.to_le_bytes(),
            &words(&[tid, PID]),
            &tick(time),
            &[0; 8],
            &payload,
        ]
        .concat()
    }

    fn process(self, opcode: u16, time: u64) -> Vec<u8> {
        let pointer = self.pointers(&[1]);
        self.event(
            0x0300 + opcode,
            time,
            8,
            &[
                &pointer,
                &words(&[PID, 4, 1, 0]),
                &pointer,
                &[0; 4],
                b"test_leak.exe\0",
            ],
        )
    }

    fn buffer(self, events: &[Vec<u8>], is_first: bool) -> Vec<u8> {
        let mut body = Vec::new();
        for event in events {
            body.extend(event);
            body.resize(body.len().next_multiple_of(8), 0);
        }
        let mut header = [0; 72];
        let filled = 72 + body.len() as u32;
        let packs = self.is_compressed && !is_first;
        let body = if packs {
            compress(&body)
        } else {
            [body, vec![0xff; 16]].concat()
        };
        header[..4].copy_from_slice(&words(&[72 + body.len() as u32]));
        header[0x30..0x38].copy_from_slice(&words(&[
            filled,
            if packs {
                0x40
            } else {
                u32::from(is_first) << 18
            },
        ]));
        [&header[..], &body].concat()
    }
}

fn words(values: &[u32]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

fn tick(microseconds: u64) -> [u8; 8] {
    (FIRST_TICK + 10 * microseconds).to_le_bytes()
}

/// LZ77 with short matches eight bytes back.
fn compress(bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    let mut at = 0;
    while at < bytes.len() {
        let mut flags = 0u32;
        let mut items = Vec::new();
        for bit in (0..32).rev() {
            let same = (at..bytes.len())
                .take(9)
                .take_while(|at| *at >= 8 && bytes[*at] == bytes[at - 8])
                .count();
            if same >= 3 {
                flags |= 1 << bit;
                items.extend([7 << 3 | (same as u8 - 3), 0]);
                at += same;
            } else {
                items.extend(bytes.get(at));
                at += 1;
            }
        }
        out.extend(flags.to_le_bytes().into_iter().chain(items));
    }
    out
}

pub fn write(steps: &[Step], form: Form) -> Vec<u8> {
    let mut processors = [vec![form.process(1, 1)], Vec::new()];
    for (base, path) in IMAGES {
        let path = format!("\\Device\\HarddiskVolume2{path}\0");
        let path = Vec::from_iter(path.encode_utf16().flat_map(u16::to_le_bytes));
        let place = form.pointers(&[base, IMAGE_SIZE]);
        let facts = words(&[PID, 0, 0x5eed, 0]);
        processors[1].push(form.event(
            0x030a,
            2,
            8,
            &[&place, &facts, &form.pointers(&[base]), &[0; 16], &path],
        ));
    }
    let identity = [
        &form.pointers(&[PROGRAM])[..],
        &words(&[PID]),
        &GUID_AND_AGE,
        b"c:\\out\\test_leak.pdb\0",
    ]
    .concat();
    let start = [
        48 + identity.len() as u8,
        0,
        if form.is_32_bit { 0x0a } else { 0x14 },
        0xc0,
        36,
        0,
        0,
        0,
    ];
    processors[0].push(
        [
            &start[..],
            &words(&[8, PID]),
            &tick(2),
            &IMAGE_ID,
            &[0; 8],
            &identity,
        ]
        .concat(),
    );

    let mut keys: [Vec<u64>; 3] = Default::default();
    let end = steps.last().map_or(0, |step| step.time) + 9;
    let define = |key: usize, stack: &[u64], opcode, time| {
        form.event(
            opcode,
            time,
            0,
            &[&form.pointers(&[key as u64]), &form.pointers(stack)],
        )
    };
    for Step {
        time,
        tid,
        heap,
        call,
        stack,
    } in events(steps)
    {
        let own = &mut processors[(time / 16 % 2) as usize];
        let source = words(&[3]);
        let (opcode, fields) = match call {
            Call::Create => (32, vec![heap]),
            Call::Alloc(address, size) => (33, vec![heap, size, address]),
            Call::Realloc(old, new, size) => (34, vec![heap, new, old, size, 0]),
            Call::Destroy => (35, vec![heap]),
            Call::Free(address) => (36, vec![heap, address]),
        };
        own.push(form.event(
            0x1000 + opcode,
            time,
            tid,
            &[&form.pointers(&fields), &source],
        ));
        let of = [&tick(time)[..], &words(&[PID, tid])].concat();
        let key = stack.iter().sum::<u64>() as usize % 3;
        if opcode < 35 && form.has_keys {
            if keys[key] != stack && !keys[key].is_empty() {
                own.push(define(key, &keys[key], 0x1823, time - 1));
            }
            own.push(form.event(0x1826, time, tid, &[&of, &form.pointers(&[key as u64])]));
            keys[key] = stack;
        } else if opcode < 35 {
            // The kernel's half comes by itself.
            own.push(form.event(
                0x1820,
                time,
                tid,
                &[&of, &form.pointers(&[0xffff_f800_8000_1234])],
            ));
            own.push(form.event(0x1820, time, tid, &[&of, &form.pointers(&stack)]));
        }
    }
    processors[0].extend((0..3).map(|key| define(key, &keys[key], 0x1824, end)));
    processors[1].push(form.process(if form.exits { 2 } else { 4 }, end));

    let buffers = Vec::from_iter(
        processors
            .iter()
            .rev()
            .flat_map(|events| events.chunks(50))
            .map(|events| form.buffer(events, false)),
    );
    let (width, clock) = if form.is_32_bit { (4, 248) } else { (8, 256) };
    let mut session = [0; 280];
    session[36..52].copy_from_slice(&words(&[buffers.len() as u32 + 1, 1, width, form.lost]));
    session[clock..clock + 20].copy_from_slice(&words(&[10_000_000, 0, 0, 0x01d9_0000, 1]));
    [
        form.buffer(&[form.event(0, 0, 0, &[&session])], true),
        buffers.concat(),
    ]
    .concat()
}
