//! The first sign-in, and forged requests, over plain HTTP.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::time::Duration;

use ureq::tls::TlsConfig;

use crate::support::{Client, Home, PROGRAM, Server, has};
use crate::visitor::{PASSWORD, between};

/// Sends one request with no client in between, and gives the connection.
fn send(url: &str, head: &str, body: &str) -> TcpStream {
    let host = url.trim_start_matches("http://");
    let mut stream = TcpStream::connect(host).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    write!(stream, "{head}\r\nHost: {host}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
        .unwrap();
    stream
}

fn response(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn first_run_prints_a_link_that_makes_one_owner_whose_session_resists_forgery() {
    let home = Home::starter();
    let child = home
        .program(PROGRAM)
        .args(["serve", "--listen", "127.0.0.1:0"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut server = Server { child: child.unwrap(), client: Client::new(TlsConfig::default()) };
    let printed: Vec<_> =
        BufReader::new(server.child.stdout.as_mut().unwrap()).lines().take(2).map(Result::unwrap).collect();
    let (url, path) =
        (printed[0].strip_prefix("listening on ").unwrap(), &printed[1][printed[1].find("/join/").unwrap()..]);
    let post = |path: &str, headers: &str, body: &str| {
        response(send(url, &format!("POST {path} HTTP/1.1\r\n{headers}"), body))
    };
    let (origin, form) = (format!("Origin: {url}"), format!("name=ada&password={}", PASSWORD.replace(' ', "+")));

    has(&post("/signin", &origin, "name=owner&password="), "The name or the password is wrong");
    has(&post(path, &origin, "name=ada&password=passwordpassword"), "too easy to guess");
    let joined = post(path, &origin, &form);
    has(between(&joined, "set-cookie: hearthgate-session=", '\r'), "HttpOnly; SameSite=Lax");
    has(&post(path, &origin, &form.replace("ada", "eve")), "This link has been used");
    has(&home.run("user show ada"), "owner");

    let cookie = format!("Cookie: hearthgate-session={}", between(&joined, "hearthgate-session=", ';'));
    let page = response(send(url, &format!("GET /account HTTP/1.1\r\n{cookie}"), ""));
    has(&page, "frame-ancestors 'none'");
    let change = format!("do=hours&hours=7-22&csrf={}", between(&page, r#"name="csrf" value=""#, '"'));
    for (sender, body) in [
        ("Origin: http://localhost:1", change.as_str()),
        ("Sec-Fetch-Site: same-site", &change),
        ("Accept: */*", &change),
        (&origin, "do=hours&hours=7-22"),
    ] {
        has(&post("/account", &format!("{cookie}\r\n{sender}"), body), "403 Forbidden");
    }
    has(&post("/account", &format!("{cookie}\r\n{origin}"), &change), "07:00-22:00");

    let mut rebound = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    rebound.write_all(b"GET /signin HTTP/1.1\r\nHost: other.example\r\nConnection: close\r\n\r\n").unwrap();
    has(&response(rebound), "403 Forbidden");

    let mut events = BufReader::new(send(url, &format!("GET /events HTTP/1.1\r\n{cookie}"), ""));
    let mut streamed = String::new();
    events.read_line(&mut streamed).unwrap();
    home.run("account recover ada");
    events.read_to_string(&mut streamed).unwrap();
    has(&streamed, "event: ended");

    assert!(server.stop().success());
    let logged = std::io::read_to_string(server.child.stderr.take().unwrap()).unwrap();
    assert!(!logged.contains(&path["/join/".len()..]) && home.files_holding(&path["/join/".len()..]).is_empty());
}
