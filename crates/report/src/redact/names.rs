//! What is left of each kind of text.

const SEPARATORS: [char; 2] = ['/', '\\'];

pub fn file_name(path: &str) -> &str {
    path.rsplit(SEPARATORS).next().unwrap_or_default()
}

/// A library's file keeps the mark of that, or its frames would be blamed.
pub fn source_file(path: &mut String) {
    let mark = analysis::source_mark(path).unwrap_or_default();
    *path = format!("{mark}{}", file_name(path));
}

/// The program in a command's first word. A server may have replaced that with a whole sentence.
pub fn program(title: &str) -> &str {
    const EXE: &str = ".exe";
    let is_windows_path = title.contains('\\');
    let end = match title.to_ascii_lowercase().find(EXE) {
        Some(at) if is_windows_path => Some(at + EXE.len()),
        _ => [": ", " -", " /"]
            .iter()
            .filter_map(|argument| title.find(argument))
            .min(),
    };
    let name = file_name(&title[..end.unwrap_or(title.len())]);
    // Only an extension shows that a space is part of the name.
    if name.to_ascii_lowercase().ends_with(EXE) {
        return name;
    }
    name.split(' ').next().unwrap_or_default()
}

/// A counter log's instance may have spaces, and behind a colon, an id or another host's name.
/// `hosts` are those other ones so far.
pub fn instance(name: &str, hosts: &mut Vec<String>) -> String {
    let name = file_name(name);
    let is_host = |(_, end): &(&str, &str)| end.parse::<u32>().is_err();
    let Some((program, host)) = name.rsplit_once(':').filter(is_host) else {
        return name.into();
    };
    let index = hosts
        .iter()
        .position(|known| known == host)
        .unwrap_or_else(|| {
            hosts.push(host.into());
            hosts.len() - 1
        });
    // The log's first host, whose instances name none, is number one.
    format!("{program}:host{}", index + 2)
}

/// Clang names a lambda or an unnamed type after the path of its file.
pub fn function(name: &mut String) {
    const AT: &str = " at ";
    if let Some(at) = name.find(AT)
        && let Some(last_separator) = name.rfind(SEPARATORS)
        && at < last_separator
    {
        name.replace_range(at + AT.len()..=last_separator, "");
    }
}

/// A path may have spaces, so everything goes from the first word with a separator to the last.
pub fn sentence(text: &mut String) {
    if let Some((first, last)) = text.find(SEPARATORS).zip(text.rfind(SEPARATORS)) {
        let start = text[..first].rfind(' ').map_or(0, |space| space + 1);
        let end = text[last..]
            .find(' ')
            .map_or(text.len(), |space| last + space);
        text.replace_range(start..end, "[redacted]");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(change: fn(&mut String), text: &str) -> String {
        let mut text = text.into();
        change(&mut text);
        text
    }

    #[test]
    fn folders_go_even_with_spaces() {
        let titles = [
            r"C:\Users\Ann Lee\my app.exe",
            "postgres: ann db 10.0.0.7",
            "/opt/ann/tool --key /a/b",
        ];
        assert_eq!(titles.map(program), ["my app.exe", "postgres", "tool"]);
        let hosts = &mut Vec::new();
        let instances = ["my app:41", "a:db7", "b:web", "c:db7"].map(|name| instance(name, hosts));
        assert_eq!(instances, ["my app:41", "a:host2", "b:host3", "c:host2"]);
        assert_eq!(
            after(sentence, r"No C:\Users\Ann Lee\a.pdb here."),
            "No [redacted] here."
        );
        assert_eq!(
            after(function, "f<(lambda at /home/ann/a.cpp:3:4)>"),
            "f<(lambda at a.cpp:3:4)>"
        );
        assert_eq!(after(function, "operator/(A, B)"), "operator/(A, B)");
        assert_eq!(
            after(source_file, "/home/ann/gcc/include/c++/12/vector"),
            "/include/c++/vector"
        );
    }
}
