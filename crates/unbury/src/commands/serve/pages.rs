//! The answer to each request.

use crate::http::{Request, Response, StatusCode};
use engine::follow::{Fleet, Moment};
use report::export::metrics::{self, Scrape, Tracked};
use report::export::{Context, pprof};
use std::io;
use std::net::IpAddr;

const INDEX: &str = "unbury serve\n\n\
    /metrics                   Prometheus metrics\n\
    /debug/pprof/heap          a pprof profile of all served processes\n\
    /debug/pprof/heap?pid=PID  the same for one\n";

fn scrape(moment: &Moment) -> io::Result<Response> {
    let processes = moment.looks.iter().map(|look| Tracked {
        program: &look.program,
        pid: look.pid,
        report: look.report(),
        age: look.time.elapsed().as_secs_f64(),
    });
    let scrape = Scrape {
        processes: processes.collect(),
        omitted: moment.omitted,
        targets: &moment.targets,
    };
    let mut body = Vec::new();
    metrics::write(&scrape, &mut body)?;
    Ok(Response::ok(metrics::CONTENT_TYPE, body))
}

fn profile(moment: &Moment, query: Option<&str>) -> io::Result<Response> {
    let mut pairs = query.unwrap_or_default().split('&');
    let wanted = pairs.find_map(|pair| pair.strip_prefix("pid="));
    let mut reports = Vec::new();
    for look in &moment.looks {
        if wanted.is_none_or(|pid| pid.parse() == Ok(look.pid)) {
            reports.extend(look.report());
        }
    }
    if reports.is_empty() {
        let why = "No such process has figures here; /metrics lists those that do.\n";
        return Ok(Response::text(StatusCode::NOT_FOUND, why));
    }
    let mut body = Vec::new();
    pprof::write(&reports, Context::default(), &mut body)?;
    Ok(Response::ok("application/octet-stream", body))
}

/// Whether a host may be a site that resolves to here, to read the answer through a browser.
fn may_be_a_site(host: &str) -> bool {
    host != "localhost" && host.parse::<IpAddr>().is_err()
}

/// `is_local` says that the server listens on loopback.
pub fn answer(fleet: &Fleet, is_local: bool, request: Request) -> Response {
    if is_local && request.host.is_some_and(may_be_a_site) {
        let why = "On loopback, this server answers only as localhost or by its address.\n";
        return Response::text(StatusCode::FORBIDDEN, why);
    }
    if !matches!(request.method, "GET" | "HEAD") {
        return Response::text(StatusCode::NOT_IMPLEMENTED, "Use GET.\n");
    }
    match request.path {
        "/metrics" => scrape(&fleet.now()).unwrap_or_else(Response::failed),
        "/debug/pprof/heap" => {
            profile(&fleet.now(), request.query).unwrap_or_else(Response::failed)
        }
        "/" => Response::text(StatusCode::OK, INDEX),
        _ => Response::text(StatusCode::NOT_FOUND, INDEX),
    }
}
