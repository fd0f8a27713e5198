//! Symbol servers, good and bad.

use crate::compiled::*;
use crate::server::{Server, reply};
use crate::stores::stored;
use crate::support::*;
use recording::{Frame, ModuleId, Origin, Recording};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};
use unbury_symbols::{Download, Effort};

const NOTHING: [&str; 0] = [];

#[test]
fn a_pdb_is_fetched_once() {
    let (built, file) = stored();
    let server = Server::of_folder(built.path("store"));
    for (cache, path) in [
        ("cache", "SRV*@/cache*URL/;"),
        ("left", "cache*@/left;srv*URL"),
        ("home/unbury/symbols", "srv*URL"),
        ("home/unbury/symbols", r"srv*C:\symbols*URL"),
        ("home/unbury/symbols", "srv*@/tagged.cpp/unwritable*URL"),
        ("home/unbury/symbols", "URL"),
    ] {
        let path = path.replace("URL", &server.url);
        assert_eq!(
            [built.outcome(&path), built.outcome(&path)],
            [FOUND; 2],
            "{path}"
        );
        assert_eq!(
            (server.requests(), built.files(cache)),
            (vec![format!("/{file}")], vec![file.clone()]),
            "{path}"
        );
        built.shell(&format!("rm -r {cache}"));
    }
}

#[test]
fn a_server_may_redirect_and_have_two_tiers_of_packed_files() {
    let (built, file) = stored();
    built.shell(&format!(
        "cd store; touch index2.txt; mkdir ta; mv tagged.pdb ta; cd ta/$(dirname {file})
         gcab -cz tagged.pd_ tagged.pdb; rm tagged.pdb"
    ));
    let behind = Server::of_folder(built.path("store")).url;
    let front = Server::new(move |path, stream| {
        reply(
            stream,
            &format!("302 Found\r\nLocation: {behind}{path}"),
            0,
            b"",
        )
    });
    assert_eq!(built.outcome(&format!("srv*@/cache*{}", front.url)), FOUND);
    assert_eq!(built.files("cache"), [file]);
}

#[test]
fn a_binary_comes_by_time_stamp_and_size() {
    let (built, file) = stored();
    let home = format!("tagged.exe/{}", built.binary_key());
    built.shell(&format!(
        "mkdir -p store/{home}; mv tagged.exe store/{home}"
    ));
    let server = Server::of_folder(built.path("store"));
    let mut recording = built.recording(&["inlined"]);
    recording.modules[0].build_id.clear();
    recording.pe_images.get_mut(&ModuleId(0)).unwrap().pdb = None;
    assert_eq!(
        outcome(
            &mut built.resolver(&format!("srv*@/cache*{}", server.url)),
            recording
        ),
        FOUND
    );
    assert_eq!(built.files("cache"), [home + "/tagged.exe", file]);
}

#[test]
fn a_wrong_answer_never_enters_the_cache() {
    let (built, file) = stored();
    let right = built.read(&format!("store/{file}"));
    let good = Server::of_folder(built.path("store"));
    let other = Built::new(&MSVC.replace("-g ", "-g -O1 ")).read("tagged.pdb");
    let most = right[..right.len() - 100].to_vec();
    for (status, len, body, why) in [
        ("200 OK", other.len(), other, "is from another build"),
        ("200 OK", 6, b"<html>".into(), "is damaged"),
        ("200 OK", most.len(), most.clone(), "is damaged"),
        ("200 OK", right.len(), most, "broke off"),
        ("503 Service Unavailable", 0, Vec::new(), "answered 503"),
        ("404 Not Found", 0, Vec::new(), "tagged.pdb was not found"),
        (
            "302 Found\r\nLocation: /again",
            0,
            Vec::new(),
            "too many redirects",
        ),
    ] {
        let bad = Server::new(move |_, stream| reply(stream, status, len, &body));
        let path = format!("srv*@/cache*{}", bad.url.replace("//", "//user:secret@"));
        let note = built.outcome(&path);
        assert!(
            note.contains(why) && !note.contains("secret"),
            "{why}: {note}"
        );
        assert_eq!(
            [built.files("cache"), built.files("home")],
            [NOTHING; 2],
            "{why}"
        );
        assert_eq!(
            built.outcome(&format!("{path};srv*@/other*{}", good.url)),
            FOUND
        );
        built.shell("rm -r other");
    }
}

#[test]
fn a_bad_file_in_the_cache_is_replaced() {
    let (built, file) = stored();
    built.shell(&format!("cp -r store cache; truncate -s 5000 cache/{file}"));
    assert_eq!(
        built.outcome(&format!(
            "srv*@/cache*{}",
            Server::of_folder(built.path("store")).url
        )),
        FOUND
    );
    assert_eq!(
        built.read(&format!("cache/{file}")),
        built.read(&format!("store/{file}"))
    );
}

fn wait_for_hang_up(mut stream: &TcpStream) {
    let _ = stream.read(&mut [0]);
}

