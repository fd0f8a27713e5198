//! What matters in each counter's own unit.

use recording::Counter;

const MIB: f64 = (1 << 20) as f64;
/// Fewer samples show no trend.
pub const MIN_SAMPLES: usize = 6;
/// Growth is notable from this share of where the counter began.
pub const NOTABLE_SHARE: f64 = 0.05;

pub struct Scale {
    /// The least change that means anything: a few pages, or what one request opens.
    pub least: f64,
    /// The least growth that is a finding.
    pub notable: f64,
    /// Growth that is a finding however large the counter was.
    pub large: f64,
}

impl Scale {
    pub fn of(counter: Counter) -> Scale {
        match counter {
            Counter::PrivateBytes | Counter::WorkingSet => Scale {
                least: MIB / 8.0,
                notable: MIB,
                large: 32.0 * MIB,
            },
            Counter::VirtualBytes => Scale {
                least: MIB,
                notable: 64.0 * MIB,
                large: 64.0 * MIB,
            },
            Counter::Handles => Scale {
                least: 4.0,
                notable: 20.0,
                large: 200.0,
            },
            Counter::Threads => Scale {
                least: 3.0,
                notable: 10.0,
                large: 50.0,
            },
        }
    }
}
