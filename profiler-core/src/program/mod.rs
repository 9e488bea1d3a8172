//! The program table: names inside compiled programs.
