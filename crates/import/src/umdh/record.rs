//! The lines of a snapshot. A large one is little else than millions of records, so those have a
//! fast way through.

use super::words;
use crate::text::hex;
use recording::Amount;

const NO_DIGIT: u8 = 0xff;

/// The value of each upper-case digit. A test for digit or letter would be a branch that cannot be
/// predicted.
const DIGITS: [u8; 256] = {
    let mut table = [NO_DIGIT; 256];
    let mut value = 0;
    while value < 16 {
        table[b"0123456789ABCDEF"[value] as usize] = value as u8;
        value += 1;
    }
    table
};

/// Takes a number of up to 16 such digits off the front of `text`.
#[inline(always)]
fn take_hex(text: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    let mut len = 0;
    while let Some(digit @ 0..16) = text.get(len).map(|byte| DIGITS[usize::from(*byte)]) {
        value = value << 4 | u64::from(digit);
        len += 1;
    }
    *text = &text[len..];
    (1..=16).contains(&len).then_some(value)
}

/// A stack's id, such as `BackTrace00B53`.
#[derive(Clone, Copy)]
pub struct Id<'a> {
    pub text: &'a [u8],
    /// The same in one word, if it is of the usual kind.
    pub key: Option<u64>,
}

impl<'a> Id<'a> {
    #[inline(always)]
    pub fn new(text: &'a [u8]) -> Self {
        Id {
            text,
            key: key(text),
        }
    }
}

/// An id's number, and in the lowest four bits its length, since leading zeros make another id.
#[inline(always)]
fn key(id: &[u8]) -> Option<u64> {
    let mut digits = id.strip_prefix(b"BackTrace")?;
    let len = digits.len() as u64;
    let number = take_hex(&mut digits)?;
    (len < 16 && digits.is_empty()).then_some(number << 4 | len)
}

/// A live block, or in the old form, all those of one stack.
pub struct Record<'a> {
    pub amount: Amount,
    /// The bytes that the heap added.
    pub overhead: u64,
    pub id: Id<'a>,
}

impl<'a> Record<'a> {
    #[inline]
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        Self::parse_usual(line).or_else(|| Self::parse_words(line))
    }

    /// `64 bytes + 1C at 2E9FA20 by BackTrace18D0A0D0` as UMDH spaces it.
    #[inline(always)]
    fn parse_usual(mut line: &'a [u8]) -> Option<Self> {
        let amount = Amount::block(take_hex(&mut line)?);
        line = line.strip_prefix(b" bytes + ")?;
        let overhead = take_hex(&mut line)?;
        line = line.strip_prefix(b" at ")?;
        let _address = take_hex(&mut line)?;
        let id = Id::new(line.strip_prefix(b" by ")?);
        id.key.is_some().then_some(Record {
            amount,
            overhead,
            id,
        })
    }

    /// The same with any spacing, or `5320 bytes in 0x14 allocations (@ 0x428) by: BackTrace53`.
    fn parse_words(line: &'a [u8]) -> Option<Self> {
        let mut words = words(line);
        let bytes = words.next()?;
        if words.next()? != b"bytes" {
            return None;
        }
        let bytes = hex(bytes)?;
        let form = words.next()?;
        let figure = hex(words.next()?)?;
        let id = Id::new(words.find(|word| word.starts_with(b"BackTrace"))?);
        match form {
            b"+" => Some(Record {
                amount: Amount::block(bytes),
                overhead: figure,
                id,
            }),
            b"in" => Some(Record {
                amount: Amount {
                    bytes,
                    blocks: figure,
                },
                overhead: 0,
                id,
            }),
            _ => None,
        }
    }
}

/// A line such as `*- - - Start of data for heap @ 2E60000 - - -`, with the heap's handle.
pub enum Marker {
    Start(u64),
    Hogs(u64),
    End,
}

impl Marker {
    pub fn parse(line: &[u8]) -> Option<Marker> {
        const MOST_WORDS: usize = 7;
        let words = words(line.strip_prefix(b"*-")?).filter(|word| *word != b"-");
        let words: Vec<_> = words.take(MOST_WORDS).collect();
        match words[..] {
            [b"Start", b"of", b"data", .., heap] => hex(heap).map(Marker::Start),
            [b"Heap", heap, b"Hogs"] => hex(heap).map(Marker::Hogs),
            [b"End", b"of", b"data", ..] => Some(Marker::End),
            _ => None,
        }
    }
}
