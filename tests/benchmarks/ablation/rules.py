"""The small rules of the default method: each is an expression in a file, and what stands in for it when it is off.

A third text, put first, is the context of an expression that occurs twice. There and in a stand-in, {} is the
expression.
"""

# fmt: off
SEARCH = {
    "search.py": {
        "wandering on a plateau": ("state.runs.only_noise", "False"),
        "scouts' own seeds": ("Draws.of(scouts), {}", "False", "shared"),
        "running a failure again": ("and {}", "worth_repeating(runs, turn.lost)", "False"),
        "a doubted point runs again": ("hazard.doubted(runs)", "{}[:0]"),
        "outages": ("outage_begins(runs)", "len(runs)"),
        "passes over imports": ("PASSES_FOR_IMPORTS if turn.imported > self.domain.size + 1 and not state.carried"
                                " else 1", "1"),
        "a look on a broken limit": ("stuck.any()", "False"),
    },
    "weighing.py": {
        "noise from good repeats": ("lows <= lowest[lowest <= lowest[:1] + WALL].max(initial=GOOD)", "{} | True"),
        "a surprise waits": ("(np.abs(scores) > GREAT_SURPRISE) & ~runs.repeated[rows]", "rows < 0"),
        "for its repeat": ("waiting.sum() <= MOST_WAITING", "not waiting.any()"),
        "repeats cap the noise": ("float(limit)", "np.inf"),
        "a price above the prediction": ("np.fmax(link(price, TRIED), expected[priced])", "link(price, TRIED)"),
        "tails as far as repeats": ("np.maximum(np.minimum(np.abs(scores), REACH * widest) / limit, 1)",
                                    "np.maximum(np.abs(scores) / limit, 1)"),
        "even noise amid ties": ("- centre)) * {}", "(not runs.mostly_equal)", "True"),
        "no outliers amid ties": ("not runs.mostly_equal and not whole", "not whole"),
        "skew is added back": ("leans(points, discounted)", "False"),
        "a bend above the repeats": ("gaps.max(initial=0)", "0"),
        "events in the unit": ("events.variation(runs.points[recent])", "0"),
    },
    "noise/link.py": {
        "a knee above the repeats": ("0.2 * gap", "0"),
        "a lagging unit": ("1 - rate", "0"),
        "a drifting knee": ("harder) + {}", "KNEE_DRIFT", "0"),
    },
    "noise/events.py": {
        "a burst is a wall": ("np.minimum(event_sizes[latest], 0)", "event_sizes[latest]"),
        "no event beyond the range": ("np.minimum(expected, np.nanmax(runs.values))", "expected"),
        "centred scores": ("np.median(scores)", "0"),
        "events strike twice": ("1 + shown.any()", "1"),
        "repeats sharpen the test": ("float(np.clip(np.median(gaps) * doubt, 1e-6, spread))", "spread"),
        "but not below their gaps": ("np.maximum(spread * runs.deviations, np.minimum(least_noise, runs.deviations))",
                                     "spread * runs.deviations"),
        "a wall's noise is no event": ("runs.repeated & (np.abs(runs.values - expected) > least)",
                                       "runs.repeated & (np.abs(runs.values - expected) > SURPRISE * noises)"),
        "runs outvote the model": ("values[nearest[firsts]]",
                                   "values[np.lexsort((np.abs(values - expected[rows]), sites))[firsts]]"),
    },
    "noise/lopsided.py": {
        "common events lean": ("bool(abs(signs.sum()) > LEAN * np.linalg.norm(signs))", "lopsided and {}"),
        "one long tail is skew": ("2 * np.count_nonzero(signs) < np.sum(sizes > size / 8)", "False"),
        "small events are misfit": ("*= {}", "sizes > size / 8", "{} | (event_sizes[rows] != 0)"),
        "common events are noise": ("skewed or np.mean(event_sizes[rows] != 0) > MOST_RATE * (1 + costs)", "skewed"),
    },
    "noise/likelihood.py": {"tails that lean by place": ("locally.any()", "False")},
    "noise/trend.py": {
        "ramps along sums": ("terms == 1, PRIOR_OF_ONE, {}", "PRIOR_OF_SUMS", "1e-200"),
        "ramps along bumps": ("PRIOR_OF_RIDGES / len(RIDGES)", "1e-200"),
        "ramps along a slant": ("len(RIDGES)), {}", "PRIOR_OF_RIDGES", "1e-200"),
    },
    "noise/places.py": {
        "a map that repeats bear out": ("found._borne_out(runs.points[runs.repeats[0]], runs.gaps / span)", "True"),
        "of two-sided noise": ("found._both_ways(values)", "True"),
    },
    "noise/sample.py": {"merging net of seeds": ("shared * freedom.sum() > first @ first / 2", "False")},
    "cliffs.py": {
        "no cliff above a huddle": ("spread or level[at]", "True"),
        "level penalties": ("(gaps > np.maximum(above, below / CLIFF)) & (count <= len(ordered) - 3)", "count < 0"),
    },
    "repeats.py": {
        "running a record again": ("lowest < len(runs) - RECORD", "False"),
        "running a fine again": ("not runs.repeated[nearest]", "False"),
        "repeats until noise shows": ("due = {}", "may_be_noisy", "False"),
        "repeats at a limit": ("(2 * len(runs.gaps)) ** 2 < len(runs)", "False"),
    },
    "limits.py": {"repeats above a floor": ("(above & own.repeated).sum() < 4", "False")},
    "channels.py": {
        "noise over a floor": ("-np.inf < floor < 0 and not runs.exact", "False"),
        "a toss's least noise": ("not nature.limit and len(levels) == 2", "False"),
    },
    "proposals/gaussian.py": {
        "scouts in sight": ("np.sqrt(np.c_[squared_radii(whitened) / OUTSKIRTS].clip(1))", "1"),
        "narrowing amid failures": ("best.sites[0] not in wasted.sites", "False"),
        "back from a flat limit": ("squared_radii(gaussian.whiten(inside[None]))[0] > 1", "False"),
        "restarts on a flat": ("turn.runs[~turn.lost].differ", "False"),
        "settling among imports": ("(top >= len(runs) - turn.count).mean() > 0.75", "False"),
        "repeats of a noisy centre": ("max(LEAST_REPEATS, 3 * at.noise_share)", "LEAST_REPEATS"),
        "narrow in a game": ("sample.tied and sample.game", "False"),
        "only near rows": ("radii <= max(NEAR, usable[: self.terms][-1])", "radii < OUT_OF_SIGHT"),
        "swings cancel": ("0.6 * move.shift + 0.4 * gaussian.inverse @ moves[:2][-1]", "move.shift"),
    },
    "proposals/width.py": {
        "noise that a seed leaves": ("noise * (variances[Noise.OWN] / noise) ** 4 + SEED_SHARE * variances[Noise.SEED]",
                                     "variances[Noise.OWN]"),
        "doubt of small ripples": ("variances[Misfit.RIPPLES] ** 2 / (variances[Misfit.RIPPLES] + noise)",
                                   "variances[Misfit.RIPPLES]"),
        "width amid ties": ("sample.tied and sample.noise_limit > noise / 2", "False"),
        "width for a seed's events": ("variances[Noise.SEED] - 10 * variances[Noise.OWN]", "min({}, ORDINARY_NOISE)"),
        "haste on one scale": ("1 + (rows / max(budget / 10, 2 * terms)) ** 2", "1"),
        "haste at the end": ("np.exp(1.5 * min(spent / budget, 1) ** 3)", "1"),
        "bounds as walls": ("(normals.T * np.abs(move.reactions)) @ normals", "0"),
        "width to keep up": ("np.log(np.linalg.norm(path) / (STRIDE * np.sqrt(size)) + 1e-9)", "min({}, 0)"),
    },
    "proposals/newton.py": {
        "curvature above its error": ("0.6 * error", "0"),
    },
    "proposals/lagrangian.py": {
        "a noisy limit is no wall": ("VISIBLE * np.pad(errors, (0, len(rows) - len(errors)))", "0"),
        "wary long steps": ("CAUTION * self._errors(plain.shift) if far else margins", "margins"),
    },
    "models/quadratic.py": {
        "doubt of small misfit": ("(misfits / (misfits + noise)) ** 3", "1"),
        "a limit's ripples are noise": ("ripples < 4 * noise", "False"),
        "a run's own share": ("max(1e-6 * total, OWN_SHARE * (min(total, variances[Noise.SEED]) - 1))", "1e-6 * total"),
        "a floor on the bowl's prior": ("0.1 * total", "1e-10 * total"),
        "further passes": ("change < 1.2", "True"),
    },
    "proposals/relay.py": {
        "no survey while travelling": ("np.linalg.norm(best.position.moves[:2].sum(0)) > self.size**0.5"
                                       " and not at.unit", "False"),
        "long surveys of ridges": ("spent < long_end", "False"),
        "no race amid rare costs": ("bool((self.ample or at.unit) and swamped)", "False"),
        "a short opening after imports": ("len(turn.runs) - turn.spent >= IMPORTS * (self.size + 1)", "False"),
    },
    "proposals/race.py": {
        "the longer descent wins ties": ("self.holds(other.bottom)", "False"),
        "values from central runs": ("(seen + modelled) / 2", "modelled"),
    },
    "proposals/survey.py": {
        "blind runs in a survey": ("round(BLIND * count)", "0"),
    },
    "proposals/basins.py": {"a first width that shows": ("np.maximum(huddle, hidden.max(1))", "huddle")},
    "proposals/candidates.py": {
        "strides for many workers": ("np.sqrt(1 + progress.running / 4)", "1"),
        "repeats in a full table": ("np.clip(progress.proposed / self.window, 1, self.most_bonus)", "1"),
        "old runs as candidates": ("rng.permutation(fit.posterior.points)[:{}", "48", "0"),
        "candidates anywhere": ("CANDIDATES // 4 * self.domain.continuous", "0"),
        "a trust region": ("lengths > 1", "lengths < 0"),
    },
    "proposals/neighbourhood.py": {
        "candidates downhill": ("lengths * direction", "0 * {}"),
        "strides far from the start": ("max(1.0, np.abs(centre).max() / 4)", "1.0"),
        "no finer than the noise": ("max(distances[:3].mean() / 8, visible)", "distances[:3].mean() / 8"),
        "the Lagrangian's shape": ("if limits and {}", "len(embedding.ordered)", "0"),
    },
    "proposals/design.py": {"a cautious leader": ("CAUTION * deviations", "0")},
    "models/kernel.py": {
        "no fine terms at first": ("len(sample) < kernel.prior.coarse", "False"),
        "promising rows stay": ("window // 4", "{} * (len(sample) <= window + fresh)"),
        "the first rows stay": ("window // 8", "{} * (len(sample) <= window + fresh)"),
        "a seed's slope": ("sample.rises.any()", "False"),
        "scatter within rows": ("sample.pure_error(variances)", "0 * {}"),
        "what is no noise is misfit": ("max(unexplained - sample.noise_limit, 1e-12)", "1e-12"),
        "a game's least signal": ("max(variances[SMOOTH], LEAST_SIGNAL * variances[AT_CENTRE].sum())",
                                  "variances[SMOOTH]"),
        "a slope for each curvature": ("(self.root_metric**2).sum() / 2", "0"),
    },
    "proposals/field.py": {
        "late effort": ("self.budget / 2 < turn.spent < self.budget + turn.count", "False"),
        "blind exact runs": ("(count, 1)) < {}", "BLIND", "0"),
    },
    "models/chain.py": {
        "slabs that can be seen": ("np.maximum(0.4 / np.sqrt(precisions) / chain.sizes[kinds], 1)", "1"),
        "the slab's other half": ("np.log((1 + np.exp(-2 * estimates * centres / (slabs + 1 / precisions))) / 2)", "0"),
        "a fitted slab": ("chain.refitted(dictionary.variables.size)", "chain"),
        "faint main effects": ("if {}", "settled(variances)", "False"),
    },
    "models/screening.py": {"shuffled pairs": ("kind == 1", "False")},
    "models/background.py": {
        "a prior against high orders": ("0.2 / self.variances[HIGHER:OWN]", "1e-9 * {}"),
        "and a floor under them": ("np.maximum(variances[HIGHER:OWN], FIRST_VARIANCES[HIGHER:OWN] / 10"
                                   " * variances[PAIRS])", "variances[HIGHER:OWN]"),
    },
    "noise/risk.py": {
        "quantiles from nearby": ("NEARBY / tail < len(points)", "False"),
        "a milder tail at first": ("max(part.tail, min(FEWEST / len(values), 0.5))", "part.tail"),
    },
    "proposals/trade.py": {
        "repeats that fit the table": ("max(int(crowding), 1)", "1"),
        "settings with leverage": ("rng.permutation(order[half:])[:half]", "order[half:][:half]"),
        "a look while runs agree": ("if {}", "at.blind", "False"),
        "shaped children": ("hessian * np.outer(~fixed, ~fixed) + np.diag(fixed) * np.abs(hessian).max()",
                            "fit.posterior.kernel.root_metric @ fit.posterior.kernel.root_metric"),
    },
}

