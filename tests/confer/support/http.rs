//! `git http-backend` behind a loopback HTTP server with fault injection.

use std::io::Write;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use tiny_http::{Header, Request, Response, Server};

use super::{Agent, TestEnvironment};

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum ServerMode {
    Up,
    Down,
    /// Responds 401 to every request.
    Unauthorized,
    /// Requires an `Authorization` header, and accepts any value.
    AuthenticationRequired,
    ReadOnly,
    /// Applies the next push, responds 502, and switches to `Down`.
    DropResponse,
    /// Responds 502 to the next push without applying it, and switches to `Down`.
    DropPush,
    /// Responds 404 to the ref discovery request of a push.
    NotFoundOnPush,
    /// Responds 429 with `Retry-After: 300`.
    RateLimited,
    /// Responds 413 to a request of more than this many bytes.
    SizeLimit(usize),
    /// Serves fetches from `replica/hub.git`, which [`TestEnvironment::update_replica`] writes.
    StaleReplica,
}

struct ServerState {
    mode: ServerMode,
    push_count: usize,
    fetch_count: usize,
    dropped_push: Vec<u8>,
}

pub struct HttpHub {
    server: Arc<Server>,
    state: Arc<Mutex<ServerState>>,
}

impl TestEnvironment {
    pub fn with_http_hub() -> (Self, HttpHub) {
        let mut test_env = Self::new();
        test_env.create_bare_hub();
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        test_env.hub_address = format!("http://{}/hub.git", server.server_addr());
        let hub = HttpHub {
            server: server.clone(),
            state: Arc::new(Mutex::new(ServerState {
                mode: ServerMode::Up,
                push_count: 0,
                fetch_count: 0,
                dropped_push: Vec::new(),
            })),
        };
        let (host, state) = (test_env.get_hub_host().with_directory(".."), hub.state.clone());
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let (host, state) = (host.clone(), state.clone());
                std::thread::spawn(move || handle_request(request, &host, &state));
            }
        });
        (test_env, hub)
    }

    pub fn update_replica(&self) {
        self.get_hub_host().run_shell_script("rm -rf ../replica && mkdir ../replica && cp -R . ../replica/hub.git");
    }
}

impl HttpHub {
    pub fn set_mode(&self, mode: ServerMode) {
        self.state.lock().unwrap().mode = mode;
    }

    /// Applies the push that [`ServerMode::DropPush`] dropped.
    pub fn deliver_dropped_push(&self, test_env: &TestEnvironment) {
        test_env.get_hub_host().write_file("../lost-push", &self.state.lock().unwrap().dropped_push);
        assert!(
            test_env
                .get_hub_host()
                .run_shell_script("git receive-pack --stateless-rpc . <../lost-push")
                .contains("unpack ok")
        );
    }

    pub fn get_fetch_count(&self) -> usize {
        self.state.lock().unwrap().fetch_count
    }

    /// Counts the pushes that have started.
    pub fn get_push_count(&self) -> usize {
        self.state.lock().unwrap().push_count
    }
}

impl Drop for HttpHub {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn handle_request(mut request: Request, host: &Agent, state: &Mutex<ServerState>) {
    let mut body = Vec::new();
    request.as_reader().read_to_end(&mut body).unwrap();
    let (is_push_discovery, is_push) =
        (request.url().ends_with("=git-receive-pack"), request.url().ends_with("/git-receive-pack"));
    let mode = {
        let mut state = state.lock().unwrap();
        let mode = state.mode;
        state.fetch_count += usize::from(request.url().ends_with("=git-upload-pack"));
        state.push_count += usize::from(is_push_discovery);
        if is_push && matches!(mode, ServerMode::DropResponse | ServerMode::DropPush) {
            state.mode = ServerMode::Down;
        }
        mode
    };
    let build_empty_response = |status: u16| Response::from_data(Vec::new()).with_status_code(status);
    let response = match mode {
        ServerMode::Down => build_empty_response(503),
        ServerMode::AuthenticationRequired
            if request.headers().iter().any(|header| header.field.equiv("Authorization")) =>
        {
            run_http_backend(&request, &body, host)
        }
        ServerMode::Unauthorized | ServerMode::AuthenticationRequired => {
            build_empty_response(401).with_header("WWW-Authenticate: Basic realm=\"hub\"".parse::<Header>().unwrap())
        }
        ServerMode::ReadOnly if is_push_discovery => build_empty_response(403),
        ServerMode::NotFoundOnPush if is_push_discovery => build_empty_response(404),
        ServerMode::RateLimited => build_empty_response(429).with_header("Retry-After: 300".parse::<Header>().unwrap()),
        ServerMode::SizeLimit(max_bytes) if body.len() > max_bytes => build_empty_response(413),
        ServerMode::StaleReplica if !is_push_discovery && !is_push => {
            run_http_backend(&request, &body, &host.with_directory("replica"))
        }
        ServerMode::DropPush if is_push => {
            state.lock().unwrap().dropped_push = body;
            build_empty_response(502)
        }
        ServerMode::DropResponse if is_push => {
            drop(run_http_backend(&request, &body, host));
            build_empty_response(502)
        }
        _ => run_http_backend(&request, &body, host),
    };
    // Responding fails if the client has disconnected.
    let _ = request.respond(response);
}

fn run_http_backend(request: &Request, body: &[u8], host: &Agent) -> Response<std::io::Cursor<Vec<u8>>> {
    let (path, query) = request.url().split_once('?').unwrap_or((request.url(), ""));
    let mut git = host.build_program_command("git");
    git.arg("http-backend").env("GIT_PROJECT_ROOT", &host.dir).env("GIT_HTTP_EXPORT_ALL", "1");
    git.env("REQUEST_METHOD", request.method().as_str()).env("PATH_INFO", path).env("QUERY_STRING", query);
    for (name, variable) in [
        ("Content-Type", "CONTENT_TYPE"),
        ("Content-Encoding", "HTTP_CONTENT_ENCODING"),
        ("Git-Protocol", "GIT_PROTOCOL"),
    ] {
        git.envs(
            request
                .headers()
                .iter()
                .filter(|header| header.field.equiv(name))
                .map(|header| (variable, header.value.as_str())),
        );
    }
    let mut child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(body).unwrap();
    let output = child.wait_with_output().unwrap().stdout;
    let header_end = output.windows(4).position(|window| window == b"\r\n\r\n").unwrap();
    let mut response = Response::from_data(&output[header_end + 4..]);
    for line in str::from_utf8(&output[..header_end]).unwrap().lines() {
        response = match line.strip_prefix("Status: ") {
            Some(status) => response.with_status_code(status[..3].parse::<u16>().unwrap()),
            None => response.with_header(line.parse::<Header>().unwrap()),
        };
    }
    response
}
