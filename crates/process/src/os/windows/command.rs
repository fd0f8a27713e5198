//! The command line that a program is started with.
//!
//! Programs such as `cmd` have their own rules for quotes. So a command that ends this process's
//! own line is passed on as it was typed. Any other is quoted as the C runtime expects.

use super::arguments;
use super::handle::until_nul;
use crate::os::LaunchError;
use crate::program::Program;
use std::ffi::OsString;
use std::os::windows::ffi::OsStrExt;
use windows_sys::Win32::System::Environment::GetCommandLineW;

/// `cmd` acts on these in a script's arguments, and no one way of quoting stops it everywhere.
const INTERPRETED: [char; 10] = ['"', '%', '!', '^', '&', '|', '<', '>', '\r', '\n'];
/// Outside quotes, these end a script's argument as a blank does.
const SEPARATORS: [char; 5] = [',', ';', '=', '(', ')'];

/// The line that runs `command`, with a NUL at its end. `program` is what its first word names.
pub fn line(program: &Program, command: &[OsString]) -> Result<Vec<u16>, LaunchError> {
    // SAFETY: the system keeps the string, which ends in a NUL, for the life of the process.
    let own_line = unsafe { until_nul(GetCommandLineW()) };
    let mut line = line_given(own_line, program, command)?;
    if line.contains(&0) {
        let message = format!("cannot start {}: an argument has a NUL", program.name());
        return Err(LaunchError::Refused(message));
    }
    line.push(0);
    Ok(line)
}

fn line_given(
    own_line: &[u16],
    program: &Program,
    command: &[OsString],
) -> Result<Vec<u16>, LaunchError> {
    let words = command.iter().map(|word| word.encode_wide().collect());
    let words: Vec<Vec<u16>> = words.collect();
    let was_typed = arguments::ends_with(own_line, &words);
    let is_script = program.path != program.binary;
    if !is_script && was_typed {
        return Ok(arguments::tail(own_line, words.len()).to_vec());
    }
    if !is_script {
        return Ok(arguments::join(&words));
    }

    // `/d` skips the user's start-up commands, and with `/s` only the outermost quotes are removed.
    let interpreter = program.binary.display();
    let script = program.path.display();
    let start = format!(r#""{interpreter}" /d /s /c ""{script}" "#);
    let mut line: Vec<u16> = start.encode_utf16().collect();
    let given = command.get(1..).unwrap_or_default();
    if was_typed {
        line.extend(arguments::tail(own_line, given.len()));
    } else {
        line.extend(script_arguments(program, given)?);
    }
    line.push(b'"'.into());
    Ok(line)
}

/// Joins arguments so that `script` gets each as one, or refuses them.
fn script_arguments(script: &Program, given: &[OsString]) -> Result<Vec<u16>, LaunchError> {
    let mut words = Vec::new();
    for argument in given {
        let text = argument.to_string_lossy();
        if let Some(special) = text.chars().find(|one| INTERPRETED.contains(one)) {
            return Err(LaunchError::Refused(format!(
                "cannot pass {text:?} to the script {}: cmd would act on its {special:?}; \
                 pass that value in a file or in the environment",
                script.name()
            )));
        }
        let word: Vec<u16> = argument.encode_wide().collect();
        if arguments::needs_quotes(&word) || text.contains(SEPARATORS) {
            words.push(arguments::quoted(&word));
        } else {
            words.push(word);
        }
    }
    Ok(words.join(&u16::from(b' ')))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The line for `command`, which `binary` runs, from a process that has `own_line`.
    fn line_for(own_line: &str, binary: &str, command: &[&str]) -> Result<String, LaunchError> {
        let program = Program {
            path: command[0].into(),
            binary: binary.into(),
            ..Program::default()
        };
        let own_line = Vec::from_iter(own_line.encode_utf16());
        let command = Vec::from_iter(command.iter().map(OsString::from));
        let line = line_given(&own_line, &program, &command)?;
        Ok(String::from_utf16_lossy(&line))
    }

    #[test]
    fn a_command_is_passed_on_as_typed_or_else_quoted() {
        let command = ["app", "a b", "c"];
        let typed = line_for(r#"unbury run app  a" "b c"#, "app", &command);
        assert_eq!(typed.unwrap(), r#"app  a" "b c"#);
        let joined = line_for("host one two three", "app", &command);
        assert_eq!(joined.unwrap(), r#"app "a b" c"#);
    }

    #[test]
    fn a_script_gets_each_argument_as_one() {
        let line = line_for("host", "cmd", &["go.bat", "a b", "", "x=1", "y"]);
        let expected = r#""cmd" /d /s /c ""go.bat" "a b" "" "x=1" y""#;
        assert_eq!(line.unwrap(), expected);
    }

    #[test]
    fn what_cmd_acts_on_reaches_a_script_only_as_typed() {
        let typed = line_for(r#"unbury run go.bat "a&b""#, "cmd", &["go.bat", "a&b"]);
        assert_eq!(typed.unwrap(), r#""cmd" /d /s /c ""go.bat" "a&b"""#);
        for special in "\"%!^&|<>\r\n".chars() {
            let line = line_for("host", "cmd", &["go.bat", &format!("a{special}b")]);
            assert!(matches!(line, Err(LaunchError::Refused(_))), "{special:?}");
        }
    }
}
