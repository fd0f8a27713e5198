//! Serves the commands that another unbury sends to the recorder of a process.

use super::family::Family;
use super::observer::Observer;
use crate::control::{Client, Command, Server};
use process::Rate;
use recording::{Entry, Recording, Writer};

/// A sampling rate was asked for where all is tracked.
#[derive(Debug, thiserror::Error)]
#[error(
    "every allocation of process {pid} is tracked, and that cannot be undone; \
     detach, and attach with --sample"
)]
struct NotSampling {
    pid: u32,
}

impl<O: Observer> Family<'_, O> {
    /// Answers the commands that are waiting. Returns the client of one that ends the session.
    pub fn serve_commands(&mut self) -> Option<Client> {
        for index in 0..self.members.len() {
            let member = &mut self.members[index];
            let Some((command, client)) = member.server.as_mut().and_then(Server::accept) else {
                continue;
            };
            let is_named = !member.execution.is_descendant();
            match command {
                Command::Detach if self.context.attached && is_named => return Some(client),
                Command::Detach => client.send_outcome(member.execution.let_go(self.writer)),
                Command::Rate(rate) => client.send_outcome(self.set_rate(index, rate)),
                Command::File => {
                    let path = self.writer.path();
                    client.send_path(path.and_then(|path| std::path::absolute(path).ok()));
                }
                Command::Snapshot => client.send_recording(&self.snapshot(false)),
                Command::Scan => client.send_recording(&self.snapshot(true)),
            }
        }
        None
    }

    /// The rate of the process that the user named is that of its descendants too.
    fn set_rate(&mut self, index: usize, rate: Rate) -> Result<(), NotSampling> {
        let member = &self.members[index];
        let was_sampling = member.execution.recorder.set_rate(rate);
        if !was_sampling && rate != Rate::Exact {
            return Err(NotSampling { pid: member.pid });
        }
        if !member.execution.is_descendant() {
            self.context.options.rate = rate;
            for member in &self.members {
                member.execution.recorder.set_rate(rate);
            }
        }
        Ok(())
    }

    /// The recording as it would be if it ended now, after a `scan` if that is set.
    fn snapshot(&mut self, scan: bool) -> Recording {
        let mut failed_scans = Vec::new();
        for member in &mut self.members {
            failed_scans.extend(member.execution.catch_up(scan, self.writer));
        }
        self.writer.flush();
        let mut copy = Writer::from(self.writer.recording().clone());
        for spot in failed_scans {
            copy.push(Entry::BlindSpot(spot));
        }
        for member in &self.members {
            member.execution.end_in(&self.context, &mut copy);
        }
        self.context.listing.conclude(&mut copy);
        copy.into_recording()
    }
}
