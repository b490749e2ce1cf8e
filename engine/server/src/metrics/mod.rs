//! `metrics-port`: Prometheus metrics and a health check, over HTTP.

mod health;
mod http;
mod metric;
mod table;

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;

use amber_commands::Error;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use crate::config::Config;
use crate::listen::{self, ListenError};
use crate::server::{Server, State};
use crate::system;
use http::{Response, Status};

/// One permit for each connection that may be open.
static CONNECTIONS: Semaphore = Semaphore::const_new(16);

const PROTECTED_MODE: &str = "AmberKV is running in protected mode: it has no password, so it \
    answers only its own machine. Set requirepass, or set protected-mode to no.";

pub(crate) fn start(server: &'static Server, config: &Config) -> Result<(), String> {
    let listeners =
        listen::tcp::bind(config, config.metrics_port).map_err(|error| match error {
            ListenError::Unavailable { address, source } => {
                format!("Cannot listen on {address}: {source}. Choose another with --metrics-port.")
            }
            other => other.to_string(),
        })?;
    for listener in listeners {
        tokio::spawn(async move {
            loop {
                let (stream, remote) = listen::retrying(|| listener.accept()).await;
                listen::take_up(stream.as_raw_fd(), async move {
                    if let Err(error) = serve(server, stream, remote).await {
                        tracing::debug!("Lost {remote} on the metrics port: {error}");
                    }
                })
                .await;
            }
        });
    }
    Ok(())
}

/// Refusals are sent without waiting for the request, so that they hold no file open.
async fn serve(server: &Server, mut stream: TcpStream, remote: SocketAddr) -> io::Result<()> {
    let is_protected = |state: &mut State| listen::is_protected(&state.engine, &state.host.config);
    if !remote.ip().to_canonical().is_loopback() && server.with_state_even_if_busy(is_protected) {
        return Response::text(Status::Forbidden, PROTECTED_MODE).send(&mut stream).await;
    }
    match CONNECTIONS.try_acquire() {
        Ok(_permit) if !system::is_reserved(stream.as_raw_fd()) => {
            http::answer(&mut stream, |path| page(server, path)).await
        }
        _ => Response::text(Status::Unavailable, "Too many connections.").send(&mut stream).await,
    }
}

fn page(server: &Server, path: &str) -> Response {
    match path {
        "/metrics" => {
            let info = server.with_state_even_if_busy(|State { engine, host }| engine.info(host));
            Response::open_metrics(metric::encode(table::METRICS, info))
        }
        "/health" => verdict(server.with_state_even_if_busy(health::check)),
        "/leader" => verdict(server.with_state_even_if_busy(health::check_leader)),
        _ => Response::text(Status::NotFound, "The pages are /metrics, /health and /leader."),
    }
}

fn verdict(health: Result<&'static str, Error>) -> Response {
    match health {
        Ok(state) => Response::text(Status::Ok, state),
        Err(reason) => Response::text(Status::Unavailable, reason.text()),
    }
}
