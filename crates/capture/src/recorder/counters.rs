//! Reads the system's counters for a tracked process, and takes the agent's part out of them.

use super::Recorder;
use process::{Census, Gauge, Overhead};
use recording::{Counter, Sample, Update};
use std::time::Duration;

/// Counters are sampled at most this often, and in about this fraction of the time.
const SHORTEST_SAMPLE: Duration = Duration::from_millis(100);
const SAMPLE_SHARE: u32 = 200;

#[derive(Default)]
pub struct Counters {
    sample_due: Duration,
    gauge: Gauge,
    overhead: Overhead,
    /// The agent's part of the counters, when it was last measured.
    agent: process::AgentShare,
}

impl Counters {
    /// The program's private bytes alone, which is cheaper than a sample.
    pub fn private_bytes(&self, pid: u32) -> Option<u64> {
        Some(process::private_bytes(pid)?.saturating_sub(self.agent.private))
    }

    /// How much more memory the program can take.
    pub fn limit(&mut self, pid: u32) -> Option<Update> {
        self.gauge.read(pid, self.agent.private)
    }
}

impl Recorder {
    /// Measures the agent's part of the counters. If that fails, the last measurement stands.
    pub(super) fn measure_agent(&mut self) {
        let layout = &self.shared.ledger().header().layout;
        if let Some(agent) = self.counters.overhead.measure(self.pid, layout) {
            self.counters.agent = agent;
        }
    }

    /// The system's counters without the agent's part, unless they were read a moment ago.
    pub(super) fn sample_counters(&mut self, time: u64) -> Option<Sample> {
        let start = self.elapsed();
        if start < self.counters.sample_due {
            return None;
        }
        let values = Census::take().counters(self.pid);
        if values.is_some() {
            self.measure_agent();
        }
        let cost = self.elapsed() - start;
        self.counters.sample_due = start + SHORTEST_SAMPLE.max(cost * SAMPLE_SHARE);

        let mut values = values?;
        let agent = self.counters.agent;
        for (counter, agents_part) in [
            (Counter::PrivateBytes, agent.private),
            (Counter::VirtualBytes, agent.addresses),
            (Counter::WorkingSet, agent.resident),
        ] {
            if let Some(value) = &mut values[counter as usize] {
                *value = value.saturating_sub(agents_part);
            }
        }
        Some(Sample { time, values })
    }
}
