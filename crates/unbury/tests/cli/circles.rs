//! No crate has a circle among its top-level modules.
//!
//! The source is read as tokens, so code for every platform counts, and comments do not.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Stands for `lib.rs` or `main.rs`.
const ROOT: &str = "crate";
const DECLARING_WORDS: [&str; 7] = ["struct", "enum", "fn", "const", "static", "type", "trait"];

/// For each module, the others that it uses.
type Uses = BTreeMap<String, BTreeSet<String>>;

fn list(tokens: TokenStream) -> Vec<TokenTree> {
    tokens.into_iter().collect()
}

fn read(file: &Path) -> Vec<TokenTree> {
    list(std::fs::read_to_string(file).unwrap().parse().unwrap())
}

/// Whether `tokens` begin with these words and marks.
fn begins(tokens: &[TokenTree], words: &[&str]) -> bool {
    let is_word = |(token, word): (&TokenTree, &&str)| match token {
        TokenTree::Ident(name) => name == word,
        TokenTree::Punct(mark) => word.chars().eq([mark.as_char()]),
        _ => false,
    };
    tokens.len() >= words.len() && tokens.iter().zip(words).all(is_word)
}

fn is_braces(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

/// Whether `tokens` begin with a test's module, or anything else that only tests have.
fn is_for_tests(tokens: &[TokenTree]) -> bool {
    let [_, TokenTree::Group(attribute), ..] = tokens else {
        return false;
    };
    begins(tokens, &["#"]) && attribute.stream().to_string().replace(' ', "") == "cfg(test)"
}

/// `tokens` without the items that only tests have. A test may use anything.
fn without_tests(mut tokens: &[TokenTree]) -> Vec<TokenTree> {
    let mut kept = Vec::new();
    while let Some(first) = tokens.first() {
        let mut len = 1;
        if is_for_tests(tokens) {
            let is_end = |at: &usize| is_braces(&tokens[*at]) || begins(&tokens[*at..], &[";"]);
            len = (0..tokens.len()).find(is_end).unwrap_or(tokens.len() - 1) + 1;
        } else {
            kept.push(first.clone());
        }
        tokens = &tokens[len..];
    }
    kept
}

/// The first name of each path in the rest of a path, which may be `{a::b, c}`.
fn first_names(token: &TokenTree) -> Vec<String> {
    let TokenTree::Group(group) = token else {
        return vec![token.to_string()];
    };
    list(group.stream())
        .split(|token| token.to_string() == ",")
        .filter_map(|path| path.first())
        .flat_map(first_names)
        .collect()
}

/// The names that code takes from the crate's root, in a module `depth` levels below that.
fn names_from_root(tokens: &[TokenTree], depth: usize) -> Vec<String> {
    let tokens = without_tests(tokens);
    let upwards = ["super", ":", ":"].repeat(depth);
    let mut names = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        for way in [&["crate", ":", ":"][..], &upwards] {
            if begins(&tokens[at..], way) {
                names.extend(first_names(&tokens[at + way.len()]));
            }
        }
        if let TokenTree::Group(group) = token {
            let is_module = at >= 2 && begins(&tokens[at - 2..], &["mod"]);
            let depth = depth + usize::from(is_module);
            names.extend(names_from_root(&list(group.stream()), depth));
        }
    }
    names
}

/// The name after each of these words.
fn names_after(tokens: &[TokenTree], words: &[&str]) -> Vec<String> {
    let pairs = tokens.windows(2);
    let wanted = pairs.filter(|pair| words.iter().any(|word| begins(pair, &[word])));
    wanted.map(|pair| pair[1].to_string()).collect()
}

fn flatten(tokens: &[TokenTree]) -> Vec<TokenTree> {
    let inner = |token: &TokenTree| match token {
        TokenTree::Group(group) => flatten(&list(group.stream())),
        other => vec![other.clone()],
    };
    tokens.iter().flat_map(inner).collect()
}

/// The files of the module at `path`, which has no extension, each with its depth.
fn files(path: &Path, depth: usize) -> Vec<(PathBuf, usize)> {
    let own = [path.with_extension("rs"), path.join("mod.rs")];
    let Some(file) = own.into_iter().find(|file| file.is_file()) else {
        return Vec::new();
    };
    let mut found = vec![(file.clone(), depth)];
    for child in names_after(&without_tests(&read(&file)), &["mod"]) {
        found.extend(files(&path.join(child), depth + 1));
    }
    found
}

