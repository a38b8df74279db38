//! An HTTP proxy between a client and its gateway, which injects network faults.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// How long [`DisconnectPoint::DelayedRequest`] holds a request.
const REQUEST_DELAY: Duration = Duration::from_millis(150);

#[derive(Clone, Debug, PartialEq)]
pub enum NetworkMode {
    Healthy,
    /// Closes each connection when it receives a request.
    Down,
    /// Discards requests, and keeps their connections open.
    Unresponsive,
    /// Responds to every request with this status line and these headers.
    FixedResponse(String),
    /// Hides the gateway's extensions, so that it appears to offer only protocol 2.1.
    WithoutExtensions,
    /// Hides the extensions, and also the route that claims a batch.
    WithoutBatches,
    /// Disconnects every POST at this point.
    Disconnect(DisconnectPoint),
    /// Disconnects half of all POSTs, each at a random point.
    RandomDisconnects,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DisconnectPoint {
    BeforeCommit,
    /// Forwards the whole request, and closes both connections without waiting for the response.
    DuringCommit,
    AfterCommit,
    /// Disconnects the client, and forwards the request after a delay, so later ones overtake it.
    DelayedRequest,
}

pub const DISCONNECT_POINTS: [DisconnectPoint; 4] = [
    DisconnectPoint::BeforeCommit,
    DisconnectPoint::DuringCommit,
    DisconnectPoint::AfterCommit,
    DisconnectPoint::DelayedRequest,
];

struct State {
    mode: NetworkMode,
    rng: StdRng,
    request_heads: Vec<String>,
    disconnects: Vec<DisconnectPoint>,
}

#[derive(Clone)]
pub struct Network {
    pub url: String,
    gateway_address: String,
    state: Arc<Mutex<State>>,
}

impl Network {
    pub fn start(gateway_address: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = State {
            mode: NetworkMode::Healthy,
            rng: StdRng::seed_from_u64(6),
            request_heads: Vec::new(),
            disconnects: Vec::new(),
        };
        let network = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            gateway_address: gateway_address.into(),
            state: Arc::new(Mutex::new(state)),
        };
        let acceptor = network.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let network = acceptor.clone();
                thread::spawn(move || network.serve_connection(client));
            }
        });
        network
    }

    pub fn set_mode(&self, mode: NetworkMode) {
        self.state.lock().unwrap().mode = mode;
    }

    /// Returns the head of each request since the previous call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().request_heads)
    }

    /// Returns every disconnect that has been injected.
    pub fn list_disconnects(&self) -> Vec<DisconnectPoint> {
        self.state.lock().unwrap().disconnects.clone()
    }

    fn serve_connection(&self, mut client: TcpStream) -> io::Result<()> {
        use DisconnectPoint::*;
        use NetworkMode::*;
        loop {
            let mut request = HttpMessage::read_from(&mut client)?;
            let mode = self.record_request(&request.head);
            if mode == WithoutBatches {
                request.head = request.head.replace("/deliveries/claim-batch", "/unknown");
            }
            let forward_request = || {
                let mut gateway = TcpStream::connect(&self.gateway_address)?;
                request.write_to(&mut gateway).map(|()| gateway)
            };
            let fetch_response = || HttpMessage::read_from(&mut forward_request()?);
            match mode {
                Down | Disconnect(BeforeCommit) => return Ok(()),
                Unresponsive => {}
                FixedResponse(head) => {
                    write!(client, "HTTP/1.1 {head}\r\ncontent-length: 0\r\n\r\n")?;
                }
                Disconnect(DuringCommit) => return forward_request().map(drop),
                Disconnect(AfterCommit) => return fetch_response().map(drop),
                Disconnect(DelayedRequest) => {
                    client.shutdown(Shutdown::Both)?;
                    thread::sleep(REQUEST_DELAY);
                    return fetch_response().map(drop);
                }
                Healthy | RandomDisconnects => fetch_response()?.write_to(&mut client)?,
                WithoutExtensions | WithoutBatches => {
                    let mut response = fetch_response()?;
                    response.head = response.head.replace("x-agent-bridge-extensions", "x-other");
                    response.write_to(&mut client)?;
                }
            }
        }
    }

    /// Records a request, and returns the mode that applies to it.
    fn record_request(&self, head: &str) -> NetworkMode {
        let state = &mut *self.state.lock().unwrap();
        state.request_heads.push(head.into());
        let point = match state.mode {
            NetworkMode::Disconnect(point) => Some(point),
            NetworkMode::RandomDisconnects => {
                let index = state.rng.random_range(0..2 * DISCONNECT_POINTS.len());
                DISCONNECT_POINTS.get(index).copied()
            }
            _ => return state.mode.clone(),
        };
        let point = point.filter(|_| head.starts_with("POST"));
        state.disconnects.extend(point);
        point.map_or(NetworkMode::Healthy, NetworkMode::Disconnect)
    }
}

/// An HTTP/1.1 request or response whose body, if any, has a `content-length`.
pub struct HttpMessage {
    pub head: String,
    body: Vec<u8>,
}

impl HttpMessage {
    pub fn read_from(stream: &mut TcpStream) -> io::Result<Self> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            let mut byte = [0];
            stream.read_exact(&mut byte)?;
            head.push(byte[0].into());
        }
        let parse_length = |line: &str| line.strip_prefix("content-length: ")?.parse().ok();
        let mut body = vec![0; head.lines().find_map(parse_length).unwrap_or(0)];
        stream.read_exact(&mut body)?;
        Ok(Self { head, body })
    }

    fn write_to(&self, stream: &mut TcpStream) -> io::Result<()> {
        stream.write_all(&[self.head.as_bytes(), &self.body].concat())
    }
}
