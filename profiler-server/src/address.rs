//! Addresses as people write them: `9012`, `node1:9012`, `[::1]:9012`, `node1:9012-9019`.

use std::fmt;
use std::net::Ipv6Addr;

/// A longer range is a mistake, not a machine's processes.
const MAX_RANGE: u16 = 1024;

/// A host, which is not yet resolved, and a port.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    /// The port.
    pub port: u16,
}

impl Address {
    /// Parses `[HOST:]PORT[-LAST]` into an address for each port. No host means 127.0.0.1.
    pub fn parse_range(text: &str) -> Result<Vec<Self>, String> {
        let text = text.trim();
        let (host, ports) = text.rsplit_once(':').unwrap_or(("", text));
        let in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(inner) if inner.parse::<Ipv6Addr>().is_ok() => inner,
            None if host.is_empty() => "127.0.0.1",
            None if host.chars().all(in_name) => host,
            _ => return Err("expected a host name, an IPv4 address or [an IPv6 address]".into()),
        };
        let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
        let (Ok(first), Ok(last)) = (first.parse::<u16>(), last.parse::<u16>()) else {
            return Err("expected PORT or HOST:PORT, with a port up to 65535".into());
        };
        if last.checked_sub(first).is_none_or(|more| more >= MAX_RANGE) {
            return Err(format!("a range runs upwards, over at most {MAX_RANGE} ports"));
        }
        Ok((first..=last).map(|port| Self { host: host.into(), port }).collect())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> Vec<String> {
        Address::parse_range(text).unwrap().iter().map(Address::to_string).collect()
    }

    #[test]
    fn a_missing_host_is_loopback() {
        for text in ["9012", ":9012", " 9012\n"] {
            assert_eq!(parsed(text), ["127.0.0.1:9012"]);
        }
    }

    #[test]
    fn a_range_includes_both_ends() {
        assert_eq!(parsed("node-1:65534-65535"), ["node-1:65534", "node-1:65535"]);
        assert_eq!(parsed("[::1]:1-2"), ["[::1]:1", "[::1]:2"]);
    }

    #[test]
    fn malformed_addresses_are_refused() {
        for text in ["", "node", "::1", "[node]:1", "a:65536", "a:9-8", "1-2000", "http://a:1"] {
            assert!(Address::parse_range(text).is_err(), "{text}");
        }
    }
}
