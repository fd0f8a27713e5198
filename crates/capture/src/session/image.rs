//! A program that a process runs or is about to run, and its ledger.

use super::Options;
use super::roster::Roster;
use crate::blind;
use crate::functions::Functions;
use ledger::Header;
use process::{Doorbell, Libraries, Program, SharedLedger};
use recording::BlindSpot;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub struct Image {
    pub program: Program,
    pub shared: SharedLedger,
    pub functions: Arc<Functions>,
    /// Whether the program had begun before its agent did.
    pub late: bool,
    /// Those that an attach found, until the recorder has them.
    pub libraries: Libraries,
    doorbell: Option<Doorbell>,
}

/// Tells an agent that has not started yet what to do.
fn instruct(header: &Header, functions: &Functions, options: &Options) {
    header
        .check_stacks
        .store(options.check_stacks.into(), Relaxed);
    header.trace.store(options.trace.into(), Relaxed);
    header.follow.store(options.follow.into(), Relaxed);
    options
        .max_memory
        .inspect(|most| header.max_memory.store(*most, Relaxed));
    functions.write(header);
    // An enabled service's agent has chosen already.
    if header.pid.load(Acquire) == 0 {
        options.rate.write(header);
    }
}

impl Image {
    pub fn new(
        program: Program,
        shared: SharedLedger,
        functions: Arc<Functions>,
        options: &Options,
    ) -> Self {
        instruct(shared.ledger().header(), &functions, options);
        shared
            .ledger()
            .header()
            .uncaught
            .fetch_or(process::uncaught_signals(&program), Relaxed);
        Image {
            program,
            shared,
            functions,
            late: false,
            libraries: Libraries::default(),
            doorbell: None,
        }
    }

    /// Puts the agent into a running process, or takes over the ledger that its own agent has made.
    pub fn attached(
        pid: u32,
        program: Program,
        roster: &mut Roster,
        options: &Options,
    ) -> Result<Self, String> {
        let functions = roster.functions(&program, options);
        if let Some(shared) = process::adopt(pid) {
            return Ok(Image::new(program, shared, functions, options));
        }
        let mut libraries = Libraries::default();
        let allocators = roster.allocators(libraries.take_new(pid, None));
        let prepare = |header: &Header| {
            instruct(header, &functions, options);
            Functions::write_all(&allocators, header);
        };
        let shared = process::inject(pid, options.agents, program.platform, &prepare)?;
        Ok(Image {
            program,
            shared,
            functions,
            late: true,
            libraries,
            doorbell: None,
        })
    }

    /// One whose agent an earlier recorder has instructed.
    pub fn resumed(
        program: Program,
        shared: SharedLedger,
        functions: Arc<Functions>,
        late: bool,
    ) -> Self {
        shared.ledger().header().abandoned.store(0, Release);
        Image {
            program,
            shared,
            functions,
            late,
            libraries: Libraries::default(),
            doorbell: None,
        }
    }

    /// Has the agent's requests wake the recorder. This starts a thread, so it waits for the first fork.
    pub fn listen(mut self) -> Self {
        if self.doorbell.is_none() && self.program.obstacle.is_none() {
            self.doorbell = Some(Doorbell::listen(&self.shared));
        }
        self
    }

    pub fn header(&self) -> &Header {
        self.shared.ledger().header()
    }

    /// The ledger, if the program can take the agent.
    pub fn ledger(&self) -> Option<&SharedLedger> {
        self.program.obstacle.is_none().then_some(&self.shared)
    }

    pub fn agent_started(&self) -> bool {
        self.header().pid.load(Acquire) != 0
    }

    /// What its agent cannot see, whatever the program does.
    pub fn blind_spots(&self, name: &str) -> impl Iterator<Item = BlindSpot> + use<> {
        let header = self.header();
        let own = self
            .functions
            .allocator()
            .or((header.layout.own_allocator.load(Relaxed) != 0).then_some("malloc"));
        let unhooked =
            own.filter(|_| !header.layout.is_fork() && !self.functions.is_allocator_hooked(header));
        let [equal, different] = [&header.counts.stacks_equal, &header.counts.stacks_different]
            .map(|count| count.load(Relaxed));
        let spots = [
            unhooked.map(|function| blind::own_allocator(name, function)),
            self.late.then(blind::older_blocks),
            (!self.late && header.layout.late.load(Relaxed) != 0)
                .then(|| blind::started_late(name)),
            (header.check_stacks.load(Relaxed) != 0).then(|| blind::stack_check(equal, different)),
        ];
        spots.into_iter().flatten()
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        self.header().abandoned.store(1, Release);
    }
}
