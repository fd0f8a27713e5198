//! The answer to each request.

use super::fleet::{Fleet, Moment};
use crate::http::{Request, Response};
use report::export::metrics::{self, Scrape, Tracked};
use report::export::{Context, pprof};
use std::io;
use std::net::IpAddr;

const INDEX: &str = "unbury serve\n\n\
    /metrics                   Prometheus metrics\n\
    /debug/pprof/heap          a pprof profile of all served processes\n\
    /debug/pprof/heap?pid=PID  the same for one\n";

fn scrape(
    Moment {
        looks,
        omitted,
        targets,
    }: &Moment,
) -> io::Result<Response> {
    let processes = looks.iter().map(|look| Tracked {
        program: &look.program,
        pid: look.pid,
        report: look.report(),
        age: look.time.elapsed().as_secs_f64(),
    });
    let mut body = Vec::new();
    metrics::write(
        &Scrape {
            processes: processes.collect(),
            omitted: *omitted,
            targets,
        },
        &mut body,
    )?;
    Ok(Response::ok(metrics::CONTENT_TYPE, body))
}

fn profile(moment: &Moment, query: &str) -> io::Result<Response> {
    let pid = query.split('&').find_map(|pair| pair.strip_prefix("pid="));
    let chosen = moment
        .looks
        .iter()
        .filter(|look| pid.is_none_or(|pid| pid.parse() == Ok(look.pid)));
    let reports: Vec<_> = chosen.filter_map(|look| look.report()).collect();
    if reports.is_empty() {
        return Ok(Response::error(
            "404 Not Found",
            "No such process has figures here; /metrics lists those that do.\n",
        ));
    }
    let mut body = Vec::new();
    pprof::write(&reports, Context::default(), &mut body)?;
    Ok(Response::ok("application/octet-stream", body))
}

/// `is_local` says that the server listens on loopback.
pub fn answer(fleet: &Fleet, is_local: bool, Request { method, path, host }: Request) -> Response {
    // Any other name may be a site that resolves to here, to read the answer through a browser.
    if is_local && host.is_some_and(|host| host != "localhost" && host.parse::<IpAddr>().is_err()) {
        return Response::error(
            "403 Forbidden",
            "On loopback, this server answers only as localhost or by its address.\n",
        );
    }
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    let answer = match path {
        _ if !matches!(method, "GET" | "HEAD") => {
            return Response::error("501 Not Implemented", "Use GET.\n");
        }
        "/metrics" => scrape(&fleet.now()),
        "/debug/pprof/heap" => profile(&fleet.now(), query),
        "/" => Ok(Response::ok("text/plain; charset=utf-8", INDEX.into())),
        _ => Ok(Response::error("404 Not Found", INDEX)),
    };
    answer.unwrap_or_else(|error| Response::error("500 Internal Server Error", &error.to_string()))
}
