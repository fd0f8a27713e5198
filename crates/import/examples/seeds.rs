//! Writes a few small inputs for each fuzz target, in folders under the one that is given.

#[allow(dead_code)]
#[path = "../src/tests/synth/mod.rs"]
mod synth;

use std::{fs, io, path::Path};
use synth::{etl, text};
use unbury_import::{Input, Options};

/// Where a recording's first packed entries begin, after its header and the chunk's.
const FIRST_CHUNK: usize = 28;

/// The entries of the recording that a file becomes, as a chunk holds them.
fn entries(file: &[u8]) -> io::Result<Vec<u8>> {
    let imported = unbury_import::read(vec![Input::open("seed", file)?], &Options::default())
        .map_err(io::Error::other)?;
    let mut bytes = Vec::new();
    recording::file::write(&imported.recording, &mut bytes)?;
    zstd::decode_all(&bytes[FIRST_CHUNK..])
}

fn main() -> io::Result<()> {
    let folder = std::env::args_os()
        .nth(1)
        .ok_or_else(|| io::Error::other("give a folder"))?;
    let all = synth::ten_ints();
    let steps = [&all[..6], &all[all.len() - 9..]].concat();
    let columns = [
        "Process(a)\\Private Bytes",
        "Process(a#1)\\Private Bytes",
        "Process(a)\\Handle Count",
        "Memory\\Available MBytes",
    ];
    let counters = text::perfmon(
        &columns,
        &Vec::from_iter((1..25).map(|row| {
            vec![
                Some(row << 20),
                Some(9).filter(|_| row < 9),
                Some(row * 9),
                Some(7),
            ]
        })),
    );
    let log = |minute: u32| {
        text::umdh_log(
            minute,
            &Vec::from_iter((0..3 * u64::from(minute)).map(|block| (9000, block % 2))),
        )
    };
    let trace = |bits: u8| etl::Form {
        is_32_bit: bits & 1 > 0,
        is_compressed: bits & 2 > 0,
        has_keys: bits & 4 > 0,
        exits: bits < 6,
        lost: 0,
    };
    let as_a_spreadsheet_saves_it = counters
        .replace('"', "")
        .replace(',', ";")
        .replace(".500", ",5")
        .replace("76;", ",76E+03;");
    let with_iso_dates = counters.replace("01/0", "2024-02-0").replace("/2024", "");
    let old_log = "00005320 bytes in 0x14 allocations (@ 0x00000428) by: BackTrace53\n\
                   app!f+0x1E\n\
                   // unbury: began=1 elapsed=2\n\
                   // 0 10 a\n\
                   // unbury: module=0 origin=system build=ab timestamp=1 pdb=a\n";
    let comparison = text::umdh_comparison(&[[(10, 1), (90_000, 20)], [(26, 2), (0, 0)]], false)
        + "Total increase == 1 requested + 2 overhead = 3\n";
    // A form feed parts the files of one input.
    let mut seeds: Vec<(&str, Vec<u8>)> = vec![
        ("perfmon", as_a_spreadsheet_saves_it.into()),
        ("perfmon", format!("{counters}\x0c{with_iso_dates}").into()),
        ("umdh_log", [log(1), log(2), log(5)].join("\x0c").into()),
        ("umdh_log", old_log.into()),
        ("umdh_comparison", comparison.into()),
        ("dumper", text::dumper(&steps, true).into()),
    ];
    seeds.extend((0..8).map(|bits| ("etl", etl::write(&steps, trace(bits)))));
    for file in [&seeds[0].1, &seeds[4].1, &seeds[6].1].map(Vec::clone) {
        seeds.push(("recording", entries(&file)?));
    }
    for version in [1, 2] {
        let sample = fs::read(format!(
            "{}/../recording/tests/format-{version}.unbury",
            env!("CARGO_MANIFEST_DIR")
        ))?;
        seeds.extend([
            ("recording", zstd::decode_all(&sample[FIRST_CHUNK..])?),
            ("recording", sample),
        ]);
    }
    for (number, (target, bytes)) in seeds.iter().enumerate() {
        let folder = Path::new(&folder).join(target);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("seed-{number}")), bytes)?;
    }
    Ok(())
}
