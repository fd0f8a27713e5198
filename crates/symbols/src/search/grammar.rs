//! The grammar of `_NT_SYMBOL_PATH`.

/// What lies between two semicolons.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Element {
    /// A folder of loose files.
    Folder(String),
    /// A store that keeps whatever is found to its right. Empty means the default store.
    Cache(String),
    /// Stores, each of which keeps what those to its right have. Empty means the default store.
    Stores(Vec<String>),
}

pub fn is_url(text: &str) -> bool {
    text.split_once("://")
        .is_some_and(|(scheme, _)| matches!(&*scheme.to_lowercase(), "http" | "https"))
}

/// `set X="a;b"` leaves its quotes in the value, so they group nothing.
fn bare(text: &str) -> &str {
    text.trim_matches(|character: char| character.is_whitespace() || character == '"')
}

fn element(text: &str) -> Element {
    let stores =
        |parts: &[&str]| Element::Stores(parts.iter().map(|part| (*part).into()).collect());
    let parts: Vec<&str> = text.split('*').map(bare).collect();
    match (parts[0].to_lowercase().as_str(), &parts[1..]) {
        ("srv", rest @ [_, ..]) | ("symsrv", [_, rest @ ..]) => stores(rest),
        ("cache", [folder]) => Element::Cache((*folder).into()),
        ("cache", rest @ [_, ..]) => stores(rest),
        (_, []) if is_url(text) => stores(&parts),
        _ => Element::Folder(text.into()),
    }
}

pub fn parse(text: &str) -> Vec<Element> {
    text.split(';')
        .map(bare)
        .filter(|text| !text.is_empty())
        .map(element)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn paths_parse_as_people_type_them() {
        let stores =
            |stores: &[&str]| Element::Stores(stores.iter().map(|store| (*store).into()).collect());
        assert_eq!(
            parse(
                r#" "C:\My App;cache*;SRV*c:\sym*https://a.test/s;srv*;srv**\\a\b;HTTP://b.test;" "#
            ),
            [
                Element::Folder(r"C:\My App".into()),
                Element::Cache(String::new()),
                stores(&[r"c:\sym", "https://a.test/s"]),
                stores(&[""]),
                stores(&["", r"\\a\b"]),
                stores(&["HTTP://b.test"]),
            ]
        );
        assert_eq!(
            parse("srv;cache"),
            ["srv", "cache"].map(|name| Element::Folder(name.into()))
        );
    }

    const FOLDER: &str = r"([C-Z]:\\|/|\\\\)[a-zé]{1,5}([ \\.][a-z]{1,5}){0,2}";

    /// An element, and one way to type it.
    fn typed() -> impl Strategy<Value = (Element, String)> {
        let store = prop_oneof![FOLDER, "", r"https?://[a-z]{1,5}\.test(:80)?/[a-z]{0,4}"];
        let keyword = r"(?i-u:srv|symsrv\*symsrv\.dll)";
        prop_oneof![
            FOLDER.prop_map(|folder| (Element::Folder(folder.clone()), folder)),
            ("(?i-u:cache)", prop_oneof![FOLDER, ""]).prop_map(|(word, folder)| (
                Element::Cache(folder.clone()),
                format!("{word}*{folder}")
            )),
            (keyword, prop::collection::vec(store, 1..4), "\"?").prop_map(
                |(word, stores, quote)| {
                    let text: String = stores
                        .iter()
                        .map(|store| format!("*{quote}{store}{quote}"))
                        .collect();
                    (Element::Stores(stores), word + &text)
                }
            ),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn spaces_quotes_and_case_change_nothing(
            parts in prop::collection::vec((typed(), " ?\"?", "\"? ?;{1,2}"), 0..5)
        ) {
            let text: String = parts
                .iter()
                .map(|((_, text), before, after)| format!("{before}{text}{after}"))
                .collect();
            let elements = Vec::from_iter(parts.into_iter().map(|((element, _), ..)| element));
            prop_assert_eq!(parse(&text), elements);
        }

        #[test]
        fn any_text_parses_to_parts_of_itself(
            text in r#"(srv|cache|symsrv|http://|[*;" é\\a]){0,12}"#
        ) {
            for element in parse(&text) {
                let parts = match element {
                    Element::Folder(part) | Element::Cache(part) => vec![part],
                    Element::Stores(parts) => parts,
                };
                prop_assert!(parts.iter().all(|part| text.contains(part) && !part.contains(';')));
            }
        }
    }
}
