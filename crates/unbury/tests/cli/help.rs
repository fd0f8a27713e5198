//! The help, the man pages and the completions of every command that the program lists.

use crate::support::*;

fn commands(sandbox: &Sandbox) -> Vec<String> {
    let help = sandbox.ok(&["--help"]);
    let lines = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> = names
        .filter(|name| !["", "help"].contains(name))
        .map(String::from)
        .collect();
    assert!(names.len() >= 15, "{help}");
    names
}

/// The first line behind the heading that runs the command.
fn example(sandbox: &Sandbox, command: &str) -> String {
    let help = sandbox.ok(&[command, "--help"]);
    let examples = help
        .lines()
        .skip_while(|line| !line.starts_with("Example"))
        .map(str::trim);
    let mut examples = examples.filter(|line| line.split(' ').take(2).eq(["unbury", command]));
    examples
        .next()
        .unwrap_or_else(|| panic!("`unbury {command} --help` has no example:\n{help}"))
        .into()
}

#[test]
fn each_command_has_an_example_in_its_help_and_its_man_page() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["manuals", "out"]);
    let commands = commands(&sandbox);
    assert_eq!(
        sandbox.path("out/man").read_dir().unwrap().count(),
        commands.len() + 1
    );
    for command in &commands {
        let example = example(&sandbox, command);
        require("man");
        let page = sandbox.shell(&format!(
            "LC_ALL=C MANWIDTH=200 man -l out/man/unbury-{command}.1"
        ));
        assert!(
            page.contains(&example) && page.contains(&format!("unbury-{command} - ")),
            "{page}"
        );
    }
}

#[test]
fn bash_completes_commands_and_formats() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["manuals", "out"]);
    let complete = |words: &str, previous: &str| {
        let script = format!(
            r#"source out/completions/unbury.bash; COMP_WORDS=(unbury {words} ""); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _unbury unbury "" {previous}; echo "${{COMPREPLY[@]}}""#
        );
        Vec::from_iter(
            sandbox
                .shell(&format!("bash -c '{script}'"))
                .split_whitespace()
                .map(String::from),
        )
    };
    let offered: Vec<_> = complete("", "unbury")
        .into_iter()
        .filter(|word| !word.starts_with('-'))
        .collect();
    assert_eq!(offered, commands(&sandbox));
    assert!(complete("report --format", "--format").contains(&"parquet".into()));
    assert!(
        sandbox
            .error(&["manuals", "out/man/unbury.1"])
            .contains("give another folder")
    );
}
