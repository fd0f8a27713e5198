//! A recorded path as SARIF's `artifactLocation`. It may be from either system, and the standard
//! library and the `url` crate take apart only paths of their own.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::path::Path;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b'~');

/// Code scanning finds a file by its path in the repository, so one under `root` is named from
/// there.
pub fn artifact(path: &str, root: Option<&Path>) -> Value {
    let path = normal(path);
    let root = root.map(|root| normal(&root.to_string_lossy()));
    if let Some(relative) = root.and_then(|root| inside(&path, &root)) {
        return json!({"uri": encoded(relative), "uriBaseId": "%SRCROOT%"});
    }
    let uri = if has_drive(&path) {
        let (drive, rest) = path.split_at(2);
        format!("file:///{drive}{}", encoded(rest))
    } else if path.starts_with('/') {
        format!("file://{}", encoded(&path))
    } else {
        encoded(&path)
    };
    json!({"uri": uri})
}

fn encoded(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED).to_string()
}

/// The part of `path` that is below `root`.
fn inside<'a>(path: &'a str, root: &str) -> Option<&'a str> {
    let (start, rest) = path.split_at_checked(root.len())?;
    // Microsoft's tools may write a path in lower case.
    let is_root = start == root || (has_drive(root) && start.eq_ignore_ascii_case(root));
    rest.strip_prefix('/').filter(|_| is_root)
}

/// A path with forward slashes, and without the `..` that a build folder leaves.
fn normal(path: &str) -> String {
    // On Linux a backslash may be part of a name.
    let separators: &[char] = if path.starts_with('/') {
        &['/']
    } else {
        &['/', '\\']
    };
    let mut parts: Vec<&str> = Vec::new();
    for part in path.split(separators) {
        let last = parts.last().copied();
        let can_go_up = last.is_some_and(|last| !matches!(last, "" | "..") && !has_drive(last));
        // At the start, two separators begin a share.
        let is_doubled = part.is_empty() && last.is_some_and(|last| !last.is_empty());
        if part == ".." && can_go_up {
            parts.pop();
        } else if part != "." && !is_doubled {
            parts.push(part);
        }
    }
    parts.join("/")
}

fn has_drive(path: &str) -> bool {
    match path.as_bytes() {
        [letter, b':'] | [letter, b':', b'/' | b'\\', ..] => letter.is_ascii_alphabetic(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_of_both_systems_become_uris() {
        let uri = |path, root: &str| {
            artifact(path, Some(root.as_ref()))["uri"]
                .as_str()
                .unwrap()
                .to_owned()
        };
        assert_eq!(
            uri("/src/app/build/../lib//a b#.c", "/src/app"),
            "lib/a%20b%23.c"
        );
        assert_eq!(uri("/src/apple/a.c", "/src/app"), "file:///src/apple/a.c");
        assert_eq!(uri(r"c:\src\app\é.cpp", r"C:\Src\App"), "%C3%A9.cpp");
        assert_eq!(uri(r"D:\a\b.cpp", "/src"), "file:///D:/a/b.cpp");
        assert_eq!(
            uri(r"\\build\share\b.cpp", "/src"),
            "file:////build/share/b.cpp"
        );
        assert_eq!(uri("./../javascript:x.c", "/src"), "../javascript%3Ax.c");
    }
}
