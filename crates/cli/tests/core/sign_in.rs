//! The pages, in real Chromium and over plain HTTP.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;
use ureq::tls::TlsConfig;

use crate::browser::Browser;
use crate::support::{Client, Home, PROGRAM, Server, has, succeed};
use crate::visitor::{PASSWORD, between};

/// Passkeys need a host name.
fn named(server: &Server) -> String {
    server.url.replace("127.0.0.1", "localhost")
}

fn invite(home: &Home, user: &str, url: &str) -> String {
    home.run(&format!("account invite {user} --url {url}")).trim().into()
}

fn join(link: &str) -> Browser {
    let browser = Browser::new();
    browser.open(link);
    browser.fill("password", PASSWORD);
    browser.press("Create account");
    browser.sees("Signed in as");
    browser
}

fn sign_in(browser: &Browser, url: &str, name: &str) {
    browser.open(&format!("{url}/signin"));
    browser.fill("name", name);
    browser.fill("password", PASSWORD);
    browser.press("Sign in");
}

fn give_code(browser: &Browser, code: &str) {
    browser.sees("Confirm that it is you");
    browser.fill("code", code);
    browser.press("Confirm");
}

fn oathtool(key: &str, when: &str) -> String {
    succeed(Command::new("oathtool").args(["--totp", "--base32", "--now", when, key])).trim().into()
}

fn add_app(browser: &Browser) -> String {
    browser.press("Add an authenticator app");
    let key = browser.text_of("#key");
    browser.fill("code", &oathtool(&key, "now"));
    browser.press("Add the app");
    browser.sees("An authenticator app was added");
    key
}

#[test]
#[ignore = "needs Chromium, ChromeDriver and oathtool"]
fn chromium_signs_in_with_a_password_a_code_and_a_recovery_code_at_a_bare_address() {
    let home = Home::starter();
    let server = home.serve();
    let browser = join(&invite(&home, "kid", &server.url));
    browser.sees("Passkeys cannot work at a bare IP address");
    let key = add_app(&browser);
    browser.press("Make new recovery codes");
    let recovery = browser.text_of("#codes li");
    browser.press("Sign out");
    browser.sees("Locked out?");
    sign_in(&browser, &server.url, "Kid");
    browser.sees("Signed in as kid");

    for (code, factors) in
        [(oathtool(&key, "now + 30 seconds"), "password and totp"), (recovery, "password and recoveryCode")]
    {
        for shown in [factors, "That code is wrong, or has been used"] {
            browser.forget_cookies();
            sign_in(&browser, &server.url, "kid");
            give_code(&browser, &code);
            browser.sees(shown);
        }
    }
    assert_eq!(home.files_holding(PASSWORD), [] as [std::path::PathBuf; 0]);
    assert!(!home.read("serve.log").contains(&key) && !home.run("log export").contains(&key));
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn chromium_signs_in_with_a_passkey_first_or_second_and_only_if_it_verifies_its_user() {
    let home = Home::starter();
    let server = home.serve();
    let url = named(&server);
    let browser = join(&invite(&home, "owner", &url));
    browser.press("People");
    browser.sees("Administration needs two factors");
    let authenticator = browser.add_authenticator();
    browser.press("Account");
    browser.press("Add a passkey");
    browser.sees("A passkey was added");

    browser.forget_cookies();
    sign_in(&browser, &url, "owner");
    browser.press("Use a passkey");
    browser.sees("Signed in as owner");

    browser.forget_cookies();
    browser.open(&url);
    browser.press("Sign in with a passkey");
    browser.press("People");
    browser.sees("It used a passkey, and was let in");

    browser.forget_cookies();
    browser.post(&format!("{authenticator}/uv"), json!({ "isUserVerified": false }));
    browser.open(&url);
    browser.press("Sign in with a passkey");
    browser.sees("The passkey was not");
    let signed_in = home.entries().into_iter().filter(|entry| entry["event"] == "signedIn");
    let factors: Vec<_> = signed_in.map(|mut entry| entry["factors"].take()).collect();
    assert_eq!(factors, [json!(["password"]), json!(["password", "passkey"]), json!(["passkey"])]);
}

#[test]
#[ignore = "needs Chromium, ChromeDriver and oathtool"]
fn owner_invites_is_told_approves_and_ends_a_session_that_is_open() {
    let home = Home::starter();
    let hostile = "<img/src=x>&amp;";
    home.run(&format!("user add {hostile} --role resident"));
    let server = home.serve();
    let owner = join(&invite(&home, "owner", &server.url));
    add_app(&owner);
    owner.press("People");
    owner.press("Invite");
    owner.sees(hostile);
    let resident = join(&owner.text_of("#link"));

    resident.forget_cookies();
    sign_in(&resident, &server.url, hostile);
    let request = resident.text_of("#request");
    owner.sees("An unusual sign-in as");
    owner.press("People");
    owner.sees(&request);
    owner.press("Approve");
    resident.sees("password and approval");

    home.run(&format!(
        "account revoke {}",
        home.run("account sessions").lines().find(|it| it.contains("approval")).unwrap().split(' ').next().unwrap()
    ));
    resident.sees("Locked out?");
}

#[test]
#[ignore = "needs Chromium and ChromeDriver"]
fn over_tls_a_browser_needs_no_certificate_and_gets_host_bound_cookies() {
    let home = Home::starter();
    let server = home.serve_over_tls();
    let cookies = join(&invite(&home, "owner", &named(&server))).get("/cookie");
    assert_eq!(cookies.as_array().unwrap().len(), 2);
    for cookie in cookies.as_array().unwrap() {
        assert!(cookie["name"].as_str().unwrap().starts_with("__Host-"), "{cookie}");
        assert_eq!((&cookie["secure"], &cookie["httpOnly"]), (&json!(true), &json!(true)));
    }
}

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
