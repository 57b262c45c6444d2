//! What a host may have too little of.

use protocol::probe::Inventory;

use super::contract::Contract;
use super::hosts::memory_gib;

/// Firmware and the kernel reserve a little more on some hosts; a missing module takes far more.
pub const MEMORY_TOLERANCE: f64 = 0.02;

pub struct Size {
    /// In a contract.
    pub key: &'static str,
    pub unit: &'static str,
    pub tolerance: f64,
    pub of: fn(&Inventory) -> f64,
    pub promised: fn(&Contract) -> Option<f64>,
}

pub const SIZES: [Size; 3] = [
    Size {
        key: "cores",
        unit: "cores",
        tolerance: 0.0,
        of: |host| host.cores.into(),
        promised: |contract| contract.cores.map(f64::from),
    },
    Size {
        key: "memory-gib",
        unit: "GiB of memory",
        tolerance: MEMORY_TOLERANCE,
        of: memory_gib,
        promised: |contract| contract.memory_gib,
    },
    Size {
        key: "gpus",
        unit: "GPUs",
        tolerance: 0.0,
        of: |host| host.gpus.len() as f64,
        promised: |contract| contract.gpus.map(f64::from),
    },
];
