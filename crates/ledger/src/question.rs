//! What the agent asks about a 32-bit frame that it cannot make out, and what the module's PDB
//! says.
//!
//! Both pass through one word, so either side may stop at any time. The agent puts an address there
//! if it is zero, the recorder swaps an [`Answer`] for that address, and the agent makes it zero
//! again.

/// The recorder's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The module has no frame data, so there is no use in asking again.
    NoData,
    /// It has none for this address.
    Unknown,
    /// The frame of the function's body.
    Frame {
        /// Whether `size` counts from the frame pointer, and not from the stack pointer.
        has_frame_pointer: bool,
        /// The distance to the end of the return address, without arguments that were pushed.
        size: u32,
        /// How far below that the caller's frame pointer is. Zero if it is still in the register.
        saved: u16,
        /// How far before the address the body begins.
        body: u32,
    },
}

const ANSWERED: u64 = 1 << 63;
const FIELD_BITS: u32 = 22;
const FIELD: u32 = (1 << FIELD_BITS) - 1;

impl Answer {
    /// The address that the word asks about, if it does.
    pub fn wanted(word: u64) -> Option<u32> {
        u32::try_from(word).ok().filter(|address| *address != 0)
    }

    /// The word that holds it.
    pub fn pack(self) -> u64 {
        let (kind, size, saved, body) = match self {
            Answer::NoData => (0, 0, 0, 0),
            Answer::Frame {
                has_frame_pointer,
                size,
                saved,
                body,
            } if size.max(body) <= FIELD => (2 + u64::from(has_frame_pointer), size, saved, body),
            _ => (1, 0, 0, 0),
        };
        ANSWERED
            | kind << 60
            | u64::from(saved) << (2 * FIELD_BITS)
            | u64::from(body) << FIELD_BITS
            | u64::from(size)
    }

    /// The answer in a word, if it has one.
    pub fn unpack(word: u64) -> Option<Self> {
        (word & ANSWERED != 0).then_some(match word >> 60 & 3 {
            0 => Answer::NoData,
            1 => Answer::Unknown,
            kind => Answer::Frame {
                has_frame_pointer: kind == 3,
                size: word as u32 & FIELD,
                saved: (word >> (2 * FIELD_BITS)) as u16,
                body: (word >> FIELD_BITS) as u32 & FIELD,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_keeps_its_fields_and_is_never_taken_for_a_question() {
        let frame = |has_frame_pointer, size| Answer::Frame {
            has_frame_pointer,
            size,
            saved: u16::MAX,
            body: FIELD,
        };
        for answer in [
            Answer::NoData,
            Answer::Unknown,
            frame(true, 8),
            frame(false, FIELD),
        ] {
            assert_eq!(
                (Answer::unpack(answer.pack()), Answer::wanted(answer.pack())),
                (Some(answer), None)
            );
        }
        assert_eq!(
            Answer::unpack(frame(false, FIELD + 1).pack()),
            Some(Answer::Unknown)
        );
        assert_eq!(
            (
                Answer::unpack(u32::MAX.into()),
                Answer::wanted(u32::MAX.into())
            ),
            (None, Some(u32::MAX))
        );
    }
}
