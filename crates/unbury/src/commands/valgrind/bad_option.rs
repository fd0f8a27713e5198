//! Why one of valgrind's options is refused.

use engine::memcheck::UnknownClass;

/// It displays as what to write instead.
#[derive(Debug, thiserror::Error)]
pub enum BadOption {
    #[error("there is no such option; --help lists them")]
    Unknown,
    #[error("there is no such option, or it needs = and a value; --help lists them")]
    UnknownOrWithoutValue,
    #[error("unbury stands in for memcheck's leak check only; use valgrind itself for that tool")]
    OtherTool,
    #[error("give a value after =")]
    Empty,
    #[error("give {}", .0.join(" or "))]
    NotAmong(Vec<&'static str>),
    #[error(transparent)]
    Classes(#[from] UnknownClass),
    #[error("give a number")]
    NotANumber,
    #[error("give a number from 1 to {0}")]
    OutOfRange(usize),
    #[error("give a descriptor's number")]
    NotADescriptor,
    #[error("set the variable {0}")]
    UnsetVariable(String),
    #[error("after % write p, n, q{{VARIABLE}} or another %")]
    UnknownPercent,
}
