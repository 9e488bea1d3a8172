//! Names for the traces that captures and flight recorders leave in a folder.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::protocol::Identity;

/// `rank3-node1-4711`. The host's name may come from the network, so only plain characters stay.
pub(crate) fn stem(Identity { host, pid, rank }: &Identity) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let host: String = host.chars().take(64).map(plain).collect();
    format!("{}{host}-{pid}", rank.map_or(String::new(), |rank| format!("rank{rank}-")))
}

/// Makes `STEM.kscope`, or else `STEM-2.kscope` and so on. It never overwrites.
pub(crate) fn create(folder: &Path, stem: &str) -> io::Result<(PathBuf, File)> {
    let mut path = folder.join(format!("{stem}.kscope"));
    let mut copy = 1_u64;
    loop {
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => copy += 1,
            created => return created.map(|file| (path, file)),
        }
        path = folder.join(format!("{stem}-{copy}.kscope"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_name_cannot_lead_out_of_the_folder() {
        let identity = Identity { host: "../a\\b\n".into(), pid: 7, rank: Some(3) };
        assert_eq!(stem(&identity), "rank3-___a_b_-7");
    }
}
