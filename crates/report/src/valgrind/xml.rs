//! Memcheck's XML, in version 4 of its protocol.

use super::{ALLOCATOR, Checked, NEW_SUPPRESSION, Shown, Suppression, bytes, function};
use crate::safe::in_xml;
use analysis::Place;
use analysis::suppressions::Class;
use jiff::SignedDuration;
use jiff::civil::Time;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesEnd, BytesStart, BytesText, Event};
use std::fmt::Display;
use std::io::{self, Write};

/// Writes one document, which is about the first process and has the errors of all. `invocation` is
/// the tool's own name and flags.
pub fn write(
    processes: &[Checked],
    invocation: &[String],
    comment: Option<&str>,
    out: impl Write,
) -> io::Result<()> {
    let Some(&first) = processes.first() else {
        return Ok(());
    };
    let mut xml = Xml(Writer::new_with_indent(out, ' ', 2));
    xml.0
        .write_event(Event::Decl(BytesDecl::new("1.0", None, None)))?;
    xml.element("valgrindoutput", |xml| {
        xml.text("protocolversion", 4)?;
        xml.text("protocoltool", "memcheck")?;
        xml.element("preamble", |xml| xml.preamble(first))?;
        xml.text("pid", first.process.identity.pid)?;
        xml.text("ppid", first.parent)?;
        xml.text("tool", "memcheck")?;
        xml.optional("usercomment", comment)?;
        xml.element("args", |xml| {
            xml.element("vargv", |xml| xml.command(invocation))?;
            xml.element("argv", |xml| xml.command(&first.process.identity.command))
        })?;
        xml.status("RUNNING", 0)?;
        xml.status("FINISHED", first.process.duration())?;
        xml.errors(processes)?;
        xml.element("errorcounts", |_| Ok(()))?;
        xml.element("suppcounts", |xml| xml.suppression_counts(processes))
    })?;
    writeln!(xml.0.get_mut())
}

struct Xml<W: Write>(Writer<W>);

impl<W: Write> Xml<W> {
    fn element(
        &mut self,
        tag: &str,
        children: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        self.0.write_event(Event::Start(BytesStart::new(tag)))?;
        children(self)?;
        self.0.write_event(Event::End(BytesEnd::new(tag)))
    }

    /// An element whose text has only characters that XML allows.
    fn legal_text(&mut self, tag: &str, text: &str) -> io::Result<()> {
        self.0
            .create_element(tag)
            .write_text_content(BytesText::new(text))?;
        Ok(())
    }

    fn text(&mut self, tag: &str, text: impl Display) -> io::Result<()> {
        self.legal_text(tag, &in_xml(&text.to_string()))
    }

    fn optional(&mut self, tag: &str, text: Option<impl Display>) -> io::Result<()> {
        match text {
            Some(text) => self.text(tag, text),
            None => Ok(()),
        }
    }

    fn preamble(&mut self, checked: Checked) -> io::Result<()> {
        for line in checked.banner().into_iter().chain(checked.notes()) {
            self.text("line", line)?;
        }
        Ok(())
    }

    fn command(&mut self, words: &[String]) -> io::Result<()> {
        for (index, word) in words.iter().enumerate() {
            self.text(if index == 0 { "exe" } else { "arg" }, word)?;
        }
        Ok(())
    }

    fn status(&mut self, state: &str, nanoseconds: u64) -> io::Result<()> {
        let elapsed = SignedDuration::from_millis((nanoseconds / 1_000_000) as i64);
        let days = elapsed.as_hours() / 24;
        let rest = Time::midnight()
            .wrapping_add(elapsed)
            .strftime("%H:%M:%S%.3f");
        self.element("status", |xml| {
            xml.text("state", state)?;
            // valgrind has the space at the end too.
            xml.text("time", format!("{days:02}:{rest} "))
        })
    }

    fn errors(&mut self, processes: &[Checked]) -> io::Result<()> {
        let mut unique = 0;
        for checked in processes {
            for shown in checked.shown() {
                self.element("error", |xml| xml.error(*checked, unique, &shown))?;
                unique += 1;
            }
        }
        Ok(())
    }

    fn error(&mut self, checked: Checked, unique: u32, shown: &Shown) -> io::Result<()> {
        let record = shown.record;
        let kind = match record.class {
            Class::Definite => "Leak_DefinitelyLost",
            Class::Indirect => "Leak_IndirectlyLost",
            Class::Possible => "Leak_PossiblyLost",
            Class::Reachable => "Leak_StillReachable",
        };
        self.text("unique", format!("{unique:#x}"))?;
        self.text("tid", 1)?;
        self.text("kind", kind)?;
        self.element("xwhat", |xml| {
            xml.text("text", &shown.title)?;
            xml.text("leakedbytes", bytes(record))?;
            xml.text("leakedblocks", record.direct.blocks)
        })?;
        self.element("stack", |xml| xml.stack(checked, shown.places))?;
        if let Some(suppression) = checked.suppression(shown) {
            self.element("suppression", |xml| {
                xml.suppression(record.class, suppression)
            })?;
        }
        Ok(())
    }

    fn stack(&mut self, checked: Checked, places: &[Place]) -> io::Result<()> {
        self.element("frame", |xml| {
            xml.text("ip", "0x0")?;
            xml.text("obj", "unbury")?;
            xml.text("fn", ALLOCATOR)
        })?;
        for place in places {
            self.element("frame", |xml| xml.frame(checked, place))?;
        }
        Ok(())
    }

    fn frame(&mut self, checked: Checked, place: &Place) -> io::Result<()> {
        let folder_and_name = place
            .file
            .as_deref()
            .and_then(|path| path.rsplit_once(['/', '\\']));
        self.text("ip", format!("0x{:X}", checked.address(place)))?;
        self.optional("obj", checked.module_path(place))?;
        self.optional("fn", function(place))?;
        self.optional("dir", folder_and_name.map(|(folder, _)| folder))?;
        self.optional("file", place.file_name())?;
        self.optional("line", place.line)
    }

    fn suppression(&mut self, class: Class, suppression: Suppression) -> io::Result<()> {
        self.text("sname", NEW_SUPPRESSION)?;
        self.text("skind", "Memcheck:Leak")?;
        self.text("skaux", format!("match-leak-kinds: {}", class.name()))?;
        for (kind, pattern) in suppression.steps {
            self.element("sframe", |xml| xml.text(kind, pattern))?;
        }
        let lines: String = suppression
            .text
            .lines()
            .map(|line| in_xml(line) + "\n")
            .collect();
        self.legal_text("rawtext", &lines)
    }

    fn suppression_counts(&mut self, processes: &[Checked]) -> io::Result<()> {
        let rules = processes
            .iter()
            .flat_map(|checked| &checked.records.suppressions);
        for rule in rules.filter(|rule| rule.stacks > 0) {
            self.element("pair", |xml| {
                xml.text("count", rule.stacks)?;
                xml.text("name", &rule.name)
            })?;
        }
        Ok(())
    }
}
