//! As much of HTTP as a scraper or a probe needs: one `GET` or `HEAD` on each connection.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};

const MAX_REQUEST_BYTES: usize = 8 * 1024;
const MAX_HEADERS: usize = 64;
/// For the whole request, and again for the whole response.
const TIME_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(super) enum Status {
    Ok,
    BadRequest,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    TimedOut,
    TooLarge,
    Unavailable,
}

pub(super) struct Response {
    status: Status,
    content_type: &'static str,
    body: String,
}

/// Reads a request, and sends the `page` for its path.
pub(super) async fn answer(
    stream: &mut TcpStream,
    page: impl FnOnce(&str) -> Response,
) -> io::Result<()> {
    let deadline = Instant::now() + TIME_LIMIT;
    let (mut bytes, mut len) = (vec![0; MAX_REQUEST_BYTES], 0);
    let (status, problem) = loop {
        let Ok(count) = timeout_at(deadline, stream.read(&mut bytes[len..])).await else {
            break (Status::TimedOut, "The request did not arrive in time.");
        };
        len += match count? {
            0 => return Ok(()),
            count => count,
        };
        match parse(&bytes[..len]) {
            Ok(Some(("GET", path))) => return page(path).send(stream).await,
            Ok(Some(("HEAD", path))) => return write(stream, &page(path).head()).await,
            Ok(Some(_)) => break (Status::MethodNotAllowed, "Use GET or HEAD."),
            Ok(None) if len < MAX_REQUEST_BYTES => {}
            Ok(None) | Err(httparse::Error::TooManyHeaders) => {
                break (Status::TooLarge, "The request is too long, or has too many headers.");
            }
            Err(_) => break (Status::BadRequest, "This is metrics-port, which speaks plain HTTP."),
        }
    };
    Response::text(status, problem).send(stream).await
}

/// The method and the path, once the request is whole.
fn parse(bytes: &[u8]) -> Result<Option<(&str, &str)>, httparse::Error> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let is_whole = request.parse(bytes)?.is_complete();
    let path = request.path.and_then(|target| target.split('?').next());
    Ok(request.method.zip(path).filter(|_| is_whole))
}

async fn write(stream: &mut TcpStream, text: &str) -> io::Result<()> {
    timeout(TIME_LIMIT, stream.write_all(text.as_bytes())).await??;
    stream.shutdown().await
}

impl Response {
    pub(super) fn text(status: Status, line: &str) -> Self {
        Self { status, content_type: "text/plain", body: format!("{line}\n") }
    }

    pub(super) fn open_metrics(body: String) -> Self {
        let content_type = "application/openmetrics-text; version=1.0.0";
        Self { status: Status::Ok, content_type, body }
    }

    pub(super) async fn send(self, stream: &mut TcpStream) -> io::Result<()> {
        write(stream, &[self.head(), self.body].concat()).await
    }

    fn head(&self) -> String {
        let status = match self.status {
            Status::Ok => "200 OK",
            Status::BadRequest => "400 Bad Request",
            Status::Forbidden => "403 Forbidden",
            Status::NotFound => "404 Not Found",
            Status::MethodNotAllowed => "405 Method Not Allowed",
            Status::TimedOut => "408 Request Timeout",
            Status::TooLarge => "431 Request Header Fields Too Large",
            Status::Unavailable => "503 Service Unavailable",
        };
        format!(
            "HTTP/1.1 {status}\r\nContent-Type: {}; charset=utf-8\r\nContent-Length: {}\r\n\
             Allow: GET, HEAD\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n",
            self.content_type,
            self.body.len()
        )
    }
}
