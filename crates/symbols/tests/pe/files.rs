//! Names and lines from each kind of file, and never from another build's.

use crate::compiled::*;
use crate::support::*;
use recording::{Entry, FrameId, ModuleId, Origin, PeImage};
use unbury_symbols::{Available, Effort, available_in};

const NAMES: [(&str, &str); 9] = [
    ("inlined", FOUND),
    ("method", "shop::Order::total() const"),
    ("exported", "exported"),
    ("unlisted", "(anonymous namespace)::unlisted(char*)"),
    ("main", "main"),
    ("global", "shop::tables"),
    ("static", "shop::hidden"),
    ("vtable", "vtable for shop::Order"),
    ("order", "shop::first_order"),
];

fn names_at(built: &Built, tags: &[&str]) -> Vec<String> {
    names(
        &mut built.resolver(""),
        &mut built.recording(tags),
        Effort::Normal,
    )
}

/// Checks the frames at the tag `inlined`, and the text of their source.
fn assert_inlined(built: &Built) {
    let mut resolver = built.resolver("");
    let mut recording = built.recording(&["inlined"]);
    let chain = resolve(&mut resolver, &mut recording, Effort::Normal).remove(0);
    assert_eq!(
        Vec::from_iter(
            chain
                .iter()
                .map(|symbol| (symbol.name.as_deref().unwrap(), symbol.line))
        ),
        [
            (FOUND, built.line_of("\"inlined")),
            ("shop::checkout(int)", built.line_of("// caller"))
        ]
    );
    let file = chain[1].file.as_ref().unwrap();
    let line = chain[1].line.unwrap();
    let text = built
        .resolver("")
        .source_line(&recording, FrameId(0), file, line);
    assert!(
        matches!(&text, Some(Entry::SourceLine(_, _, text)) if text.ends_with("// caller")),
        "{file}: {text:?}"
    );
    assert_eq!(resolver.missing(&recording, [FrameId(0)]), []);
    assert_eq!(
        available_in(|_| None, &built.path("tagged.exe")),
        Available::Lines
    );
}

#[test]
fn every_toolchain_gives_the_names_that_linux_has() {
    let linked = format!(
        "{GCC} -g; x86_64-w64-mingw32-objcopy --only-keep-debug tagged.exe tagged.debug
        x86_64-w64-mingw32-objcopy --strip-all --add-gnu-debuglink=tagged.debug tagged.exe"
    );
    for recipe in [
        MSVC,
        MSVC_32,
        CLANG,
        &format!("{GCC} -g"),
        &format!("{GCC} -g -Wl,--build-id"),
        &linked,
    ] {
        let built = Built::new(recipe);
        assert_eq!(
            names_at(&built, &NAMES.map(|(tag, _)| tag)),
            NAMES.map(|(_, name)| name),
            "{recipe}"
        );
        assert!(
            names_at(&built, &["local"])[0].ends_with("local"),
            "{recipe}"
        );
        assert_inlined(&built);
    }
}

#[test]
fn coff_symbols_give_names_without_lines() {
    let built = Built::new(GCC);
    let (tags, expected): (Vec<_>, Vec<_>) = NAMES[1..].iter().copied().unzip();
    assert_eq!(names_at(&built, &tags), expected);
    assert_has(
        &built.outcome(""),
        "Source lines are missing for tagged.exe",
    );
    assert_eq!(
        available_in(|_| None, &built.path("tagged.exe")),
        Available::Names
    );
}

#[test]
fn an_export_names_only_its_own_function() {
    for recipe in [format!("{MSVC}; rm tagged.pdb"), format!("{GCC} -s")] {
        let built = Built::new(&recipe);
        assert_eq!(
            names_at(&built, &["exported", "unlisted", "main", "global"]),
            ["exported", "?", "?", "?"]
        );
        assert_eq!(
            available_in(|_| None, &built.path("tagged.exe")),
            Available::Exports
        );
    }
}

#[test]
fn a_public_symbol_gets_no_line_and_names_no_neighbour() {
    let built = Built::new(&MSVC.replace("-g -gcodeview", ""));
    let tags = ["inlined", "method", "unlisted", "static", "vtable"];
    assert_eq!(
        names_at(&built, &tags),
        [
            "shop::checkout(int)",
            "shop::Order::total() const",
            "?",
            "?",
            "vtable for shop::Order"
        ]
    );
    assert_eq!(
        available_in(|_| None, &built.path("tagged.exe")),
        Available::Names
    );

    // The runtime's start-up code is only public in the PDB, beside code that has lines.
    let built = Built::new(CLANG);
    let mut recording = built.recording(&["main"]);
    let binary = built.read("tagged.exe");
    built.shell("rm tagged.exe");
    let file = object::File::parse(&*binary).unwrap();
    recording.frames[0].offset =
        object::Object::entry(&file) - object::Object::relative_address_base(&file) + 5;
    let chain = resolve(&mut built.resolver(""), &mut recording, Effort::Full).remove(0);
    assert_eq!(
        (chain.len(), chain[0].name.as_deref(), chain[0].line),
        (1, Some("mainCRTStartup"), None)
    );
}

