//! What one judge looks at.

use crate::finding::{Evidence, Finding, Kind};
use crate::stacks::{Namer, Trace};
use crate::summary::Summary;
use recording::{Amount, Process, Profile, Recording, Resource, SiteId, Totals};
use std::borrow::Cow;

/// One profile of one process, with what every judge needs of it.
pub struct Scope<'a> {
    pub namer: &'a Namer<'a>,
    pub summary: &'a Summary,
    pub process: &'a Process,
    pub profile: &'a Profile,
    /// The totals of each of the profile's sites.
    pub totals: Cow<'a, [Totals]>,
}

impl<'a> Scope<'a> {
    /// The heap of the process that has this `summary`.
    pub fn of_heap(namer: &'a Namer<'a>, summary: &'a Summary) -> Self {
        let process = &namer.recording.processes[summary.process];
        Scope {
            namer,
            summary,
            process,
            profile: &process.heap,
            totals: Cow::from(&summary.sites),
        }
    }

    /// One of the resources that the same process has.
    pub fn of_resource(&self, resource: Resource) -> Self {
        let profile = &self.process.resources[&resource];
        Scope {
            profile,
            totals: Cow::from(profile.totals()),
            ..*self
        }
    }

    pub fn recording(&self) -> &'a Recording {
        self.namer.recording
    }

    pub fn totals_of(&self, site: SiteId) -> Totals {
        self.totals[site.index()]
    }

    /// The sum of some sites' totals.
    pub fn sum_of(&self, sites: impl IntoIterator<Item = SiteId>) -> Totals {
        sites.into_iter().map(|site| self.totals_of(site)).sum()
    }

    /// The stack of a site, blamed without regard to the others.
    pub fn plain_trace(&self, site: SiteId) -> Trace {
        Trace::without_evidence(self.namer, self.profile.stack(site))
    }

    /// A finding in this profile: growth that no scan saw, with nothing more known yet.
    pub fn finding(&self, amount: Amount, trace: Trace, evidence: Evidence) -> Finding {
        Finding {
            id: String::new(),
            process: self.summary.process,
            members: Vec::new(),
            resource: self.profile.resource,
            kind: Kind::Growing,
            counter: None,
            amount,
            margin: None,
            reserved: 0,
            recurs: true,
            scanned: false,
            bytes_per_second: None,
            rate_interval: None,
            per_second: None,
            seconds_to_limit: None,
            curve: Vec::new(),
            held_by: Vec::new(),
            threads: Vec::new(),
            heap: None,
            evidence: vec![evidence],
            caveat: None,
            minor: None,
            trace,
            sites: Vec::new(),
        }
    }
}
