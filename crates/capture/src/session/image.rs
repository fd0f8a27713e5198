//! A program that a process runs or is about to run, and its ledger.

use super::function_cache::FunctionCache;
use super::options::Options;
use crate::blind;
use crate::functions::Functions;
use ledger::Header;
use process::{AttachError, Doorbell, Libraries, Program, SharedLedger};
use recording::BlindSpot;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub struct Image {
    pub program: Program,
    pub shared: SharedLedger,
    /// Those that its agent hooks in place.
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
    if let Some(most) = options.max_memory {
        header.max_memory.store(most, Relaxed);
    }
    functions.write(header);
    // An enabled service's agent has chosen already.
    if header.pid.load(Acquire) == 0 {
        options.rate.write(header);
    }
}

impl Image {
    fn of(program: Program, shared: SharedLedger, functions: Arc<Functions>) -> Self {
        Image {
            program,
            shared,
            functions,
            late: false,
            libraries: Libraries::default(),
            doorbell: None,
        }
    }

    /// One whose agent starts with the program, and finds its instructions in the ledger.
    pub fn new(
        program: Program,
        shared: SharedLedger,
        functions: Arc<Functions>,
        options: &Options,
    ) -> Self {
        let header = shared.ledger().header();
        instruct(header, &functions, options);
        let uncaught = process::uncaught_signals(&program);
        header.uncaught.fetch_or(uncaught, Relaxed);
        Image::of(program, shared, functions)
    }

    /// Puts the agent into a running process, or takes over the ledger that its own agent has made.
    pub fn attached(
        pid: u32,
        program: Program,
        cache: &mut FunctionCache,
        options: &Options,
    ) -> Result<Self, AttachError> {
        let functions = cache.of_program(&program, options);
        if let Some(shared) = process::adopt(pid) {
            return Ok(Image::new(program, shared, functions, options));
        }
        let mut libraries = Libraries::default();
        let allocators = cache.of_libraries(libraries.take_new(pid, None));
        let prepare = |header: &Header| {
            instruct(header, &functions, options);
            Functions::write_all(&allocators, header);
        };
        let shared = process::inject(pid, options.agents, program.platform, &prepare)?;
        let mut image = Image::of(program, shared, functions);
        image.late = true;
        image.libraries = libraries;
        Ok(image)
    }

    /// One whose agent an earlier recorder has instructed.
    pub fn resumed(
        program: Program,
        shared: SharedLedger,
        functions: Arc<Functions>,
        late: bool,
    ) -> Self {
        shared.ledger().header().abandoned.store(0, Release);
        let mut image = Image::of(program, shared, functions);
        image.late = late;
        image
    }

    /// Has the agent's requests wake the recorder. This starts a thread, so it waits for the first
    /// fork.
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
    pub fn blind_spots(&self, name: &str) -> Vec<BlindSpot> {
        let header = self.header();
        let mut spots = Vec::new();
        if let Some(function) = self.unhooked_allocator() {
            spots.push(blind::own_allocator(name, function));
        }
        if self.late {
            spots.push(blind::older_blocks());
        } else if header.layout.late.load(Relaxed) != 0 {
            spots.push(blind::started_late(name));
        }
        if header.check_stacks.load(Relaxed) != 0 {
            let equal = header.counts.stacks_equal.load(Relaxed);
            let different = header.counts.stacks_different.load(Relaxed);
            spots.push(blind::stack_check(equal, different));
        }
        spots
    }

    /// A function of an allocator that is built into the program, if that could not be hooked.
    fn unhooked_allocator(&self) -> Option<&str> {
        let header = self.header();
        // A forked child has its parent's hooks, of which its own ledger says nothing.
        if header.layout.is_fork() || self.functions.is_allocator_hooked(header) {
            return None;
        }
        let defines_malloc = header.layout.own_allocator.load(Relaxed) != 0;
        let by_symbols = self.functions.allocator();
        by_symbols.or(defines_malloc.then_some("malloc"))
    }
}

impl Drop for Image {
    /// Tells the agent that no request will be answered any more.
    fn drop(&mut self) {
        self.header().abandoned.store(1, Release);
    }
}