#[test]
fn another_builds_files_are_never_used() {
    let built = Built::new(MSVC);
    built.shell(&format!(
        "mkdir right; mv tagged.pdb right; {}",
        MSVC.replace("-g ", "-g -O1 ")
    ));
    assert_has(&built.outcome(""), "tagged.pdb is from another build");
    assert_eq!(built.outcome("@/right"), FOUND);

    let mut older = built.recording(&["inlined"]);
    older.modules[0].build_id[16] += 1;
    assert_has(
        &outcome(&mut built.resolver("@/right"), older),
        "right/tagged.pdb is from another build",
    );

    let built = Built::new(&format!("{GCC} -g"));
    let mut rebuilt = built.recording(&["inlined"]);
    rebuilt.pe_images.get_mut(&ModuleId(0)).unwrap().timestamp = Some(1);
    assert_has(
        &outcome(&mut built.resolver(""), rebuilt),
        "tagged.exe is from another build",
    );
}

#[test]
fn a_path_and_a_size_are_enough() {
    let built = Built::new(MSVC);
    built.shell(
        "mkdir -p copy/symbols/EXE; mv tagged.exe copy/TAGGED.EXE
         mv tagged.pdb copy/symbols/EXE/Tagged.PDB",
    );
    let as_umdh_has_it = |extra| {
        let mut recording = built.recording(&["inlined"]);
        recording.modules[0].path = br"C:\App\tagged.exe".into();
        recording.modules[0].build_id.clear();
        let image = recording.pe_images.get_mut(&ModuleId(0)).unwrap();
        *image = PeImage {
            size: image.size + extra,
            ..PeImage::default()
        };
        recording
    };
    assert_has(
        &outcome(&mut built.resolver(""), as_umdh_has_it(0)),
        "the binary was not found",
    );
    assert_eq!(
        outcome(
            &mut built.resolver_with(&["@/copy"], &[]),
            as_umdh_has_it(0)
        ),
        FOUND
    );
    assert_has(
        &outcome(&mut built.resolver("@/copy"), as_umdh_has_it(4096)),
        "TAGGED.EXE is from another build",
    );
}

#[test]
fn the_linkers_path_finds_a_pdb_without_its_binary() {
    let built = Built::new(MSVC_32);
    built.shell("mkdir out; mv tagged.pdb out; rm tagged.exe");
    assert_has(&built.outcome(""), "tagged.pdb was not found");
    let mut recording = built.recording(&NAMES.map(|(tag, _)| tag));
    recording.pe_images.get_mut(&ModuleId(0)).unwrap().pdb =
        Some(wine_path(&built.path("out/tagged.pdb")));
    assert_eq!(
        names(&mut built.resolver(""), &mut recording, Effort::Normal),
        NAMES.map(|(_, name)| name)
    );
}

#[test]
fn the_runtimes_pdb_is_read_only_for_a_full_report() {
    let built = Built::new(MSVC);
    let mut resolver = built.resolver("");
    let mut recording = built.recording(&["exported", "inlined"]);
    recording.modules[0].origin = Origin::Runtime;
    assert_eq!(
        names(&mut resolver, &mut recording, Effort::Normal),
        ["exported", "?"]
    );
    assert_eq!(resolver.missing(&recording, frames(&recording)), []);
    assert_eq!(
        names(&mut resolver, &mut recording, Effort::Full),
        ["exported", FOUND]
    );
}

#[test]
fn damage_anywhere_costs_only_names() {
    let built = Built::new(MSVC);
    let tags = NAMES.map(|(tag, _)| tag);
    for name in ["tagged.pdb", "tagged.exe"] {
        let whole = built.read(name);
        let used =
            Vec::from_iter((0..whole.len()).filter(|at| whole[*at] != 0 && whole[*at] != 0xff));
        for at in used.iter().step_by(used.len() / 150) {
            let mut damaged = whole.clone();
            damaged[*at] ^= 0x55;
            std::fs::write(built.path(name), damaged).unwrap();
            assert_eq!(names_at(&built, &tags).len(), tags.len());
        }
        std::fs::write(built.path(name), &whole[..whole.len() / 2]).unwrap();
        assert_has(&built.outcome(""), &format!("{name} is damaged"));
    }
}
