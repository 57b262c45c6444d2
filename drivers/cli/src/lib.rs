//! The flags that `shakedown` and the programs on the ranks share.

pub mod case;
pub mod choice;
pub mod comm;
pub mod nested;
pub mod replay;
pub mod solve;
