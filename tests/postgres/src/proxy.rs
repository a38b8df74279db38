//! A TCP proxy between a node and its server, which injects network faults.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::Server;

/// The size of PostgreSQL's Sync message, which ends a statement and lets it commit.
const SYNC_BYTES: usize = 5;

/// A fault that is applied to one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The connection closes before the server receives the request.
    LoseRequest,
    /// The server executes the request, and the connection closes before the reply.
    LoseReply,
    /// Like `LoseReply`, and then every connection fails until [`Proxy::set_upstream`] is called.
    LoseReplyAndServer,
    /// The request arrives without its Sync message, and the connection stays open.
    Stall,
}

pub struct Proxy {
    port: u16,
    state: Arc<ProxyState>,
}

struct ProxyState {
    /// Zero makes the proxy close every connection.
    server_port: AtomicU16,
    pending_faults: Mutex<Vec<(String, Fault)>>,
    blocked_markers: Mutex<Vec<String>>,
}

impl Proxy {
    pub fn start(server: &Server) -> Self {
        Self::start_for_port(server.port())
    }

    /// Starts a proxy for any server on the loopback port `port`.
    pub fn start_for_port(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(ProxyState {
            server_port: port.into(),
            pending_faults: Mutex::default(),
            blocked_markers: Mutex::default(),
        });
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: state.clone() };
        thread::spawn(move || {
            for node in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || state.forward_requests(node));
            }
        });
        proxy
    }

    /// Returns `url` with this proxy's address in place of the server's.
    pub fn rewrite_url(&self, url: &str) -> String {
        let (login, rest) = url.split_once('@').unwrap();
        format!("{login}@127.0.0.1:{}/{}", self.port, rest.split_once('/').unwrap().1)
    }

    /// Forwards new connections to `server`.
    pub fn set_upstream(&self, server: &Server) {
        self.set_upstream_port(server.port());
    }

    /// Forwards new connections to `port`, or closes them if it is zero.
    pub fn set_upstream_port(&self, port: u16) {
        self.state.server_port.store(port, SeqCst);
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Applies `fault` to the next request that contains `marker`.
    pub fn inject_fault(&self, marker: &str, fault: Fault) {
        self.state.pending_faults.lock().unwrap().push((marker.into(), fault));
    }

    /// Applies [`Fault::LoseRequest`] to every request that contains `marker`.
    pub fn block_requests(&self, marker: &str) {
        self.state.blocked_markers.lock().unwrap().push(marker.into());
    }

    /// Whether every injected fault has been applied to a request.
    pub fn has_triggered_all_faults(&self) -> bool {
        self.state.pending_faults.lock().unwrap().is_empty()
    }
}

impl ProxyState {
    fn forward_requests(&self, mut node: TcpStream) -> io::Result<()> {
        let mut server = match self.server_port.load(SeqCst) {
            0 => return Ok(()),
            port => TcpStream::connect(("127.0.0.1", port))?,
        };
        node.set_nodelay(true).and(server.set_nodelay(true))?;
        let drops_replies = Arc::new(AtomicBool::new(false));
        thread::spawn({
            let server = server.try_clone()?;
            let node = node.try_clone()?;
            let drops_replies = drops_replies.clone();
            move || forward_replies(server, node, &drops_replies)
        });
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = node.read(&mut buffer).unwrap_or(0) {
            let request = &buffer[..length];
            // Without an upstream port, existing connections also fail.
            let is_unreachable = self.server_port.load(SeqCst) == 0;
            match self.take_fault(request).or(is_unreachable.then_some(Fault::LoseRequest)) {
                None => server.write_all(request)?,
                Some(Fault::LoseRequest) => break,
                Some(fault @ (Fault::LoseReply | Fault::LoseReplyAndServer)) => {
                    if fault == Fault::LoseReplyAndServer {
                        self.server_port.store(0, SeqCst);
                    }
                    drops_replies.store(true, SeqCst);
                    server.write_all(request)?;
                }
                Some(Fault::Stall) => {
                    server.write_all(&request[..length - SYNC_BYTES])?;
                    // The server's connection stays open after the node's timeout.
                    return io::copy(&mut node, &mut io::sink()).map(drop);
                }
            }
        }
        server.shutdown(Shutdown::Both)
    }

    fn take_fault(&self, request: &[u8]) -> Option<Fault> {
        let mut pending_faults = self.pending_faults.lock().unwrap();
        let has_marker =
            |marker: &str| request.windows(marker.len()).any(|window| window == marker.as_bytes());
        if self.blocked_markers.lock().unwrap().iter().any(|marker| has_marker(marker)) {
            return Some(Fault::LoseRequest);
        }
        let index = pending_faults.iter().position(|(marker, _)| has_marker(marker))?;
        Some(pending_faults.remove(index).1)
    }
}

fn forward_replies(mut server: TcpStream, mut node: TcpStream, drops_replies: &AtomicBool) {
    let mut buffer = vec![0; 1 << 16];
    while let length @ 1.. = server.read(&mut buffer).unwrap_or(0) {
        if drops_replies.load(SeqCst) || node.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = node.shutdown(Shutdown::Both);
}
