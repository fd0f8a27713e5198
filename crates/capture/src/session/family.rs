//! Takes turns between a session's processes, and serves other unbury commands.

use super::member::{Member, News};
use super::workers::Workers;
use super::{Context, Observer};
use crate::blind;
use crate::control::{Client, Command};
use process::Rate;
use recording::{End, Entry, Recording, Writer};
use std::time::{Duration, Instant};

/// The longest that a command from another unbury waits to be noticed.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);
/// How long children may take to end after the program has. Even the system's programs may yet start the user's.
const GRACE: Duration = Duration::from_secs(2);
/// A shorter wait for a daemon is not worth a word.
const SILENT_WAIT: Duration = Duration::from_millis(300);
/// A program that ends this soon may have been run only to start a daemon.
const LAUNCH: Duration = Duration::from_secs(10);

pub struct Family<'a, O> {
    /// The processes that are running. The one that the user named is the first, until it ends.
    pub members: Vec<Member>,
    /// After an attach, until they are all among those.
    pub workers: Option<Workers>,
    pub context: Context,
    pub writer: &'a mut Writer,
    pub observer: &'a O,
}

/// The end of the process that the user named.
struct Ended {
    end: End,
    at: Instant,
    was_launch: bool,
    is_announced: bool,
}

impl<O: Observer> Family<'_, O> {
    /// Records until the first member has ended and no other is worth waiting for, or until it is let go.
    pub fn record(mut self, duration: Option<Duration>) -> End {
        let mut start = Instant::now();
        let (mut ended, mut leaving) = (None::<Ended>, None);
        loop {
            let rings = process::rings();
            if let Some(end) = self.attend() {
                ended = Some(Ended {
                    end,
                    at: Instant::now(),
                    was_launch: start.elapsed() < LAUNCH,
                    is_announced: false,
                });
                if !self.members.is_empty() {
                    process::catch_interrupts();
                }
            }
            let is_gathering = self.gather(process::interrupted());
            if is_gathering {
                // Each is watched for as long as the user asked.
                start = Instant::now();
            }
            let is_stopped =
                || process::interrupted() || duration.is_some_and(|limit| start.elapsed() >= limit);
            let is_over = match &mut ended {
                Some(ended) => !self.lingers(ended) || is_stopped(),
                None => {
                    self.context.attached
                        && self.members[0].watch.announced_end().is_none()
                        && is_stopped()
                }
            };
            if is_over {
                self.gather(true);
                ended
                    .iter()
                    .filter(|ended| !ended.is_announced)
                    .for_each(|_| self.note_survivors());
                self.let_go(self.context.options.scan_live);
                break;
            }
            // A first snapshot must have every worker.
            if !is_gathering && let Some(client) = self.serve() {
                leaving = Some((client, self.let_go(false)));
                break;
            }
            let rests = self
                .members
                .iter_mut()
                .map(|member| member.poll(&mut self.context, self.writer));
            let rest = rests.fold(LONGEST_SLEEP, Duration::min);
            self.observer.recorded(self.writer);
            process::sleep(rings, if is_gathering { Duration::ZERO } else { rest });
        }
        // Once `detach` returns, the process must be free for another attach.
        self.members
            .iter_mut()
            .for_each(|member| member.server = None);
        if let Some((client, error)) = leaving {
            client.reply(error.map_or(Ok(None), Err));
        }
        for member in std::mem::take(&mut self.members) {
            member.finish(&mut self.context, self.writer);
        }
        self.context.roster.conclude(self.writer);
        self.writer.flush();
        ended.map_or(End::Running, |ended| ended.end)
    }

    /// Returns the end of the process that the user named, when that comes.
    fn attend(&mut self) -> Option<End> {
        let attend =
            |member: &mut Member| member.attend(&mut self.context, self.writer, self.observer);
        for News { born, cancelled } in self.members.iter_mut().map(attend).collect::<Vec<_>>() {
            self.members.retain(|member| {
                Some(member.pid) != cancelled
                    || member.watch.descent.is_none()
                    || member.watch.is_listed()
            });
            let listed = self
                .members
                .iter_mut()
                .find(|member| Some(member.pid) == cancelled && member.watch.descent.is_some());
            listed
                .into_iter()
                .for_each(|member| member.end = Some(End::Vanished));
            self.members.extend(born);
        }
        let mut own_end = None;
        for member in self.members.extract_if(.., |member| member.end.is_some()) {
            let is_named = member.watch.descent.is_none();
            own_end = Some(member.finish(&mut self.context, self.writer))
                .filter(|_| is_named)
                .or(own_end);
        }
        own_end
    }

    /// Whether to go on with the processes that have outlived the program.
    fn lingers(&self, ended: &mut Ended) -> bool {
        let waited = ended.at.elapsed();
        if self.members.is_empty()
            || self
                .context
                .options
                .linger
                .is_some_and(|limit| waited >= limit)
        {
            return false;
        }
        let is_daemon = |member: &&Member| {
            let program = &member.watch.image.program;
            let is_launched =
                || ended.was_launch && process::is_daemon(member.pid, program.is_systems);
            ended.end == End::Exited(0)
                && !program.is_shell
                && (member.is_original || is_launched())
        };
        let awaited = self
            .context
            .options
            .linger
            .and(self.members.first())
            .or_else(|| self.members.iter().find(is_daemon));
        if let Some(member) = awaited
            .filter(|_| waited > SILENT_WAIT && !std::mem::replace(&mut ended.is_announced, true))
        {
            self.observer
                .waiting(&member.watch.image.program.name(), member.pid);
        }
        awaited.is_some() || waited < GRACE
    }

    fn note_survivors(&mut self) {
        for member in &self.members {
            let program = &member.watch.image.program;
            // What a shell goes on to run is not known.
            let may_hide_a_leak = !program.is_systems || program.is_shell;
            self.writer.push(Entry::BlindSpot(blind::outlived(
                &program.name(),
                member.pid,
                may_hide_a_leak,
            )));
        }
    }

    /// Takes in the next of the workers that are older than the attach. False once there is none.
    fn gather(&mut self, is_over: bool) -> bool {
        let Some(workers) = &mut self.workers else {
            return false;
        };
        let goes_on = !is_over && workers.step(&mut self.members, &mut self.context, self.writer);
        if let Some(workers) = self.workers.take_if(|_| !goes_on) {
            workers.conclude(&self.members, &self.context, self.writer);
        }
        goes_on
    }

    /// Takes the hooks out of all that still run. Returns why not, if that failed.
    fn let_go(&mut self, scan: bool) -> Option<String> {
        let errors = self.members.iter_mut().filter_map(|member| {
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
            let is_named = self.members[index].watch.descent.is_none();
            match self.members[index]
                .server
                .as_mut()
                .and_then(|server| server.accept())
            {
                Some((Command::Detach, client)) if self.context.attached && is_named => {
                    return Some(client);
                }
                Some((Command::Detach, client)) => client.reply(
                    self.members[index]
                        .watch
                        .let_go(self.writer)
                        .map_or(Ok(None), Err),
                ),
                Some((Command::Rate(rate), client)) => {
                    client.reply(self.set_rate(index, rate).map(|()| None))
                }
                Some((Command::File, client)) => client.name_file(
                    self.writer
                        .path()
                        .and_then(|path| std::path::absolute(path).ok()),
                ),
                Some((command, client)) => {
                    client.reply(Ok(Some(self.snapshot(command == Command::Scan))))
                }
                None => {}
            }
        }
        None
    }

    /// The rate of the process that the user named is that of its descendants too.
    fn set_rate(&mut self, index: usize, rate: Rate) -> Result<(), String> {
        let Member { watch, pid, .. } = &self.members[index];
        if !watch.recorder.set_rate(rate) && rate != Rate::Exact {
            return Err(format!(
                "every allocation of process {pid} is tracked, and that cannot be undone; detach, and attach with --sample"
            ));
        }
        if watch.descent.is_none() {
            self.context.options.rate = rate;
            self.members
                .iter()
                .for_each(|member| _ = member.watch.recorder.set_rate(rate));
        }
        Ok(())
    }

    /// The recording as it would be if it ended now.
    fn snapshot(&mut self, scan: bool) -> Recording {
        let failures: Vec<_> = self
            .members
            .iter_mut()
            .filter_map(|member| member.watch.catch_up(scan, self.writer))
            .collect();
        self.writer.flush();
        let mut copy = Writer::from(self.writer.recording().clone());
        failures
            .into_iter()
            .for_each(|spot| copy.push(Entry::BlindSpot(spot)));
        self.members
            .iter()
            .for_each(|member| member.watch.end_in(&self.context, &mut copy));
        self.context.roster.conclude(&mut copy);
        copy.into_recording()
    }
}
