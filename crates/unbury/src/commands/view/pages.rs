//! The answer to each request. No request names a file, so none is ever read for one.

use crate::http::{Response, StatusCode};
use engine::follow::Subject;
use engine::{Format, ReportOptions};
use report::html;
use std::io;

fn page(subject: &Subject) -> io::Result<Response> {
    let mut body = Vec::new();
    html::write(subject.report(), subject.live(), &mut body)?;
    Ok(Response::ok("text/html; charset=utf-8", body))
}

fn data(subject: &mut Subject, scan: bool) -> io::Result<Response> {
    subject.refresh(scan).map_err(io::Error::other)?;
    let body = html::data(subject.report(), subject.live())?;
    Ok(Response::ok("application/json", body.into()))
}

fn snapshot(subject: &mut Subject) -> io::Result<Response> {
    subject.refresh(false).map_err(io::Error::other)?;
    let mut body = Vec::new();
    Format::Recording.write(subject.report(), &ReportOptions::default(), &mut body)?;
    Ok(Response::ok("application/octet-stream", body))
}

pub fn answer(subject: &mut Subject, method: &str, path: &str) -> Response {
    let answer = match (method, path) {
        ("GET", "") => page(subject),
        ("GET", "data") => data(subject, false),
        ("POST", "scan") => data(subject, true),
        ("POST", "snapshot") => snapshot(subject),
        _ => return Response::text(StatusCode::NOT_FOUND, "There is no such page."),
    };
    answer.unwrap_or_else(Response::failed)
}
