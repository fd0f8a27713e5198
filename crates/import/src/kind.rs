//! The kinds of file that this crate reads.

use std::fmt;

/// What a file is. It displays as what a person calls one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// PDH-CSV, PDH-TSV or typeperf's output.
    Perfmon,
    /// A UMDH snapshot.
    UmdhLog,
    /// What UMDH prints when it compares snapshots.
    UmdhComparison,
    /// An event trace.
    Etl,
    /// What `xperf -a dumper` writes.
    Dumper,
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Kind::Perfmon => "a perfmon log",
            Kind::UmdhLog => "a UMDH log",
            Kind::UmdhComparison => "a UMDH comparison",
            Kind::Etl => "an ETL trace",
            Kind::Dumper => "an xperf dump",
        })
    }
}
