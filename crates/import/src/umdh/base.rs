//! The base of a comparison's numbers. Nothing in the file declares it, so each number is read in
//! both, and the evidence decides at the end.

use crate::error::Problem;
use crate::text;
use recording::BlindSpot;

/// So many hexadecimal digits are all below ten once in a hundred million times.
const MANY_DIGITS: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub enum Base {
    Decimal,
    Hexadecimal,
}

impl Base {
    pub fn of_radix(radix: u32) -> Base {
        match radix {
            16 => Base::Hexadecimal,
            _ => Base::Decimal,
        }
    }

    /// The base in which UMDH pads an old value to this width, in the few logs that are public.
    fn of_width(width: usize) -> Option<Base> {
        match width {
            6 => Some(Base::Decimal),
            5 => Some(Base::Hexadecimal),
            _ => None,
        }
    }

    /// The note that this base is only likely.
    fn assumed(self) -> BlindSpot {
        let (name, with, other) = match self {
            Base::Decimal => ("decimal", "without", 16),
            Base::Hexadecimal => ("hexadecimal", "with", 10),
        };
        let message = format!(
            "The base of the numbers cannot be known for sure. They were read as {name}, going by \
             the width of their columns. If UMDH was run {with} -d, give `--base {other}`."
        );
        BlindSpot::minor("base_assumed", message)
    }
}

/// A number in each of the bases.
#[derive(Clone, Copy)]
pub struct Figure {
    /// `None` if it has a letter.
    decimal: Option<u64>,
    hexadecimal: u64,
}

impl Figure {
    pub fn parse(word: &[u8]) -> Option<Figure> {
        Some(Figure {
            hexadecimal: text::number(word, 16)?,
            decimal: text::number(word, 10),
        })
    }

    pub fn is_zero(self) -> bool {
        self.hexadecimal == 0
    }

    pub fn value(self, base: Base) -> Option<u64> {
        match base {
            Base::Decimal => self.decimal,
            Base::Hexadecimal => Some(self.hexadecimal),
        }
    }
}

/// What speaks for each base.
#[derive(Default)]
pub struct Evidence {
    /// The first line that rules out each.
    not_decimal: Option<u64>,
    not_hexadecimal: Option<u64>,
    /// The digits of the numbers that differ between the bases.
    digits: usize,
    /// The base that the first padded field suggests.
    by_layout: Option<Base>,
}

impl Evidence {
    pub fn see(&mut self, line: u64, figures: &[Figure]) {
        for figure in figures {
            match figure.decimal {
                None => self.not_decimal = self.not_decimal.or(Some(line)),
                Some(same) if same == figure.hexadecimal => {}
                Some(number) => self.digits += number.ilog10() as usize + 1,
            }
        }
    }

    /// A sum that holds in only one base rules out the other.
    pub fn see_sum(&mut self, line: u64, whole: Figure, [a, b]: [Figure; 2]) {
        self.see(line, &[whole, a, b]);
        let holds = |base| {
            let parts = a.value(base).zip(b.value(base));
            parts.is_some_and(|(a, b)| a.checked_add(b) == whole.value(base))
        };
        match (holds(Base::Decimal), holds(Base::Hexadecimal)) {
            (true, false) => self.not_hexadecimal = self.not_hexadecimal.or(Some(line)),
            (false, true) => self.not_decimal = self.not_decimal.or(Some(line)),
            _ => {}
        }
    }

    /// Takes the width to which an old value is padded.
    pub fn see_width(&mut self, width: usize) {
        self.by_layout = self.by_layout.or(Base::of_width(width));
    }

    /// The base, with a note if it is only likely. `chosen` is what the user says.
    pub fn decide(&self, chosen: Option<Base>) -> Result<(Base, Option<BlindSpot>), Problem> {
        let certain = match (chosen, self.not_decimal, self.not_hexadecimal) {
            (_, Some(not_decimal), Some(not_hexadecimal)) => {
                return Err(Problem::MixedBases {
                    not_decimal,
                    not_hexadecimal,
                });
            }
            (Some(Base::Decimal), Some(line), _) => {
                return Err(Problem::WrongBase { line, base: 10 });
            }
            (Some(Base::Hexadecimal), _, Some(line)) => {
                return Err(Problem::WrongBase { line, base: 16 });
            }
            (Some(base), ..) => base,
            (None, Some(_), None) => Base::Hexadecimal,
            (None, None, Some(_)) => Base::Decimal,
            // Either the base makes no difference, or a letter would have shown by now.
            (None, None, None) if self.digits == 0 || self.digits >= MANY_DIGITS => Base::Decimal,
            (None, None, None) => {
                let likely = self.by_layout.ok_or(Problem::UnknownBase)?;
                return Ok((likely, Some(likely.assumed())));
            }
        };
        Ok((certain, None))
    }
}
