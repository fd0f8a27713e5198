//! Finds the `unbury` commands that the README and the docs show.

use std::path::Path;

pub struct Example {
    pub page: String,
    /// The whole line of shell, without a prompt.
    pub line: String,
    /// The command's own words, from `unbury` on, without their quotes.
    pub words: Vec<String>,
    /// Whether it is in a code block, and not in running text.
    pub is_in_block: bool,
}

/// The words of a line's first command, less the variables that are set for it.
fn words(line: &str) -> Vec<String> {
    let mut quote = None;
    let words = line.split(|character| {
        match quote {
            None if matches!(character, '"' | '\'') => quote = Some(character),
            Some(open) if open == character => quote = None,
            _ => {}
        }
        character == ' ' && quote.is_none()
    });
    let words = words
        .filter(|word| !word.is_empty())
        .skip_while(|word| word.contains('='));
    let own = words.take_while(|word| !word.starts_with(['#', '|', '>', '&', ';']));
    own.map(|word| word.replace(['"', '\''], "")).collect()
}

/// Every command, in the order of the pages and of their lines. Synopses are left out.
pub fn examples() -> Vec<Example> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let files = [root.clone(), root.join("docs")]
        .into_iter()
        .flat_map(|folder| folder.read_dir().unwrap());
    let mut pages = Vec::from_iter(
        files
            .map(|file| file.unwrap().path())
            .filter(|path| path.extension() == Some("md".as_ref())),
    );
    pages.sort();
    let mut examples = Vec::new();
    for path in pages {
        let (page, text) = (
            path.file_name().unwrap().to_string_lossy(),
            std::fs::read_to_string(&path).unwrap(),
        );
        for (part, is_in_block) in text.split("```").zip([false, true].into_iter().cycle()) {
            let lines: Vec<String> = match is_in_block {
                true if part.starts_with("console") => part
                    .lines()
                    .filter_map(|line| Some(line.strip_prefix("$ ")?.into()))
                    .collect(),
                true => part
                    .replace("\\\n", " ")
                    .lines()
                    .map(|line| line.trim().into())
                    .collect(),
                false => part
                    .split('`')
                    .skip(1)
                    .step_by(2)
                    .map(|span| span.replace('\n', " "))
                    .collect(),
            };
            let is_synopsis = |word: &String| {
                word.contains(['[', '…']) || ["DURATION", "SIZE"].contains(&word.as_str())
            };
            for (words, line) in lines.into_iter().map(|line| (words(&line), line)) {
                if words.len() > 1
                    && words[0] == "unbury"
                    && (is_in_block || !words.iter().any(is_synopsis))
                {
                    examples.push(Example {
                        page: page.to_string(),
                        line,
                        words,
                        is_in_block,
                    });
                }
            }
        }
    }
    assert!(
        examples
            .iter()
            .filter(|example| example.is_in_block)
            .count()
            > 30
    );
    examples
}
