//! Memcheck's log.

use super::{ALLOCATOR, Checked, Detail, NOTICE, Shown, function, words};
use crate::safe::printable;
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

    /// A line, and an empty one after it.
    fn paragraph(&mut self, line: &str) -> io::Result<()> {
        self.say(line)?;
        self.say("")
    }

    fn amount(&mut self, label: &str, amount: Amount) -> io::Result<()> {
        self.say(&format!("{label:>18}: {}", bytes_in_blocks(amount)))
    }
}

fn bytes_in_blocks(amount: Amount) -> String {
    format!(
        "{} bytes in {} blocks",
        number(amount.bytes),
        number(amount.blocks)
    )
}

/// Writes a process's log. `is_first` is whether the reader is yet to be told what is not checked.
pub fn write(checked: Checked, is_first: bool, out: impl Write) -> io::Result<()> {
    let log = &mut Log {
        out,
        pid: checked.process.identity.pid,
    };
    let style = checked.style;
    if !style.quiet {
        opening(log, checked, is_first)?;
    } else if is_first && checked.has_news() {
        log.say(NOTICE)?;
    }
    for note in checked.notes() {
        log.paragraph(&note)?;
    }
    let is_scanned = checked.records.records.is_some();
    let has_allocated = !checked.records.totals.allocated.is_zero();
    if !style.quiet && (is_scanned || has_allocated) {
        heap_summary(log, checked)?;
    }
    for shown in checked.shown() {
        loss_record(log, checked, &shown)?;
    }
    // Scripts take either summary for a clean bill, so there is none without a scan.
    if !is_scanned {
        return Ok(());
    }
    if !style.quiet && style.detail != Detail::No {
        leak_summary(log, checked)?;
        log.say("")?;
    }
    if style.lists_suppressions {
        used_suppressions(log, checked)?;
    }
    if !style.quiet || style.lists_suppressions {
        error_summary(log, checked)?;
    }
    Ok(())
}

fn opening(log: &mut Log<impl Write>, checked: Checked, is_first: bool) -> io::Result<()> {
    for line in checked.banner() {
        if is_first || line != NOTICE {
            log.say(&line)?;
        }
    }
    log.say("")?;
    if let Some(End::Signaled { number, name }) = &checked.process.end {
        let line = format!("Process terminating with default action of signal {number} ({name})");
        log.paragraph(&line)?;
    }
    Ok(())
}

fn heap_summary(log: &mut Log<impl Write>, checked: Checked) -> io::Result<()> {
    let totals = checked.records.totals;
    let allocs = number(totals.allocated.blocks);
    let frees = number(totals.freed.blocks);
    let bytes = number(totals.allocated.bytes);
    log.say("HEAP SUMMARY:")?;
    log.amount("in use at exit", totals.live())?;
    log.paragraph(&format!(
        "  total heap usage: {allocs} allocs, {frees} frees, {bytes} bytes allocated"
    ))
}

fn loss_record(log: &mut Log<impl Write>, checked: Checked, shown: &Shown) -> io::Result<()> {
    log.say(&shown.title)?;
    log.say(&format!("   at 0x0: {ALLOCATOR} (in unbury)"))?;
    for place in shown.places {
        log.say(&frame(checked, place))?;
    }
    log.say("")?;
    if let Some(suppression) = checked.suppression(shown) {
        // These lines have no prefix, so that they can be pasted.
        for line in suppression.text.lines() {
            writeln!(log.out, "{}", printable(line))?;
        }
    }
    Ok(())
}

fn frame(checked: Checked, place: &Place) -> String {
    let address = checked.address(place);
    let mut frame = format!("   by 0x{address:X}: {}", function(place).unwrap_or("???"));
    if let Some((file, line)) = place.file_name().zip(place.line) {
        frame += &format!(" ({file}:{line})");
    } else if let Some(module) = checked.module_path(place) {
        frame += &format!(" (in {module})");
    }
    frame
}

fn sum(checked: Checked, is_counted: impl Fn(&Record) -> bool) -> Amount {
    let counted = checked.all().iter().filter(|record| is_counted(record));
    counted.map(|record| record.direct).sum()
}

fn of_class(checked: Checked, class: Class) -> Amount {
    sum(checked, |record| {
        record.class == class && !record.is_suppressed
    })
}

fn leak_summary(log: &mut Log<impl Write>, checked: Checked) -> io::Result<()> {
    if checked.all().is_empty() {
        return log.say("All heap blocks were freed -- no leaks are possible");
    }
    log.say("LEAK SUMMARY:")?;
    for class in Class::ALL {
        log.amount(words(class), of_class(checked, class))?;
    }
    log.amount("suppressed", sum(checked, |record| record.is_suppressed))?;
    let has_reachable = !of_class(checked, Class::Reachable).is_zero();
    if checked.style.detail == Detail::Summary {
        log.say("Rerun with --leak-check=full to see details of leaked memory")?;
    } else if has_reachable && !checked.style.shown.contains(&Class::Reachable) {
        log.say("Reachable blocks (those to which a pointer was found) are not shown.")?;
        log.say("To see them, rerun with: --leak-check=full --show-leak-kinds=all")?;
    }
    Ok(())
}

fn used_suppressions(log: &mut Log<impl Write>, checked: Checked) -> io::Result<()> {
    for rule in checked
        .records
        .suppressions
        .iter()
        .filter(|rule| rule.stacks > 0)
    {
        let which = format!(
            "{:>6} {} {}:{}",
            rule.stacks, rule.name, rule.file, rule.line
        );
        let amount = bytes_in_blocks(rule.amount);
        let line = format!("used_suppression: {which} suppressed: {amount}");
        writeln!(log.out, "--{}-- {}", log.pid, printable(&line))?;
    }
    Ok(())
}

fn error_summary(log: &mut Log<impl Write>, checked: Checked) -> io::Result<()> {
    let errors = checked.errors();
    let suppressed = checked.of_error_classes(true);
    log.say(&format!(
        "ERROR SUMMARY: {errors} errors from {errors} contexts \
         (suppressed: {suppressed} from {suppressed})"
    ))
}
