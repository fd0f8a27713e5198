use super::synth::text::perfmon;
use super::*;
use prop::collection::vec;
use recording::{Counter, Span};

const PRIVATE: &str = "Process(app)\\Private Bytes";

fn rising(rows: u64) -> Vec<Vec<Option<u64>>> {
    (0..rows)
        .map(|row| vec![Some(20_001_234 + row * 1_000_000)])
        .collect()
}

fn whole(recording: &Recording, process: usize, counter: Counter) -> Option<Span> {
    recording.processes[process].counters[counter as usize].whole()
}

/// The log with each row rewritten from its date, its time and its value.
fn rewritten(log: &str, row: impl Fn(&str, &str, &str) -> String) -> String {
    let mut lines = log.lines();
    let header = lines.next().unwrap().replace("\",\"", ";").replace('"', "");
    let rows = lines.map(|line| row(&line[1..11], &line[12..24], line[27..].trim_matches('"')));
    Vec::from_iter([header].into_iter().chain(rows)).join("\n") + "\n"
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn every_cell_arrives_however_the_log_was_saved(
        rows in vec(vec(prop::option::of(1..1u64 << 42), 3), 1..700),
    ) {
        let columns = [PRIVATE, "Process(_Total)\\Private Bytes", "Process(app)\\Thread Count"];
        let log = perfmon(&columns, &rows);
        let recording = read(&log).unwrap();
        for (column, counter) in [(0, Counter::PrivateBytes), (2, Counter::Threads)] {
            let values = Vec::from_iter(rows.iter().filter_map(|row| row[column]));
            let got = recording.processes.first().and_then(|_| whole(&recording, 0, counter));
            let got = got.map(|span| (span.samples, span.first, span.last, span.high));
            let expected = values.iter().max().map(|high| {
                (values.len() as u64, values[0], values[values.len() - 1], *high)
            });
            prop_assert_eq!(got, expected);
        }
        let others = [
            log.replace("\",\"", "\"\t\""),
            log.replace('"', ""),
            log.replace("\",\"", " ; ").replace('"', " "),
        ];
        for saved in savings(&log).into_iter().chain(others.map(Into::into)) {
            prop_assert_eq!(&read(saved).unwrap().processes, &recording.processes);
        }
    }
}

#[test]
fn a_spreadsheets_dates_and_numbers_mean_the_same() {
    let log = perfmon(&[PRIVATE], &rising(60));
    let grouped = |value: &str, mark| [&value[..2], &value[2..5], &value[5..]].join(mark);
    type Form<'a> = &'a dyn Fn(&str, &str, &str) -> String;
    let forms: [Form; 7] = [
        &|date, time, value| {
            format!(
                "{}/{}/2024 {time};{}",
                &date[3..5],
                &date[..2],
                grouped(value, ",")
            )
        },
        &|date, time, value| {
            format!(
                "{}.01.24 {};{}",
                &date[3..5],
                time.replace('.', ","),
                grouped(value, ".")
            )
        },
        &|date, time, value| {
            format!(
                "2024-01-{}T{time}Z;{}",
                &date[3..5],
                grouped(value, "\u{a0}")
            )
        },
        &|date, time, value| format!("{}-Jan-24 {};{value}.0", &date[3..5], &time[..8]),
        &|date, time, value| {
            format!(
                "{date} {}{} {};{value}",
                if time < "01" { 12 } else { 11 },
                &time[2..8],
                if time < "01" { "AM" } else { "PM" }
            )
        },
        &|_, time, value| format!("{};{},{}E+07", &time[3..10], &value[..1], &value[1..]),
        &|_, time, value| format!("{time};{value}"),
    ];
    for form in forms {
        let saved = rewritten(&log, form);
        assert_eq!(
            read(&saved).unwrap().processes[0].counters,
            read(&log).unwrap().processes[0].counters,
            "{saved}"
        );
    }
    let rounded = rewritten(&log, |date, time, value| {
        format!("{date} {time};{},{}E+07", &value[..1], &value[1..3])
    });
    assert_eq!(codes(&read(rounded).unwrap()), ["rounded"]);
    assert!(
        read(rewritten(&log, |_, _, value| format!("week 3;{value}")))
            .unwrap_err()
            .starts_with("file: line 2: \"week 3\" is not a time")
    );
}

