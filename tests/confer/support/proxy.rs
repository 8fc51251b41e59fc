//! A loopback TCP proxy that can delay, stall and close connections.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Default)]
pub struct NetworkFaults {
    /// Applies in each direction.
    pub delay: Duration,
    /// New connections are dropped, and existing ones stall.
    pub is_partitioned: bool,
}

#[derive(Clone)]
pub struct Proxy {
    pub port: u16,
    faults: Arc<Mutex<NetworkFaults>>,
    streams: Arc<Mutex<Vec<TcpStream>>>,
}

impl Proxy {
    pub fn start(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { port: listener.local_addr().unwrap().port(), faults: Arc::default(), streams: Arc::default() };
        let shared = proxy.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().filter(|_| !shared.get_faults().is_partitioned) {
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                shared.streams.lock().unwrap().extend([&client, &server].map(|stream| stream.try_clone().unwrap()));
                shared.spawn_relay(client.try_clone().unwrap(), server.try_clone().unwrap());
                shared.spawn_relay(server, client);
            }
        });
        proxy
    }

    fn get_faults(&self) -> NetworkFaults {
        *self.faults.lock().unwrap()
    }

    pub fn set_faults(&self, faults: NetworkFaults) {
        *self.faults.lock().unwrap() = faults;
    }

    pub fn close_connections(&self) {
        self.streams.lock().unwrap().drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    fn spawn_relay(&self, mut source: TcpStream, mut destination: TcpStream) {
        let ((sender, receiver), proxy) = (mpsc::channel(), self.clone());
        let _ = destination.set_nodelay(true);
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(byte_count @ 1..) = source.read(&mut buffer)
                && sender.send((Instant::now(), buffer[..byte_count].to_vec())).is_ok()
            {}
        });
        std::thread::spawn(move || {
            for (arrival_time, bytes) in receiver {
                std::thread::sleep(proxy.get_faults().delay.saturating_sub(Instant::elapsed(&arrival_time)));
                super::wait_until("the partition ends", || !proxy.get_faults().is_partitioned);
                if destination.write_all(&bytes).is_err() {
                    break;
                }
            }
            let _ = destination.shutdown(Shutdown::Write);
        });
    }
}
