//! Valgrind's kinds of leak.

/// One of valgrind's kinds of leak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    /// Still reachable.
    Reachable,
    /// Possibly lost.
    Possible,
    /// Indirectly lost.
    Indirect,
    /// Definitely lost.
    Definite,
}

/// A list of classes has a name that is none of them.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("give all, none, or some of definite,indirect,possible,reachable")]
pub struct UnknownClass;

impl Class {
    /// All of them.
    pub const ALL: [Class; 4] = [
        Class::Definite,
        Class::Indirect,
        Class::Possible,
        Class::Reachable,
    ];

    /// Its name in flags and suppressions.
    pub fn name(self) -> &'static str {
        match self {
            Class::Definite => "definite",
            Class::Indirect => "indirect",
            Class::Possible => "possible",
            Class::Reachable => "reachable",
        }
    }

    /// Reads `all`, `none`, or names with commas between them.
    pub fn parse_list(text: &str) -> Result<Vec<Class>, UnknownClass> {
        match text.trim().to_ascii_lowercase().as_str() {
            "all" => Ok(Class::ALL.into()),
            "none" => Ok(Vec::new()),
            list => list.split(',').map(Class::named).collect(),
        }
    }

    fn named(name: &str) -> Result<Class, UnknownClass> {
        let class = Class::ALL
            .into_iter()
            .find(|class| class.name() == name.trim());
        class.ok_or(UnknownClass)
    }
}