#[test]
fn names_are_known_in_each_language_and_code_page() {
    use encoding_rs::*;
    for (page, column) in [
        (WINDOWS_1252, "Prozess(app)\\Virtuelle Größe"),
        (WINDOWS_1252, "Processus(app)\\Octets privés"),
        (WINDOWS_1252, "Proceso(app)\\Número de subprocesos"),
        (
            WINDOWS_1251,
            "Процесс(app)\\Байт исключительного пользования",
        ),
        (SHIFT_JIS, "プロセス(表示ソフト)\\ワーキング セット"),
        (GBK, "进程(app)\\专用字节"),
        (UTF_8, "Process V2(app:77)\\Private Bytes"),
    ] {
        let recording = read(page.encode(&perfmon(&[column], &rising(9))).0).unwrap();
        assert_eq!(
            Vec::from_iter(recording.processes.iter().map(|one| one.name())),
            [column.split(['(', ')']).nth(1).unwrap()]
        );
    }
    let polish = [perfmon(&["Proces(app)\\Prywatne bajty"], &rising(9))];
    assert!(
        read(&polish[0]).unwrap().blind_spots[0]
            .message
            .ends_with("include: Prywatne bajty.")
    );
    let options = Options {
        counters: vec![(Counter::PrivateBytes, "prywatne bajty".into())],
        ..Options::default()
    };
    assert_eq!(
        whole(
            &read_with(&polish, &options).unwrap(),
            0,
            Counter::PrivateBytes
        )
        .unwrap()
        .samples,
        9
    );
}

#[test]
fn consecutive_logs_are_one_in_any_order_and_a_cut_row_is_left_out() {
    let log = perfmon(&[PRIVATE], &rising(60));
    let lines = Vec::from_iter(log.split_inclusive('\n'));
    let parts = [41..61, 1..11, 11..41].map(|rows| lines[0].to_owned() + &lines[rows].concat());
    assert_eq!(read_with(&parts, &Options::default()), read(&log));
    assert_eq!(
        read([&parts[1][..], &parts[2], &parts[0]].concat()),
        read(&log)
    );
    for cut in [
        &log[..log.len() - 6],
        &log[..log.len() - 20],
        log.replace('"', "").strip_suffix("234\r\n").unwrap(),
    ] {
        let recording = read(cut).unwrap();
        assert_eq!(
            (
                whole(&recording, 0, Counter::PrivateBytes).unwrap().samples,
                codes(&recording)
            ),
            (59, vec!["cut_off"])
        );
    }
    let reversed = lines[0].to_owned() + &String::from_iter(lines[1..].iter().rev().copied());
    assert!(
        read(reversed)
            .unwrap_err()
            .contains("line 5: the rows are not in order")
    );
}

#[test]
fn a_column_that_changes_process_is_no_growth() {
    // Every ten rows, the first of the namesakes ends and the others move down.
    let rows = Vec::from_iter((0..90).map(|row| {
        Vec::from_iter(
            (0..9)
                .map(|place| Some((place + row / 10 + 1) << 26).filter(|level| *level <= 9 << 26)),
        )
    }));
    let names = Vec::from_iter(
        (0..9).map(|place| format!("Process(w3wp#{place})\\Private Bytes").replace("#0", "")),
    );
    let recording = read(perfmon(
        &Vec::from_iter(names.iter().map(String::as_str)),
        &rows,
    ))
    .unwrap();
    assert_eq!(
        (
            recording.processes[0].restarts.len(),
            analysis::analyse(&recording).findings.len()
        ),
        (8, 0)
    );

    let rows =
        Vec::from_iter((0..90).map(|row| vec![Some((10 + row % 30) << 22), Some(500 + row / 30)]));
    let recording = read(perfmon(&[PRIVATE, "Process(app)\\ID Process"], &rows)).unwrap();
    assert_eq!(
        (
            recording.processes[0].pid(),
            analysis::analyse(&recording).findings[0].amount.bytes
        ),
        (Some(502), 29 << 22)
    );
}

#[test]
fn a_process_is_followed_by_its_id_from_column_to_column() {
    // Every ten rows, the first of the namesakes ends. The last of them grows throughout.
    let cells = |row: u64, place: u64| match place + row / 10 {
        5 => [Some((100 + row) << 20), Some(505)],
        process @ ..5 => [Some(200 << 20), Some(500 + process)],
        _ => [None, None],
    };
    let rows = Vec::from_iter(
        (0..60).map(|row| Vec::from_iter((0..6).flat_map(|place| cells(row, place)))),
    );
    let columns = |place| {
        ["Private Bytes", "ID Process"].map(|name| format!("Process(w3wp#{place})\\{name}"))
    };
    let names = Vec::from_iter((0..6).flat_map(columns).map(|name| name.replace("#0", "")));
    let recording = read(perfmon(
        &Vec::from_iter(names.iter().map(String::as_str)),
        &rows,
    ))
    .unwrap();
    let findings = analysis::analyse(&recording).findings;
    let named = findings.iter().map(|finding| {
        (
            recording.processes[finding.process].pid(),
            finding.amount.bytes,
        )
    });
    assert_eq!(Vec::from_iter(named), [(Some(505), 59 << 20)]);
    assert!(
        recording.processes.len() == 6
            && recording
                .processes
                .iter()
                .all(|one| one.restarts.is_empty())
    );
}
