//! `enable`, `disable` and `gflags`. They change the machine's registry, each under a name of its own.

use crate::support::*;
use std::time::Duration;

const OPTIONS: &str =
    r"HKLM\SOFTWARE\Microsoft\Windows NT\CurrentVersion\Image File Execution Options";

/// An image's key, which goes when the test ends.
struct Image<'a> {
    sandbox: &'a Sandbox,
    name: String,
}

impl<'a> Image<'a> {
    fn new(sandbox: &'a Sandbox, stem: &str) -> Self {
        let image = Image {
            sandbox,
            name: format!("{stem}-{}.exe", std::process::id()),
        };
        let allowed = image
            .registry("add", &["/f"])
            .and_then(|_| image.registry("delete", &["/f"]))
            .is_some();
        assert!(allowed, "run these tests in an administrator's prompt");
        image
    }

    fn registry(&self, verb: &str, rest: &[&str]) -> Option<String> {
        let output = complete(
            self.sandbox
                .command("reg")
                .args([verb, &format!(r"{OPTIONS}\{}", self.name)])
                .args(rest),
        );
        output.status.success().then(|| text(&output.stdout))
    }

    /// The words that start the image. Wine stores its launcher and then ignores that.
    fn start(&self) -> Vec<String> {
        let value = self.registry("query", &["/v", "Debugger"]).unwrap();
        let parts: Vec<_> = value
            .split_once("REG_SZ")
            .unwrap()
            .1
            .trim()
            .split('"')
            .map(str::trim)
            .collect();
        assert_eq!(parts[2..], ["launch", &self.name, "--"]);
        parts[1..]
            .iter()
            .filter(|_| !HAS_MSVC)
            .chain([&self.name.as_str()])
            .map(|word| word.to_string())
            .collect()
    }
}

impl Drop for Image<'_> {
    fn drop(&mut self) {
        self.sandbox.unbury(&["disable", &self.name]);
        self.registry("delete", &["/f"]);
    }
}

#[test]
fn the_classic_recipe_works_word_for_word() {
    let sandbox = sandbox();
    let image = Image::new(&sandbox, "classic");
    sandbox.build_as("windows/service.c", &image.name, "");
    for tool in ["gflags.exe", "umdh.exe"] {
        std::fs::hard_link(sandbox.path(UNBURY), sandbox.path(tool)).unwrap();
    }
    let typed = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        let output = complete(
            sandbox
                .command(format!("{}.exe", words[0]))
                .args(&words[1..]),
        );
        assert!(output.status.success(), "{line}: {}", text(&output.stderr));
        text(&output.stdout)
    };
    let name = &image.name;
    assert!(
        typed(&format!("gflags -i {name} +ust")).starts_with(&format!(
            "Current Registry Settings for {name} executable are: 00001000"
        ))
    );
    assert!(sandbox.ok(&["list"]).contains(name));
    let (service, pid) =
        sandbox.serve(&image.start().iter().map(String::as_str).collect::<Vec<_>>());
    std::thread::sleep(Duration::from_millis(300));
    typed(&format!("umdh -p:{pid} -f:dump1"));
    std::thread::sleep(Duration::from_secs(2));
    typed(&format!("umdh -p:{pid} -f:dump2"));
    let comparison = typed("umdh -v dump1 dump2");
    assert!(
        typed(&format!("gflags -i {name} -ust"))
            .trim_end()
            .ends_with("00000000")
    );

    let first_frame = comparison
        .lines()
        .find(|line| line.starts_with('\t'))
        .unwrap();
    assert!(first_frame.contains("!take_order+"), "{comparison}");
    // The 200 settings of 10,000 bytes were made before the service said that it was ready.
    let before = sandbox.json(&["report", "--all", "dump1"]).unwrap();
    assert!(
        before["stacks"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|stack| stack["stack"][0]["function"] == "main")
            .map(|stack| stack["live_bytes"].as_u64().unwrap())
            .sum::<u64>()
            >= 2_000_000
    );
    assert_eq!(image.registry("query", &[]), None);
    service.close();
}

#[test]
fn an_enabled_program_starts_once_and_ends_as_ever() {
    let sandbox = sandbox();
    let image = Image::new(&sandbox, "once");
    sandbox
        .build_as("windows/tool.c", &image.name, "")
        .ok(&["enable", image.name.trim_end_matches(".exe")]);
    let start = image.start();
    let output = complete(
        sandbox
            .command(&start[0])
            .args(&start[1..])
            .args(["echo", "a b"]),
    );
    assert!(
        text(&output.stdout).ends_with(r#" echo "a b""#),
        "{output:?}"
    );
    assert_eq!(
        (text(&output.stderr).trim_end(), output.status.code()),
        ("to stderr", Some(7))
    );
    assert_eq!(sandbox.run(&[&image.name, "nothing"]).findings(), [PLANTED]);
}

#[test]
fn a_disable_leaves_the_launcher_of_an_enable_at_the_same_moment() {
    let sandbox = sandbox();
    let old = Image::new(&sandbox, "old");
    let new = Image::new(&sandbox, "new");
    sandbox.build_as("windows/tool.c", &new.name, "");
    for delay in [0, 50, 100, 200] {
        sandbox.ok(&["enable", &old.name]);
        std::thread::scope(|scope| {
            scope.spawn(|| sandbox.ok(&["enable", &new.name]));
            std::thread::sleep(Duration::from_millis(delay));
            sandbox.ok(&["disable", &old.name]);
        });
        let start = new.start();
        let output = complete(sandbox.command(&start[0]).args(&start[1..]).arg("echo"));
        assert_eq!(output.status.code(), Some(7), "{output:?}");
        sandbox.ok(&["disable", &new.name]);
    }
}

#[test]
fn an_enabled_program_can_be_sampled() {
    let sandbox = sandbox();
    let image = Image::new(&sandbox, "sampled");
    sandbox.build_as("windows/tool.c", &image.name, "").ok(&[
        "enable",
        "--sample=4KiB",
        &image.name,
    ]);
    assert!(
        image
            .registry("query", &["/v", "Debugger"])
            .unwrap()
            .contains("launch --sample=4096 ")
    );
    let output = sandbox.unbury(&[
        "launch",
        "--sample=4096",
        &image.name,
        "--",
        &image.name,
        "echo",
    ]);
    assert_eq!(
        (text(&output.stderr).trim_end(), output.status.code()),
        ("to stderr", Some(7))
    );
}

#[test]
fn another_tools_settings_are_left_alone() {
    let sandbox = sandbox();
    let image = Image::new(&sandbox, "shared");
    image
        .registry("add", &["/v", "GlobalFlag", "/d", "0x200", "/f"])
        .unwrap();
    let before = image.registry("query", &[]).unwrap();
    for command in ["enable", "enable", "disable"] {
        sandbox.ok(&[command, &image.name]);
    }
    assert_eq!(image.registry("query", &[]).unwrap(), before);

    image
        .registry("add", &["/v", "Debugger", "/d", "windbg.exe", "/f"])
        .unwrap();
    assert!(
        sandbox
            .error(&["enable", &image.name])
            .contains("already starts under windbg.exe")
    );
    assert!(
        sandbox
            .error(&["disable", &image.name])
            .contains("not enabled")
    );
    assert!(
        sandbox
            .error(&["gflags", "/i", &image.name, "+hpa"])
            .contains("Microsoft's gflags")
    );
    assert!(image.registry("query", &[]).unwrap().contains("windbg.exe"));
}
