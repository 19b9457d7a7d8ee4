//! The shared tier, on real servers. They come from `PATH`: see `scripts/need`.

#![cfg(unix)]

mod bans;
mod calls;
mod cluster;
mod common;
mod credentials;
mod leases;
mod maintenance;
mod model;
mod outages;
mod parity;
mod permits;
mod proxy;
mod quotas;
mod recovery;
mod scripts;
mod servers;
mod settings;
mod slow;
mod storage;
mod tls;
mod topologies;
mod under_load;
