//! The fast way through a record. A large log is little else than millions of them.

const NO_DIGIT: u8 = 0xff;

/// The value of each upper-case digit. A test for digit or letter would be a branch that cannot be
/// predicted.
const DIGITS: [u8; 256] = {
    let (mut table, mut value) = ([NO_DIGIT; 256], 0);
    while value < 16 {
        table[b"0123456789ABCDEF"[value] as usize] = value as u8;
        value += 1;
    }
    table
};

/// Takes a number of up to 16 such digits off the front of `text`.
#[inline(always)]
pub fn take_hex(text: &mut &[u8]) -> Option<u64> {
    let (mut value, mut len) = (0, 0);
    while let Some(digit @ 0..16) = text.get(len).map(|byte| DIGITS[usize::from(*byte)]) {
        (value, len) = (value << 4 | u64::from(digit), len + 1);
    }
    *text = &text[len..];
    (1..=16).contains(&len).then_some(value)
}

/// A stack's id, such as `BackTrace00B53`.
#[derive(Clone, Copy)]
pub struct Id<'a> {
    pub text: &'a [u8],
    /// Its number and its length, if it is of the usual kind.
    pub key: Option<u64>,
}

impl<'a> Id<'a> {
    #[inline(always)]
    pub fn new(text: &'a [u8]) -> Self {
        let key = text
            .strip_prefix(b"BackTrace")
            .filter(|digits| digits.len() < 16)
            .and_then(|mut digits| {
                let len = digits.len() as u64;
                take_hex(&mut digits)
                    .filter(|_| digits.is_empty())
                    .map(|number| number << 4 | len)
            });
        Id { text, key }
    }
}
