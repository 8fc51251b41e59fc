use std::io::{Read, Write};
use std::net::TcpStream;

use super::{Agent, BackgroundProcess};

pub struct WebServer {
    pub server: BackgroundProcess,
    pub url: String,
    /// `127.0.0.1:<port>`.
    pub host: String,
    pub token: String,
}

impl Agent {
    pub fn start_web_server(&self) -> WebServer {
        let server = self.spawn_command("serve --json");
        let url = server.read_event()["url"].as_str().unwrap().to_owned();
        let (host, token) = url.trim_start_matches("http://").split_once("/?token=").unwrap();
        WebServer { server, host: host.into(), token: token.into(), url }
    }
}

impl WebServer {
    /// Returns the raw response to `request`, which is a request line and any headers.
    pub fn send_request(&self, request: &str) -> String {
        let (mut stream, mut response) = (TcpStream::connect(&self.host).unwrap(), String::new());
        stream.write_all(format!("{request}\r\nConnection: close\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    pub fn get_page(&self, path: &str) -> String {
        let (host, token) = (&self.host, &self.token);
        let port = host.rsplit(':').next().unwrap();
        self.send_request(&format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nCookie: confer-{port}={token}"))
    }
}
