//! The NVTX tool: turns the ranges and marks of C, C++, Python and CUDA's libraries into scopes.
//!
//! | Module | Job |
//! |---|---|
//! | `abi` | Fills a client's function tables, and decodes the arguments of its calls |
//! | `event` | The decoded arguments of a call |
//! | `names` | Domains, categories and registered strings, and the site that each title stands for |
//! | `open` | A thread's open ranges |
//! | `ranges` | The calls for ranges and marks |
//! | `xla` | Reads XLA's titles as the ops of a program |

mod abi;
mod event;
mod names;
mod open;
mod ranges;
mod xla;
