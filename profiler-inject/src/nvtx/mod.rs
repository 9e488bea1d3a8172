//! The NVTX tool: turns the ranges and marks of C, C++, Python and CUDA's libraries into scopes.
//!
//! | Module | Job |
//! |---|---|
//! | `abi` | Fills a client's function tables, and decodes the arguments of its calls |
//! | `names` | Domains, categories and registered strings, and the site that each title stands for |
//! | `ranges` | Each thread's open ranges |
//! | `xla` | Reads XLA's titles as the ops of a program |

mod abi;
mod names;
mod ranges;
mod xla;
