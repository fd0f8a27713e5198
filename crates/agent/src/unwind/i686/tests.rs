//! Code as compilers make it, at the address 0x1000.

use super::layout::{Base, Layout, Site};
use super::trace::{self, Code, Traced};
use crate::cpu::i686::decode::ends_in_call;
use crate::cpu::i686::trampoline::Trampoline;
use crate::unwind::rule::Rule;

const START: u32 = 0x1000;

struct Bytes(Vec<u8>);

impl Code for Bytes {
    fn bytes(&self, address: u32) -> &[u8] {
        self.0
            .get(address.wrapping_sub(START) as usize..)
            .unwrap_or_default()
    }

    fn before(&self, address: u32, len: u32) -> &[u8] {
        &self.0[(address - START).saturating_sub(len) as usize..(address - START) as usize]
    }

    fn constant(&self, address: u32) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes(address).first_chunk()?))
    }
}

fn code(hex: &str) -> Bytes {
    let digits = hex.replace(' ', "");
    Bytes(Vec::from_iter((0..digits.len()).step_by(2).map(|at| {
        u8::from_str_radix(&digits[at..at + 2], 16).unwrap()
    })))
}

fn traced(hex: &str) -> Option<(Base, u32, u32, u32, bool)> {
    let Traced {
        layout: Layout { base, size, saved },
        pops,
        is_guess,
    } = trace::to_return(&code(hex), START)?;
    Some((base, size, saved, pops, is_guess))
}

#[test]
fn an_epilogue_gives_the_frame() {
    // add esp, 16; pop ebp; pop esi; ret 8
    assert_eq!(
        traced("83c410 5d 5e c20800"),
        Some((Base::Return, 28, 12, 8, false))
    );
    // call eax; leave; ret
    assert_eq!(
        traced("ffd0 c9 c3"),
        Some((Base::FramePointer, 8, 8, 0, false))
    );
    // add ebp, 0x78; leave; ret
    assert_eq!(
        traced("83c578 c9 c3"),
        Some((Base::FramePointer, 128, 8, 0, false))
    );
    // mov ecx, [ebp - 4]; leave; lea esp, [ecx - 4]; ret
    assert_eq!(
        traced("8b4dfc c9 8d61fc c3"),
        Some((Base::Kept, 4, 0, 0, false))
    );
    // lea esp, [ebp - 8]; pop ebx; pop edi; pop ebp; lea esp, [edi - 8]; pop edi; ret 4
    assert_eq!(
        traced("8d65f8 5b 5f 5d 8d67f8 5f c20400"),
        Some((Base::Kept, 4, 0, 4, false))
    );
    // mov esp, ebp; pop ebp; mov esp, ebx; pop ebx; ret
    assert_eq!(
        traced("8be5 5d 8be3 5b c3"),
        Some((Base::FramePointer, 8, 8, 0, false))
    );
}

#[test]
fn a_callee_is_followed_to_learn_what_it_pops() {
    // push eax; call f; pop esi; ret; f: ret 4
    assert_eq!(
        traced("50 e802000000 5e c3 c20400"),
        Some((Base::Return, 8, 0, 0, false))
    );
    // The same through an import.
    assert_eq!(
        traced("50 ff150c100000 5e c3 c20400 09100000"),
        Some((Base::Return, 8, 0, 0, false))
    );
    // pop ebp; jmp f; f: push ebp; mov ebp, esp; pop ebp; ret 4
    assert_eq!(
        traced("5d eb00 55 8bec 5d c20400"),
        Some((Base::Return, 8, 8, 4, false))
    );
    // call f; ret 12; f: pop ecx; mov esp, ebp; pop ebp; push ecx; ret
    assert_eq!(
        traced("e803000000 c20c00 59 8be5 5d 51 c3"),
        Some((Base::FramePointer, 8, 8, 12, false))
    );
}

#[test]
fn an_unknown_callee_makes_a_guess_unless_a_path_avoids_it() {
    // push eax; call ecx; pop esi; ret
    assert_eq!(traced("50 ffd1 5e c3"), Some((Base::Return, 8, 0, 0, true)));
    // push eax; call ecx; add esp, 4; pop esi; ret
    assert_eq!(
        traced("50 ffd1 83c404 5e c3"),
        Some((Base::Return, 8, 0, 0, true))
    );
    // jz over the call
    assert_eq!(
        traced("7403 50 ffd1 5e c3"),
        Some((Base::Return, 8, 0, 0, false))
    );
}

#[test]
fn the_next_function_is_not_taken_for_the_rest_of_one_that_never_returns() {
    for next in [
        "cc 5e c3",
        "55 8bec 5d c3",
        "ebfe",
        "e802000000 5e c3 ebfe",
        "ff",
    ] {
        assert_eq!(traced(next), None, "{next}");
    }
    assert!(
        ["90 5e c3", "56 5e c3"]
            .iter()
            .all(|next| traced(next).unwrap().4)
    );
}

#[test]
fn a_prologue_counts_only_if_it_leads_to_the_call() {
    // push ebp; mov ebp, esp; push esi; l: push 1; call eax; jmp l
    let looping = code("55 8bec 56 6a01 ffd0 ebfa");
    assert_eq!(
        trace::from_prologue(&looping, START + 8),
        Some([None, Some(Some(0)), Some(Some(-4)), None])
    );
    assert_eq!(trace::pushed(&looping, START + 4, START + 8), Some(4));
    assert_eq!(
        trace::from_prologue(&code("55 8bec 5d c3 ffd0 ebfc"), START + 7),
        None
    );
}

#[test]
fn calls_are_told_from_other_bytes() {
    let ends = |hex| ends_in_call(&code(hex).0);
    assert!(
        [
            "90 e800000000",
            "ffd0",
            "ff5008",
            "ff1500100000",
            "ff942400010000"
        ]
        .into_iter()
        .all(ends)
    );
    assert!(
        !["e800000000 90", "ffe0", "ff7008", "c3"]
            .into_iter()
            .any(ends)
    );
}

#[test]
fn a_site_survives_its_rule() {
    let layout = Layout {
        base: Base::Return,
        size: (4 << 20) - 4,
        saved: (16 << 10) - 4,
    };
    let site = Site {
        follows_call: true,
        layout: Some(layout),
        pops: 1020,
    };
    assert_eq!(
        (
            Site::unpack(site.pack().in_module(7)),
            site.pack().in_module(7).module()
        ),
        (site, 7)
    );
    assert_eq!(
        Site::unpack(
            Site {
                layout: Some(Layout {
                    size: 4 << 20,
                    ..layout
                }),
                ..site
            }
            .pack()
        )
        .layout,
        None
    );
    assert_eq!(Site::unpack(Rule::UNKNOWN), Site::default());
}

#[test]
fn a_trampoline_leads_where_the_function_does() {
    let copy = |hex| {
        Trampoline::build(&code(hex).0, 0x1000, 0x2000).map(|copy| copy.code[..copy.len].to_vec())
    };
    assert_eq!(
        copy("8bff 55 8bec 90"),
        Some(code("8bff 55 8bec e9fbefffff").0)
    );
    assert_eq!(
        copy("40 85c0 7410"),
        Some(code("40 85c0 0f840cf0ffff e9f7efffff").0)
    );
    assert_eq!(
        copy("6a04 e800010000").unwrap()[..12],
        code("6a04 6807100000 e9fbf0ffff").0
    );
    assert_eq!([copy("ffd0 909090"), copy("90 75fd 9090")], [None, None]);
}
