//! How much is known of a frame.

use recording::Symbol;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Nothing,
    Name,
    Lines,
}

impl Detail {
    pub fn of(symbols: &[Symbol]) -> Detail {
        if symbols.is_empty() {
            Detail::Nothing
        } else if symbols.iter().any(|symbol| symbol.line.is_some()) {
            Detail::Lines
        } else {
            Detail::Name
        }
    }
}
