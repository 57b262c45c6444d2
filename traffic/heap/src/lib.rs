//! Preloaded only under `--verify`, this library notes the size of each block from `malloc`, so
//! that the recorder can tell a buffer that runs past its end. It moves and changes no block.

mod blocks;
mod hooks;
