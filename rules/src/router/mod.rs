//! Finds the rules that each reading of a request meets.

mod overrides;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use smallvec::SmallVec;

use self::overrides::Methods;
use crate::key::Part;
use crate::routing::{Mark, Marks, Method, Node, Pattern, Reading, Role, Target};
use crate::{Config, Request};

/// Stands for the top-level `exclude`, and sorts after every rule.
const NO_RULE: u32 = u32::MAX;
/// Stands for `probes`, and sorts between the two.
const PROBES: u32 = NO_RULE - 1;

/// Which settings may take a request out of a rule that matches it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waivers {
    None,
    /// `exclude`, at the top and in rules.
    Exclusions,
    /// Those, and `probes`.
    All,
}

/// A rule that one reading of a request meets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Matched {
    pub rule: u32,
    pub pattern: u32,
    /// For [`RuleSpec::cost_at`].
    pub cost: u32,
}

impl Matched {
    /// For a rule that is reached without matching.
    pub fn first(rule: u32) -> Self {
        Self { rule, pattern: 0, cost: 0 }
    }
}

#[derive(Default)]
pub(crate) struct Router {
    exact: Node,
    /// The patterns without letter case, if any has a capital.
    folded: Option<Node>,
    /// Whether no pattern looks at the path.
    blind: bool,
    /// The methods but POST that some rule or cost names.
    methods: Methods,
    /// Whether a method override can change what a request is charged.
    sees_overrides: bool,
    /// Whether some key or test has a parameter.
    reads_params: bool,
    /// Set if some key or test has `route`.
    pub missing_routes: Option<MissingRoutes>,
}

impl Router {
    pub fn new(config: &Config) -> Self {
        let Config { exclude, probes, rules, enabled, .. } = config;
        let (mut methods, mut sees_overrides) = (Methods::default(), false);
        let (mut exact, mut folded, mut cased) = (Node::default(), Node::default(), false);
        let mut add = |rule: u32, role: Role, patterns: &mut dyn Iterator<Item = &Pattern>| {
            for (pattern, index) in patterns.zip(0..) {
                if let Some(method) = pattern.method {
                    if role != Role::Exclude {
                        methods.add(method);
                    }
                    sees_overrides |= role == Role::Exclude && method == Method::POST;
                }
                let mark = Mark { rule, role, index, names_a_path: pattern.names_a_path() };
                exact.insert(pattern, mark, false);
                cased |= folded.insert(pattern, mark, true);
            }
        };
        for (spec, rule) in rules.iter().zip(0..) {
            add(rule, Role::Exclude, &mut spec.exclude.iter());
            add(rule, Role::Match, &mut spec.matches.iter());
            add(rule, Role::Cost, &mut spec.costs.iter().map(|(pattern, _)| pattern));
        }
        add(PROBES, Role::Exclude, &mut probes.iter());
        add(NO_RULE, Role::Exclude, &mut exclude.iter());
        let parts = || config.parts_read();
        sees_overrides |= !methods.is_empty() || parts().any(|part| *part == Part::Endpoint);
        Self {
            blind: exact.is_blind(),
            exact,
            folded: cased.then_some(folded),
            methods,
            sees_overrides: *enabled && sees_overrides,
            reads_params: *enabled && parts().any(|part| matches!(part, Part::Param(_))),
            missing_routes: (*enabled && parts().any(|part| *part == Part::Route))
                .then(MissingRoutes::default),
        }
    }

