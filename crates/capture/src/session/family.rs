//! Takes turns between a session's processes, and serves other unbury commands.

use super::member::Member;
use super::{Observer, Options};
use crate::control::{Client, Command};
use crate::{blind, os};
use recording::{End, Entry, Recording, Writer};
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

/// The longest that a command from another unbury waits to be noticed.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);
/// How long children may take to end after the program has.
const GRACE: Duration = Duration::from_secs(2);

pub struct Family<'a, O> {
    /// The process that the user named, and then its descendants that are running.
    pub members: Vec<Member>,
    pub attached: bool,
    pub options: Options,
    pub writer: &'a mut Writer,
    pub observer: &'a O,
}

impl<O: Observer> Family<'_, O> {
    /// Records until the first member ends or is let go.
    pub fn record(mut self, duration: Option<Duration>) -> End {
        let (start, mut ended, mut leaving) = (Instant::now(), None, None);
        loop {
            let shared = self.members[0].watch.ledger();
            let doorbell = &shared.ledger().header().mailbox.doorbell;
            let bell = doorbell.load(Acquire);
            self.attend();
            let first = &self.members[0];
            if first.end.is_some()
                && (self.members.len() == 1 || ended.get_or_insert_with(Instant::now).elapsed() > GRACE)
            {
                self.note_survivors();
                self.let_go(true);
                break;
            }
            if self.attached
                && first.end.is_none()
                && first.watch.announced_status().is_none()
                && (os::interrupted() || duration.is_some_and(|limit| start.elapsed() >= limit))
            {
                self.let_go(true);
                break;
            }
            if let Some(client) = self.serve() {
                leaving = Some((client, self.let_go(false)));
                break;
            }
            let running = self.members.iter_mut().filter(|member| member.end.is_none());
            let rest = running.map(|member| member.poll(self.writer)).fold(LONGEST_SLEEP, Duration::min);
            self.observer.recorded(self.writer);
            os::sleep(doorbell, bell, rest);
        }
        // Once `detach` returns, the process must be free for another attach.
        self.members.iter_mut().for_each(|member| member.server = None);
        if let Some((client, error)) = leaving {
            client.reply(error.map_or(Ok(None), Err));
        }
        let ends: Vec<End> = self.members.into_iter().map(|member| member.finish(self.writer)).collect();
        ends[0].clone()
    }

    fn attend(&mut self) {
        let running = self.members.iter_mut().filter(|member| member.end.is_none());
        let born: Vec<_> =
            running.filter_map(|member| member.attend(self.options, self.writer, self.observer)).collect();
        self.members.extend(born);
        self.members
            .extract_if(1.., |member| member.end.is_some())
            .for_each(|member| _ = member.finish(self.writer));
    }

    fn note_survivors(&mut self) {
        for member in &self.members[1..] {
            let spot =
                blind::outlived(self.writer.recording().processes[member.watch.process()].name(), member.pid);
            self.writer.push(Entry::BlindSpot(spot));
        }
    }

    /// Takes the hooks out of all that still run. Returns why not, if that failed.
    fn let_go(&mut self, scan: bool) -> Option<String> {
        let running = self.members.iter_mut().filter(|member| member.end.is_none());
        let errors = running.filter_map(|member| {
            if scan {
                member.watch.scan_last(self.writer, self.observer);
            }
            member.watch.let_go(self.writer)
        });
        errors.last()
    }

    /// Answers the commands that are waiting. Returns the client of one that ends the session.
    fn serve(&mut self) -> Option<Client> {
        for index in 0..self.members.len() {
            match self.members[index].server.as_mut().and_then(|server| server.accept()) {
                Some((Command::Detach, client)) if self.attached && index == 0 => return Some(client),
                Some((Command::Detach, client)) => {
                    client.reply(self.members[index].watch.let_go(self.writer).map_or(Ok(None), Err))
                }
                Some((command, client)) => client.reply(Ok(Some(self.snapshot(command == Command::Scan)))),
                None => {}
            }
        }
        None
    }

    /// The recording as it would be if it ended now.
    fn snapshot(&mut self, scan: bool) -> Recording {
        let failures: Vec<_> =
            self.members.iter_mut().filter_map(|member| member.watch.catch_up(scan, self.writer)).collect();
        self.writer.flush();
        let mut copy = Writer::from(self.writer.recording().clone());
        failures.into_iter().for_each(|spot| copy.push(Entry::BlindSpot(spot)));
        self.members.iter().for_each(|member| member.watch.end_in(&mut copy));
        copy.into_recording()
    }
}
