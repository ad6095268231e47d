//! A small HTTP server on loopback, to stand for an issuer or another service.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

pub struct Request {
    pub path: String,
    head: Vec<String>,
    pub body: String,
}

impl Request {
    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        let mut headers = self.head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(known, _)| known.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    }
}

/// Returns its URL. `answer` gives a status and a body.
pub fn serve(answer: impl Fn(&Request) -> (u16, String) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let mut reader = BufReader::new(&socket);
            let head: Vec<_> =
                (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().to_owned();
            let mut request = Request { path, head, body: String::new() };
            let _ =
                reader.take(request.header("content-length").parse().unwrap_or(0)).read_to_string(&mut request.body);
            let (status, body) = answer(&request);
            let _ = write!(socket, "HTTP/1.1 {status} -\r\nConnection: close\r\n\r\n{body}");
        }
    });
    url
}