    /// The headers of a POST that matter for its method.
    pub fn override_headers(&self) -> &'static [&'static str] {
        if self.sees_overrides { &overrides::HEADERS } else { &[] }
    }

    /// The form field of a POST that matters for its method.
    pub fn override_field(&self) -> Option<&'static str> {
        (self.sees_overrides && !self.methods.is_empty()).then_some(overrides::FIELD)
    }

    /// Whether any request's form matters.
    #[inline]
    pub fn reads_forms(&self) -> bool {
        self.reads_params || self.override_field().is_some()
    }

    /// Whether a form field that is `wanted` can change what such a request is charged.
    pub fn reads_form(
        &self,
        config: &Config,
        method: &[u8],
        target: &[u8],
        wanted: impl Fn(&str) -> bool,
    ) -> bool {
        let method = Method::new(method);
        let overrides = if method == Method::POST { self.methods } else { Methods::default() };
        if !self.reads_forms() || !self.reads_params && overrides.is_empty() {
            return false;
        }
        let met = |method| {
            let mut met = SmallVec::<[Matched; 8]>::new();
            if self.route(method, target, Waivers::Exclusions, |_, matched, _| met.push(matched)) {
                met.clear();
            }
            met
        };
        let is_keyed = |matched: &Matched| {
            let top = config.unless.iter().map(|test| &test.part);
            let mut parts = config.rules[matched.rule as usize].parts_read().chain(top);
            parts.any(|part| matches!(part, Part::Param(name) if wanted(name)))
        };
        let plain = met(method);
        let is_new = |matched: &Matched| wanted(overrides::FIELD) && !plain.contains(matched);
        plain.iter().any(is_keyed)
            || overrides.iter().flat_map(met).any(|matched| is_keyed(&matched) || is_new(&matched))
    }

    /// As [`route`](Self::route), with each method override as a further reading.
    #[inline(always)]
    pub fn route_request(
        &self,
        request: &Request,
        mut visit: impl FnMut(Method, Reading, Matched, bool),
    ) -> bool {
        let sent = Method::new(request.method);
        // Authentication checks a password on any path, so a probe's would be a place to guess freely.
        let waivers = if request.has_password { Waivers::Exclusions } else { Waivers::All };
        let excluded = self.route(sent, request.target, waivers, |reading, matched, again| {
            visit(sent, reading, matched, again)
        });
        match self.sees_overrides && sent == Method::POST {
            true => self.route_overrides(request, waivers, &mut visit) && excluded,
            false => excluded,
        }
    }

    #[inline(never)]
    fn route_overrides(
        &self,
        request: &Request,
        waivers: Waivers,
        visit: &mut dyn FnMut(Method, Reading, Matched, bool),
    ) -> bool {
        Methods::overriding(request, self.methods).iter().fold(true, |excluded, method| {
            let visit = |reading: Reading, matched, _| visit(method, reading, matched, true);
            self.route(method, request.target, waivers, visit) && excluded
        })
    }

    /// Visits the rules that each reading of a target meets, and says whether the reading is a further one.
    /// Returns whether the top-level `exclude` has them all.
    #[inline(always)]
    pub fn route(
        &self,
        method: Method,
        target: &[u8],
        waivers: Waivers,
        mut visit: impl FnMut(Reading, Matched, bool),
    ) -> bool {
        let (mut excluded, mut again) = (true, false);
        let mut route = |reading: Reading| {
            excluded &=
                self.route_one(method, reading, waivers, |matched| visit(reading, matched, again));
            again = true;
        };
        match self.blind {
            true => route(Reading::ROOT),
            false => Target::new(target).readings(self.folded.is_some(), &mut route),
        }
        excluded
    }

    #[inline(always)]
    fn route_one(
        &self,
        method: Method,
        reading: Reading,
        waivers: Waivers,
        mut visit: impl FnMut(Matched),
    ) -> bool {
        let mut marks = Marks::new();
        let root = self.folded.as_ref().filter(|_| reading.folded).unwrap_or(&self.exact);
        root.walk(method, reading.text, &mut marks);
        if marks.len() > 1 && !marks.is_sorted() {
            marks.sort_unstable();
        }
        if waivers == Waivers::None {
            marks.retain(|mark| mark.role != Role::Exclude);
        }
        let mut last = marks.iter().rev().take_while(|mark| mark.rule >= PROBES);
        if waivers == Waivers::All && last.any(|mark| mark.rule == PROBES) {
            marks.retain(|mark| mark.role != Role::Match || mark.names_a_path);
        }
        for marks in marks.chunk_by(|a, b| a.rule == b.rule) {
            if let Mark { rule, role: Role::Match, index, .. } = marks[0] {
                let cost = marks.iter().find(|mark| mark.role == Role::Cost);
                visit(Matched {
                    rule,
                    pattern: index,
                    cost: cost.map_or(0, |mark| mark.index + 1),
                });
            }
        }
        marks.last().is_some_and(|mark| mark.rule == NO_RULE)
    }
}

/// Notices a host that never gives a `route`. One request cannot tell, since an unknown path has none either.
#[derive(Default)]
pub(crate) struct MissingRoutes(AtomicU32);

impl MissingRoutes {
    const ENOUGH: u32 = 20;

    /// Returns the warning, once.
    #[inline]
    pub fn observe(&self, request: &Request) -> Option<String> {
        if self.0.load(Relaxed) >= Self::ENOUGH {
        } else if !request.route.is_empty() {
            self.0.store(Self::ENOUGH, Relaxed);
        } else if self.0.fetch_add(1, Relaxed) + 1 == Self::ENOUGH {
            return Some(format!(
                "a rule uses `route`, but none of the first {} requests had one; apply the rules where the handler is known",
                Self::ENOUGH
            ));
        }
        None
    }
}
