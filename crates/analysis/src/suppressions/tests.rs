use super::*;
use crate::gate::Gate;
use crate::testing::Heap;
use crate::{Analysis, analyse};

fn gated(recording: &Recording, text: &str) -> Analysis {
    let mut gate = Gate::default();
    let mut analysis = analyse(recording);
    assert_eq!(gate.suppressions.add("file", text), Ok(None));
    gate.apply(recording, &mut analysis);
    analysis
}

fn block(frames: &str) -> String {
    format!(
        "{{\nname\nMemcheck:Leak\n{}\n}}\n",
        frames.replace(' ', "\n")
    )
}

fn covers(text: &str, stack: &str) -> bool {
    let mut heap = Heap::default();
    heap.lose(stack, 3, 3);
    gated(&heap.scanned(), text).findings.is_empty()
}

#[test]
fn valgrinds_frames_match_from_the_allocator_outwards() {
    for (frames, expected) in [
        ("fun:malloc fun:make", true),
        ("fun:_Znwm fun:make fun:serve fun:main", true),
        ("fun:malloc fun:realloc fun:make", true),
        ("fun:*alloc ... fun:main", true),
        ("obj:*/vgpreload_memcheck-amd64-linux.so fun:m?k*", true),
        ("obj:* fun:* fun:serve", true),
        ("... fun:serve ...", true),
        ("... fun:malloc fun:make", true),
        ("... fun:malloc fun:serve", false),
        ("fun:make.constprop.0 fun:serve@@V_1", true),
        ("fun:malloc fun:serve", false),
        ("obj:* fun:serve", false),
        ("fun:malloc fun:make fun:main", false),
        ("... fun:main fun:serve", false),
        ("fun:malloc fun:mak", false),
        (
            "match-leak-kinds:reachable,possible fun:malloc fun:make",
            false,
        ),
        ("match-leak-kinds:all fun:malloc fun:make", true),
    ] {
        assert_eq!(
            covers(&block(frames), "make serve main"),
            expected,
            "{frames}"
        );
    }
}

#[test]
fn only_the_runtimes_inlined_frames_may_be_left_out() {
    assert!(covers(
        &block("fun:malloc fun:serve"),
        "std::grow+std::push+serve main"
    ));
    assert!(covers(
        &block("fun:malloc fun:push<int> fun:serve"),
        "std::grow+std::push+serve main"
    ));
    assert!(covers(
        &block("fun:malloc fun:make fun:serve"),
        "app::make+serve main"
    ));
    assert!(covers(
        &block("fun:malloc fun:_ZL4makei fun:serve"),
        "make+serve main"
    ));
    assert!(!covers(
        &block("fun:malloc fun:_ZN4make4partEi fun:serve"),
        "make+serve main"
    ));
    assert!(!covers(&block("fun:malloc fun:serve"), "make+serve main"));
}

#[test]
fn leaksanitizers_templates_match_a_part_of_any_frame() {
    for (template, expected) in [
        ("erv", true),
        ("^app::s*e$", true),
        ("^serve", false),
        ("serv$", false),
        ("s?rve", false),
        ("calloc", false),
    ] {
        assert_eq!(
            covers(&format!("leak:{template}"), "make app::serve(int) main"),
            expected,
            "{template}"
        );
    }
}

#[test]
fn other_tools_entries_are_passed_over() {
    let others = "race:make\n{\na\nMemcheck:Param\nwrite(buf)\nfun:make\n}\n\
                  {\nb\ndrd,Helgrind:Leak\nfun:make\n}\n";
    assert!(!covers(others, "make main"));
    assert!(covers(
        &format!("{others}{{\nc\nAddrcheck,Memcheck:Leak\nfun:make\n}}"),
        "make main"
    ));
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (text, line, words) in [
        (
            "# a\n{\nname\nMemcheck:Leak\nfun:a\n{".into(),
            2,
            "never closed",
        ),
        ("{\nMemcheck:Leak\nfun:a\n}".into(), 3, "put a name"),
        (block("fun:a function:b"), 5, "not a frame"),
        (block("..."), 2, "every leak"),
        (block("match-leak-kinds:lost fun:a"), 4, "unknown kind"),
        ("leak:a\nleak:".into(), 2, "needs a function"),
        ("\nint main() {}".into(), 2, "not a suppression"),
    ] {
        let problem = Suppressions::default().add("file", &text).unwrap_err();
        assert!(
            problem.line == line && problem.what.contains(words),
            "{problem:?}"
        );
    }
    assert_eq!(
        Suppressions::default()
            .add("file", "leak:a\nleek:b")
            .unwrap()
            .unwrap()
            .line,
        2
    );
}

#[test]
fn a_finding_keeps_the_stacks_that_no_suppression_covers() {
    let mut heap = Heap::default();
    let leaf = heap.lose("leaf main", 0, 0).site;
    heap.lose("helper known main", 30, 30)
        .held
        .push((leaf, Amount::block(100)));
    heap.lose("helper other main", 10, 10);
    let recording = heap.scanned();
    let analysis = gated(&recording, "leak:leaf\nleak:known");
    let [finding] = analysis.findings.as_slice() else {
        panic!("{analysis:?}")
    };
    assert_eq!(
        (finding.amount.blocks, finding.trace.places[1].label()),
        (10, "other".into())
    );
    assert_eq!(
        Vec::from_iter(
            analysis
                .gate
                .suppressions
                .iter()
                .map(|rule| rule.amount.bytes)
        ),
        [0, 580]
    );

    let plain = analyse(&recording);
    let whole = gated(
        &recording,
        &for_finding(&recording, &plain, &plain.findings[0]).unwrap(),
    );
    assert_eq!(
        (whole.findings.len(), whole.gate.suppressed().bytes),
        (0, 740)
    );
}

#[test]
fn a_program_brings_its_own_suppressions() {
    let mut heap = Heap::default();
    heap.lose("make main", 3, 3);
    heap.update(recording::Update::Suppressions("leak:make\noops\n".into()));
    let analysis = gated(&heap.scanned(), "");
    assert_eq!(
        (analysis.verdict, analysis.gate.suppressed().blocks),
        (crate::Verdict::Clean, 3)
    );
    let crate::Note::Recorded(note) = &analysis.blind_spots[0] else {
        panic!()
    };
    assert!(
        note.message
            .starts_with("Line 2 of the suppressions built into")
    );
}
