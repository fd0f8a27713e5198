//! What the system counts for a process, over time.

/// A series never has more spans than this.
const MAX_SPANS: usize = 512;

/// Something that the system counts for each process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Counter {
    /// Memory that it shares with no other, in or out of swap.
    PrivateBytes,
    /// Its address space.
    VirtualBytes,
    /// What it has in physical memory.
    WorkingSet,
    /// Its open handles or descriptors.
    Handles,
    /// Its threads.
    Threads,
}

impl Counter {
    /// All of them, in the order of [`Sample::values`].
    pub const ALL: [Counter; 5] = [
        Self::PrivateBytes,
        Self::VirtualBytes,
        Self::WorkingSet,
        Self::Handles,
        Self::Threads,
    ];

    /// Its name for scripts.
    pub fn name(self) -> &'static str {
        match self {
            Self::PrivateBytes => "private_bytes",
            Self::VirtualBytes => "virtual_bytes",
            Self::WorkingSet => "working_set",
            Self::Handles => "handles",
            Self::Threads => "threads",
        }
    }

    /// Whether it counts bytes.
    pub fn is_size(self) -> bool {
        !matches!(self, Self::Handles | Self::Threads)
    }
}

/// The counters of one process at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    /// When, in nanoseconds. It is not before the previous sample.
    pub time: u64,
    /// Those that could be read, in the order of [`Counter::ALL`].
    pub values: [Option<u64>; 5],
}

/// One or more consecutive samples of one counter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    /// When the first was taken, in nanoseconds.
    pub start: u64,
    /// When the last was taken.
    pub end: u64,
    /// How many there are.
    pub samples: u64,
    /// The first value.
    pub first: u64,
    /// The last.
    pub last: u64,
    /// The lowest.
    pub low: u64,
    /// The highest.
    pub high: u64,
}

impl Span {
    /// This one and a later one as one.
    pub fn join(self, later: Span) -> Span {
        Span {
            end: later.end,
            samples: self.samples.saturating_add(later.samples),
            last: later.last,
            low: self.low.min(later.low),
            high: self.high.max(later.high),
            ..self
        }
    }
}

/// All samples of one counter, in spans of equally many. Its size is bounded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series(pub(crate) Vec<Span>);

impl Series {
    /// The spans, oldest first.
    pub fn spans(&self) -> &[Span] {
        &self.0
    }

    /// All of it as one span.
    pub fn whole(&self) -> Option<Span> {
        self.0.iter().copied().reduce(Span::join)
    }

    pub(crate) fn end(&self) -> u64 {
        self.0.last().map_or(0, |span| span.end)
    }

    pub(crate) fn push(&mut self, time: u64, value: u64) {
        let new = Span {
            start: time,
            end: time,
            samples: 1,
            first: value,
            last: value,
            low: value,
            high: value,
        };
        if let [first, .., last] = self.0.as_mut_slice()
            && last.samples < first.samples
        {
            *last = last.join(new);
            return;
        }
        if self.0.len() == MAX_SPANS {
            let pairs = self.0.as_chunks().0;
            self.0 = pairs
                .iter()
                .map(|[earlier, later]| earlier.join(*later))
                .collect();
        }
        self.0.push(new);
    }

    pub(crate) fn is_valid(&self) -> bool {
        let is_sound = |span: &Span| {
            let holds = |value| (span.low..=span.high).contains(&value);
            span.start <= span.end && span.samples > 0 && holds(span.first) && holds(span.last)
        };
        self.0.len() <= MAX_SPANS
            && self.0.iter().all(is_sound)
            && self
                .0
                .is_sorted_by(|earlier, later| earlier.end <= later.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_series_stays_small_and_keeps_its_extremes() {
        let mut series = Series::default();
        for time in 0..1_000_000 {
            series.push(time, if time == 777_777 { 1 } else { 10 + time % 1000 });
        }
        let whole = Span {
            start: 0,
            end: 999_999,
            samples: 1_000_000,
            first: 10,
            last: 1009,
            low: 1,
            high: 1009,
        };
        assert_eq!(series.whole(), Some(whole));
        assert!(series.is_valid() && series.spans().len() >= MAX_SPANS / 2);
    }
}
