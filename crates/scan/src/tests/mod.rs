//! Scans of heaps that are built in memory.

mod blocks;
mod brute_force;
mod classes;
mod graph;
mod heap;
mod weak;
