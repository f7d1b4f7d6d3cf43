//! Stands between S3 and its clients, so that a fault can start at a chosen request.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// A method, and a part of a path.
type Request = (&'static str, &'static str);

#[derive(Clone, Copy, PartialEq)]
enum State {
    Up,
    Stalling(Request),
    FailingAt(Request),
    Down,
}

pub struct Relay {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Relay {
    pub fn start(host: &str, server: String) -> Self {
        let listener = TcpListener::bind((host, 0)).unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), state: Arc::new(Mutex::new(State::Up)) };
        let state = relay.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(&server) else { continue };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to, state) = (from.try_clone().unwrap(), to.try_clone().unwrap(), state.clone());
                    thread::spawn(move || {
                        let _ = pass(&from, &to, &state);
                        let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
                    });
                }
            }
        });
        relay
    }

    fn set(&self, state: State) {
        *self.state.lock().unwrap() = state;
    }

    /// Such requests get no answer until [`Self::restore`].
    pub fn stall(&self, request: Request) {
        self.set(State::Stalling(request));
    }

    /// Every connection breaks, from partway through the next such request until [`Self::restore`].
    pub fn fail_at(&self, request: Request) {
        self.set(State::FailingAt(request));
    }

    pub fn is_down(&self) -> bool {
        *self.state.lock().unwrap() == State::Down
    }

    pub fn restore(&self) {
        self.set(State::Up);
    }
}

fn pass(mut from: &TcpStream, mut to: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let (mut buffer, now) = (vec![0; 1 << 16], || *state.lock().unwrap());
    to.set_nodelay(true)?;
    while let length @ 1.. = from.read(&mut buffer)? {
        let bytes = &buffer[..length];
        let opens = |(method, path): Request| {
            bytes.starts_with(method.as_bytes())
                && String::from_utf8_lossy(bytes).lines().next().unwrap().contains(path)
        };
        while matches!(now(), State::Stalling(request) if opens(request)) {
            thread::sleep(Duration::from_millis(10));
        }
        match now() {
            State::Down => break,
            State::FailingAt(request) if opens(request) => {
                *state.lock().unwrap() = State::Down;
                return to.write_all(&bytes[..length - 1]);
            }
            _ => to.write_all(bytes)?,
        }
    }
    Ok(())
}