# These leave the search as it is, so they are measured apart, with far less noise.
ANSWER = {
    "nomination.py": {
        "luck is discounted": ("own + np.sqrt(2 * np.log(len(runs)) * FAR_NOISE * noises / counts)", "own"),
        "a point's own scatter": ("np.maximum(noises, np.minimum(scatter / link.slope(own), 1e30) ** 2)", "noises"),
        "low runs may be events": ("np.where(counts < 3, np.maximum(observed, expected), observed)", "observed"),
        "rare costs in the shortlist": ("2 * fit.likelihood.events.variation(points)", "0"),
        "exact runs are the truth": ("not _exact(runs, fit)", "True"),
    },
    "idle.py": {
        "no reset at a joint loss": ("idle & (loss < min(by_chance, strongest / 2 - np.sqrt(variance)))", "idle"),
    },
    "limits.py": {
        "a limit's own runs": ("model_weight(deviations[:, at] ** 2, noises, counts)", "1.0"),
        "safer spares": ("[:{}] for least", "1", "0"),
    },
    "proposals/gaussian.py": {"no smoothing off centre": ("loss * abs(loss) < LOPSIDED**2 * variance", "True")},
    "deviates.py": {
        "walls are not noise": ("np.clip(scores, -limit, limit)", "scores"),
        "errors until a repeat": ("not runs.repeated.any()", "False"),
        "suspected events": ("errors[suspects] * _stand_alone(runs, rows[suspects])", "0"),
        "events at the answer's rate": ("fit.likelihood.events.rates(point[None])", "1.0"),
        "even spikes shield nobody": ("both_ways(runs.event_sizes)", "False"),
    },
    "../../study/runoff.py": {
        "no race that would miss a cost": ("_skewness(self.noise) > max(RARE_COST, RACE_SHARE * left / 3) ** 0.5",
                                           "False"),
        "no race too short to tell": ("0 < each.doubt < resolution / 2", "False"),
        "a run in reserve": ("left > len(group) * len(groups) + 2", "False"),
        "patience with the start": ("ample and start.tried < FAIR_TRIAL and leader.feasibility >= LIKELY", "False"),
        "runs overrule the model": ("max(doubt**2, (gaps.mean() - prior) ** 2 - SURPRISE**2 * variance)", "doubt**2"),
        "a spare that has not raced": ("interval and interval[0] > spare.promise", "interval and False"),
        "whatever rare cost was seen": ("winner.values, {}) if", "usual", "self.noise"),
        "even late": ("behind or 2 * leader.tried <= max(left, 2)", "2 * leader.tried <= max(left, 2)"),
        "even on one run": ("leader.mean > spare.promise", "False"),
        "one low run may be a spike": ("np.fmax(value, best + (best - value))", "value"),
    },
}
# fmt: on
