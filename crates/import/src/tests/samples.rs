//! The facts that `EXPECTED.tsv` gives about real files. They belong to others, so they are read
//! from `shared/files` in a folder above the repository, if that is there.

use super::umdh::live;
use super::*;
use crate::etl::buffers::Buffers;
use crate::etl::events::{self, Provider};
use recording::{Amount, Counter, Stack};
use std::collections::BTreeMap;

/// Checks each fact about the files under `folder`, unless `answer` finds that it does not apply.
fn check(
    folder: &str,
    least: usize,
    answer: impl Fn(&[u8], &[(&str, &str)]) -> Vec<Option<String>>,
) {
    let above = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let shared = above
        .map(|path| path.join("shared/files"))
        .find(|path| path.is_dir());
    let shared = shared.expect("this test needs ../shared/files");
    let table = std::fs::read_to_string(shared.join("EXPECTED.tsv")).unwrap();
    let rows = Vec::from_iter(
        table
            .lines()
            .filter(|row| row.starts_with(folder))
            .map(|row| Vec::from_iter(row.split('\t'))),
    );
    let mut checked = 0;
    for rows in rows.chunk_by(|a, b| a[0] == b[0]) {
        let facts = Vec::from_iter(rows.iter().map(|row| (row[1], row[2])));
        for ((fact, value), got) in facts.iter().zip(answer(
            &std::fs::read(shared.join(rows[0][0])).unwrap(),
            &facts,
        )) {
            checked += got
                .inspect(|got| assert_eq!(got, value, "{}: {fact}", rows[0][0]))
                .iter()
                .count();
        }
    }
    assert!(checked >= least, "only {checked} facts were checked");
}

fn lines_of(file: &[u8]) -> crate::text::Lines<'_> {
    Input::open("file", file).unwrap().into_lines()
}

fn joined(numbers: &[impl ToString]) -> String {
    Vec::from_iter(numbers.iter().map(ToString::to_string)).join(",")
}

/// How many events there are of each provider and opcode, and the frames in whole stacks.
fn census(mut file: &[u8]) -> (Buffers, Vec<(Provider, u8)>, usize) {
    let mut buffers = Buffers::default();
    let mut kinds = Vec::new();
    let mut frames = 0;
    while let Ok(bytes) = buffers.next(&mut file) {
        for event in events::all(bytes).map(Option::unwrap) {
            kinds.push((event.provider, event.opcode));
            if (event.provider, event.opcode) == (events::STACK, 32) {
                frames += event.payload.skip(16).unwrap().pointers().count();
            }
        }
    }
    (buffers, kinds, frames)
}

#[test]
#[ignore = "needs ../shared/files"]
fn etl_traces() {
    check("etl/win", 57, |file, facts| {
        let (buffers, kinds, frames) = census(file);
        let mut trace = crate::etl::collect("file", file).unwrap();
        let undefined = trace.walks.settle();
        assert!(
            trace
                .process_events
                .iter()
                .any(|event| event.name == "svchost.exe")
        );
        assert!(
            trace
                .images
                .iter()
                .any(|image| image.path.ends_with("\\ntdll.dll"))
        );
        for image in trace
            .images
            .iter()
            .filter(|image| image.path.ends_with("\\ntdll.dll") && !trace.builds.is_empty())
        {
            assert!(
                trace.builds[&(image.pid, image.base)][0]
                    .pdb
                    .ends_with("ntdll.pdb")
            );
        }
        assert_eq!(codes(&read(file).unwrap())[0], "no_heap_events");
        let count = |provider, opcode| {
            kinds
                .iter()
                .filter(|kind| **kind == (provider, opcode))
                .count()
        };
        let answer = |fact: &str| match fact {
            "buffers" => buffers.count as usize,
            "compressed buffers" => buffers.compressed as usize,
            "events" | "events per dissect.etl" => kinds.len(),
            "heap events" => kinds
                .iter()
                .filter(|(provider, _)| *provider == events::HEAP)
                .count(),
            "ImageID RSDS (36)" => count(Provider::ImageId, 36),
            "frames in 0x1820 events" => frames,
            "stack key references with no definition" => undefined,
            _ => {
                let [group, opcode] = u16::from_str_radix(&fact[fact.len() - 5..][..4], 16)
                    .unwrap()
                    .to_be_bytes();
                count(Provider::Group(group), opcode)
            }
        };
        facts
            .iter()
            .map(|(fact, _)| Some(answer(fact).to_string()))
            .collect()
    });
}

#[test]
#[ignore = "needs ../shared/files"]
fn an_xperf_dump() {
    check("etl/xperf", 1, |file, facts| {
        assert_eq!(codes(&read(file).unwrap()), ["no_heap_events"]);
        // All its frames are the kernel's, which are dropped.
        let as_user = String::from_utf8_lossy(file)
            .replace("ntoskrnl", "app")
            .replace("halmacpi", "library");
        let trace = crate::dumper::collect(lines_of(as_user.as_bytes())).unwrap();
        facts
            .iter()
            .map(|(fact, _)| {
                (*fact == "Stack rows").then(|| trace.walks.frames(0).len().to_string())
            })
            .collect()
    });
}

