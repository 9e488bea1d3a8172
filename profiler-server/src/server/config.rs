//! Where a server listens, and for whom.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;
use std::{fmt, io};

use crate::address::Address;

/// A server's options.
#[derive(Clone)]
pub struct Config {
    /// What clients must present.
    pub token: Option<String>,
    /// Whether an address other than loopback may go without a token.
    pub insecure: bool,
    /// The longest capture.
    pub max_duration: Duration,
    /// How long a client may stay silent, or leave data unread.
    pub client_timeout: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            token: None,
            insecure: false,
            max_duration: Duration::from_secs(600),
            client_timeout: Duration::from_secs(10),
        }
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("token", &self.token.as_ref().map(|_| "<hidden>"))
            .field("insecure", &self.insecure)
            .field("max_duration", &self.max_duration)
            .field("client_timeout", &self.client_timeout)
            .finish()
    }
}

impl Config {
    /// The socket that `text` means for this local rank, if these options allow it.
    pub(super) fn socket(&self, text: &str, local_rank: u32) -> io::Result<SocketAddr> {
        let invalid = |message: String| io::Error::new(io::ErrorKind::InvalidInput, message);
        let [Address { host, port }] = &Address::parse_range(text).map_err(invalid)?[..] else {
            return Err(invalid("give the first port only: each local rank takes the next".into()));
        };
        let offset = if *port == 0 { 0 } else { local_rank };
        let port = u16::try_from(offset.saturating_add((*port).into()))
            .map_err(|_| invalid(format!("local rank {local_rank} needs a port above 65535")))?;
        let socket = ((host.as_str(), port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6))
            .ok_or_else(|| invalid("the host has no address".into()))?;
        if !socket.ip().to_canonical().is_loopback() && self.token.is_none() && !self.insecure {
            let message = "other machines could reach it. Listen on 127.0.0.1 and tunnel, set a \
                token (KERNSCOPE_TOKEN), or choose to go without one (KERNSCOPE_INSECURE=1).";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
        }
        Ok(socket)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXPOSED: [&str; 4] = ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "[::ffff:192.0.2.1]:1"];

    #[test]
    fn only_loopback_is_allowed_by_default() {
        for text in ["1", "127.0.0.1:1", "127.1.2.3:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert!(Config::default().socket(text, 0).is_ok(), "{text}");
        }
        for text in EXPOSED {
            let error = Config::default().socket(text, 0).unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::PermissionDenied, "{text}");
        }
    }

    #[test]
    fn a_token_or_an_explicit_choice_allows_other_addresses() {
        let with_token = Config { token: Some("secret".into()), ..Config::default() };
        assert!(!format!("{with_token:?}").contains("secret"));
        for config in [with_token, Config { insecure: true, ..Config::default() }] {
            assert!(EXPOSED.iter().all(|text| config.socket(text, 0).is_ok()));
        }
    }

    #[test]
    fn each_local_rank_takes_the_next_port() {
        let port = |text, rank| Config::default().socket(text, rank).map(|socket| socket.port());
        assert_eq!(port("9012", 3).unwrap(), 9015);
        assert_eq!(port("0", 3).unwrap(), 0);
        assert!(port("65535", 1).is_err() && port("1", u32::MAX).is_err());
        assert!(port("9012-9019", 0).is_err());
    }
}
