//! Memcheck's log.

use super::{ALLOCATOR, Checked, Detail, NOTICE, function, words};
use crate::printable;
use crate::units::number;
use analysis::Place;
use analysis::records::Record;
use analysis::suppressions::Class;
use recording::{Amount, End};
use std::io::{self, Write};

struct Log<W> {
    out: W,
    pid: u32,
}

impl<W: Write> Log<W> {
    fn say(&mut self, line: &str) -> io::Result<()> {
        writeln!(self.out, "=={}== {}", self.pid, printable(line))
    }

    fn amount(&mut self, label: &str, amount: Amount) -> io::Result<()> {
        self.say(&format!(
            "{label:>18}: {} bytes in {} blocks",
            number(amount.bytes),
            number(amount.blocks)
        ))
    }
}

fn frame(checked: Checked, place: &Place) -> String {
    let (address, module) = checked.locate(place);
    let location = match (place.file_name().zip(place.line), module) {
        (Some((file, line)), _) => format!(" ({file}:{line})"),
        (None, Some(module)) => format!(" (in {module})"),
        (None, None) => String::new(),
    };
    format!(
        "   by 0x{address:X}: {}{location}",
        function(place).unwrap_or("???")
    )
}

fn heap_summary(log: &mut Log<impl Write>, checked: Checked) -> io::Result<()> {
    let totals = checked.records.totals;
    log.say("HEAP SUMMARY:")?;
    log.amount("in use at exit", totals.live())?;
    let [allocs, frees, bytes] = [
        totals.allocated.blocks,
        totals.freed.blocks,
        totals.allocated.bytes,
    ]
    .map(number);
    log.say(&format!(
        "  total heap usage: {allocs} allocs, {frees} frees, {bytes} bytes allocated"
    ))?;
    log.say("")
}

fn leak_summary(log: &mut Log<impl Write>, checked: Checked) -> io::Result<()> {
    if checked.all().is_empty() {
        return log.say("All heap blocks were freed -- no leaks are possible");
    }
    let sum = |counts: &dyn Fn(&Record) -> bool| -> Amount {
        checked
            .all()
            .iter()
            .filter(|record| counts(record))
            .map(|record| record.direct)
            .sum()
    };
    let of = |class| sum(&|record| record.class == class && !record.is_suppressed);
    log.say("LEAK SUMMARY:")?;
    Class::ALL
        .into_iter()
        .try_for_each(|class| log.amount(words(class), of(class)))?;
    log.amount("suppressed", sum(&|record| record.is_suppressed))?;
    if checked.style.detail == Detail::Summary {
        log.say("Rerun with --leak-check=full to see details of leaked memory")?;
    } else if !of(Class::Reachable).is_zero() && !checked.style.shown.contains(&Class::Reachable) {
        log.say("Reachable blocks (those to which a pointer was found) are not shown.")?;
        log.say("To see them, rerun with: --leak-check=full --show-leak-kinds=all")?;
    }
    Ok(())
}

fn error_summary(log: &mut Log<impl Write>, checked: Checked) -> io::Result<()> {
    let used = checked
        .records
        .suppressions
        .iter()
        .filter(|rule| rule.stacks > 0);
    for rule in used.filter(|_| checked.style.lists_suppressions) {
        let (bytes, blocks) = (number(rule.amount.bytes), number(rule.amount.blocks));
        let line = format!(
            "{:>6} {} {}:{}",
            rule.stacks, rule.name, rule.file, rule.line
        );
        let line = format!("used_suppression: {line} suppressed: {bytes} bytes in {blocks} blocks");
        writeln!(log.out, "--{}-- {}", log.pid, printable(&line))?;
    }
    let (errors, suppressed) = (checked.errors(), checked.of_error_classes(true));
    log.say(&format!(
        "ERROR SUMMARY: {errors} errors from {errors} contexts (suppressed: {suppressed} from {suppressed})"
    ))
}

/// Writes a process's log. `is_first` is whether the reader is yet to be told what is not checked.
pub fn write(checked: Checked, is_first: bool, out: impl Write) -> io::Result<()> {
    let (log, style) = (
        &mut Log {
            out,
            pid: checked.process.identity.pid,
        },
        checked.style,
    );
    if !style.quiet {
        checked
            .banner()
            .iter()
            .filter(|line| is_first || *line != NOTICE)
            .try_for_each(|line| log.say(line))?;
        log.say("")?;
    } else if is_first && checked.has_news() {
        log.say(NOTICE)?;
    }
    if let Some(End::Signaled { number, name }) =
        checked.process.end.as_ref().filter(|_| !style.quiet)
    {
        log.say(&format!(
            "Process terminating with default action of signal {number} ({name})"
        ))?;
        log.say("")?;
    }
    checked
        .notes()
        .try_for_each(|note| log.say(&note).and_then(|()| log.say("")))?;
    let is_scanned = checked.records.records.is_some();
    if !style.quiet && (is_scanned || !checked.records.totals.allocated.is_zero()) {
        heap_summary(log, checked)?;
    }
    for (record, title, places) in checked.shown() {
        log.say(&title)?;
        log.say(&format!("   at 0x0: {ALLOCATOR} (in unbury)"))?;
        places
            .iter()
            .try_for_each(|place| log.say(&frame(checked, place)))?;
        log.say("")?;
        if let Some((_, text)) = checked.suppression(record, places) {
            text.lines()
                .try_for_each(|line| writeln!(log.out, "{}", printable(line)))?;
        }
    }
    // Scripts take either summary for a clean bill, so there is none without a scan.
    if !style.quiet && is_scanned && style.detail != Detail::No {
        leak_summary(log, checked)?;
        log.say("")?;
    }
    if is_scanned && (!style.quiet || style.lists_suppressions) {
        error_summary(log, checked)?;
    }
    Ok(())
}
