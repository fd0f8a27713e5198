//! A file has one encoding, or gets a message.

use super::synth::text::{dumper, perfmon, umdh_comparison, umdh_log};
use super::*;
use crate::read_text;
use encoding_rs::{WINDOWS_1251, WINDOWS_1252};
use recording::Counter;

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn windows_1252(text: &str) -> Vec<u8> {
    WINDOWS_1252.encode(text).0.into()
}

/// A header and nine rows.
fn log_of(column: &str) -> String {
    let rows: Vec<_> = (1..=9).map(|row| vec![Some(row << 20)]).collect();
    perfmon(&[column], &rows)
}

fn french_log() -> String {
    log_of("Processus(éditeur)\\Octets privés")
}

fn samples(recording: &Recording) -> u64 {
    let series = &recording.processes[0].counters[Counter::PrivateBytes as usize];
    series.whole().unwrap().samples
}

#[track_caller]
fn assert_refused_at(parts: [Vec<u8>; 2], line: usize) {
    let error = read(parts.concat()).unwrap_err();
    let start = format!("file: line {line}: the file is in no single encoding");
    assert!(error.starts_with(&start), "{error}");
    assert!(error.contains("save each as UTF-8"), "{error}");
}

#[test]
fn a_file_in_two_encodings_is_refused_with_the_line_and_the_fix() {
    let log = french_log();
    let marked = format!("\u{feff}{log}");
    assert_refused_at([marked.clone().into(), windows_1252(&log)], 11);
    assert_refused_at([windows_1252(&log), log.clone().into()], 11);
    // With no mark, the detector sides with the code page.
    assert_refused_at([log.clone().into(), windows_1252(&log)], 1);
    assert_refused_at([log.clone().into(), utf16(&log)], 1);
    assert_refused_at([utf16(&marked), log.into()], 11);
}

#[test]
fn what_powershell_appends_to_any_kind_of_file_is_refused() {
    for text in [
        log_of("Process(app)\\Private Bytes"),
        umdh_log(1, &[(8, 1), (9, 2)]),
        umdh_comparison(&[[(1, 1), (900, 30)]], true),
        dumper(&synth::ten_ints(), true),
    ] {
        let first_wide = text.lines().count() + 1;
        assert_refused_at([text.clone().into(), utf16(&text)], first_wide);
    }
}

#[test]
fn a_second_code_page_does_not_lose_rows_silently() {
    let russian = log_of("Процесс(app)\\Байт исключительного пользования");
    let file = [
        WINDOWS_1251.encode(&russian).0.into(),
        windows_1252(&french_log()),
    ]
    .concat();
    let recording = read(file).unwrap();
    assert_eq!(samples(&recording), 9);
    let message = &recording.blind_spots[0].message;
    assert!(message.starts_with("file: line 11: "), "{message}");
    assert!(message.contains("no single encoding"), "{message}");
}

#[test]
fn utf_16_without_its_mark_is_not_recognised() {
    let error = read(utf16(&french_log())).unwrap_err();
    assert!(error.starts_with("file: not a perfmon log"), "{error}");
}

#[test]
fn a_code_page_may_first_show_far_into_a_file() {
    let comparison = umdh_comparison(&[[(1, 1), (900, 30)]], true).replace("a, b.cpp", "Größe.cpp");
    let text = "// padding\n".repeat(50_000) + &comparison;
    assert_eq!(
        read(windows_1252(&text)).unwrap(),
        read(&comparison).unwrap()
    );
}

#[test]
fn a_replacement_character_and_a_cut_one_are_still_utf_8() {
    let log = log_of("Process(a\u{fffd})\\Private Bytes");
    let recording = read([log.as_bytes(), &"é".as_bytes()[..1]].concat()).unwrap();
    assert_eq!(recording.processes[0].name(), "a\u{fffd}");
    assert_eq!(samples(&recording), 9);
}

#[test]
fn joined_files_may_each_have_a_mark() {
    let log = french_log();
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    let header = format!("\u{feff}{}", lines[0]);
    let joined = header.clone() + &lines[1..5].concat() + &header + &lines[5..].concat();
    assert_eq!(read(joined).unwrap(), read(&log).unwrap());

    let snapshot = umdh_log(1, &[(8, 1)]).replacen("// \n", "\u{feff}", 1);
    let error = read(snapshot.repeat(2)).unwrap_err();
    assert!(error.contains("a second log begins here"), "{error}");
}

#[test]
fn zeros_and_noise_are_damage_and_no_other_encoding() {
    let log = log_of("Process(app)\\Private Bytes");
    let padded = read([log.as_bytes(), &[0; 9000]].concat()).unwrap();
    assert_eq!(padded, read(&log).unwrap());

    let mut noise = vec![0; 5 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    for tail in [noise, vec![0; 5 << 20], vec![0xff; 5 << 20]] {
        let recording = read([log.as_bytes(), &tail].concat()).unwrap();
        assert_eq!(samples(&recording), 9);
        assert!(codes(&recording).contains(&"damaged_recording"));
    }
}

#[test]
fn a_whole_file_is_read_in_one_encoding_too() {
    let text = "# Größe der Blöcke\nleak:größe\n";
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for bytes in [text.into(), utf16(&saved), saved.into(), windows_1252(text)] {
        assert_eq!(read_text("file", &bytes).unwrap(), text);
    }
    let mixed = [windows_1252(text), text.into()].concat();
    let error = read_text("file", &mixed).unwrap_err().to_string();
    assert!(
        error.starts_with("file: line 3: the file is in no single encoding"),
        "{error}"
    );
}
