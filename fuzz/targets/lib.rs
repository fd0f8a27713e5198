//! What every target does: read the input, then all that `unbury report` does with the result.

use import::{Input, Kind, Options};
use recording::Recording;
use report::{Report, export};
use std::io::sink;

pub fn report(recording: &Recording) {
    let report = Report {
        recording,
        analysis: &analysis::analyse(recording),
        all: false,
    };
    report::text::write(report, None, false, sink()).unwrap();
    report::json::write(report, sink()).unwrap();
    let context = export::Context::default();
    export::csv::write(report, context, sink()).unwrap();
    export::folded::write(report, sink()).unwrap();
    export::junit::write(report, context, sink()).unwrap();
    export::pprof::write(&[report], context, sink()).unwrap();
    export::sarif::write(report, context, sink()).unwrap();
}

/// Reads `data` as files of one kind, whatever they look like. In text, a form feed parts them.
pub fn import(kind: Kind, data: &[u8]) {
    let comes_in_series = matches!(kind, Kind::Perfmon | Kind::UmdhLog);
    let most_files = if comes_in_series { 4 } else { 1 };
    let inputs = data
        .splitn(most_files, |byte| *byte == b'\x0c')
        .map(|file| {
            let mut input = Input::open("input", file).unwrap();
            input.kind = Some(kind);
            input
        });
    if let Ok(imported) = import::read(inputs.collect(), &Options::default()) {
        report(&imported.recording);
        if kind == Kind::UmdhLog {
            report::umdh::write_comparison(&imported.recording, &imported.overheads, false, sink())
                .unwrap();
        }
    }
}
