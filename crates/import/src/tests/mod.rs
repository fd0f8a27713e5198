//! The readers against files that `synth` writes, and against real ones.

mod encodings;
mod perfmon;
mod samples;
mod synth;
mod traces;
mod umdh;

use crate::{Input, Options};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use recording::Recording;

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

fn read_with(files: &[impl AsRef<[u8]>], options: &Options) -> Result<Recording, String> {
    let inputs = files
        .iter()
        .map(|file| Input::open("file", file.as_ref()).unwrap())
        .collect();
    crate::read(inputs, options)
        .map(|imported| imported.recording)
        .map_err(|error| error.to_string())
}

fn read(file: impl AsRef<[u8]>) -> Result<Recording, String> {
    read_with(&[file], &Options::default())
}

fn codes(recording: &Recording) -> Vec<&str> {
    recording
        .blind_spots
        .iter()
        .map(|spot| spot.code.as_str())
        .collect()
}

/// The same text as other programs save it.
fn savings(text: &str) -> Vec<Vec<u8>> {
    let text = text.replace("\r\n", "\n");
    let wide = |mark: &str, bytes: fn(u16) -> [u8; 2]| {
        format!("{mark}{text}")
            .encode_utf16()
            .flat_map(bytes)
            .collect()
    };
    vec![
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.replace('\n', " \r\r\n").into(),
        text.trim_end().into(),
        format!("\u{feff}{text}").into(),
        format!("From the customer, 3 May\n\n```\n{text}```\n").into(),
        wide("\u{feff}", u16::to_le_bytes),
        wide("\u{feff}", u16::to_be_bytes),
    ]
}

fn any_file() -> impl Strategy<Value = Vec<u8>> {
    let steps = &synth::ten_ints()[1000..];
    let form = synth::etl::Form {
        is_compressed: true,
        has_keys: true,
        ..Default::default()
    };
    prop::sample::select(vec![
        synth::text::perfmon(
            &["Process(a)\\Private Bytes"],
            &Vec::from_iter((0..30).map(|row| vec![Some(row << 20)])),
        )
        .into(),
        synth::text::umdh_log(1, &[(4, 1), (8, 2), (4, 1)]).into(),
        synth::text::umdh_comparison(&[[(1, 1), (900, 30)]], true).into(),
        synth::text::dumper(steps, true).into(),
        synth::etl::write(steps, form),
        synth::etl::write(steps, Default::default()),
    ])
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn a_damaged_file_gives_a_valid_recording_or_names_itself(
        mut file in any_file(),
        changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..6),
        cut: Option<prop::sample::Index>,
    ) {
        for (at, byte) in changes {
            *at.get_mut(&mut file) = byte;
        }
        file.truncate(cut.map_or(file.len(), |cut| cut.index(file.len())));
        match read(file) {
            Ok(recording) => {
                let mut bytes = Vec::new();
                recording::file::write(&recording, &mut bytes).unwrap();
                if !recording.processes.is_empty() {
                    prop_assert!(recording::file::read(bytes.as_slice()).unwrap() == recording);
                }
                prop_assert!(!analysis::analyse(&recording).blind_spots.is_empty());
            }
            Err(message) => prop_assert!(message.starts_with("file: "), "{message}"),
        }
    }
}

#[test]
fn an_endless_line_is_refused_at_the_limit() {
    // One byte over and over would be a damaged tail, unless text is padded with it.
    let endless = std::io::Read::chain(
        &b"8 bytes + 0 at 0 by BackTrace1\n"[..],
        std::io::repeat(b','),
    );
    let error = crate::read(
        vec![Input::open("file", endless).unwrap()],
        &Options::default(),
    )
    .unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("file: line 2: there are more than 16777216 bytes"),
        "{error}"
    );
}
