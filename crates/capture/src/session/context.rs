//! What all processes of a session share.

use super::function_cache::FunctionCache;
use super::image::Image;
use super::listing::Listing;
use super::options::Options;
use crate::headroom::Groups;
use crate::recorder::{FrameQueries, Interner};
use process::{Follower, Program, SharedLedger};

pub struct Context {
    pub options: Options,
    /// Whether the process that the user named was running before the session.
    pub attached: bool,
    pub follower: Follower,
    pub functions: FunctionCache,
    pub listing: Listing,
    pub interner: Interner,
    pub frame_queries: FrameQueries,
    pub groups: Groups,
}

impl Context {
    pub fn new(
        options: Options,
        attached: bool,
        follower: Follower,
        functions: FunctionCache,
    ) -> Self {
        Context {
            options,
            attached,
            follower,
            functions,
            listing: Listing::default(),
            interner: Interner::default(),
            frame_queries: FrameQueries::default(),
            groups: Groups::default(),
        }
    }

    /// Prepares a ledger for a program that is about to start.
    pub fn image(&mut self, program: Program, shared: SharedLedger) -> Image {
        let functions = self.functions.of_program(&program, &self.options);
        Image::new(program, shared, functions, &self.options)
    }
}