#[test]
#[ignore = "needs ../shared/files"]
fn perfmon_logs() {
    check("perfmon/", 110, |file, facts| {
        if facts[0].0 == "buffers" {
            assert!(
                read(file)
                    .unwrap_err()
                    .contains("`relog \"file\" -f csv -o \"file.csv\"`")
            );
            let (buffers, kinds, _) = census(file);
            let count = |opcode: &str| {
                kinds
                    .iter()
                    .filter(|kind| **kind == (Provider::Counters, opcode.parse().unwrap()))
                    .count()
            };
            let opcodes = facts[1].1[1..].split(", ").map(|pair| &pair[..2]);
            let counts =
                Vec::from_iter(opcodes.map(|opcode| format!("{opcode}: {}", count(opcode))));
            return vec![
                Some(buffers.count.to_string()),
                Some(format!("{{{}}}", counts.join(", "))),
            ];
        }
        let notes = &mut Default::default();
        let mut log = crate::perfmon::log::Log::open(lines_of(file), &[], notes).unwrap();
        let mut times = Vec::new();
        let mut blanks = 0;
        let mut lines = 1;
        while log.stamp.is_some() {
            times.push(String::from_utf8_lossy(log.cells.get(0)).into_owned());
            blanks += log.cells.iter().filter(|cell| cell.is_empty()).count();
            lines += 1;
            log.advance(notes).unwrap();
        }
        assert!(
            notes.blind_spots.is_empty()
                && read(file)
                    .unwrap()
                    .blind_spots
                    .iter()
                    .all(|spot| spot.code == "no_process_counters")
        );
        // Each instance that has the counter, whether unbury would read it unasked or not.
        let series = |name: &str| {
            let own = Counter::ALL
                .into_iter()
                .zip(["Private Bytes", "Virtual Bytes", "Рабочий набор"])
                .find(|(_, own)| *own == name);
            let counter = own.map_or(Counter::PrivateBytes, |(counter, _)| counter);
            let counters = Vec::from_iter(own.is_none().then(|| (counter, name.into())));
            let processes = read_with(
                &[file],
                &Options {
                    counters,
                    ..Options::default()
                },
            )
            .unwrap()
            .processes;
            BTreeMap::from_iter(processes.iter().filter_map(|one| {
                Some((
                    one.name().to_owned(),
                    one.counters[counter as usize].whole()?,
                ))
            }))
        };
        let answer = |fact: &str| match fact {
            "first header cell" | "columns after time" => None,
            "counter columns" => Some((log.header.width - 1).to_string()),
            "rows with a time" => Some(times.len().to_string()),
            "rows without" => Some((log.lines.number - lines).to_string()),
            "first time" => times.first().cloned(),
            "last time" => times.last().cloned(),
            "blank cells in timed rows" => Some(blanks.to_string()),
            _ => Some(match fact.split_once(" columns with data") {
                Some((name, _)) => series(name.rsplit('\\').next()?).len().to_string(),
                None => {
                    let (object, name) = fact.split_once(" first,last")?.0.split_once('\\')?;
                    let whole = series(name)[object.split(['(', ')']).nth(1).unwrap_or(object)];
                    joined(&[whole.first, whole.last, whole.high, whole.samples])
                }
            }),
        };
        facts.iter().map(|(fact, _)| answer(fact)).collect()
    });
}

#[test]
#[ignore = "needs ../shared/files"]
fn umdh_files() {
    check("umdh/", 58, |file, facts| {
        let imported = crate::read(
            vec![Input::open("file", file).unwrap()],
            &Options::default(),
        )
        .unwrap();
        let recording = &imported.recording;
        let process = &imported.recording.processes[0];
        let live = live(recording);
        let sites = &process.heap.sites;
        let all: Amount = live.values().copied().sum();
        let answer = |fact: &str| {
            Some(match fact {
                "footer" => return None,
                "entries" | "traces" => sites.len().to_string(),
                "base" => {
                    let agrees = |base: &u32| {
                        read_with(
                            &[file],
                            &Options {
                                base: Some(*base),
                                ..Options::default()
                            },
                        )
                        .is_ok_and(|chosen| chosen.processes == recording.processes)
                    };
                    joined(&Vec::from_iter([10, 16].into_iter().filter(agrees)))
                }
                "allocations" => all.blocks.to_string(),
                "requested bytes" => all.bytes.to_string(),
                "bytes each" => (all.bytes / all.blocks).to_string(),
                "overhead bytes" => imported.overheads[0].to_string(),
                "trace" => live.keys().next()?.clone(),
                "frames" => recording.frames_of(sites[0].stack).count().to_string(),
                "largest trace, bytes" => live
                    .iter()
                    .rev()
                    .max_by_key(|(_, live)| live.bytes)
                    .map(|(id, live)| format!("{id} {}", live.bytes))?,
                "modules" => recording.modules.len().to_string(),
                "heap sections" => process
                    .heaps
                    .iter()
                    .filter(|name| !name.is_empty())
                    .count()
                    .to_string(),
                "traces with no stack anywhere" => sites
                    .iter()
                    .filter(|site| site.stack == Stack::Truncated)
                    .count()
                    .to_string(),
                _ => {
                    let (site, id) = process
                        .backtrace_ids
                        .iter()
                        .find(|(_, id)| fact.starts_with(&format!("{id} ")))
                        .unwrap();
                    let old = process.heap.timeline.ticks()[0]
                        .rows()
                        .find(|row| row.site == *site)
                        .map_or(0, |row| row.allocated.bytes) as i64;
                    let new = live.get(id).copied().unwrap_or_default();
                    joined(&[
                        new.bytes as i64 - old,
                        new.bytes as i64,
                        old,
                        new.blocks as i64,
                    ])
                }
            })
        };
        facts.iter().map(|(fact, _)| answer(fact)).collect()
    });
}