fn with_a_second_module(mut recording: Recording) -> Recording {
    recording.modules.push(recording.modules[0].clone());
    recording
        .pe_images
        .insert(ModuleId(1), recording.pe_images[&ModuleId(0)].clone());
    recording.frames.push(Frame {
        module: Some(ModuleId(1)),
        ..recording.frames[0]
    });
    recording
}

#[test]
fn a_slow_or_absent_server_is_given_up_on_once() {
    let (built, _) = stored();
    let note = |url: &str| {
        let mut resolver = built.resolver_with(
            &[&format!("srv*@/cache*{url}")],
            &[("UNBURY_SYMBOL_TIMEOUT", "0.5")],
        );
        // Modules that come together are searched for at the same time, so the second comes later.
        outcome(&mut resolver, built.recording(&["inlined"]));
        outcome(
            &mut resolver,
            with_a_second_module(built.recording(&["inlined"])),
        )
    };
    let silent = Server::new(|_, stream| wait_for_hang_up(stream));
    let stalled = Server::new(|_, stream| {
        reply(stream, "200 OK", 1 << 20, b"Microsoft");
        wait_for_hang_up(stream);
    });
    let dripping = Server::new(|_, mut stream| {
        reply(stream, "200 OK", 1 << 20, b"");
        while stream.write_all(b".").is_ok() {
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    for server in [silent, stalled, dripping] {
        assert_has(
            &note(&server.url),
            &format!("the server {} is too slow", server.url),
        );
        assert_eq!(
            (server.requests().len(), built.files("cache").len()),
            (1, 0)
        );
    }
    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    assert_has(
        &note(&format!("http://{closed}")),
        &format!("the server http://{closed} failed"),
    );
}

fn eventually(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed().as_secs() < 15);
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_live_view_goes_on_during_a_download_and_sees_its_progress() {
    let (built, file) = stored();
    let pdb = built.read(&format!("store/{file}"));
    let (go_on, told) = channel();
    let halfway = Download {
        name: "tagged.pdb".into(),
        received: 1000,
        total: Some(pdb.len() as u64),
    };
    let server = Server::new(move |_, mut stream| {
        reply(stream, "200 OK", pdb.len(), &pdb[..1000]);
        told.recv().unwrap_or(());
        stream.write_all(&pdb[1000..]).unwrap();
    });
    let mut resolver = built.resolver(&server.url);
    let mut recording = built.recording(&["inlined"]);
    let downloads = resolver.downloads();
    let mut has_name = || {
        for entry in resolver.resolve_at_once(&recording, frames(&recording), Effort::Normal) {
            recording.apply(entry).unwrap();
        }
        recording
            .symbols
            .values()
            .flatten()
            .any(|symbol| symbol.name.as_deref() == Some(FOUND))
    };
    eventually(|| !has_name() && downloads.current().as_ref() == Some(&halfway));
    go_on.send(()).unwrap();
    eventually(has_name);
    assert_eq!((server.requests().len(), downloads.current()), (1, None));
}

#[test]
fn nothing_is_fetched_that_the_report_does_not_need() {
    let (built, _) = stored();
    let server = Server::of_folder(built.path("store"));
    for (origin, effort, name) in [
        (Origin::Program, Effort::Cheap, "?"),
        (Origin::Runtime, Effort::Normal, "?"),
        (Origin::Runtime, Effort::Full, FOUND),
    ] {
        let mut recording = built.recording(&["inlined"]);
        recording.modules[0].origin = origin;
        assert_eq!(
            names(&mut built.resolver(&server.url), &mut recording, effort),
            [name]
        );
        assert_eq!(server.requests().len(), usize::from(name == FOUND));
    }
}

#[test]
fn a_recorded_name_stays_inside_the_cache_and_the_url() {
    let (built, file) = stored();
    built.shell("rm tagged.exe; mkdir -p deep/cache; touch deep/cache/index2.txt");
    let pdb = built.read(&format!("store/{file}"));
    let key = file.split('/').nth(1).unwrap();
    let server = Server::new(move |_, stream| reply(stream, "200 OK", pdb.len(), &pdb));
    let requests_for = |name: &str| {
        let mut recording = built.recording(&["inlined"]);
        recording.modules[0].path = b"..".into();
        recording.pe_images.get_mut(&ModuleId(0)).unwrap().pdb = Some(name.into());
        outcome(
            &mut built.resolver(&format!("srv*@/deep/cache*{}", server.url)),
            recording,
        );
        server.requests()
    };
    for name in [
        "..",
        r"a\..",
        "..a.pdb",
        "C:a.pdb",
        "a?b.pdb",
        "a\r\nb.pdb",
        "a/",
    ] {
        assert_eq!(requests_for(name), NOTHING, "{name}");
    }
    assert_eq!(
        requests_for(r"..\../a b#%.pdb"),
        [format!("/a%20b%23%25.pdb/{key}/a%20b%23%25.pdb")]
    );
    assert_eq!(
        built.files("deep"),
        [
            format!("cache/a /a b#%.pdb/{key}/a b#%.pdb"),
            "cache/index2.txt".into()
        ]
    );
}
