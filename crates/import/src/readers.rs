//! Gives files to the reader of their kind.

use crate::error::{Error, Problem};
use crate::input::Input;
use crate::kind::Kind;
use crate::{dumper, etl, limits, perfmon, umdh};
use recording::{Counter, Recording};

/// What only the user can know.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The base of a UMDH comparison's numbers, 10 or 16.
    pub base: Option<u32>,
    /// perfmon's names of counters, in a language that is not built in.
    pub counters: Vec<(Counter, String)>,
    /// Whether UMDH logs stay in the order given, whatever their times.
    pub in_order: bool,
}

/// What some files held.
#[derive(Debug, Default)]
pub struct Imported {
    /// All that a report needs.
    pub recording: Recording,
    /// For each UMDH log, the bytes that the heap added to its blocks.
    pub overheads: Vec<u64>,
}

/// Reads files of one kind: consecutive perfmon logs, a series of UMDH logs, or one of any other.
pub fn read(mut inputs: Vec<Input>, options: &Options) -> Result<Imported, Error> {
    let Some(first) = inputs.first() else {
        return Ok(Imported::default());
    };
    let kind = common_kind(first, &inputs)?;
    let name = first.name.clone();
    let in_first = |problem| Error::in_file(&name, problem);
    limits::FILES
        .check(inputs.len())
        .map_err(|excess| in_first(excess.into()))?;

    let recording = match kind {
        Kind::UmdhLog => {
            let logs = inputs.into_iter().map(Input::into_lines);
            let (recording, overheads) = umdh::read_logs(logs, options.in_order)?;
            return Ok(Imported {
                recording,
                overheads,
            });
        }
        Kind::Perfmon => {
            let logs = inputs.into_iter().map(Input::into_lines);
            perfmon::read(logs, &options.counters)?
        }
        _ if inputs.len() > 1 => return Err(in_first(Problem::ReadAlone { kind })),
        Kind::UmdhComparison => umdh::read_comparison(inputs.remove(0).into_lines(), options.base)?,
        Kind::Etl => {
            let trace = etl::collect(&name, inputs.remove(0).bytes)?;
            trace.replay().map_err(|excess| in_first(excess.into()))?
        }
        Kind::Dumper => {
            let trace = dumper::collect(inputs.remove(0).into_lines())?;
            trace.replay().map_err(|excess| in_first(excess.into()))?
        }
    };
    Ok(Imported {
        recording,
        overheads: Vec::new(),
    })
}

fn kind_of(input: &Input) -> Result<Kind, Error> {
    input
        .kind
        .ok_or_else(|| Error::in_file(&input.name, Problem::UnknownKind))
}

/// The kind of the `first` file, which all must have.
fn common_kind(first: &Input, all: &[Input]) -> Result<Kind, Error> {
    let expected = kind_of(first)?;
    for other in all {
        let kind = kind_of(other)?;
        if kind != expected {
            let first = first.name.clone();
            let problem = Problem::MixedKinds {
                kind,
                first,
                expected,
            };
            return Err(Error::in_file(&other.name, problem));
        }
    }
    Ok(expected)
}
