//! A program's own pool, as `--allocator` names it.

use ledger::{Patch, Role};
use std::ops::RangeInclusive;
use std::str::FromStr;

/// The places among its arguments at which a function's size or block can be read.
const PLACES: RangeInclusive<u32> = 1..=6;

/// The functions with which a program allocates from a pool of its own, and frees.
///
/// It is written `ALLOC,FREE[,RESET]`. A function may be followed by `:N`, the place of its size or
/// its block among the arguments, and `ALLOC` by `=SIZE`.
///
/// ```
/// use unbury_capture::{Pool, PoolError};
///
/// assert!("node_get=64,node_put:2".parse::<Pool>().is_ok());
/// assert_eq!("node_get".parse::<Pool>().err(), Some(PoolError::Form));
/// ```
#[derive(Clone, Debug)]
pub struct Pool {
    pub(crate) functions: Vec<PoolFunction>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PoolFunction {
    pub role: Role,
    /// Where its size or its block is, as a [`Patch`] has it.
    pub argument: u32,
    /// What a person calls it.
    pub name: String,
}

/// Why a text does not name a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PoolError {
    /// It has too few functions, or too many.
    #[error(
        "write ALLOC,FREE or ALLOC,FREE,RESET, such as pool_alloc,pool_free; \
         FREE may be empty if there is a RESET"
    )]
    Form,
    /// What follows a colon is no place of an argument.
    #[error("an argument's place is 1 to 6, as in my_malloc:2")]
    Place,
    /// What follows an equals sign is no size.
    #[error("a fixed size is in bytes, as in node_get=64")]
    Size,
}

impl FromStr for Pool {
    type Err = PoolError;

    fn from_str(text: &str) -> Result<Self, PoolError> {
        let parts: Vec<&str> = text.split(',').map(str::trim).collect();
        let (allocate, free, reset) = match parts[..] {
            [allocate, free] => (allocate, free, ""),
            [allocate, free, reset] => (allocate, free, reset),
            _ => return Err(PoolError::Form),
        };
        let can_free = !free.is_empty() || !reset.is_empty();
        if allocate.is_empty() || !can_free {
            return Err(PoolError::Form);
        }
        let mut functions = Vec::new();
        for (part, role) in [
            (allocate, Role::PoolAllocate),
            (free, Role::PoolFree),
            (reset, Role::PoolReset),
        ] {
            if !part.is_empty() {
                functions.push(PoolFunction::parse(part, role)?);
            }
        }
        Ok(Pool { functions })
    }
}

impl PoolFunction {
    fn new(role: Role, argument: u32, name: &str) -> Self {
        PoolFunction {
            role,
            argument,
            name: name.into(),
        }
    }

    fn parse(text: &str, role: Role) -> Result<Self, PoolError> {
        // Two colons are part of a C++ name.
        if let Some((name, place)) = text.rsplit_once(':')
            && !name.ends_with(':')
        {
            return match place.parse::<u32>() {
                Ok(place) if PLACES.contains(&place) => Ok(Self::new(role, place - 1, name)),
                _ => Err(PoolError::Place),
            };
        }
        if let Some((name, size)) = text.split_once('=')
            && role == Role::PoolAllocate
        {
            return match size.parse::<u32>() {
                Ok(size) if size < Patch::FIXED => Ok(Self::new(role, Patch::FIXED | size, name)),
                _ => Err(PoolError::Size),
            };
        }
        Ok(Self::new(role, Patch::GUESS, text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Vec<PoolFunction>, PoolError> {
        Ok(text.parse::<Pool>()?.functions)
    }

    #[test]
    fn a_pool_is_named_by_two_or_three_functions() {
        assert_eq!(
            parse("Root::Alloc,,Root::Clear").unwrap(),
            [
                PoolFunction::new(Role::PoolAllocate, Patch::GUESS, "Root::Alloc"),
                PoolFunction::new(Role::PoolReset, Patch::GUESS, "Root::Clear")
            ]
        );
        assert_eq!(
            parse("get=64, put:2").unwrap(),
            [
                PoolFunction::new(Role::PoolAllocate, Patch::FIXED | 64, "get"),
                PoolFunction::new(Role::PoolFree, 1, "put")
            ]
        );
    }

    #[test]
    fn each_mistake_has_its_error() {
        for text in ["", "get", "get,", ",put", "a,b,c,d"] {
            assert_eq!(parse(text), Err(PoolError::Form), "{text}");
        }
        assert_eq!(parse("get:0,put"), Err(PoolError::Place));
        assert_eq!(parse("get=x,put"), Err(PoolError::Size));
    }
}
