//! The engine's decisions with no socket: under a seeded simulation, and under loom.

mod callers;
mod clock;
mod models;
mod simulation;
mod transfers;