/// The module that each of the root's names comes from.
fn origins(source: &Path, root: &[TokenTree], modules: &[String]) -> BTreeMap<String, String> {
    let mut origins = BTreeMap::new();
    for module in modules {
        let uses = (0..root.len()).filter(|at| begins(&root[*at..], &["use", module]));
        for at in uses {
            let item = root[at..].split(|token| token.to_string() == ";").next();
            let mut names = Vec::from_iter(flatten(item.unwrap()).iter().map(ToString::to_string));
            if names.contains(&"*".into()) {
                for (file, _) in files(&source.join(module), 1) {
                    names.extend(names_after(&read(&file), &DECLARING_WORDS));
                }
            }
            origins.extend(names.into_iter().map(|name| (name, module.clone())));
        }
    }
    origins.extend(modules.iter().map(|name| (name.clone(), name.clone())));
    origins
}

/// What the top-level modules of the crate in `source` use.
fn uses(source: &Path) -> Uses {
    let roots = ["lib.rs", "main.rs"].map(|name| source.join(name));
    let root = without_tests(&read(roots.iter().find(|file| file.is_file()).unwrap()));
    let modules = names_after(&root, &["mod"]);
    let origins = origins(source, &root, &modules);

    let mut uses = Uses::new();
    for module in &modules {
        let mut used = BTreeSet::new();
        for (file, depth) in files(&source.join(module), 1) {
            let names = names_from_root(&read(&file), depth);
            let origin = |name| origins.get(name).map_or(ROOT, String::as_str).to_owned();
            used.extend(names.iter().map(origin));
        }
        used.remove(module);
        uses.insert(module.clone(), used);
    }
    let root = flatten(&root);
    let is_used = |name: &String| (0..root.len()).any(|at| begins(&root[at..], &[name, ":", ":"]));
    uses.insert(ROOT.into(), modules.into_iter().filter(is_used).collect());
    uses
}

/// The modules that are on a circle or between two, with their uses of each other.
fn circles(source: &Path) -> Uses {
    let mut left = uses(source);
    loop {
        let before = left.clone();
        left.retain(|module, used| {
            used.retain(|other| before.contains_key(other));
            !used.is_empty() && before.values().any(|others| others.contains(module))
        });
        if left == before {
            return left;
        }
    }
}

#[test]
fn no_crate_has_a_circle_of_modules() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut found = BTreeMap::new();
    for folder in crates.read_dir().unwrap().map(Result::unwrap) {
        found.insert(folder.file_name(), circles(&folder.path().join("src")));
    }
    found.retain(|_, circles| !circles.is_empty());
    assert!(found.is_empty(), "these use each other: {found:#?}");
}

/// The modules on a circle, in a crate in which `high` uses `low`, and `low/inner.rs` has this code.
fn circle_with(inner: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("low")).unwrap();
    let root = "mod high; mod low; pub use high::{Named, more::*}; struct Own(low::Low);";
    for (file, code) in [
        ("lib.rs", root),
        ("high.rs", "use crate::low::Low; pub struct Starred;"),
        ("low/mod.rs", "mod inner; pub struct Low;"),
        ("low/inner.rs", inner),
    ] {
        std::fs::write(folder.path().join(file), code).unwrap();
    }
    circles(folder.path()).into_keys().collect()
}

#[test]
fn every_way_to_name_a_module_closes_a_circle() {
    for code in [
        "use crate::high::Named;",
        "use crate::{low::Low, high::{self}};",
        "use super::super::high;",
        "mod deeper { use super::super::super::high; }",
        "#[cfg(windows)] fn call() { println!(\"{}\", crate::high::call()) }",
        "use crate::Named;",
        "use crate::Starred;",
    ] {
        assert_eq!(circle_with(code), ["high", "low"], "{code}");
    }
    assert_eq!(circle_with("use crate::Own;"), [ROOT, "high", "low"]);
}

#[test]
fn comments_tests_and_a_modules_own_names_close_none() {
    for code in [
        "/// See [`crate::high`].\nconst NAME: &str = \"crate::high\";",
        "#[cfg(test)] mod tests { use crate::high; }",
        "use super::Low; use crate::low::Low; mod deeper { use super::super::Low; }",
    ] {
        assert_eq!(circle_with(code), [""; 0], "{code}");
    }
}
