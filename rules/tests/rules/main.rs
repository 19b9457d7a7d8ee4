//! The rules through their public interface, in one binary so that it links once.

mod adaptive;
mod addresses;
mod authentication;
#[cfg(feature = "redis")]
mod backends;
mod bans;
mod conditions;
mod conditions_in_two_steps;
mod files;
#[cfg(feature = "redis")]
mod fleet;
#[cfg(feature = "redis")]
mod fleet_reloads;
#[cfg(feature = "tonic")]
mod grpc;
mod keys;
#[cfg(feature = "tower")]
mod layer;
#[cfg(feature = "axum")]
mod layer_permits;
mod matching;
mod memory;
mod operations;
#[cfg(feature = "redis")]
mod permits;
#[cfg(feature = "redis")]
mod quotas;
#[cfg(feature = "redis")]
mod recipes;
mod reloads;
mod responses;
#[cfg(feature = "redis")]
mod scene;
mod short_way;
mod state_file;
mod support;
mod tickets;
#[cfg(feature = "redis")]
mod upgrade;
mod vectors;
