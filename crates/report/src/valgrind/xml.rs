//! Memcheck's XML, in version 4 of its protocol.

use super::{ALLOCATOR, Checked, NEW_SUPPRESSION, bytes, function};
use crate::safe::in_xml;
use analysis::Place;
use analysis::records::Record;
use analysis::suppressions::{Class, Step};
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use std::fmt::Display;
use std::io::{self, Write};

struct Xml<W: Write>(Writer<W>);

impl<W: Write> Xml<W> {
    fn raw(&mut self, tag: &str, text: &str) -> io::Result<()> {
        self.0
            .create_element(tag)
            .write_text_content(BytesText::new(text))
            .map(drop)
    }

    fn text(&mut self, tag: &str, text: impl Display) -> io::Result<()> {
        self.raw(tag, &in_xml(&text.to_string()))
    }

    fn parent(
        &mut self,
        tag: &str,
        children: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        let start = quick_xml::events::BytesStart::new(tag);
        self.0.write_event(Event::Start(start.borrow()))?;
        children(self)?;
        self.0.write_event(Event::End(start.to_end()))
    }

    fn command(&mut self, tag: &str, words: &[String]) -> io::Result<()> {
        let tags = ["exe"].into_iter().chain(std::iter::repeat("arg"));
        self.parent(tag, |xml| {
            tags.zip(words)
                .try_for_each(|(tag, word)| xml.text(tag, word))
        })
    }

    fn status(&mut self, state: &str, nanoseconds: u64) -> io::Result<()> {
        let (seconds, milliseconds) = (nanoseconds / 1_000_000_000, nanoseconds / 1_000_000 % 1000);
        let [days, hours, minutes, seconds] = [
            seconds / 86_400,
            seconds / 3600 % 24,
            seconds / 60 % 60,
            seconds % 60,
        ];
        self.parent("status", |xml| {
            xml.text("state", state)?;
            xml.text(
                "time",
                format!("{days:02}:{hours:02}:{minutes:02}:{seconds:02}.{milliseconds:03} "),
            )
        })
    }

    fn frame(&mut self, checked: Checked, place: &Place) -> io::Result<()> {
        let (address, module) = checked.locate(place);
        let folder = place
            .file
            .as_deref()
            .and_then(|path| Some(path.rsplit_once(['/', '\\'])?.0));
        let line = place.line.map(|line| line.to_string());
        let fields = [
            ("obj", module.as_deref()),
            ("fn", function(place)),
            ("dir", folder),
            ("file", place.file_name()),
            ("line", line.as_deref()),
        ];
        self.parent("frame", |xml| {
            xml.text("ip", format!("0x{address:X}"))?;
            fields
                .into_iter()
                .try_for_each(|(tag, text)| text.map_or(Ok(()), |text| xml.text(tag, text)))
        })
    }

    fn suppression(&mut self, class: Class, (steps, text): (Vec<Step>, String)) -> io::Result<()> {
        self.parent("suppression", |xml| {
            xml.text("sname", NEW_SUPPRESSION)?;
            xml.text("skind", "Memcheck:Leak")?;
            xml.text("skaux", format!("match-leak-kinds: {}", class.name()))?;
            steps.iter().try_for_each(|(kind, pattern)| {
                xml.parent("sframe", |xml| xml.text(kind, pattern))
            })?;
            xml.raw(
                "rawtext",
                &String::from_iter(text.lines().map(|line| in_xml(line) + "\n")),
            )
        })
    }

    fn error(
        &mut self,
        checked: Checked,
        unique: u32,
        shown: (&Record, String, &[Place]),
    ) -> io::Result<()> {
        let (record, title, places) = shown;
        self.text("unique", format!("{unique:#x}"))?;
        self.text("tid", 1)?;
        let kind = match record.class {
            Class::Definite => "Leak_DefinitelyLost",
            Class::Indirect => "Leak_IndirectlyLost",
            Class::Possible => "Leak_PossiblyLost",
            Class::Reachable => "Leak_StillReachable",
        };
        self.text("kind", kind)?;
        self.parent("xwhat", |xml| {
            xml.text("text", title)?;
            xml.text("leakedbytes", bytes(record))?;
            xml.text("leakedblocks", record.direct.blocks)
        })?;
        self.parent("stack", |xml| {
            let allocator = [("ip", "0x0"), ("obj", "unbury"), ("fn", ALLOCATOR)];
            xml.parent("frame", |xml| {
                allocator
                    .into_iter()
                    .try_for_each(|(tag, text)| xml.text(tag, text))
            })?;
            places
                .iter()
                .try_for_each(|place| xml.frame(checked, place))
        })?;
        checked
            .suppression(record, places)
            .map_or(Ok(()), |made| self.suppression(record.class, made))
    }
}

/// Writes one document, which is about the first process and has the errors of all. `invocation` is
/// the tool's own name and flags.
pub fn write(
    processes: &[Checked],
    invocation: &[String],
    comment: Option<&str>,
    out: impl Write,
) -> io::Result<()> {
    let Some(first) = processes.first() else {
        return Ok(());
    };
    let xml = &mut Xml(Writer::new_with_indent(out, ' ', 2));
    xml.0
        .write_event(Event::Decl(BytesDecl::new("1.0", None, None)))?;
    xml.parent("valgrindoutput", |xml| {
        xml.text("protocolversion", 4)?;
        xml.text("protocoltool", "memcheck")?;
        let mut lines = first.banner().into_iter().chain(first.notes());
        xml.parent("preamble", |xml| {
            lines.try_for_each(|line| xml.text("line", line))
        })?;
        xml.text("pid", first.process.identity.pid)?;
        xml.text("ppid", first.parent)?;
        xml.text("tool", "memcheck")?;
        comment.map_or(Ok(()), |comment| xml.text("usercomment", comment))?;
        xml.parent("args", |xml| {
            xml.command("vargv", invocation)?;
            xml.command("argv", &first.process.identity.command)
        })?;
        xml.status("RUNNING", 0)?;
        xml.status("FINISHED", first.process.duration())?;
        let records = processes
            .iter()
            .flat_map(|checked| checked.shown().map(move |shown| (*checked, shown)));
        for (unique, (checked, shown)) in (0..).zip(records) {
            xml.parent("error", |xml| xml.error(checked, unique, shown))?;
        }
        xml.parent("errorcounts", |_| Ok(()))?;
        let rules = processes
            .iter()
            .flat_map(|checked| &checked.records.suppressions);
        xml.parent("suppcounts", |xml| {
            rules.filter(|rule| rule.stacks > 0).try_for_each(|rule| {
                xml.parent("pair", |xml| {
                    xml.text("count", rule.stacks)
                        .and_then(|()| xml.text("name", &rule.name))
                })
            })
        })
    })?;
    writeln!(xml.0.get_mut())
}
