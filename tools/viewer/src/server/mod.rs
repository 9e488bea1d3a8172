//! Serving a timeline to the page, on loopback.

mod http;
mod routes;

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;
use std::{io, thread};

use self::http::{Request, Response};
use self::routes::Routes;
use crate::Timeline;

/// A connection that is silent for this long is dropped.
const TIMEOUT: Duration = Duration::from_secs(30);

/// How long to wait for connections to end when there are too many to accept another.
const BACK_OFF: Duration = Duration::from_millis(50);

/// A listening socket. It is bound before the trace is read, so that a taken port fails at once.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
}

impl Server {
    /// Listens on this port of `127.0.0.1`. For port 0, the system picks one.
    pub fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        Ok(Self { address: listener.local_addr()?, listener })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers requests until the process ends.
    pub fn serve(&self, timeline: &Timeline) -> ! {
        let routes = &Routes::new(timeline);
        thread::scope(|scope| {
            loop {
                // A browser opens connections that it may never use, so each has its own thread.
                let started = self.listener.accept().and_then(|(stream, _)| {
                    thread::Builder::new()
                        .spawn_scoped(scope, move || handle_connection(&stream, routes))
                });
                if started.is_err() {
                    thread::sleep(BACK_OFF);
                }
            }
        })
    }
}

fn handle_connection(stream: &TcpStream, routes: &Routes<'_>) -> io::Result<()> {
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    stream.set_nodelay(true)?;
    let response = match Request::read(stream)? {
        None => Response::bad_request("That is no HTTP request."),
        Some(request) if !is_from_own_origin(&request) => {
            Response::refusal("403 Forbidden", "This server answers only its own page.")
        }
        Some(request) if request.method != "GET" => {
            Response::refusal("405 Method Not Allowed", "This server answers only GET.")
        }
        Some(request) => {
            routes.answer(&request).unwrap_or_else(|refusal| refusal).of_trace(routes.trace_id)
        }
    };
    response.write(stream)
}

/// Keeps other sites' pages out, even one whose name has been pointed at this machine. Any port
/// will do, since a tunnel may change it.
fn is_from_own_origin(request: &Request) -> bool {
    let host = request.header("host").unwrap_or("");
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = with_port.map_or(host, |(name, _)| name).to_ascii_lowercase();
    // A link from anywhere may lead to the page, which holds nothing of the trace.
    let is_link = request.path == "/" && request.header("sec-fetch-dest") == Some("document");
    let site = request.header("sec-fetch-site");
    matches!(&*name, "127.0.0.1" | "localhost" | "[::1]")
        && request.header("origin").is_none_or(|origin| origin == format!("http://{host}"))
        && (is_link || matches!(site, None | Some("same-origin" | "none")))
}
