//! What a process reads and writes, of which Windows tells nothing harmlessly. A file's position
//! and a handle's kind take a copy of the handle, and asking through it waits for the program's own
//! reads.

/// None are known here.
pub fn read_positions(_pid: u32) -> Vec<(u32, u64)> {
    Vec::new()
}

/// The system has a count, but a server's would pass for a job's without [`has_a_socket`].
pub fn bytes_written(_pid: u32) -> Option<u64> {
    None
}

/// That is not known here.
pub fn has_a_socket(_pid: u32) -> bool {
    false
}

/// It is not measured here.
pub fn busy_time(_pid: u32) -> Option<u64> {
    None
}
